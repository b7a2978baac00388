"""Turns finished sweeps into the tables and figures of Janner, Narasimhan and Barzilay (2018)."""

import io

from etils import epath
from matplotlib.figure import Figure
from PIL import Image

from experiments.files import Location, write_bytes, write_text
from experiments.reports.paper import charts, galleries, tables
from experiments.reports.paper.rows import Row, collect, published_tasks

_PREAMBLE = """# Grounded spatial reasoning: tables and figures

On the {split} split, at each run's last step. A figure is the mean over seeds, with a 95% interval
bootstrapped over maps. The paper's own are MSE / policy quality / distance. In the pictures, a
dashed box marks the goal, a red box a map's highest cell, and an orange tile the moving block."""


def write_paper(folder: Location, output: Location, split: str = "test") -> epath.Path:
    """Writes `paper.md` and its figures into `output`, and returns that page's path.

    It reads every finished run under `folder`. A table or figure that has no runs says so.
    """
    rows, page = collect(epath.Path(folder), split), [_PREAMBLE.format(split=split)]
    for title, part in _parts(rows, split).items():
        page.append(f"## {title}")
        if isinstance(part, Figure):
            name = title.partition(":")[0].lower().replace(" ", "-") + ".png"
            write_bytes(epath.Path(output) / name, _as_png(part))
            page.append(f"![{title}]({name})")
        else:
            page.append(tables.markdown(part) if part else "There are no finished runs for this.")
    write_text(path := epath.Path(output) / "paper.md", "\n\n".join(page) + "\n")
    return path


def _parts(rows: list[Row], split: str) -> dict[str, tables.Table | Figure | None]:
    used, data_sets, similar = {row.place["data"] for row in rows}, {}, None
    if "puddleworld" in used:
        data_sets = {each: published_tasks("puddleworld", each) for each in ("local", "global")}
        splits = published_tasks("puddleworld")
        known = splits["train"] + (splits["validation"] if split == "test" else [])
        similar = charts.similar_instructions(known, splits[split])
    if "blocks" in used:
        data_sets["blocks"] = published_tasks("blocks")
    return {
        "Table 1: the data": tables.data_statistics(data_sets),
        "Table 2: learning from reward": tables.from_reward(rows),
        "Table 3: supervised": tables.supervised(rows),
        "Table 4: blocks": tables.blocks(rows),
        "The value map minus each other model": tables.comparisons(rows),
        "Fewer training tasks": tables.learning_curve(rows),
        "The planner": tables.planner(rows),
        "Figure 4: like instructions, unlike goals": similar,
        "Figure 5: return in training": charts.reward_curves(rows),
        "Figure 6: value maps side by side": galleries.side_by_side(rows),
        "Figure 7: the worst failures": galleries.worst_failures(rows),
        "Figure 8: the learning curve": charts.learning_curve(rows),
        "Figure 9: blocks": galleries.blocks(rows),
        "Figure 9d: error by place in the sequence": charts.error_by_step(rows),
    }


def _as_png(figure: Figure) -> bytes:
    """Returns the figure with a palette, at a third of the usual size."""
    drawn, reduced = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", dpi=120)
    Image.open(drawn).convert("RGB").quantize(256).save(reduced, format="png", optimize=True)
    return reduced.getvalue()
