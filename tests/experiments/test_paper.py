import dataclasses
import json
import pickle
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from rapidfuzz.distance import OSA

from experiments import compare, load_config, sweep, train, write_paper
from experiments.tools.paper.galleries import same_words
from experiments.tools.paper.rows import published_tasks
from experiments.tools.paper.typos import with_typos
from spatial import generate_tasks
from tests.builders import blocks_files, write_files
from tests.experiments.intervals import numbers, one_interval, table

TOY = {
    "train.epochs": 2,
    "train.warmup_episodes": 4,
    "train.episodes_per_epoch": 4,
    "train.updates_per_epoch": 2,
    "train.replay_size": 8,
    "log.every": 1,
}


def puddle_files():
    """A release whose maps and goals differ. Each subset has 2, 3 and 2 maps in its splits."""
    rng, files = np.random.default_rng(0), {}
    for subset in ("local", "global"):
        files[f"{subset}.p"] = rows = {}
        for number in (1, 2, 7, 14, 42, 20, 22):
            water = np.arange(14) < number % 11
            cells = rng.permutation([2.0, 11, *water]).reshape(4, 4)
            files[f"{subset}/{number}.p"] = {"map": cells}
            for index in range(1 + number % 3):
                goal = tuple(rng.integers(4, size=2))
                rows[number, index] = ["x.png", "below star", goal, goal, "correct"]
    return {path: pickle.dumps(value, protocol=3) for path, value in files.items()}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Toy runs on synthetic miniatures of both data sets."""
    root = tmp_path_factory.mktemp("paper")
    write_files(root / "data" / "puddleworld", puddle_files())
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
    return write_paper(runs, runs.parent / "page", "validation").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("row", "trials"), [(0, "01"), (1, "2")], ids=["two seeds", "one seed"])
def test_eval_compare_sweep_and_paper_give_one_interval(groundlab, runs, page, row, trials):
    fields = [f"--config.{name}={value}" for name, value in TOY.items()]
    words = ["--config=puddle_rl", "--grid=model.channels=(3,)", *fields]
    folders = [runs / "puddle" / f"trial-00{number}" for number in trials]
    one_interval(groundlab, words, folders, "mse", table(page, "Table 2")[row]["MSE"])


@pytest.mark.slow
def test_the_tables_agree_with_eval_and_keep_other_settings_apart(groundlab, runs, page):
    rows = table(page, "Table 2")
    assert [(row["Model"], row["Seeds"]) for row in rows] == [
        ("`value_map`", "2"),
        ("`value_map` with `train.learning_rate=0.01`", "1"),
        ("`uvfa_pos`", "1"),
    ]
    scores = [
        json.loads(groundlab("eval", runs / "puddle" / trial, "--json").out)
        for trial in ("trial-000", "trial-001", "trial-003")
    ]
    assert rows[0]["MSE"].startswith(f"{(scores[0]['mse'] + scores[1]['mse']) / 2:.2f} (")
    assert rows[2]["MSE"].startswith(f"{scores[2]['mse']:.2f}")
    assert rows[2]["MSE"].endswith("({:.2f} to {:.2f})".format(*scores[2]["intervals"]["mse"]))
    (gap,) = table(page, "The value map minus")
    first, second, baseline = (each["policy_quality"] for each in scores)
    assert gap["Policy quality"].startswith(f"{(first + second) / 2 - baseline:+.2f} (")
    assert [row["Test"] for row in table(page, "Table 1")] == ["5", "5", "6"]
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
    assert (ablated["Starting from"], ablated["Change"]) == ("`planner`", "`text.respell=False`")
    trials = (runs / "planner" / name for name in ("trial-000", "trial-001"))
    (expected,) = compare(*trials, metric="accuracy")["comparisons"]
    assert numbers(ablated["Change in accuracy"])[0] == round(expected["difference"], 3)
    assert [row["Model"] for row in table(page, "With a typo")] == [
        "`planner`",
        "`planner` with `text.respell=False`",
    ]


@pytest.mark.slow
def test_by_default_it_scores_the_test_split_and_no_setting_twice(groundlab, runs, tmp_path):
    for name in ("first", "second"):
        shutil.copytree(runs / "puddle" / "trial-003", tmp_path / name)
    assert "second, which repeats" in groundlab("paper", tmp_path).err
    (row,) = table((tmp_path / "paper.md").read_text(), "Table 2")
    expected = json.loads(groundlab("eval", tmp_path / "first", "--split=test", "--json").out)
    assert numbers(row["MSE"])[0] == round(expected["mse"], 2)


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
