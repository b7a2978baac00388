"""The aligners' tables as data. The paper is Koncel-Kedziorski, Hajishirzi and Farhadi's (2014)."""

from collections.abc import Callable, Sequence

from experiments.systems.alignment.tuning import METHODS, budget_of, candidates
from experiments.tools.paper.columns import base, by_seed, change, first_seed, mean, own, peer
from experiments.tools.paper.commentary import commentary
from experiments.tools.paper.placing import describe, tuning_score
from experiments.tools.paper.rows import Cells, Column, Place, Row, Table


def _place(
    model: str | None, method: str, timed: bool | None = None, variant: bool | None = False
) -> Place:
    return Place("alignment", model=model, method=method, timed=timed, variant=variant)


def _methods(timed: bool | None) -> list[Place]:
    """Returns the places of each method when tuned, and of those that learn at their defaults."""
    tuned = [_place(method, "tuned", timed) for method in METHODS]
    return tuned + [_place(m, "defaults", timed) for m in ("joint", "liang", "prior", "multires")]


def _criteria(row: Row) -> Sequence[str]:
    return budget_of(str(row.place.data)).criteria


def _data(row: Row) -> str:
    return f"`{row.place.data}`"


def _measure(row: Row) -> str:
    return f"{_data(row)}, " + row.part.replace(".f1", " F1").replace("_", " ")


def _ratios(places: Sequence[Place], level: str) -> Table:
    """Returns a table of precision / recall / F1."""

    def cell(row: Row) -> str:
        means = [own(row).sample(f"{level}.{name}").mean for name in ("precision", "recall")]
        return " / ".join([*(f"{each:.2f}" for each in means), mean(f"{level}.f1")(row)])

    return Table(places, {**_METHOD, "": cell}, across=_data)


def _lead(method: str, rivals: Sequence[str]) -> Column:
    """Returns a column of the joint aligner minus whichever tuned rival is best on the split."""

    def cell(row: Row) -> str:
        found = [rival for name in rivals if (rival := row.peer(model=name, method="tuned"))]
        if not found or not row.peer(method=method):
            return ""
        best = max(found, key=lambda rival: own(rival).sample(row.part).mean)
        return f"{best.name}: {change(of=peer(method=method), minus=lambda _: own(best))(row)}"

    return cell


def _ablations(metric: str) -> Table:
    """Returns the table of the recipe's figure with its first seed, and each variant's change."""
    whole = mean(metric, of=first_seed(own))
    changed = change(metric, of=first_seed(own), minus=first_seed(base))
    return Table(
        [_place("multires", "defaults", variant=None)],
        {
            "Change": lambda row: describe(row.changes) or "None",
            "": lambda row: changed(row) or whole(row),
        },
        across=_data,
    )


def _tuned_field(row: Row) -> str:
    field, _ = budget_of(str(row.place.data)).values[str(row.place.model)]
    return describe({field: row.setting.config[field]})


def _window(row: Row) -> str:
    window = row.setting.config.window
    return f"{window.before:g}, {window.after:g}" if row.place.timed else ""


def _is_condition(row: Row) -> bool:
    """Returns whether a variant has other data or an encoder, and not another model."""
    return any(field.startswith(("data.", "text.")) for field in row.changes)


_METHOD: dict[str, Column] = {"Method": lambda row: row.name}
_BASELINES = [method for method in METHODS if method != "joint"]
_JOINT, _VARIANTS = _place("joint", "defaults"), _place("joint", "defaults", variant=True)

TABLES: dict[str, Callable[[Sequence[Row]], Cells]] = {
    "Aligners, Table 2: fragments, from gold utterance alignments": _ratios(
        [_place(None, "from gold", timed=True)], "fragment"
    ),
    "Aligners, Table 3: fragments": _ratios(_methods(timed=True), "fragment"),
    "Aligners, Table 4: utterances": _ratios(_methods(timed=True), "utterance"),
    "Aligners with no clock": Table(
        _methods(timed=False), {**_METHOD, "": mean()}, parts=_criteria, across=_measure
    ),
    "The joint aligner minus the baselines": Table(
        [_JOINT],
        {
            "Measure": _measure,
            "Minus the strongest baseline": _lead("tuned", _BASELINES),
            "The same, at its defaults": _lead("defaults", _BASELINES),
            "Minus the strongest simple one": _lead("tuned", ["nearest", "overlap"]),
            "Minus the paper's recipe": change(
                of=peer(method="tuned"), minus=peer(model="multires")
            ),
        },
        keep=lambda row: row.peer(model=None, method="tuned"),
        parts=_criteria,
    ),
    "The commentary paper's claims": Table(
        [
            _place(rival, method, timed=True)
            for rival in ("liang", "prior")
            for method in ("from gold", "defaults", "tuned")
        ],
        {
            "`multires` minus": lambda row: row.name,
            "For": lambda row: row.part.replace(".f1", "s"),
            "": change(of=peer(model="multires"), minus=own),
        },
        keep=lambda row: row.peer(model="multires"),
        parts=_criteria,
        across=_data,
    ),
    "Aligners, Table 5: ablations, for fragments": _ablations("fragment.f1"),
    "Aligners, Table 6: ablations, for utterances": _ablations("utterance.f1"),
    "Aligners: the chosen settings": Table(
        [_place(None, "tuned")],
        {
            "Data set": _data,
            **_METHOD,
            "Candidates": lambda row: len(candidates(str(row.place.data), str(row.place.model))),
            "Names": lambda row: f"`{row.setting.config.names.matching}`",
            "Window": _window,
            "Setting": _tuned_field,
            "Validation score": lambda row: f"{tuning_score(row.setting):.3f}",
            "Run": lambda row: row.setting.runs[0].folder.name,
        },
    ),
    "Aligners: each seed": Table(
        _methods(timed=None),
        {"Measure": _measure, "": by_seed()},
        keep=lambda row: row.setting.runs[0].system.uses_seed(row.setting.config),
        parts=_criteria,
        across=lambda row: row.name,
    ),
    "The joint aligner's calibration": Table(
        [_JOINT], {"": mean("calibration_error")}, across=_data
    ),
    "The joint aligner in other conditions": Table(
        [_VARIANTS],
        {
            "Condition": lambda row: f"{_data(row)}, {row.name}",
            "Utterance F1": mean("utterance.f1"),
            "Utterance change": change("utterance.f1"),
            "Fragment F1": mean("fragment.f1"),
            "Fragment change": change("fragment.f1"),
        },
        keep=_is_condition,
    ),
    "The joint aligner's ablations": Table(
        [_VARIANTS],
        {"Change": lambda row: row.name, "": change("utterance.f1", "fragment.f1")},
        keep=lambda row: not _is_condition(row),
        across=_data,
    ),
    "Writing commentary": commentary,
}
