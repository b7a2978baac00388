"""Turns finished sweeps into the docs' tables of results, and their figures."""

import io
from collections.abc import Callable, Mapping, Sequence

from etils import epath
from matplotlib.figure import Figure
from PIL import Image

from experiments.analysis.tables import draw_markdown
from experiments.errors import UsageError
from experiments.storage.files import Location, write_bytes, write_text
from experiments.tools.paper import agents, aligners, charts, galleries
from experiments.tools.paper.others import other_parts
from experiments.tools.paper.placing import find_rows
from experiments.tools.paper.rows import Cells, Row

Part = Cells | Figure | None

_PREAMBLE = """# Results

On the {split} split, at each run's last step. A figure is the mean over seeds. Its 95% interval,
and the paired test of a difference, are those of `groundlab compare`: they count the seeds, and
the maps or games. No p-value is corrected for the number of tests."""
_FIGURES = {
    "Figure 4: like instructions, unlike goals": charts.similar_instructions,
    "Figure 5: return in training": charts.reward_curves,
    "Figure 6: one instruction on different maps": galleries.side_by_side,
    "Figure 7: the worst failures": galleries.worst_failures,
    "Figure 8: the learning curve": charts.learning_curve,
    "Figure 9: blocks": galleries.blocks,
    "Figure 9d: error by place in the sequence": charts.error_by_step,
    "Episodes: accuracy in training": charts.accuracy_by_episodes,
}
_BY_SYSTEM: dict[str, Mapping[str, Callable[[Sequence[Row]], Part]]] = {
    "spatial": {**agents.TABLES, **_FIGURES},
    "blocks": {"Moving blocks": agents.MOVERS},
    "alignment": aligners.TABLES,
}


def write_paper(folder: Location, output: Location, split: str = "test") -> epath.Path:
    """Writes `paper.md` and its figures into `output`, and returns that page's path.

    It reads every finished run under `folder`, and leaves out a system that has none.
    """
    if not (parts := make_parts(epath.Path(folder), split)):
        raise UsageError(
            f"{folder} holds no finished run. Give the folder that holds the sweeps' workdirs."
        )
    page = [_PREAMBLE.format(split=split)]
    for title, part in parts.items():
        page.append(f"## {title}")
        if isinstance(part, Figure):
            name = title.partition(":")[0].lower().replace(" ", "-") + ".png"
            write_bytes(epath.Path(output) / name, _as_png(part))
            page.append(f"![{title}]({name})")
        else:
            page.append(draw_markdown(part) if part else "There are no finished runs for this.")
    write_text(path := epath.Path(output) / "paper.md", "\n\n".join(page) + "\n")
    return path


def make_parts(folder: epath.Path, split: str) -> dict[str, Part]:
    """Returns the tables and figures by title, for each system that has finished runs."""
    (rows, others), parts = find_rows(folder, split), dict[str, Part]()
    for system, makers in _BY_SYSTEM.items():
        if own := [row for row in rows if row.place.system == system]:
            parts |= {title: make(own) for title, make in makers.items()}
    return parts | dict(other_parts(folder, others, split))


def _as_png(figure: Figure) -> bytes:
    """Returns the figure with a palette, at a third of the usual size."""
    drawn, reduced = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", dpi=120)
    Image.open(drawn).convert("RGB").quantize(256).save(reduced, format="png", optimize=True)
    return reduced.getvalue()
