"""From an instruction to its words: splitting, lemmas and the mending of typos."""

import collections
import functools
import itertools
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA

_UNSPACED = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=Complex_Context}]"
_LETTER = r"(?![\p{Variation_Selector}])[\p{L}\p{N}\p{Mn}\p{Mc}_][\p{M}\p{Join_Control}]*"

WORDS = {
    "unicode": rf"(?={_UNSPACED}){_LETTER}|(?:(?!{_UNSPACED}){_LETTER})+",
    "alphanumeric": r"[\p{L}\p{N}_]+",  # Of some stored runs. It ends a word at a mark.
}
"""What a word is. In Chinese, Japanese, Thai and the like, it is one letter with its marks."""

_OMITTED = {"her", "hadn", "shouldn", "gonna"}  # Common words that simplemma lacks.
_EDGE = ""  # Stands before the first word and after the last.
_SHORT_WORD = 2  # Up to this many letters, an edit leaves too little to tell what was meant.
_LONG_WORD = 7  # From this many letters, a word may be two edits from the one that was meant.
_TRUSTED = 3  # A word seen less often may itself be a typo.


def tokenize(text: str, splitting: str = "unicode") -> list[str]:
    """Returns the case-folded words of `text`, without punctuation."""
    return regex.findall(WORDS[splitting], _fold(text))


def lemmatize(text: str, names: Iterable[str] = (), splitting: str = "unicode") -> str:
    """Returns `text` case-folded, with each English word as its lemma. Doing it twice is harmless.

    The words of `names` stay as they are, or the UPS block would become the direction "up".
    """
    import simplemma  # noqa: PLC0415  It is slow to import.

    kept = set(tokenize(" ".join(names), splitting))

    def lemma(match: regex.Match[str]) -> str:
        chain = [match[0]]
        while chain[-1].isalpha() and chain[-1] not in kept and chain.count(chain[-1]) == 1:
            chain.append(simplemma.lemmatize(chain[-1], lang="en").casefold())
        return chain[-1] if chain[-1].isalpha() else match[0]

    return regex.sub(WORDS[splitting], lemma, _fold(text))


@functools.cache
def is_english(word: str) -> bool:
    """Returns whether simplemma's dictionary has `word`, or the stem of one like "eastmost"."""
    import simplemma  # noqa: PLC0415

    return word in _OMITTED or any(
        simplemma.is_known(w, lang="en", low_memory=True)  # That loads sooner, too.
        for w in {word, word.removesuffix("most")}
        if w
    )


def _fold(text: str) -> str:
    """An accent may be stored apart from its letter, or with it."""
    return unicodedata.normalize("NFC", text.casefold())


def count_pairs(sentences: Iterable[Sequence[str]]) -> collections.Counter[str]:
    """Counts each two words in a row, joined by a space. A sentence's edge is an empty word."""
    padded = ([_EDGE, *words, _EDGE] for words in sentences)
    return collections.Counter(" ".join(p) for words in padded for p in itertools.pairwise(words))


class Speller:
    """Mends typos, from the `count_pairs` of the training instructions."""

    def __init__(self, pairs: Mapping[str, int]) -> None:
        self._pairs = collections.Counter(pairs)
        self._counts = collections.Counter[str]()
        for pair, count in pairs.items():
            self._counts[pair.partition(" ")[0]] += count
        self._total = self._counts.total()
        self._trusted = sorted(w for w, n in self._counts.items() if n >= _TRUSTED and w != _EDGE)

    def mend(self, words: Sequence[str]) -> list[str]:
        """Replaces each rare or unknown word by a common one that is close, or by two run together.

        Of equally close words, the one that best fits between its neighbours wins. A word with
        nothing close stays, and so do a number, an English word and one of two letters.
        """
        return [part for reading in self.mend_each(words) for part in reading]

    def mend_each(self, words: Sequence[str]) -> list[tuple[str, ...]]:
        """Returns what `mend` makes of each word."""
        mended: list[tuple[str, ...]] = [(_EDGE,)]
        for word, following in itertools.pairwise([*words, _EDGE]):
            readings, last = self._readings(word), mended[-1][-1]
            if len(readings) > 1:
                fits = {each: self._likelihood([last, *each, following]) for each in readings}
                readings = [max(fits, key=fits.__getitem__)]
            mended += readings
        return mended[1:]

    def _readings(self, word: str) -> Collection[tuple[str, ...]]:
        if (
            self._counts[word] >= _TRUSTED
            or len(word) <= _SHORT_WORD
            or any(map(str.isdecimal, word))
        ):
            return [(word,)]
        halves = ((word[:cut], word[cut:]) for cut in range(1, len(word)))
        split = [pair for pair in halves if min(map(self._counts.__getitem__, pair)) >= _TRUSTED]
        close = self._within(word, 1)
        if self._counts[word] and len(word) < 4:  # Short words are close to many by accident.
            close = [*close, (word,)]
        further = self._within(word, 2) if len(word) >= _LONG_WORD else []
        readings = [*close, *split] or further
        return readings if readings and not is_english(word) else [(word,)]

    def _within(self, word: str, edits: int) -> list[tuple[str, ...]]:
        found = process.extract(
            word, self._trusted, scorer=OSA.distance, score_cutoff=edits, limit=None
        )
        return [(other,) for other, _, _ in found if not other.isdecimal()]

    def _likelihood(self, words: Sequence[str]) -> float:
        """Under a bigram model that backs off to the words' own counts."""
        likelihood = 1.0
        for first, second in itertools.pairwise(words):
            alone = (self._counts[second] + 1) / (self._total + 1)
            likelihood *= (self._pairs[f"{first} {second}"] + alone) / (self._counts[first] + 1)
        return likelihood
