"""The view that fits every system: its scores, its examples and what it has learned."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from experiments.analysis.scores import ScoreTable
from experiments.registry import flatten
from experiments.systems.base import Scores, System
from experiments.systems.spatial.analysis import score_tasks
from experiments.tools.explore.agent import AgentView
from experiments.tools.explore.runs import Checkpoint, Runs, matches, paginate, remember


class _Table(NamedTuple):
    scores: Scores
    rows: list[dict[str, Any]]  # Each has its example's `index`, and its `cells` by column.
    columns: list[str]
    note: str


class ScoresView:
    """Answers with whatever a `System` offers."""

    def __init__(self, runs: Runs, agents: AgentView) -> None:
        self._runs, self._agents = runs, agents
        self._tables = remember(16)(self._tabulate)

    def scores(
        self,
        at: Checkpoint,
        source: str,
        page: int = 0,
        by: str = "",
        descending: bool = False,
        search: str = "",
        row: int | None = None,
    ) -> dict[str, Any]:
        """Returns the metrics, a page of the examples in the order of `by`, and one `row` whole."""
        table = self._tables(at, source, self._runs.version(source))
        summary, examples = table.scores
        rows = [each for each in table.rows if matches(search, *_texts(each["cells"]))]
        having = [each for each in rows if each["cells"].get(by) is not None]
        having.sort(key=lambda each: _sortable(each["cells"][by]), reverse=descending)
        rows = having + [each for each in rows if each["cells"].get(by) is None]
        metrics = [*dict(self._runs[at.run].system.objectives), "count"]
        return paginate(rows, page) | {
            "figures": {name: x for name, x in flatten(summary).items() if name in metrics},
            "summary": summary,
            "columns": table.columns,
            "record": examples[row] if row is not None and row in range(len(examples)) else None,
            "note": table.note,
        }

    def learned(self, at: Checkpoint) -> dict[str, Any]:
        """Returns what `inspect` shows as learned."""
        return self._runs[at.run].system.explain(self._runs.load(at), None)

    def _tabulate(self, at: Checkpoint, source: str, _version: object) -> _Table:
        """The id, the main metric and the text come first, to be in sight in a narrow pane."""
        runs, system = self._runs, self._runs[at.run].system
        listing = self._agents.listing(at, source) if system.view == "agent" else None
        if listing and listing.note and listing.scored:
            scores = score_tasks(runs.restore(at), listing.scored)
        else:
            scores = system.score(runs.load(at), runs.examples(source), runs.encoding)
        cells = [_cells(system, record) for record in scores.examples]
        filled = dict.fromkeys(
            k for each in cells for k, value in each.items() if value is not None
        )
        first = ["id", system.objective().metric, "instruction", "text", *dict(system.objectives)]
        columns = [*dict.fromkeys([*(key for key in first if key in filled), *filled])]
        rows = [{"index": index, "cells": each} for index, each in enumerate(cells)]
        return _Table(scores, rows, columns, listing.note if listing else "")


def _cells(system: type[System], record: Mapping[str, Any]) -> dict[str, Any]:
    """Returns an example's own metrics, and whatever else of its record fits in a cell."""
    alone, objectives = ScoreTable(system, []).summarize([record]), dict(system.objectives)
    metrics = {name: value for name, value in alone.items() if name in objectives}
    return metrics | {name: value for name, value in flatten(record).items() if _is_flat(value)}


def _is_flat(value: Any) -> bool:
    """Returns whether it is a number, text, or a list of those or of cells."""
    items = value if isinstance(value, list | tuple) else ()
    return not any(isinstance(item, Mapping) for item in items) and items != []


def _texts(cells: Mapping[str, Any]) -> list[Any]:
    return [cells.get("id", ""), *(value for value in cells.values() if isinstance(value, str))]


def _sortable(value: Any) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, int | float) else (True, str(value))
