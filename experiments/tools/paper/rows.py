"""The form of every table: rows, which are settings chosen by their place, and columns."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from experiments.analysis.settings import Setting
from experiments.datasets.tasks import DATASET, TaskSource
from spatial import Task


class Place(NamedTuple):
    """Where a setting belongs in the tables. In a query, `None` matches any value.

    Attributes:
        method: An agent's learner. An aligner is `tuned`, at its `defaults`, or `from gold`.
        limit: On the number of training tasks.
        once: Whether each task had a single episode.
        timed: Whether an aligner's data has a clock.
        variant: Whether it is a change to the main setting of its place.
        blind: Whether an agent ignores the instruction.
        fold: The map that it is tested on, where each is in turn.
    """

    system: str = "spatial"
    data: str | None = None
    subset: str | None = None
    model: str | None = None
    method: str | None = None
    limit: int | None = 0
    slip: float | None = 0
    once: bool | None = False
    timed: bool | None = None
    variant: bool | None = False
    blind: bool | None = False
    fold: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    """A setting in its place.

    Attributes:
        name: As Markdown.
        base: Of a variant: the row that it is an ablation of.
        changes: Of a variant: the fields in which it differs from that row, with its values.
        part: In a table that splits its rows: the group of tasks, or the metric, that it is about.
        peers: In a table: all the rows that there are.
    """

    setting: Setting
    place: Place
    name: str
    base: "Row | None" = None
    changes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    part: str = ""
    peers: Sequence["Row"] = ()

    @property
    def tasks(self) -> list[Task]:
        """Those that an agent is scored on, in the order of its records."""
        return published_tasks(self.place.data, self.place.subset)[str(self.setting.examples)]

    @functools.cached_property
    def size(self) -> int:
        """The number of tasks that an agent trained on."""
        return len(TaskSource.from_config(self.setting.config).load()["train"])

    def episodes(self, epochs: int | None = None) -> int:
        """Returns how many episodes a run had played after so many epochs, or at its end."""
        train = self.setting.config.train
        played = (train.epochs if epochs is None else epochs) * train.get("episodes_per_epoch", 0)
        played += train.get("warmup_episodes", 0)
        return min(played, self.size) if self.place.once else played

    def peer(self, **changes: Any) -> "Row | None":
        """Returns the main row of the place that differs from its own by `changes`."""
        return next(iter(select(self.peers, self.place, variant=False, **changes)), None)


Column = Callable[[Row], Any]
Cells = list[dict[str, Any]]  # A table's rows, each by the columns' headings.


@dataclasses.dataclass(frozen=True)
class Table:
    """A table. Calling it on all the rows gives its cells.

    Attributes:
        places: The queries that select its rows, in order.
        columns: By heading.
        keep: Which of those rows it shows.
        parts: Of a row, each of which is then a row of its own.
        across: Gives each row a heading for its last cell. Rows alike in all other cells merge.
        blind: The model whose blind runs on the same data end the table.
    """

    places: Sequence[Place]
    columns: Mapping[str, Column]
    keep: Column = lambda _: True
    parts: Callable[[Row], Iterable[str]] = lambda _: [""]
    across: Column | None = None
    blind: str = ""

    def __call__(self, rows: Sequence[Row]) -> Cells:
        def split(selected: Iterable[Row]) -> list[Row]:
            return [
                dataclasses.replace(r, part=p, peers=rows) for r in selected for p in self.parts(r)
            ]

        shown = [*filter(self.keep, split(r for place in self.places for r in select(rows, place)))]
        for data in dict.fromkeys(row.place[:3] for row in shown):
            shown += split(select(rows, Place(*data), model=self.blind, blind=True))
        lines: dict[object, dict[str, Any]] = {}
        for row in shown:
            cells = {heading: column(row) for heading, column in self.columns.items()}
            if self.across:
                _, last = cells.popitem()
                lines.setdefault(tuple(cells.values()), cells)[self.across(row)] = last
            else:
                lines[row] = cells
        return list(lines.values())


def select(rows: Iterable[Row], place: Place | None = None, **changes: Any) -> list[Row]:
    """Returns the rows that match a query: `place`, with any `changes`."""
    query = (place or Place())._replace(**changes)
    return [
        row
        for row in rows
        if all(wanted in (None, own) for wanted, own in zip(query, row.place, strict=True))
    ]


@functools.cache
def published_tasks(name: str, subset: str = "combined") -> dict[str, list[Task]]:
    """Returns the splits of a published data set, which are read once."""
    return TaskSource(DATASET.find(name)(), subset).load()
