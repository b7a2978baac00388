"""Groups trials by the work that they can share."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from experiments.sweeps.folder import Sweep, Trial
from experiments.sweeps.pruning import is_at_rung, next_stop


@dataclasses.dataclass(frozen=True)
class Job:
    """Trials of one family, by name. If `width` is above 1, they train in one program that wide."""

    trials: tuple[str, ...]
    width: int


def has_work(sweep: Sweep, trial: Trial) -> bool:
    """Returns whether the trial can train now. One that crashed is tried again."""
    return trial.status() in ("pending", "crashed") and not is_at_rung(sweep, trial)


def plan(sweep: Sweep, trials: Sequence[Trial], parallel: int, processes: int = 1) -> list[Job]:
    """Returns jobs for the trials that are left to do, up to their next rung if any.

    A family that stacks is cut into equal jobs of at most `parallel`, so that it compiles once.
    Where there are several `processes`, it is cut so that each can have a job.
    A trial keeps the width that it was first given, after a rung too. Another program would have to
    be compiled, and would round otherwise.
    """
    families = collections.defaultdict(list)
    for trial in trials:
        if has_work(sweep, trial):
            kept = sweep.widths.get(trial.name, 0)
            place = trial.outline.stacks and trial.step(), kept if kept <= parallel else 0
            families[trial.outline.family, next_stop(sweep, trial), *place].append(trial)
    jobs = []
    for (*_, kept), family in families.items():
        stacks, names = family[0].outline.stacks, [trial.name for trial in family]
        count = -(-len(names) // (kept or parallel))
        count = count if kept else min(count + -count % processes, len(names))
        parts = np.array_split(names, count if stacks else 1)
        width = kept or (len(parts[0]) if stacks else 1)
        jobs += [Job(tuple(part.tolist()), width) for part in parts]
    return jobs
