"""Turns finished sweeps into the docs' tables of results, and their figures."""

import io

from etils import epath
from matplotlib.figure import Figure
from PIL import Image

from experiments.errors import UsageError
from experiments.files import Location, write_bytes, write_text
from experiments.tools.paper import alignment, charts, galleries, successors, tables
from experiments.tools.paper.cells import Table, markdown
from experiments.tools.paper.rows import Row, collect, published_tasks

_PREAMBLE = """# Results

On the {split} split, at each run's last step. A figure is the mean over seeds. Its 95% interval,
and the paired test of a difference, are those of `groundlab compare`: they count the seeds, and
the maps or games. No p-value is corrected for the number of tests."""

_Parts = dict[str, Table | Figure | None]


def write_paper(folder: Location, output: Location, split: str = "test") -> epath.Path:
    """Writes `paper.md` and its figures into `output`, and returns that page's path.

    It reads every finished run under `folder`, and leaves out a system that has none.
    """
    folder = epath.Path(folder)
    rows, parts = collect(folder, split), _Parts()
    if rows:
        parts |= _spatial_paper(rows, split) | _successors(rows, split)
    if movers := successors.movers(folder, split):
        parts["Moving blocks"] = movers
    parts |= alignment.parts(folder, split)
    if not parts:
        raise UsageError(
            f"{folder} holds no finished run on a published data set. "
            "Give the folder that holds the sweeps' workdirs."
        )

    page = [_PREAMBLE.format(split=split)]
    for title, part in parts.items():
        page.append(f"## {title}")
        if isinstance(part, Figure):
            name = title.partition(":")[0].lower().replace(" ", "-") + ".png"
            write_bytes(epath.Path(output) / name, _as_png(part))
            page.append(f"![{title}]({name})")
        else:
            page.append(markdown(part) if part else "There are no finished runs for this.")
    write_text(path := epath.Path(output) / "paper.md", "\n\n".join(page) + "\n")
    return path


def _spatial_paper(rows: list[Row], split: str) -> _Parts:
    """Those of Janner, Narasimhan and Barzilay (2018)."""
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
        "Early and late moves": tables.error_by_step(rows),
        "Figure 4: like instructions, unlike goals": similar,
        "Figure 5: return in training": charts.reward_curves(rows),
        "Figure 6: one instruction on different maps": galleries.side_by_side(rows),
        "Figure 7: the worst failures": galleries.worst_failures(rows),
        "Figure 8: the learning curve": charts.learning_curve(rows),
        "Figure 9: blocks": galleries.blocks(rows),
        "Figure 9d: error by place in the sequence": charts.error_by_step(rows),
    }


def _successors(rows: list[Row], split: str) -> _Parts:
    return {
        "The planner": successors.planner(rows),
        "Agents on equal terms": successors.equal_terms(rows),
        "Episodes: accuracy in training": charts.accuracy_by_episodes(rows),
        "Ablations of one episode for each instruction": successors.ablations(rows, once=True),
        "Ablations of the planner": successors.ablations(rows, once=False),
        "With a typo in each instruction": successors.typos(rows),
        "The planner's calibration": successors.calibration(rows),
        "Slips": successors.slips(rows),
        "Open language": successors.open_language(rows, split),
    }


def _as_png(figure: Figure) -> bytes:
    """Returns the figure with a palette, at a third of the usual size."""
    drawn, reduced = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", dpi=120)
    Image.open(drawn).convert("RGB").quantize(256).save(reduced, format="png", optimize=True)
    return reduced.getvalue()
