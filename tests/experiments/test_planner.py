"""One small planner, trained from reward on synthetic tasks, through the commands."""

import dataclasses
import json

import numpy as np
import pytest

from experiments import load_config, load_run, train, write_report
from spatial import format_tasks, generate_tasks
from tests.builders import task

pytestmark = pytest.mark.slow

OBJECTS = (("rock", 1, 1), ("rock", 7, 5), ("star", 4, 8))
WORDS = 16  # Longer instructions would compile a second, wider update.


def short(tasks):
    return [each for each in tasks if len(each.instruction.split()) <= WORDS]


def asked(instruction):
    return task([".........."] * 9 + ["~~~......."], instruction, goal=None, objects=OBJECTS)


@pytest.fixture(scope="module")
def planner(tmp_path_factory, generated):
    folder, tasks = tmp_path_factory.mktemp("planner"), short(generated)
    (folder / "train").write_text(format_tasks(tasks[40:]))
    (folder / "validation").write_text(format_tasks(tasks[:40]))
    small = {f"data.{name}": folder / name for name in ("train", "validation")}
    small |= {"model.members": 1, "train.epochs": 20, "train.episodes_per_epoch": 400}
    train(load_config("puddle_planner", small | {"log.every": 20}), folder / "run")
    return folder / "run"


def test_it_learns_goals_and_what_water_costs(groundlab, planner):
    scores = json.loads(groundlab("eval", planner, "--json").out)
    assert scores["accuracy"] >= 0.85
    assert scores["mse"] < 0.1
    assert scores["calibration_error"] < 0.15
    np.testing.assert_allclose(load_run(planner).weights["rewards"], [0, -1, 3], atol=1e-3)


def test_it_reads_larger_maps_with_typos_and_capitals(planner):
    def mistyped(each):
        text = each.instruction.replace("most", "msot").replace("above", "abov").upper()
        return dataclasses.replace(each, instruction=text)

    tasks = [*map(mistyped, short(generate_tasks(seed=1, maps=6, height=20, width=20)))]
    predictions = load_run(planner).model.predict(tasks)
    assert np.mean([p.goal == t.goal for p, t in zip(predictions, tasks, strict=True)]) >= 0.85


def test_predict_shows_an_ambiguous_instruction_as_ambiguous(groundlab, planner, tmp_path):
    tasks = [asked("go to the topmost rock"), asked("go to the rock")]
    (tmp_path / "tasks").write_text(format_tasks(tasks))
    clear, vague = map(
        json.loads, groundlab("predict", planner, "--input", tmp_path / "tasks").out.splitlines()
    )
    assert clear["top_goals"][0]["goal"] == clear["goal"] == [1, 1]
    assert clear["top_goals"][0]["probability"] > 0.8
    assert sorted(each["goal"] for each in vague["top_goals"][:2]) == [[1, 1], [7, 5]]
    assert vague["top_goals"][1]["probability"] > 3 * clear["top_goals"][1]["probability"]


def test_inspect_and_report_show_the_landmark_and_the_offset(groundlab, planner):
    words = ("inspect", planner, "--instruction=go to the cell two left of the star")
    learned = json.loads(groundlab(*words, "--json").out)["learned"]
    star = learned["mentions"]["word 8 (star)"]
    assert (star["names"], star["offset"], star["leads_to"]) == ("star", [0, -2], "the goal")
    assert "star at {},{}".format(*star["landmark"]) in learned["objects"]
    assert learned["chosen_by"]["word 8 (star), column_side"]
    assert "leads_to: the goal" in groundlab(*words).out
    assert "chosen by" in write_report(planner).read_text()


def test_a_planner_and_its_learner_need_each_other(groundlab, tmp_path):
    words = ("train", "--config=puddle_rl", "--workdir", tmp_path / "run")
    assert "puddle_planner" in groundlab(*words, config={"model.name": "planner"}, status=2).err


def test_predict_gives_no_goal_for_what_is_not_on_the_map(groundlab, planner, tmp_path):
    (tmp_path / "tasks").write_text(format_tasks([asked("above the heart"), asked("the star")]))
    words = ("predict", planner, "--input", tmp_path / "tasks")
    absent, present = map(json.loads, groundlab(*words).out.splitlines())
    assert (absent["goal"], "top_goals" in absent, present["goal"]) == (None, False, [4, 8])
    assert "no heart" in absent["reason"]
    assert "no heart" in groundlab(*words, "--instruction=the heart", status=2).err
