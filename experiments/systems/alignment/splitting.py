"""Reads an aligner's data with the `splitting` of words that its vocabulary names."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import regex

from alignment import Alignment, Corpus, InputError, Names
from alignment.corpus.attributes import normalize
from alignment.preprocess.text import Splitter
from experiments.datasets.corpora import CorpusFiles, CorpusSource

SPLITTING = {"splitting": "unicode"}  # What a vocabulary says of itself today.


@dataclasses.dataclass(frozen=True)
class _AlphanumericNames(Names):
    """Those of a run for which any mark but a Latin accent ended a word."""

    splitter: ClassVar[Splitter] = Splitter(
        word=r"[\p{L}\p{N}_][\p{L}\p{N}_\u0300-\u036f]*",
        token=r"\d+(?:[.,:\u2013\u2014-]\d+)*|(?:[A-Z]\.){2,}|(?<![\p{L}\p{N}_:])[\p{L}\p{N}]+",
        optional=r"[\u0300-\u036f]",
    )


def names_as_stored(names: Names, assets: Mapping[str, Any]) -> Names:
    """Returns `names`, with the splitter of the run that has these assets."""
    if SPLITTING.items() <= assets["vocabulary"].items():
        return names
    stored, attributes = _AlphanumericNames(**vars(names)), map(_without_marks, names.attributes)
    return dataclasses.replace(stored, attributes=tuple(attributes))


def load_as_stored(
    source: CorpusSource, names: Names, is_own: bool = False
) -> tuple[Corpus, list[Alignment]]:
    """Loads a corpus for a run with those `names`. If it `is_own`, its checksum will be checked."""
    if not isinstance(names, _AlphanumericNames):
        return source.load()
    try:
        corpus, gold = source.load()
    except InputError:
        if not (is_own and isinstance(files := source.dataset, CorpusFiles)):
            raise
        in_seconds: Any = {  # Such a run took Unix times as they were.
            side: ("unit=s", *getattr(files, side)) for side in ("utterance_clock", "event_clock")
        }
        files = dataclasses.replace(files, **in_seconds)
        corpus, gold = dataclasses.replace(source, dataset=files).load()
    if all(name.isascii() for event in corpus.events for name in event.attributes):
        return corpus, gold
    events = (
        dataclasses.replace(e, attributes={_without_marks(k): v for k, v in e.attributes.items()})
        for e in corpus.events
    )
    return Corpus(corpus.utterances, events), gold


def _without_marks(attribute: str) -> str:
    return normalize(regex.sub(r"\p{M}", " ", attribute))
