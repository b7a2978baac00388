"""Twelve matches of 2015/16: SoccerNet-Echoes commentary, StatsBomb events, and our labels."""

import csv
import functools
import json
import logging
from collections.abc import Callable
from typing import Any, ClassVar

from alignment import (
    Alignment,
    Corpus,
    Event,
    Liang,
    Overlap,
    read_alignments,
    read_echoes,
    read_feed,
)
from alignment.io.records import parse_event, to_record
from experiments.datasets.caching import cached
from experiments.datasets.fetching import MANIFESTS, RemoteFile, pinned
from experiments.datasets.published import Published

HALVES = MANIFESTS / "premier_league_halves.csv"
GOLD = MANIFESTS / "premier_league_gold.jsonl"  # Model-labelled.

_ECHOES = "SoccerNet/sn-echoes/7105a85b7a8c1c000a31a30d0c29c388105c3de5/Dataset"
_STATSBOMB = "statsbomb/open-data/master/data"  # We know of no commit to pin.
_LOG = logging.getLogger(__name__)


class PremierLeague(Published):
    """SoccerNet-Echoes commentary (CC BY 4.0) and StatsBomb events. Model-labelled."""

    folder = "premier_league"
    terms = (
        "The events are StatsBomb open data. Its terms allow research that credits StatsBomb, and "
        "forbid redistribution and commercial use. Read them before you use the data: "
        "https://github.com/statsbomb/open-data"
    )
    validation = ("3753984", "3754012", "3754147")
    tuned: ClassVar = {Liang: {"model.iterations": 3}, Overlap: {"model.share": 0.5}}

    def files(self) -> list[RemoteFile]:
        """Returns each half's transcript, and each match's events and line-ups."""
        transcripts = [
            pinned(
                f"{_ECHOES}/whisper_{half['whisper']}/england_epl/2015-2016/{half['folder']}"
                f"/{half['period']}_asr.json",
                _transcript(half),
                half["sha256"],
            )
            for half in _halves()
        ]
        faults: dict[str, Callable[[bytes], str | None]] = {}
        for game in _games():
            events, lineups = _feed(game)
            faults |= {events: functools.partial(_events_fault, game), lineups: _lineups_fault}
        feeds = [RemoteFile(f"{_STATSBOMB}/{path}", path, fault) for path, fault in faults.items()]
        return transcripts + feeds

    def load_corpus(self) -> tuple[Corpus, list[Alignment]]:
        """Returns the matches and their labels. The feeds are read again only when they change."""
        folder = self.source()
        feeds = {game: [folder / path for path in _feed(game)] for game in _games()}

        def read() -> list[dict[str, Any]]:
            _LOG.info("Reading the feeds in %s", folder)
            return [
                to_record(event)
                for game, (events, lineups) in feeds.items()
                for event in read_feed("statsbomb", events, lineups, game)
            ]

        def parse(records: Any) -> list[Event]:
            return [parse_event(record, number, "") for number, record in enumerate(records)]

        events = cached(
            "premier_league-1", [p for pair in feeds.values() for p in pair], read, parse
        )
        said = (read_echoes(folder / _transcript(h), h["game"], h["period"]) for h in _halves())
        corpus = Corpus((utterance for half in said for utterance in half), events)
        return corpus, read_alignments(GOLD, corpus)


def _halves() -> list[dict[str, str]]:
    return list(csv.DictReader(HALVES.read_text(encoding="utf-8").splitlines()))


def _games() -> list[str]:
    return list(dict.fromkeys(half["game"] for half in _halves()))


def _transcript(half: dict[str, str]) -> str:
    return f"asr/{half['game']}_{half['period']}.json"


def _feed(game: str) -> tuple[str, str]:
    return f"events/{game}.json", f"lineups/{game}.json"


def _events_fault(game: str, contents: bytes) -> str | None:
    """With no checksum to hold it to, a feed must have every event that the labels name."""
    lines = map(json.loads, GOLD.read_text(encoding="utf-8").splitlines())
    fragments = (
        f for line in lines if line["id"].startswith(f"{game}-") for f in line["fragments"]
    )
    if not (ids := _field_of_each(contents, "id")):
        return "is not a StatsBomb feed"
    return (
        None if {e for f in fragments for e in f["events"]} <= set(ids) else "lacks labelled events"
    )


def _lineups_fault(contents: bytes) -> str | None:
    return None if _field_of_each(contents, "lineup") else "is not a StatsBomb line-up"


def _field_of_each(contents: bytes, field: str) -> list[Any]:
    try:
        return [record[field] for record in json.loads(contents)]
    except (ValueError, LookupError, TypeError):
        return []
