"""The `data` section of an alignment config, and the corpus that it stands for."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from alignment import (
    Alignment,
    Corpus,
    Event,
    Utterance,
    format_records,
    read_alignments,
    read_events,
    read_feed,
    read_utterances,
    simulate,
)
from alignment.datasets.robocup import stitch
from alignment.errors import require, require_range
from experiments.datasets import premier_league, robocup

Labelled = tuple[Corpus, list[Alignment]]


@dataclasses.dataclass(frozen=True)
class CorpusSource:
    """Where a run's corpus comes from.

    Attributes:
        name: The data set. It is not read when `utterances` and `events` are given.
        utterances: A file in any format that `read_utterances` takes.
        events: The same for `read_events`, or a provider's feed.
        gold: Labels to score against, in place of the data set's.
        feed: The provider, if `events` is a feed.
        lineups: That feed's second file, if it has one.
        utterance_columns: `FIELD=HEADER` for each field of the utterances with an unusual header.
        event_columns: The same for the events.
        encoding: Of both files, if it is neither Unicode nor Windows-1252.
        validation_games: The other labelled games are the test split. If empty, a data set has
            its own, and all the games of a user's files are for validation.
        held_out_games: Fitting does not read these, so they show how a run does on a new game.
        merge_identical: Whether scoring counts events with the same attributes as one.
        start_from_gold: Whether labelled utterances are given their gold events, so that only
            the fragments remain to be found. Nothing else lets fitting see gold.
        seed: Of the simulated data, which the run's own seed leaves alone.
        games: Simulated.
        minutes: Of each simulated game.
    """

    name: str = "simulated"
    utterances: str = ""
    events: str = ""
    gold: str = ""
    feed: str = ""
    lineups: str = ""
    utterance_columns: tuple[str, ...] = ()
    event_columns: tuple[str, ...] = ()
    encoding: str = ""
    validation_games: tuple[str, ...] = ()
    held_out_games: tuple[str, ...] = ()
    merge_identical: bool = False
    start_from_gold: bool = False
    seed: int = 0
    games: int = 4
    minutes: int = 30

    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""
        require(
            self.name in CORPORA, f"name is {self.name!r}. Choose one of: {', '.join(CORPORA)}."
        )
        require(
            bool(self.utterances) == bool(self.events),
            "utterances and data.events go together. Give both files, or neither.",
        )
        require(
            bool(self.feed or not self.lineups), "lineups belongs to a feed. Name the feed too."
        )
        require_range(self, 1, None, "games", "minutes")

    def load(self) -> Labelled:
        """Returns the corpus and its labels, of which there may be none."""
        corpus, gold = (self._read(), []) if self.utterances else CORPORA[self.name].load(self)
        return corpus, read_alignments(self.gold, corpus) if self.gold else gold

    def split(self, corpus: Corpus, gold: Iterable[Alignment], name: str) -> list[Alignment]:
        """Returns the labels of the `validation` or the `test` games, or `all`."""
        games = {str(utterance.id): utterance.game for utterance in corpus.utterances}
        unknown = set(self.validation_games) - set(games.values())
        usual = games.values() if self.utterances else CORPORA[self.name].validation_games
        require(
            not unknown, f"data.validation_games has {sorted(unknown)}, which the corpus lacks."
        )
        validation = set(self.validation_games or usual)
        return [
            alignment
            for alignment in gold
            if name in ("all", "validation" if games[str(alignment.id)] in validation else "test")
        ]

    def for_fitting(self, corpus: Corpus) -> Corpus:
        """Returns `corpus` without the games that are held out."""
        held, games = set(self.held_out_games), {said.game for said in corpus.utterances}
        require(
            held <= games,
            f"data.held_out_games has {sorted(held - games)}, which the corpus lacks.",
        )
        require(held < games, "data.held_out_games leaves no game to fit. Hold out fewer.")
        return Corpus(
            (said for said in corpus.utterances if said.game not in held),
            (event for event in corpus.events if event.game not in held),
        )

    def _read(self) -> Corpus:
        columns = _headers(self.utterance_columns)
        said = read_utterances(self.utterances, columns=columns, encoding=self.encoding)
        return Corpus(said, self.read_log())

    def read_log(self) -> list[Event]:
        """Reads `events`, which is the feed of a provider if one is named."""
        if self.feed:
            return read_feed(self.feed, self.events, self.lineups)
        return read_events(
            self.events, columns=_headers(self.event_columns), encoding=self.encoding
        )


def _headers(pairs: Iterable[str]) -> dict[str, str]:
    headers = {}
    for pair in pairs:
        field, _, header = pair.partition("=")
        require(bool(field and header), f"{pair!r} names no column. Write FIELD=HEADER.")
        headers[field] = header
    return headers


class NamedCorpus(NamedTuple):
    """How to load a data set, its validation games, and the defaults chosen on them.

    A method that is named in `by_method` takes those in place of `defaults`.
    """

    load: Callable[[CorpusSource], Labelled]
    validation_games: tuple[str, ...]
    defaults: Mapping[str, Any] = {}
    by_method: Mapping[str, Mapping[str, Any]] = {}


_ROBOCUP = {
    "data.merge_identical": True,
    "window.before": 5.0,
    "window.after": 0.0,
    "model.threshold": 0.6,
    "model.iterations": 15,
    "model.min_posterior": 0.7,
}

_ROBOCUP_JOINT = {
    "data.merge_identical": True,
    "window.before": 20.0,
    "window.after": 2.0,
    "model.threshold": 0.9,
}

CORPORA = {
    "simulated": NamedCorpus(lambda s: simulate(s.seed, s.games, s.minutes), ("1",)),
    "robocup": NamedCorpus(
        lambda _: robocup.load(),
        ("2001",),
        _ROBOCUP | {"model.max_events": 1, "model.clause_affinity": -1.0},
        {"joint": _ROBOCUP_JOINT},
    ),
    "robocup_stitched": NamedCorpus(
        lambda _: stitch(*robocup.load()),
        ("2001",),
        _ROBOCUP | {"model.max_events": 3},
        {"joint": _ROBOCUP_JOINT},
    ),
    "premier_league": NamedCorpus(
        lambda _: premier_league.load(),
        ("3753984", "3754012", "3754147"),
        by_method={"liang": {"model.iterations": 3}},
    ),
}


def checksum(records: Iterable[Utterance | Event | Alignment]) -> str:
    """Returns the SHA-256 of `records` as JSON Lines, whatever they were read from."""
    return hashlib.sha256(format_records(records).encode()).hexdigest()
