"""Refuses at once a corpus that would take very long to compile for, or exhaust the memory."""

from collections.abc import Sequence

from alignment.corpus.records import Utterance
from alignment.errors import require
from alignment.preprocess.text import count_words

MOST_WORDS, MOST_CHARACTERS, MOST_CANDIDATES = 1_000, 20_000, 1_000  # For one utterance.
MOST_NODES = 200_000_000  # Words times candidates, over the corpus.

_NARROW = "Check that times are in seconds and games are named, or lower window.before"
_GROUP = 'With no clock, all the events of its game are near. Give both files a finer "game" field'


def require_short(utterances: Sequence[Utterance]) -> None:
    """Raises `InputError` on an utterance that is too long."""
    for utterance in utterances:
        require(
            len(utterance.text) <= MOST_CHARACTERS and count_words(utterance.text) <= MOST_WORDS,
            f"{_label(utterance)}: the text is over the limit of {MOST_WORDS} words or "
            f"{MOST_CHARACTERS} characters. Split it into sentences, each with its time.",
        )


def require_few_candidates(
    utterances: Sequence[Utterance], counts: Sequence[int], timed: bool
) -> None:
    """Raises `InputError` if one utterance has too many candidates, or all have together."""
    nodes, remedy = 0, _NARROW if timed else _GROUP
    for utterance, count in zip(utterances, counts, strict=True):
        require(
            count <= MOST_CANDIDATES,
            f"{_label(utterance)}: {count} events are near it, and the limit is {MOST_CANDIDATES}. "
            f"{remedy}.",
        )
        nodes += count * count_words(utterance.text)
    require(
        nodes <= MOST_NODES,
        f"The corpus has {nodes:,} pairs of a word and a candidate, and the limit is "
        f"{MOST_NODES:,}. {remedy}, or fit on some games and apply that run to the rest.",
    )


def _label(utterance: Utterance) -> str:
    return utterance.origin or f"utterance {utterance.id!r}"
