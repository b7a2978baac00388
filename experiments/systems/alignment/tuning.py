"""The tuning budget: the settings that each method may try on each data set, as many for each.

They are every combination of a front end, a window if there is a clock, and one of three values of
the method's most telling setting. Fields that are not given follow the data set's defaults.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Fields = dict[str, Any]

METHODS = ("nearest", "overlap", "liang", "prior", "multires", "joint")

_FIND_COPIES = ("overlap", "joint")  # For themselves. Nor do they cap an utterance's events.
_PLAIN = {"names.matching": "spelling", "names.similarity": 0.65, "window.max_offset": 0.0}
_CORRECTED = {"names.matching": "timing", "names.similarity": 0.68, "window.max_offset": 120.0}
_NAMELESS = _PLAIN | {"names.attributes": ("nobody",)}


class Budget(NamedTuple):
    """What is tried on one data set.

    Attributes:
        values: By method, a field and its values.
        windows: By method, the seconds before and after that are tried beside its default.
        copied: With no clock, the names and then what `find_copied` finds, the actor's first.
        has_names: Whether the default `names.attributes` are any use.
        names_look_alike: Whether the text spells the log's names. If not, a method may try to
            learn them as it does any other value.
        max_events: For the methods that cap them, where the default is too few.
        criteria: The validation metrics whose mean chooses among the candidates.
    """

    values: Mapping[str, tuple[str, Sequence[float]]]
    windows: Mapping[str, tuple[float, float]] = {}
    copied: tuple[str, ...] = ()
    has_names: bool = True
    names_look_alike: bool = True
    max_events: int | None = None
    criteria: tuple[str, ...] = ("utterance.f1", "fragment.f1")


_COMMENTARY = Budget(
    values={
        "nearest": ("model.max_events", (2, 4, 8)),
        "overlap": ("model.share", (0.3, 0.5, 0.7)),
        "liang": ("model.min_posterior", (0.5, 0.7, 0.9)),
        "prior": ("model.threshold", (0.05, 0.1, 0.2)),
        "multires": ("model.threshold", (0.05, 0.1, 0.2)),
        "joint": ("model.threshold", (0.25, 0.4, 0.6)),
    },
    windows=dict.fromkeys(("nearest", "prior", "multires"), (20.0, 12.0))
    | dict.fromkeys(("overlap", "joint"), (8.0, 10.0))
    | {"liang": (4.0, 4.0)},
)
_STITCHED = Budget(
    values={
        **_COMMENTARY.values,
        "nearest": ("model.max_events", (2, 3, 4)),
        "prior": ("model.threshold", (0.4, 0.6, 0.8)),
        "multires": ("model.threshold", (0.4, 0.6, 0.8)),
    },
    windows=dict.fromkeys(METHODS, (10.0, 2.0)),
)
_ONE_EVENT = {
    "nearest": ("model.max_events", (1, 2, 3)),
    "overlap": ("model.share", (0.7, 0.9, 1.0)),
}
_ROBOCUP = _STITCHED._replace(values={**_STITCHED.values, **_ONE_EVENT})

BUDGETS = {
    "robocup": _ROBOCUP,
    "robocup_korean": _ROBOCUP._replace(names_look_alike=False),
    "robocup_stitched": _STITCHED,
    "premier_league": _COMMENTARY,
    "hockey": Budget(
        values=dict.fromkeys(METHODS, ("model.max_events", (1, 2, 3)))
        | _ONE_EVENT
        | {"joint": ("model.threshold", (0.1, 0.25, 0.4))},
        copied=(
            *("player", "team", "score", "home_team", "guest_team"),
            *("assist", "periods", "saves", "clock"),
        ),
    ),
    "webnlg": Budget(
        values={
            "nearest": ("model.max_events", (3, 5, 7)),
            "overlap": ("model.share", (0.0, 0.1, 0.3)),
            "liang": ("model.min_posterior", (0.0, 0.5, 0.7)),
            "prior": ("model.threshold", (0.0, 0.05, 0.1)),
            "multires": ("model.fragment_affinity", (-1.0, 0.0, 0.06)),
            "joint": ("model.threshold", (0.01, 0.1, 0.25)),
        },
        copied=("object", "subject"),
        has_names=False,
        max_events=7,
        criteria=("clause_accuracy",),
    ),
    "forecasts": Budget(
        values={**_COMMENTARY.values, "nearest": ("model.max_events", (1, 3, 6))},
        copied=("value",),
        max_events=6,
    ),
}


def budget_of(data: str) -> Budget:
    """Returns a data set's budget. Any other corpus is taken for TV commentary."""
    return BUDGETS.get(data, _COMMENTARY)


def candidates(data: str, method: str) -> list[Fields]:
    """Returns the settings that `method` tries on a data set. Of two that tie, the first wins."""
    budget = budget_of(data)
    field, values = budget.values[method]
    shared: Fields = {"data.name": data, "model.name": method}
    if budget.max_events and method not in _FIND_COPIES:
        shared["model.max_events"] = budget.max_events
    windows: list[Fields] = [{}]
    if budget.windows:
        before, after = budget.windows[method]
        windows.append({"window.before": before, "window.after": after})
    return [
        shared | front_end | window | {field: value}
        for front_end, window, value in itertools.product(
            _front_ends(budget, method), windows, values
        )
    ]


def _front_ends(budget: Budget, method: str) -> list[Fields]:
    """Only `joint` has a model of faint matches. The others do better without them."""
    firm = {} if method == "joint" else {"names.min_probability": 0.5}
    if not budget.copied:
        return [_PLAIN if budget.names_look_alike else _NAMELESS, _CORRECTED | firm]
    copies = {"names.attributes": budget.copied, "names.matching": "tokens", **firm}
    if budget.has_names:
        return [{}, copies]
    return [{} if method in _FIND_COPIES else copies]
