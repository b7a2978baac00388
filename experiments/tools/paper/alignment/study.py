"""Finds a data set's runs by their settings, chooses among them, and scores them."""

import collections
import functools
import json
import logging
import statistics
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath
from ml_collections import ConfigDict

from alignment import Alignment, Corpus
from experiments.analysis.statistics import Sample
from experiments.config import FREE_FIELDS, resolve
from experiments.datasets.corpora import DATASET, CorpusSource
from experiments.registry import flatten
from experiments.runs.folder import Run
from experiments.systems.alignment.analysis import restore
from experiments.systems.alignment.components import learned_labels
from experiments.systems.alignment.tuning import budget_of, candidates
from experiments.tools.paper.alignment.tallies import Tally, resample, tally
from experiments.tools.paper.cells import finished_runs

_LOG = logging.getLogger(__name__)
_CORPUS_FIELDS = ("data.name", "data.seed", "data.games", "data.minutes", "data.validation_games")


class Choice(NamedTuple):
    """The best of a method's candidates, and its validation score with seed 0."""

    fields: Mapping[str, Any]
    runs: list[Run]
    score: float
    candidates: int


class Study:
    """The finished runs on one data set. A setting is given by its fields that are not defaults.

    Attributes:
        name: The data set's.
        corpus: All of it.
        labels: Those of the split that is reported.
    """

    def __init__(self, runs: Sequence[Run], split: str) -> None:
        first = flatten(runs[0].config)
        self._base = {name: first[name] for name in ("system", *_CORPUS_FIELDS)}
        self.name: str = first["data.name"]
        source = CorpusSource.from_config(resolve(self._base))
        self.corpus, gold = source.load()
        self.labels, self.timed = source.split(self.corpus, gold, split), self.corpus.timed
        self._runs, self._tallies = runs, dict[epath.Path, Tally]()
        self._by_setting = collections.defaultdict[str, dict[int, Run]](dict)
        for run in runs:
            self._by_setting[_setting(run.config)].setdefault(run.config.seed, run)
        self.choose = functools.cache(self._choose)

    @functools.cached_property
    def games(self) -> set[str]:
        """Those that have `labels`."""
        ids = {str(label.id) for label in self.labels}
        return {said.game for said in self.corpus.utterances if str(said.id) in ids}

    def find(self, method: str, fields: Mapping[str, Any] | None = None) -> list[Run]:
        """Returns a setting's run for each seed. One that lacked a parser does if none had one."""
        config = resolve(self._base | {"model.name": method, **(fields or {})})
        seeds = self._by_setting.get(_setting(config))
        if not seeds and config.model.get("parser") == "auto":
            return self.find(method, {**(fields or {}), "model.parser": "none"})
        return [run for _, run in sorted((seeds or {}).items())]

    def varying(self, method: str, field: str) -> list[Run]:
        """Returns the runs of `method` that have its defaults in all but `field`."""
        default = resolve(self._base | {"model.name": method})
        others, own = _setting(default, [field]), flatten(default)[field]
        return [
            run
            for run in self._runs
            if _setting(run.config, [field]) == others and flatten(run.config)[field] != own
        ]

    def tuned(self, method: str) -> list[Run]:
        """Returns the runs of the method's chosen setting."""
        return choice.runs if (choice := self.choose(method)) else []

    def sample(self, runs: Sequence[Run], *metrics: str) -> Sample:
        """Returns the mean of `metrics` on the split, for a setting's runs."""
        for run in runs:
            if run.folder not in self._tallies:
                self._tallies[run.folder] = self._score(run)
        return resample([self._tallies[run.folder] for run in runs], metrics)

    def has_learned_labels(self, run: Run) -> bool:
        """Returns whether `run` was fitted on any of the labels that it would be scored on."""
        learned = learned_labels(run.load(), self.corpus) if run.config.data.labels else []
        return not {str(a.id) for a in learned}.isdisjoint(str(a.id) for a in self.labels)

    def _choose(self, method: str) -> Choice | None:
        """Reads only validation scores. With part of its budget spent, a method has no choice."""
        tried, criteria = candidates(self.name, method), budget_of(self.name).criteria
        choices = []
        for fields in tried:
            if (runs := self.find(method, fields)) and runs[0].config.seed == 0:
                logged = runs[0].validation(runs[0].find_step(None))
                score = statistics.fmean(logged[name] for name in criteria)
                choices.append(Choice(fields, runs, score, len(tried)))
        if len(choices) == len(tried):
            return max(choices, key=lambda choice: choice.score)
        if len(choices) > 1:  # One may just be the method at its defaults.
            _LOG.warning(
                "On %s, %s has %d of its %d candidates, and so no tuned row.",
                *(self.name, method, len(choices), len(tried)),
            )
        return None

    def _score(self, run: Run) -> Tally:
        """Aligns only the games that are scored, since no game's alignment depends on another."""
        source = CorpusSource.from_config(run.config)
        corpus = source.prepare(games_of(self.corpus, self.games))
        given: list[Alignment] = self.labels if source.start_from_gold else []
        found = {str(each.id): each for each in restore(run.load()).align(corpus, given)}
        predicted = [found[str(label.id)] for label in self.labels]
        return tally(corpus, predicted, self.labels, source.merge_identical)


def find_studies(folder: epath.Path, split: str) -> list[Study]:
    """Returns a study for each named data set that has runs under `folder`, and such labels."""
    runs = collections.defaultdict[str, list[Run]](list)
    for run in finished_runs(folder, "alignment"):
        if not run.config.data.utterances:
            runs[run.config.data.name].append(run)
    studies = []
    for name in dict.fromkeys([*DATASET.builtin, *runs]):
        if name in runs and (study := Study(runs[name], split)).labels:
            studies.append(study)
        elif name in runs:
            _LOG.warning("Leaving out %s, which has no %s labels here.", name, split)
    return studies


def games_of(corpus: Corpus, games: Collection[str]) -> Corpus:
    """Returns just those games."""
    return Corpus(
        (said for said in corpus.utterances if said.game in games),
        (event for event in corpus.events if event.game in games),
    )


def _setting(config: ConfigDict, ignored: Collection[str] = ()) -> str:
    """A run stores the name of the parser that `auto` found."""
    fields = {
        name: "auto" if name == "model.parser" and value != "none" else value
        for name, value in flatten(config).items()
        if name not in ("seed", *FREE_FIELDS, *ignored)
    }
    return json.dumps(fields, sort_keys=True)
