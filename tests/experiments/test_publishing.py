"""From runs of a system of one's own to a paper's figure and table."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from experiments import UsageError, plot, sweep
from tests.experiments.test_steering import Curve

NAME = r"_a & $x_1$ 5% <b> [#]--\end{tabular}"


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    """Two settings of two seeds. A score is `level + step + seed`."""
    folder = tmp_path_factory.mktemp("runs")
    config = {"system": f"{Curve.__module__}:Curve", "log": {"every": 1}, "slope": 1.0, "luck": 1.0}
    (folder / "curve.json").write_text(json.dumps(config | {"train": {"epochs": 3}}))
    sweep(folder / "curve.json", folder / "s", {"level": [-10, 0.25], "seed": [0, 1]})
    return folder / "s"


def test_a_curve_is_the_mean_within_the_range_of_the_seeds(sweeps):
    (axes,) = plot(sweeps, names=[NAME, "b"]).axes
    assert [line.get_ydata().tolist() for line in axes.lines] == [
        [-8.5, -7.5, -6.5],
        [1.75, 2.75, 3.75],
    ]
    band = axes.collections[0].get_paths()[0].vertices
    assert {(x, y) for x, y in band.tolist() if x == 3} == {(3, -7), (3, -6)}
    assert [text.get_text() for text in axes.figure.legends[0].get_texts()] == [NAME, "b"]


def test_a_metric_is_drawn_against_a_swept_field(sweeps):
    ((line,),) = (axes.lines for axes in plot(sweeps, against="level").axes)
    assert line.get_xydata().tolist() == [[-10, -6.5], [0.25, 3.75]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "f1"}, "Choose one of: validation.score"),
        ({"against": "rate"}, "has no field rate"),
        ({"names": [*"abc"]}, "there are 2 settings"),
    ],
)
def test_a_mistake_names_the_choices(sweeps, options, message):
    with pytest.raises(UsageError, match=message):
        plot(sweeps, **options)


def test_the_files_suit_a_column(groundlab, sweeps, tmp_path):
    for form in ("pdf", "svg", "png"):
        groundlab("plot", sweeps, "--names=A,B", "--output", tmp_path / f"f.{form}")
    assert b"/Type3" not in (tmp_path / "f.pdf").read_bytes()
    assert "<svg" in (tmp_path / "f.svg").read_text()
    assert Image.open(tmp_path / "f.png").size == (990, 690)
    assert ".pdf" in groundlab("plot", sweeps, "--output", tmp_path / "f.doc", status=2).err


@pytest.fixture
def table(groundlab, sweeps):
    return groundlab(
        "compare", sweeps, f"--names={NAME},b", "--columns=score", "--format=latex"
    ).out


def test_a_table_has_even_precision_and_the_best_in_bold(table):
    assert re.findall(r"\\(\w+)rule", table) == ["top", "mid", "bottom"]
    assert re.findall(r"\\textbf\{(.*?)\}", table) == ["3.750"]
    assert {len(each) for each in re.findall(r"\d\.(\d+)", table)} == {3}
    assert "$-$6.500" in table


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_a_table_compiles(table, tmp_path):
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{table}\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_paper_lists_a_users_own_runs(groundlab, sweeps, tmp_path):
    page = Path(groundlab("paper", sweeps.parent, "--output", tmp_path).out.strip()).read_text()
    assert re.search(r"s/trial-002 +\| 2 +\| validation +\| 3.750", page)
    assert (tmp_path / "other-curves-1.png").exists()
