"""Splits text into words that know their place, and the little English that the aligner knows."""

import dataclasses
import functools
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import regex

UNSPACED = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=Complex_Context}]"
"""The scripts that put no spaces between words, such as Chinese, Japanese and Thai."""

_LETTER = r"(?!\p{Variation_Selector})[\p{L}\p{N}\p{Mn}\p{Mc}_]"
_MARK = r"[\p{M}\p{Join_Control}]"
_SHORT_NAME = 0.4  # The least share of an unspaced name by which its bearer is called.

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but
    by can could d did do does for from had has have he her here him his how i if in is it its just
    ll m me my now of on or our re s she should so some such t than that the their them then there
    these they this those to too us ve very was we were what when where which while who whom why
    will with would you your""".split()
)

# Connectives that nearly always signal a discourse relation: time, cause, contrast or addition.
DISCOURSE_MARKERS = frozenset(
    """after afterwards also although and as because before but eventually finally however if
    instead later meanwhile next once or since so then though until when whereas while
    yet""".split()
)


class Word(NamedTuple):
    """The characters `text[start:end]`, and their folded form."""

    form: str
    start: int
    end: int


@dataclasses.dataclass(frozen=True)
class Splitter:
    """What counts as a word. The default follows Unicode.

    Attributes:
        word: A pattern. In an unspaced script, a word is one letter with its marks.
        token: The same for a copied value, in which a number or an abbreviation is whole.
        optional: The marks that writers leave out at will: accents, and Arabic and Hebrew vowels.
        known: The parts of names in unspaced scripts, each of which is one word.
    """

    word: str = rf"(?={UNSPACED}){_LETTER}{_MARK}*|(?:(?!{UNSPACED}){_LETTER}{_MARK}*)+"
    token: str = (
        rf"\d+(?:[.,:\u2013\u2014-]\d+)*|(?:[A-Z]\.){{2,}}|(?={UNSPACED}){_LETTER}{_MARK}*|"
        rf"(?<![\d_:]|(?!{UNSPACED}){_LETTER}{_MARK}*)(?:(?!{UNSPACED}|_){_LETTER}{_MARK}*)+"
    )
    optional: str = r"[\u0300-\u036f\u0640]|(?=\p{Mn})[\p{scx=Arabic}\p{scx=Hebrew}]"
    known: frozenset[str] = frozenset()

    def words(self, text: str) -> tuple[Word, ...]:
        """Returns the words of `text`."""
        found = self._pattern.finditer(text)
        return tuple(Word(self.fold(match[0]), *match.span()) for match in found)

    def fold(self, word: str) -> str:
        """Returns `word` without its case and its optional marks."""
        return _fold(word, self.optional)

    def name_parts(self, name: str) -> list[str]:
        """Returns the words of a name, without initials and stop words unless that leaves none."""
        forms = [*map(self.fold, self._written_parts(name))]
        # In an unspaced script, where two letters are two words, one alone is no initial.
        kept = (form for form in forms if len(form) > 1 or len(self.words(2 * form)) > 1)
        return [form for form in kept if form not in STOP_WORDS] or forms

    def knowing(self, names: Iterable[str]) -> "Splitter":
        """Returns this splitter, but with each part of `names` as one word wherever it stands."""
        unspaced = (name for name in set(names) if regex.search(UNSPACED, name))
        parts = (p for name in unspaced for p in self._written_parts(name))
        return dataclasses.replace(
            self, known=frozenset(part for part in parts if len(self.words(part)) > 1)
        )

    def _written_parts(self, name: str) -> list[str]:
        """Nothing shows where an unspaced name divides, so its beginnings and endings count too."""
        runs = [run.captures(1) for run in regex.finditer(f"({self.word})+", name)]
        if len(runs) != 1:
            return [*map("".join, runs)]
        (letters,) = runs
        sizes = [n for n in range(2, len(letters)) if n >= _SHORT_NAME * len(letters)]
        return [
            *map("".join, [letters, *(letters[:n] for n in sizes), *(letters[-n:] for n in sizes)])
        ]

    @functools.cached_property
    def _pattern(self) -> regex.Pattern[str]:
        if not self.known:
            return regex.compile(self.word)
        known = {*self.known, *(unicodedata.normalize("NFD", part) for part in self.known)}
        return regex.compile(rf"\L<known>(?!{_MARK})|{self.word}", known=known)


def count_words(text: str) -> int:
    """Returns how many words the default `Splitter` finds."""
    return len(_WORD.findall(text))


_WORD = regex.compile(Splitter.word)


@functools.lru_cache(maxsize=2**16)
def _fold(word: str, optional: str) -> str:
    return (regex.sub(optional, "", unicodedata.normalize("NFKD", word)) or word).casefold()


def has_punctuation(text: str, left: Word, right: Word) -> bool:
    """Returns whether punctuation parts two adjacent words. That in "it's" or "2-1" does not."""
    between = text[left.end : right.start]
    return bool(between.strip()) and between not in ("'", "\u2019", "-")
