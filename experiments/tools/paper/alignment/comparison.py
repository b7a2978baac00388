"""Every method on equal terms: each at the best of its candidates on the validation games."""

from collections.abc import Sequence

from experiments.runs.folder import Run
from experiments.systems.alignment.tuning import METHODS, budget_of
from experiments.tools.paper.alignment.figures import (
    SEEDED,
    difference,
    figure,
    ratios,
    without_blanks,
)
from experiments.tools.paper.alignment.study import Study
from experiments.tools.paper.cells import Table

_SIMPLE = ("nearest", "overlap")  # They learn nothing.
_RECIPE = ("liang", "prior", "multires")
_ROWS = {
    **{f"`{method}`": (method, True) for method in METHODS},
    "`joint`, at its defaults": ("joint", False),
    **{f"`{method}`, by the paper's recipe": (method, False) for method in _RECIPE},
}
_MEASURES = {
    "utterance.f1": "utterance F1",
    "fragment.f1": "fragment F1",
    "clause_accuracy": "clause accuracy",
}


def by_level(studies: Sequence[Study], level: str) -> Table:
    """Returns each method's precision, recall and F1 on each data set."""
    return without_blanks(
        [
            {"Method": row} | {f"`{s.name}`": ratios(s, _runs(s, row), level) for s in studies}
            for row in _ROWS
        ]
    )


def by_measure(studies: Sequence[Study]) -> Table:
    """Returns each method's figure for each measure that a data set is judged by."""
    return without_blanks(
        [
            {"Method": row}
            | {title: figure(s, _runs(s, row), metric) for title, s, metric in _measures(studies)}
            for row in _ROWS
        ]
    )


def leads(studies: Sequence[Study]) -> Table:
    """Returns the joint aligner's leads. The strongest rival is the best on the split reported."""

    def versus(study: Study, ours: list[Run], rivals: Sequence[str], metric: str) -> str:
        if not ours or not (tuned := [name for name in rivals if study.tuned(name)]):
            return ""
        best = max(tuned, key=lambda name: study.sample(study.tuned(name), metric).mean)
        return f"`{best}`: {difference(study, study.tuned(best), ours, metric)}"

    baselines = [method for method in METHODS if method != "joint"]
    return without_blanks(
        [
            {
                "Measure": title,
                "Minus the strongest baseline": versus(s, s.tuned("joint"), baselines, metric),
                "The same, at its defaults": versus(s, s.find("joint"), baselines, metric),
                "Minus the strongest simple one": versus(s, s.tuned("joint"), _SIMPLE, metric),
                "Minus the paper's recipe": difference(
                    s, s.find("multires") if s.timed else [], s.tuned("joint"), metric
                ),
            }
            for title, s, metric in _measures(studies)
        ]
    )


def choices(studies: Sequence[Study]) -> Table:
    """Returns the setting that each method took, with its validation score and its folder."""
    return [
        {
            "Data set": f"`{study.name}`",
            "Method": f"`{method}`",
            "Candidates": choice.candidates,
            "Names": f"`{config.names.matching}`",
            "Window": f"{config.window.before:g}, {config.window.after:g}" if study.timed else "",
            "Setting": f"`{field}={choice.fields[field]:g}`",
            "Validation score": f"{choice.score:.3f}",
            "Run": choice.runs[0].folder.name,
        }
        for study in studies
        for method in METHODS
        if (choice := study.choose(method))
        for config, field in [(choice.runs[0].config, budget_of(study.name).values[method][0])]
    ]


def seeds(studies: Sequence[Study]) -> Table:
    """Returns each seed's figure, for the methods that draw at random."""

    def listed(study: Study, runs: Sequence[Run], metric: str) -> str:
        values = study.sample(runs, metric).values if runs else ()
        return ", ".join(f"{value:.3f}" for value in values)

    rows = [row for row, (method, _) in _ROWS.items() if method in SEEDED]
    return without_blanks(
        [
            {"Measure": title} | {row: listed(s, _runs(s, row), metric) for row in rows}
            for title, s, metric in _measures(studies)
        ]
    )


def _runs(study: Study, row: str) -> list[Run]:
    """The paper's recipe is for commentary with a clock."""
    method, is_tuned = _ROWS[row]
    if is_tuned:
        return study.tuned(method)
    return study.find(method) if study.timed or method == "joint" else []


def _measures(studies: Sequence[Study]) -> list[tuple[str, Study, str]]:
    return [
        (f"`{study.name}`, {_MEASURES[metric]}", study, metric)
        for study in studies
        for metric in budget_of(study.name).criteria
    ]
