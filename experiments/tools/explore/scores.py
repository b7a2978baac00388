"""The view that fits every system: its scores, its examples and what it has learned."""

from typing import Any

from experiments.registry import flatten
from experiments.systems.base import Scores
from experiments.tools.explore.runs import Checkpoint, Runs, paginate, remember


class ScoresView:
    """Answers with whatever a `System` offers."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._scores = remember(16)(self._score)

    def scores(
        self, at: Checkpoint, source: str, page: int = 0, by: str = "", descending: bool = False
    ) -> dict[str, Any]:
        """Returns the metrics, and a page of the examples in the order of the key `by`."""
        summary, examples = self._scores(at, source)
        rows = [flatten(each) for each in examples]
        if by:
            having = [row for row in rows if row.get(by) is not None]
            having.sort(key=lambda row: _sortable(row[by]), reverse=descending)
            rows = having + [row for row in rows if row.get(by) is None]
        metrics = [*dict(self._runs[at.run].system.objectives), "count"]
        figures = {name: value for name, value in flatten(summary).items() if name in metrics}
        return {"figures": figures, "summary": summary, **paginate(rows, page)}

    def learned(self, at: Checkpoint) -> dict[str, Any]:
        """Returns what `inspect` shows as learned."""
        return self._runs[at.run].system.explain(self._runs.load(at), None)

    def _score(self, at: Checkpoint, source: str) -> Scores:
        runs = self._runs
        return runs[at.run].system.score(runs.load(at), runs.examples(source), runs.encoding)


def _sortable(value: Any) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, int | float) else (True, str(value))
