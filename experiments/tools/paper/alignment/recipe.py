"""The experiments of Koncel-Kedziorski, Hajishirzi and Farhadi (2014), from `align_multires`."""

from collections.abc import Sequence
from typing import Any

from experiments.tools.paper.alignment.figures import difference, figure, ratios, without_blanks
from experiments.tools.paper.alignment.study import Study
from experiments.tools.paper.cells import Table

_FROM_GOLD = {"data.start_from_gold": True}
_ABLATIONS: dict[str, dict[str, Any]] = {
    "No affinity": {"model.affinity": False},
    "No splitpoints": {"model.splitpoints": "uniform"},
    "`general` splitpoints": {"model.splitpoints": "general"},
    "`general`, no parser": {"model.splitpoints": "general", "model.parser": "none"},
    "No ranking (`damping=0`)": {"model.damping": 0.0},
}


def from_gold(studies: Sequence[Study]) -> Table:
    """Returns the fragments that are found when each utterance's events are given."""
    return without_blanks(
        [
            {"Method": f"`{method}`"}
            | {f"`{s.name}`": ratios(s, s.find(method, _FROM_GOLD), "fragment") for s in studies}
            for method in ("liang", "multires")
        ]
    )


def claims(studies: Sequence[Study]) -> Table:
    """Returns the pipeline's lead in F1 over each method that the paper says it beats."""

    def row(level: str, rival: str, terms: str) -> dict[str, str]:
        cells = {"`multires` minus": f"`{rival}`, for {level}s", "Terms": terms}
        for s in studies:
            theirs, ours = (
                s.tuned(name)
                if terms == "equal"
                else s.find(name, _FROM_GOLD if terms == "from gold" else {})
                for name in (rival, "multires")
            )
            cells[f"`{s.name}`"] = difference(s, theirs, ours, f"{level}.f1")
        return cells

    rivals = (("fragment", "liang"), ("utterance", "liang"), ("utterance", "prior"))
    rows = [row(*each, terms) for each in rivals for terms in ("recipe", "equal")]
    return without_blanks([row("fragment", "liang", "from gold"), *rows], labels=2)


def ablations(studies: Sequence[Study], level: str) -> Table:
    """Returns the recipe's F1 with its first seed, and what each ablation adds to it."""
    metric, whole = f"{level}.f1", {s: s.find("multires")[:1] for s in studies}
    rows = without_blanks(
        [
            {"Ablation": name}
            | {
                f"`{s.name}`": difference(s, whole[s], s.find("multires", fields)[:1], metric)
                for s in studies
            }
            for name, fields in _ABLATIONS.items()
        ]
    )
    if not rows:
        return []
    first = {
        f"`{s.name}`": figure(s, whole[s], metric) for s in studies if f"`{s.name}`" in rows[0]
    }
    return [{"Ablation": "None", **first}, *rows]
