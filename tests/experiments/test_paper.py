import dataclasses
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from rapidfuzz.distance import OSA

from experiments import compare, load_config, sweep, train, write_paper
from experiments.tools.paper.galleries import same_words
from experiments.tools.paper.rows import published_tasks
from experiments.tools.paper.scores import Scores
from experiments.tools.paper.typos import with_typos
from spatial import generate_tasks
from tests.builders import blocks_files, release_files, write_files

TOY = {
    "train.epochs": 2,
    "train.warmup_episodes": 4,
    "train.episodes_per_epoch": 4,
    "train.updates_per_epoch": 2,
    "train.replay_size": 8,
    "log.every": 1,
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Toy runs on synthetic miniatures of both data sets."""
    root = tmp_path_factory.mktemp("paper")
    write_files(root / "data" / "puddleworld", release_files())
    write_files(root / "data" / "blocks", blocks_files())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GROUNDLAB_DATA", str(root / "data"))
        small = {"model.channels": (3,)}
        points = [
            small | {"seed": 0},
            small | {"seed": 1},
            small | {"train.learning_rate": 0.01},
            {"model.name": "uvfa_pos", "model.hidden": (8,)},
        ]
        sweep("puddle_rl", root / "runs" / "puddle", points, TOY, parallel=1)
        config = load_config("blocks_supervised", small | {"train.epochs": 1})
        train(config, root / "runs" / "blocks")
        planner = dict.fromkeys(("model.members", "model.mentions", "model.depth"), 1)
        planner |= {"train.epochs": 2, "train.episodes_per_epoch": 4}
        sweep("puddle_planner", root / "runs" / "planner", {"text.respell": [True, False]}, planner)
        yield root / "runs"
    published_tasks.cache_clear()


@pytest.fixture(scope="module")
def page(runs):
    return write_paper(runs, runs.parent / "page").read_text()


def table(page, title):
    section = page.partition(f"## {title}")[2].partition("\n## ")[0]
    header, _, *rows = (
        [c.strip() for c in line.split("|")[1:-1]] for line in re.findall(r"\|.*", section)
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def numbers(cell):
    return [float(each) for each in re.findall(r"[+-]?\d+\.\d+", cell)]


@pytest.mark.slow
def test_the_tables_agree_with_eval_and_keep_other_settings_apart(groundlab, runs, page):
    rows = table(page, "Table 2")
    assert [(row["Model"], row["Seeds"]) for row in rows] == [
        ("`value_map`", "2"),
        ("`value_map` with `train.learning_rate=0.01`", "1"),
        ("`uvfa_pos`", "1"),
    ]
    scores = [
        json.loads(groundlab("eval", runs / "puddle" / trial, "--split=test", "--json").out)
        for trial in ("trial-000", "trial-001", "trial-003")
    ]
    assert rows[0]["MSE"].startswith(f"{(scores[0]['mse'] + scores[1]['mse']) / 2:.2f} (")
    assert rows[2]["MSE"].startswith(f"{scores[2]['mse']:.2f}")
    assert rows[2]["MSE"].endswith("({:.2f}, {:.2f})".format(*scores[2]["intervals"]["mse"]))
    (gap,) = table(page, "The value map minus")
    first, second, baseline = (each["policy_quality"] for each in scores)
    assert gap["Policy quality"].startswith(f"{(first + second) / 2 - baseline:+.2f} (")
    assert [row["Test"] for row in table(page, "Table 1")] == ["1", "1", "6"]
    assert [row["Learning"] for row in table(page, "Table 4")] == ["supervised"]
    assert "Table 3: supervised\n\nThere are no finished runs" in page


@pytest.mark.slow
def test_each_figure_that_has_runs_is_drawn(runs, page):
    images = re.findall(r"\]\((.*)\)", page)
    assert images == [*(f"figure-{n}.png" for n in ("4", "6", "7", "9", "9d")), "episodes.png"]
    assert all(len(Image.open(runs.parent / "page" / name).getcolors()) > 20 for name in images)


@pytest.mark.slow
def test_agents_are_compared_with_their_episodes_as_compare_would(runs, page):
    network, planner = table(page, "Agents on equal terms")
    assert [(row["Model"], row["Episodes"]) for row in (network, planner)] == [
        ("`value_map`", "12"),
        ("`planner`", "8"),
    ]
    _, ablated = table(page, "Ablations of the planner")
    assert ablated["Setting"] == "Row 1 with `text.respell=False`"
    trials = (runs / "planner" / name for name in ("trial-000", "trial-001"))
    (expected,) = compare(*trials, metric="accuracy", split="test")["comparisons"]
    assert numbers(ablated["Less that row's"])[0] == round(expected["difference"], 3)
    assert [row["Model"] for row in table(page, "With a typo")] == [
        "`planner`",
        "`planner` with `text.respell=False`",
    ]


def test_a_draw_of_maps_pools_the_tasks_that_count():
    (task, *_) = generate_tasks(seed=0, maps=1)
    tasks = [dataclasses.replace(task, map=name) for name in "aabc"]
    scores = Scores(np.array([[1.0, 0.0, 1.0, 9.0], [1.0, 1.0, 1.0, 9.0]]), tasks)
    sample = scores.where(np.array([True, True, True, False])).sample
    assert (sample.values.tolist(), sample.clusters) == (pytest.approx([2 / 3, 1]), 2)
    assert np.unique(sample.resampled[0]).tolist() == pytest.approx([1 / 2, 2 / 3, 1])


def test_a_typo_is_one_edit_and_the_same_each_time():
    tasks = generate_tasks(seed=0, maps=10)
    mistyped = with_typos(tasks)
    edits = {
        OSA.distance(a.instruction, b.instruction) for a, b in zip(tasks, mistyped, strict=True)
    }
    assert edits == {1}
    assert [t.instruction for t in with_typos(tasks)] == [t.instruction for t in mistyped]
    short = dataclasses.replace(tasks[0], instruction="go up 2")
    assert with_typos([short])[0].instruction == "go up 2"


def test_figure_6_takes_one_instruction_with_another_map_and_goal_each_time():
    (task, *_) = generate_tasks(seed=0, maps=1)
    given = [
        ("a", 0, "a rock"),
        ("a", 1, "Star!"),
        ("a", 2, "star"),
        ("b", 1, "star"),
        ("c", 3, "star"),
    ]
    tasks = [
        dataclasses.replace(task, map=m, goal=(0, g), instruction=text) for m, g, text in given
    ]
    assert [(t.map, t.goal) for t in same_words(tasks)] == [("a", (0, 1)), ("c", (0, 3))]


@pytest.mark.slow
def test_an_unfinished_run_is_left_out_with_a_notice(groundlab, runs, tmp_path):
    shutil.copytree(runs / "blocks", tmp_path / "run")
    config = json.loads((tmp_path / "run" / "config.json").read_text())
    config["train"]["epochs"] = 5
    (tmp_path / "run" / "config.json").write_text(json.dumps(config))
    message = groundlab("paper", tmp_path, status=2).err
    assert "run, which has not finished" in message
    assert "holds no finished run" in message
