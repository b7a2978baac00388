"""Reads Kanerva et al.'s (2019) Finnish ice hockey news, which an expert tied to game events."""

import json
import random
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Event, Fragment, Utterance
from alignment.errors import InputError
from alignment.io.records import parse_event
from alignment.io.sources import File, read_bytes

_FIELDS = {
    "event_id": "id",
    "event_type": "type",
    "team_name": "team",
    "team": "side",
    "time": "clock",
}


def read_hockey(*paths: File) -> tuple[Corpus, list[Alignment]]:
    """Returns the passages of some files, their games' events, and labels.

    A game is named for its file and its place there, as `validation-7`. There are no times. The
    files list passages in their events' order, which would give the answer away, so they are
    shuffled. All of a passage's words take all of its events.
    """
    utterances, log, gold = list[Utterance](), list[Event](), list[Alignment]()
    for path in paths:
        try:
            for number, report in enumerate(json.loads(read_bytes(path))):
                game, passages = f"{Path(path).stem}-{number}", [*_passages(report["events"])]
                random.Random(game).shuffle(passages)
                for index, (text, events) in enumerate(passages):
                    utterances.append(Utterance(f"{game}-{index}", text, game=game))
                    gold.append(Alignment(utterances[-1].id, (Fragment(0, len(text), events),)))
                log += [_event(record, game) for record in report["events"] if passages]
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{path}: not the hockey data ({error!r}). Download it again."
            ) from None
    return Corpus(utterances, log), gold


def _passages(events: list[Mapping[str, Any]]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """An event's text may be the id of another, whose passage covers it too."""
    texts = {event["event_id"]: event["text"] for event in events if event["text"]}
    for name, text in texts.items():
        if text not in {event["event_id"] for event in events}:
            yield text, tuple(other for other in texts if name in (other, texts[other]))


def _event(record: Mapping[str, Any], game: str) -> Event:
    fields = {_FIELDS.get(key, key): value for key, value in record.items() if key != "text"}
    fields["clock"] = None if fields.get("clock") is None else f"{fields['clock']:.2f}"
    return parse_event(fields | {"game": game, "_untimed": True}, 0, "")
