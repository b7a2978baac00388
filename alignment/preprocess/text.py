"""Splits text into words that know their place, and the little English that the aligner knows."""

import functools
import re
import unicodedata
from typing import NamedTuple

# An accent that is stored apart from its letter is not `\w`, yet does not end the word.
_WORD = re.compile(r"\w[\w\u0300-\u036f]*")
_ACCENTS = re.compile(r"[\u0300-\u036f]")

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


def split_words(text: str) -> tuple[Word, ...]:
    """Returns the runs of letters and digits in `text`."""
    return tuple(Word(fold(match[0]), *match.span()) for match in _WORD.finditer(text))


def count_words(text: str) -> int:
    """Returns how many words `split_words` finds."""
    return len(_WORD.findall(text))


@functools.lru_cache(maxsize=2**16)
def fold(word: str) -> str:
    """Returns `word` without case or accents."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", word)).casefold()


def has_punctuation(text: str, left: Word, right: Word) -> bool:
    """Returns whether punctuation parts two adjacent words. That in "it's" or "2-1" does not."""
    between = text[left.end : right.start]
    return bool(between.strip()) and between not in ("'", "\u2019", "-")
