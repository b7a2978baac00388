"""Groups runs into settings: those that differ only in their seed."""

import collections
import dataclasses
import functools
import logging
import operator
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ml_collections import ConfigDict

from experiments.analysis.scores import ScoreTable
from experiments.config import FREE_FIELDS
from experiments.errors import UsageError
from experiments.registry import fingerprint
from experiments.runs.folder import Run
from experiments.runs.scores import read_scores
from experiments.sweeps.folder import Trial
from experiments.systems.base import Scores

Seed = TypeVar("Seed", Run, Trial)

# Where a record has these, they tell two examples with one id apart.
QUESTION = ("instruction", "text", "goal", "goals", "gold")

_LOG = logging.getLogger(__name__)


def group_seeds(runs: Iterable[Seed], ignored: Collection[str] = ()) -> list[list[Seed]]:
    """Returns the seeds of each setting, in order. A seed that comes again starts another group.

    The runs of a setting may differ in the `ignored` fields too.
    """
    groups, seen = collections.defaultdict(list), collections.Counter[tuple[str, int]]()
    for run in runs:
        setting = fingerprint(run.config, ("seed", *FREE_FIELDS, *ignored))
        groups[setting, seen[setting, run.config.seed]].append(run)
        seen[setting, run.config.seed] += 1
    return list(groups.values())


@dataclasses.dataclass(frozen=True, eq=False)
class Setting:
    """The seeds of one config, and what to score them on.

    Attributes:
        name: What tables call it.
        runs: One for each seed.
        examples: A split, or a file.
        encoding: Of that file, if it is not to be detected.
        step: As for `Run.load`.
        like: A setting of one run. If another has its validation data, and has kept its metrics of
            each example, it is not scored again: it takes the rest of each record from this one.
    """

    name: str
    runs: Sequence[Run]
    examples: str | Path
    encoding: str = ""
    step: int | str | None = None
    like: "Setting | None" = None

    @property
    def config(self) -> ConfigDict:
        """That of its first seed."""
        return self.runs[0].config

    @functools.cached_property
    def scores(self) -> ScoreTable:
        """Its scores, which are computed on first use. Each summary has the `step` scored."""
        system = self.runs[0].system
        return ScoreTable(system, [*map(self._score, self.runs)], system.uses_seed(self.config))

    @functools.cached_property
    def models(self) -> list[Any]:
        """Each seed's trained model."""
        return [run.system.restore(run.load(self.step)) for run in self.runs]

    def _kept_by(self, run: Run, step: int | str | None) -> Scores | None:
        """Returns the scores that `run` kept in training, if they are of this one's examples."""
        (own,), (records,) = self.runs, self.scores.records
        if run is own and step == self.step:
            return Scores(self.scores.summaries[0], [*map(dict, records.values())])
        data = [{k: v for k, v in each.checksums.items() if k != "train"} for each in (own, run)]
        if self.examples != "validation" or not data[0] or data[0] != data[1]:
            return None
        kept = read_scores(run.folder, step := run.find_step(step))
        if not kept or [each.get("id") for each in kept] != [r.get("id") for r in records.values()]:
            return None
        asked = [{k: each[k] for k in QUESTION if k in each} for each in records.values()]
        return Scores(run.validation(step) | {"step": step}, [*map(operator.or_, kept, asked)])

    def _score(self, run: Run) -> Scores:
        if self.like and (kept := self.like._kept_by(run, self.step)):
            return kept
        _LOG.info("Scoring %s.", run.folder)
        trained = run.load(self.step)
        try:
            summary, records = run.system.score(trained, self.examples, self.encoding)
        except UsageError as error:
            raise UsageError(f"{run.folder}: {error}") from None
        return Scores(summary | {"step": trained.step}, records)
