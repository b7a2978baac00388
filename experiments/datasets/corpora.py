"""The `data` section of an alignment config, and the corpus that it stands for."""

import abc
import contextlib
import dataclasses
import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from ml_collections import ConfigDict

import alignment
from alignment import Alignment, Corpus, Event, GameClock, InputError, Utterance
from alignment.corpus.records import UNTIMED, VAGUE
from alignment.errors import require
from alignment.io.sources import located
from experiments.datasets.generated import Forecasts, Simulated
from experiments.datasets.premier_league import PremierLeague
from experiments.datasets.robocup import Korean, RoboCup, Stitched
from experiments.datasets.untimed import Hockey, WebNlg
from experiments.registry import Kind, build, defaults_of


class AlignmentDataset(Protocol):
    """A frozen dataclass of settings. It may have two class attributes too.

    Attributes:
        validation: The games for validation, which leaves the rest for test. The default is all.
        tuned: By a method's class, the config defaults that were chosen on those games.
    """

    @abc.abstractmethod
    def load_corpus(self) -> tuple[Corpus, list[Alignment]]:
        """Returns the corpus and its labels, of which there may be none."""


DATASET: Kind[AlignmentDataset] = Kind(
    "data.name",
    AlignmentDataset,
    {
        "simulated": Simulated,
        "forecasts": Forecasts,
        "robocup": RoboCup,
        "robocup_korean": Korean,
        "robocup_stitched": Stitched,
        "premier_league": PremierLeague,
        "hockey": Hockey,
        "webnlg": WebNlg,
    },
    default="simulated",
)


@dataclasses.dataclass(frozen=True)
class CorpusFiles:
    """A user's own files, as a data set.

    Attributes:
        utterances: A file in any format that `read_utterances` takes.
        events: The same for `read_events`, or a provider's feed.
        feed: The provider, if `events` is a feed.
        lineups: That feed's second file, if it has one.
        utterance_columns: `FIELD=HEADER` for each field of the utterances with an unusual header.
        event_columns: The same for the events.
        utterance_clock: Settings of their `GameClock`, such as `unit=ms`.
        event_clock: The same for the events.
        encoding: Of both files. By default it is detected.
    """

    utterances: str = ""
    events: str = ""
    feed: str = ""
    lineups: str = ""
    utterance_columns: tuple[str, ...] = ()
    event_columns: tuple[str, ...] = ()
    encoding: str = ""
    utterance_clock: tuple[str, ...] = ()
    event_clock: tuple[str, ...] = ()

    def validate(self) -> None:
        """Raises `InputError` on a file that lacks its partner."""
        require(
            bool(self.utterances) == bool(self.events),
            "utterances and data.events go together. Give both files, or neither.",
        )
        require(bool(self.feed or not self.lineups), "lineups belongs to a feed. Name the feed.")
        require(
            not (self.feed and self.event_clock),
            "event_clock is not for a feed, which has its own.",
        )
        for name in ("utterance_clock", "event_clock"):
            with located(name):
                GameClock.parse(getattr(self, name))

    def reading(self, side: str) -> dict[str, Any]:
        """Returns the readers' arguments for the `utterance` or the `event` file."""
        columns, clock = (getattr(self, f"{side}_{name}") for name in ("columns", "clock"))
        return {
            "columns": _headers(columns),
            "encoding": self.encoding,
            "clock": GameClock.parse(clock),
        }

    def load_corpus(self) -> tuple[Corpus, list[Alignment]]:
        said = self.load_utterances()
        return Corpus(said, self.beside(said).load_events()), []

    def load_utterances(self) -> list[Utterance]:
        return alignment.read_utterances(self.utterances, **self.reading("utterance"))

    def load_events(self) -> list[Event]:
        if self.feed:
            return alignment.read_feed(self.feed, self.events, self.lineups)
        return alignment.read_events(self.events, **self.reading("event"))

    def beside(self, said: Sequence[Utterance]) -> "CorpusFiles":
        """Returns these files, with the events' clock left unread if `said` has no times.

        A log that is timed throughout suggests that the utterances' times were overlooked, so
        then the user has to say that they have none.
        """
        if said[0].end != UNTIMED or self.event_clock or self.feed:
            return self
        untimed = dataclasses.replace(self, event_clock=("direction=none",))
        if not self.utterance_clock:
            with contextlib.suppress(InputError), quietly():
                if len(self.load_events()) == len(untimed.load_events()):
                    return self
        return untimed


@dataclasses.dataclass(frozen=True)
class CorpusSource:
    """Where a run's corpus comes from, and what its labels are for.

    Attributes:
        dataset: The one that the config names, unless it gives files.
        gold: Labels to score against, in place of the data set's.
        validation_games: In place of the data set's. The other labelled games are the test split.
        held_out_games: Fitting does not read these, so they show how a run does on a new game.
        merge_identical: Whether scoring counts events with the same attributes as one.
        start_from_gold: Whether labelled utterances are given their gold events, so that only
            the fragments remain to be found. Nothing else lets fitting see gold.
        labels: A file of labels to learn from. Scores leave those utterances out.
        minute_stamps: Whether the utterances keep only their minute, as live text does.
    """

    dataset: AlignmentDataset
    gold: str = ""
    validation_games: tuple[str, ...] = ()
    held_out_games: tuple[str, ...] = ()
    merge_identical: bool = False
    start_from_gold: bool = False
    labels: str = ""
    minute_stamps: bool = False

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the section's fields. Stored configs have the simulator's, whatever they name."""
        own = defaults_of(CorpusFiles, "data") | defaults_of(cls, "data")
        return own | defaults_of(Simulated, "data") | DATASET.defaults(given, reserved=own)

    @classmethod
    def from_config(cls, config: ConfigDict) -> "CorpusSource":
        """Checks the settings, and reads nothing."""
        files, named = build(CorpusFiles, config, "data"), DATASET.build(config)
        return build(cls, config, "data", dataset=files if files.utterances else named)

    def load(self) -> tuple[Corpus, list[Alignment]]:
        """Returns the corpus and its labels, of which there may be none."""
        corpus, gold = self.dataset.load_corpus()
        corpus = self.prepare(corpus)
        return corpus, alignment.read_alignments(self.gold, corpus) if self.gold else list(gold)

    def prepare(self, corpus: Corpus) -> Corpus:
        """Returns the data set's corpus, or some of its games, as a run is to see them."""
        if not self.minute_stamps:
            return corpus
        require(corpus.timed, "data.minute_stamps needs a corpus with times.")
        return Corpus(map(_stamped, corpus.utterances), corpus.events)

    def split(self, corpus: Corpus, gold: Iterable[Alignment], name: str) -> list[Alignment]:
        """Returns the labels of the `validation` or the `test` games, or `all`."""
        games = {str(utterance.id): utterance.game for utterance in corpus.utterances}
        unknown = sorted(set(self.validation_games) - set(games.values()))
        require(not unknown, f"data.validation_games has {unknown}, which the corpus lacks.")
        own: Any = getattr(self.dataset, "validation", set(games.values()))
        chosen = self.validation_games or own
        splits = {key: "validation" if game in chosen else "test" for key, game in games.items()}
        return [each for each in gold if name in ("all", splits[str(each.id)])]

    def for_fitting(self, corpus: Corpus) -> Corpus:
        """Returns `corpus` without the games that are held out."""
        held, games = set(self.held_out_games), {said.game for said in corpus.utterances}
        unknown = sorted(held - games)
        require(not unknown, f"data.held_out_games has {unknown}, which the corpus lacks.")
        require(held < games, "data.held_out_games leaves no game to fit. Hold out fewer.")
        return Corpus(
            (said for said in corpus.utterances if said.game not in held),
            (event for event in corpus.events if event.game not in held),
        )


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Holds back the notices of a file that is read more than once."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def tuned_defaults(given: Mapping[str, Any], method: type) -> dict[str, Any]:
    """Returns what suits the data set. A subclass inherits it, but for defaults that it changes."""
    tuned = {} if given.get("data.utterances") else getattr(DATASET.named_in(given), "tuned", {})
    own = defaults_of(method, "model")
    return {
        name: value
        for base in reversed(method.__mro__)
        for name, value in tuned.get(base, {}).items()
        if own.get(name) == defaults_of(base, "model").get(name)
    }


def checksum(records: Iterable[Utterance | Event | Alignment]) -> str:
    """Returns the SHA-256 of `records` as JSON Lines, whatever they were read from."""
    return hashlib.sha256(alignment.format_records(records).encode()).hexdigest()


def _stamped(said: Utterance) -> Utterance:
    """A stamp stands for the minute before it and the one after, as when it is read from a file."""
    start = said.start // 60 * 60 - VAGUE / 2
    return dataclasses.replace(said, start=start, end=start + VAGUE)


def _headers(pairs: Iterable[str]) -> dict[str, str]:
    headers = {}
    for pair in pairs:
        field, _, header = pair.partition("=")
        require(bool(field and header), f"{pair!r} names no column. Write FIELD=HEADER.")
        headers[field] = header
    return headers
