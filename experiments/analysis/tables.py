"""Figures with their intervals, and tables of them, as text, Markdown, LaTeX or CSV."""

import collections
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tabulate import tabulate

from experiments.analysis.latex import format_latex
from experiments.analysis.statistics import Sample, mean_interval, paired_test
from experiments.errors import UsageError
from experiments.formatting import format_csv, format_table, format_value

Comparison = Mapping[str, Any]

_MOST_SETTINGS = 20  # That a reader is shown.
_METRICS_ACROSS = 3  # More would not fit a terminal or a page.


class _Table(NamedTuple):
    caption: str
    rows: list[list[Any]]  # The header first.


def format_interval(interval: Sequence[float], spec: str = ".4g") -> str:
    """Returns the two ends."""
    return " to ".join(format(end, spec) for end in interval)


def format_mean(sample: Sample, digits: int) -> str:
    """Returns the mean, with its interval."""
    return _estimate(sample.mean, mean_interval(sample), f".{digits}f")


def format_difference(baseline: Sample, other: Sample, digits: int) -> str:
    """Returns `other` minus `baseline`, with the interval and p-value of their paired test."""
    difference, interval, p = paired_test(baseline, other)
    text = _estimate(difference, interval, f"+.{digits}f")
    return text if p is None else f"{text}, p={_p_value(p)}".replace("=<", "<")


def draw_markdown(rows: Sequence[Sequence[Any]] | Sequence[Mapping[str, Any]]) -> str:
    """Returns a table of cells that are Markdown already: records, or rows after a header."""
    headers = "keys" if isinstance(rows[0], Mapping) else "firstrow"
    return tabulate(rows, headers, "github", disable_numparse=True)


def format_comparison(comparison: Comparison, form: str = "text") -> str:
    """Returns what `compare` gave as `text` or `markdown`, or as one table of `latex` or `csv`."""
    if form == "csv":
        return format_csv(list(_csv_rows(comparison)))
    if form == "latex":
        return format_latex(comparison)
    if form not in _FORMS:
        raise UsageError(f"There is no format {form!r}. Choose one of: text, markdown, latex, csv.")
    escape, draw = _FORMS[form]

    def clean(value: Any) -> str:
        return escape("".join(c if c.isprintable() else " " for c in format_value(value)))

    blocks, comparison = [], _shortened(comparison)
    for caption, rows in (*_means(comparison), _tests(comparison), *_flips(comparison)):
        cells = [[clean(value) for value in row] for row in rows]
        blocks += [clean(caption), draw(cells) if cells[1:] else ""]
    blocks += [clean(f"Note: {note}") for note in comparison["notes"]]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _shortened(comparison: Comparison) -> Comparison:
    """Of many settings, keeps the baseline and the best, and the flips of only the very best."""
    (baseline, *others), tests = comparison["settings"], comparison["comparisons"]
    if len(others) < _MOST_SETTINGS:
        return comparison
    sign = -1 if comparison["maximize"] else 1
    best = sorted(range(len(tests)), key=lambda i: sign * tests[i]["difference"])
    best = best[: _MOST_SETTINGS - 1]
    verdicts = collections.Counter(test["verdict"] for test in tests)
    note = (
        f"These are the baseline and the best {len(best)} of {len(others)} other settings "
        f"({', '.join(f'{count} {verdict}' for verdict, count in verdicts.items())}). "
        "--format=csv and --json give all."
    )
    return {
        **comparison,
        "settings": [baseline, *(others[i] for i in best)],
        "comparisons": [tests[i] | ({} if i == best[0] else {"flips": None}) for i in best],
        "notes": [note, *comparison["notes"]],
    }


def _means(comparison: Comparison) -> Iterator[_Table]:
    settings, examples = comparison["settings"], comparison.get("split") or comparison["input"]
    size = f"{comparison['count']} examples" if comparison["count"] else "no records"
    if comparison["unit"] != "example" and comparison["clusters"]:
        size += f" in {comparison['clusters']} {comparison['unit']}s"
    caption, metrics = f"Means and 95% intervals on {examples} ({size}).", [*settings[0]["metrics"]]
    for start in range(0, len(metrics), _METRICS_ACROSS):
        shown = metrics[start : start + _METRICS_ACROSS]
        rows = [
            [each["name"], len(each["runs"])]
            + [_estimate(*map(each["metrics"].get(m, {}).get, ("mean", "interval"))) for m in shown]
            for each in settings
        ]
        yield _Table("" if start else caption, [["setting", "seeds", *shown], *rows])


def _tests(comparison: Comparison) -> _Table:
    tests = comparison["comparisons"]
    columns = {"p": "p"} | ({"p_holm": "p (Holm)"} if len(tests) > 1 else {})
    rows = [
        [
            test["setting"],
            _estimate(test["difference"], test["interval"]),
            *(None if test[key] is None else _p_value(test[key]) for key in columns),
            test["verdict"] + " (these runs only)" * (test["scope"] == "runs"),
        ]
        for test in tests
    ]
    return _Table(
        f"Difference in {comparison['metric']} from {tests[0]['baseline']}. "
        f"{'Higher' if comparison['maximize'] else 'Lower'} is better.",
        [["setting", "difference", *columns.values(), "verdict"], *rows],
    )


def _flips(comparison: Comparison) -> Iterator[_Table]:
    for test in comparison["comparisons"] if comparison["clusters"] else ():
        if not (flips := test["flips"]):
            continue
        listed = [(way, example) for way in flips for example in flips[way]["examples"]]
        keys = ["id", "before", "after", *["text"] * any(each["text"] for _, each in listed)]
        yield _Table(
            f"With {test['setting']}, examples got better: {flips['better']['count']}, "
            f"and worse: {flips['worse']['count']}.",
            [["change", *keys], *([way, *map(each.get, keys)] for way, each in listed)],
        )


def _csv_rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
    """Yields a row for each setting and metric, with the test where there is one."""

    def ends(prefix: str, interval: Sequence[float] | None) -> dict[str, float | None]:
        return dict(zip((f"{prefix}low", f"{prefix}high"), interval or (None, None), strict=True))

    for setting, test in zip(
        comparison["settings"], [None, *comparison["comparisons"]], strict=True
    ):
        for metric, figures in setting["metrics"].items():
            row = {"setting": setting["name"], "seeds": len(setting["runs"]), "metric": metric}
            row |= {"mean": figures["mean"], **ends("", figures["interval"])}
            if test and metric == comparison["metric"]:
                row |= {"difference": test["difference"], **ends("difference_", test["interval"])}
                row |= {key: test[key] for key in ("p", "p_holm", "verdict", "scope")}
            yield row


def _estimate(value: float | None, interval: Sequence[float] | None, spec: str = ".4g") -> str:
    ends = f" ({format_interval(interval, spec)})" if interval else ""
    return "-" if value is None else format(value, spec) + ends


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def escape_markdown(text: str) -> str:
    """Returns `text` as Markdown that shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)


_FORMS: dict[str, tuple[Callable[[str], str], Callable[[list[list[str]]], str]]] = {
    "text": (str, format_table),
    "markdown": (escape_markdown, draw_markdown),
}
