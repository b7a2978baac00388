"""Reads the numbers in a text, in digits or spelled out by the Unicode CLDR's rules."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float
from unicode_rbnf import RbnfEngine

from alignment.preprocess.text import Splitter, Word, has_punctuation

_DIGITS = re.compile(r"(?:(?<![\w-])[-\u2212])?\d+(?:[.,:\u2013\u2014-]\d+)*")
_SPELLED = (*range(-50, 1_000), *range(1_000, 10_000, 100), *range(10_000, 100_001, 1_000))
_COMMON = range(2, 41)  # The numbers by which a language is known.
_FEWEST_FOUND, _LONGEST = 3, 6  # Of those numbers, and the most words to a number.


@functools.lru_cache(maxsize=2**16)
def parse_number(text: str) -> float:
    """Returns the number that is written in digits, as "1,200.5" or "3,5" is, or else NaN."""
    try:
        number = float(re.sub(r",(?=\d{3}\b)", "", text).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def spell(number: int, language: str) -> list[str]:
    """Returns a number in words, in each case and gender. The usual form is first."""
    spelled = _rules(language).format_number(number)
    return [spelled.text, *spelled.text_by_ruleset.values()]


def find_language(texts: Iterable[Sequence[Word]]) -> str:
    """Returns the language in which these texts spell the most numbers, or "" if they spell few."""
    forms = ([word.form for word in words] for words in texts)
    said = {"".join(run) for each in forms for n in (1, 2, 3) for run in _runs(each, n)}
    found = {
        language: len({n for form, n in _spellings(language, _COMMON).items() if form in said})
        for language in RbnfEngine.get_supported_languages()
    }
    best = max(found, key=found.__getitem__)
    return best if found[best] >= _FEWEST_FOUND else ""


def read_numbers(text: str, words: Sequence[Word], language: str) -> Float[np.ndarray, " T"]:
    """Returns the number that each word is a part of, or NaN. A score or a date is none."""
    numbers, spellings, at = np.full(len(words), np.nan), _spellings(language, _SPELLED), 0
    while spellings and at < len(words):
        runs = itertools.accumulate(word.form for word in _clause(text, words[at : at + _LONGEST]))
        length, number = max(
            ((n, spellings[run]) for n, run in enumerate(runs, start=1) if run in spellings),
            default=(1, np.nan),
        )
        numbers[at : at + length] = number
        at += length
    for match in _DIGITS.finditer(text):
        inside = [match.start() <= word.start < match.end() for word in words]
        numbers[inside] = parse_number(match[0])
    return numbers


def _clause(text: str, words: Sequence[Word]) -> Iterator[Word]:
    yield words[0]
    for left, right in itertools.pairwise(words):
        if has_punctuation(text, left, right):
            return
        yield right


def _runs(forms: Sequence[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(forms[start:] for start in range(length)), strict=False)


@functools.cache
def _spellings(language: str, numbers: Sequence[int]) -> dict[str, int]:
    """Returns the number for each spelling, whose folded words are joined without spaces."""
    splitter = Splitter()
    return {
        "".join(word.form for word in splitter.words(form)): number
        for number in sorted(numbers if language else (), key=lambda n: (n >= 0, -n))
        for form in spell(number, language)
    }


_rules = functools.cache(RbnfEngine.for_language)
