"""Reads labels, and checks that they are those of the corpus."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Utterance, clock
from alignment.errors import InputError, require
from alignment.io.documents import json_rows
from alignment.io.readers import parse_rows
from alignment.io.records import parse_alignment
from alignment.io.sources import File, decode, read_bytes

_LOG = logging.getLogger(__name__)


class Label(NamedTuple):
    """An alignment from a file, with the `text` of its utterance if its line gives that."""

    alignment: Alignment
    text: str | None
    origin: str

    @classmethod
    def parse(cls, record: Mapping[str, Any], number: int, origin: str) -> "Label":
        """Returns the label that `record` stands for. Its id defaults to `number`."""
        text = record["text"] if isinstance(record.get("text"), str) else None
        return cls(parse_alignment(record, number, origin), text, origin)

    def misfit(self, text: str) -> str | None:
        """Returns why it cannot be the label of an utterance with this text, if it cannot."""
        if self.text is not None and _plain(self.text) != _plain(text):
            return (
                f"it is a label of {self.text!r}, and the utterance {self.alignment.id!r} is "
                f"{text!r}. It may be of another corpus, or the text may have been edited since."
            )
        if (end := max((f.end for f in self.alignment.fragments), default=0)) > len(text):
            return (
                f"a fragment ends at {end}, and the text has {len(text)} characters. "
                "Count characters of the text as given, from 0."
            )
        return None


def read_alignments(path: File, corpus: Corpus, encoding: str = "") -> list[Alignment]:
    """Reads the labels of `corpus`, or what `align` wrote for it.

    Lines about other utterances are skipped, and events that the log lacks are kept, as misses.
    Each gets a notice. A label that does not fit its utterance's text is refused.
    """
    rows = json_rows(decode(read_bytes(path), path, encoding), path)
    labels, utterances = (
        parse_rows(rows, path, Label.parse),
        {str(u.id): u for u in corpus.utterances},
    )
    require_fitting(labels, corpus)
    kept = [label.alignment for label in labels if str(label.alignment.id) in utterances]
    require(bool(kept), f"{path}: none of its ids is an utterance's. Use the utterances' ids.")
    if skipped := len(labels) - len(kept):
        _LOG.warning("%s: skipping %d lines about utterances that are not here.", path, skipped)
    logged = {(clock(event), str(event.id)) for event in corpus.events}
    named = {(clock(utterances[str(a.id)]), str(event)) for a in kept for event in a.events}
    if absent := named - logged:
        require(absent != named, f"{path}: none of its events is in the log. Use the events' ids.")
        _LOG.warning(
            "%s: %d of its events are not in the log. They count as misses.", path, len(absent)
        )
    return kept


def require_fitting(labels: Sequence[Label], corpus: Corpus) -> None:
    """Raises `InputError` on a repeated id, or a label that is not of the utterance of its id."""
    if _count_from_one(labels, corpus.utterances):
        raise InputError(
            f"{labels[0].origin}: the labels fit the utterances before those that their ids name. "
            "They seem to count from 1, as a subtitle file's cues do, but utterances without ids "
            "count from 0. Take 1 from each id."
        )
    texts, seen = {str(said.id): said.text for said in corpus.utterances}, set()
    for label in labels:
        name, again = str(label.alignment.id), f"the id {label.alignment.id!r} was used before"
        require(name not in seen, f"{label.origin}: {again}. Give it one line.")
        seen.add(name)
        if name in texts and (cause := label.misfit(texts[name])):
            raise InputError(f"{label.origin}: {cause}")


def _count_from_one(labels: Sequence[Label], utterances: Sequence[Utterance]) -> bool:
    """Returns whether all the labels sit well on utterances numbered from 1, and not from 0."""

    def all_sit_well(first: int) -> bool:
        texts = {str(number): said.text for number, said in enumerate(utterances, first)}
        return all(_sits_well(label, texts.get(str(label.alignment.id))) for label in labels)

    is_numbered = all(said.id == number for number, said in enumerate(utterances))
    return is_numbered and all_sit_well(1) and not all_sit_well(0)


def _sits_well(label: Label, text: str | None) -> bool:
    """A label that gives no text shows which it is for by cutting no word in two."""
    if text is None or label.misfit(text):
        return False
    cuts = (cut for each in label.alignment.fragments for cut in (each.start, each.end) if cut)
    return label.text is not None or not any(re.match(r"\w\w", text[cut - 1 :]) for cut in cuts)


def _plain(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).casefold().split()
