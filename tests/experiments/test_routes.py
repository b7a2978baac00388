"""Routes, goals in order and attributes, through the commands. The small SAIL here is synthetic."""

import dataclasses
import itertools
import json
import random

import pytest

from experiments import load_config, load_run, train, write_report
from experiments.datasets.sail import MandarinSail, Sail
from experiments.tools.paper.page import make_parts
from spatial import InputError, Task, format_tasks
from spatial.data.shapes import generate_shape_tasks
from spatial.drawing import greedy_path
from tests.builders import write_files

STEPS = {0: (0, -1), 90: (1, 0), 180: (0, 1), 270: (-1, 0)}
SOFAS = {"grid": (0, 0), "jelly": (2, 1), "l": (1, 2)}


def a_map(name):
    cells = [*itertools.product(range(3), repeat=2)]
    nodes = (f'<node x="{x}" y="{y}" item="{"sofa" * ((x, y) == SOFAS[name])}"/>' for x, y in cells)
    edges = (
        f'<edge node1="{a},{b}" node2="{c},{d}" wall="fish" floor="blue"/>'
        for (a, b), (c, d) in itertools.combinations(cells, 2)
        if abs(a - c) + abs(b - d) == 1
    )
    return f"<map>{''.join([*nodes, *edges])}</map>"


def a_sentence(draws, x, y, degrees):
    options = {
        "turn left": (x, y, (degrees - 90) % 360),
        "turn right": (x, y, (degrees + 90) % 360),
    }
    for count, word in enumerate(("one", "two"), start=1):
        options[f"go {word}"] = (
            x + count * STEPS[degrees][0],
            y + count * STEPS[degrees][1],
            degrees,
        )
    return draws.choice([each for each in options.items() if {*each[1][:2]} <= {0, 1, 2}])


def sail_files(detour=""):
    def example(id, name, text, start, end):
        inner = f"<instruction>{text}</instruction><path>[{start}, {detour}{end}]</path>"
        return f'<example id="{id}" map="{name.title()}">{inner}</example>'

    draws, sentences, paragraphs = random.Random(0), "", ""
    for number, name in enumerate([*SOFAS] * 40):
        states, texts = [(draws.randrange(3), draws.randrange(3), draws.choice([*STEPS]))], []
        for index in range(3):
            text, end = a_sentence(draws, *states[-1])
            sentences += example(f"{number}-{index + 1}", name, text, states[-1], end)
            states, texts = [*states, end], [*texts, text]
        paragraphs += example(number, name, ". ".join(texts), states[0], states[-1])
    files = {f"map-{name}": a_map(name) for name in SOFAS}
    files |= {"SingleSentence": f"<all>{sentences}</all>", "Paragraph": f"<all>{paragraphs}</all>"}
    return {f"sail/{name}.xml": text.encode() for name, text in files.items()}


@pytest.fixture(scope="module")
def follower(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("routes"), sail_files())
    small = {"model.members": 1, "model.features": 8, "model.reach": 2, "text.respell": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GROUNDLAB_DATA", str(folder))
        train(
            load_config(
                "sail_planner",
                small | {"train.epochs": 30, "log.every": 30, "checkpoint.every": 30},
            ),
            folder / "run",
        )
    return folder / "run"


@pytest.fixture
def small_sail(follower, monkeypatch):
    monkeypatch.setenv("GROUNDLAB_DATA", str(follower.parent))


@pytest.mark.parametrize("dataset", [Sail, MandarinSail])
def test_the_folds_are_the_published_ones(dataset):
    if not dataset().locate():
        pytest.skip(f"needs SAIL: run `groundlab data fetch {dataset().name}`")
    dataset().verify(dataset().source())
    splits = dataset("jelly").load_tasks()
    tasks = [task for split in splits.values() for task in split]
    assert (len(tasks), len(splits["test"])) == (3237, 1293)
    assert sum(task.agent_heading is None for task in tasks) == 701
    assert not {task.map for task in splits["train"]} & {task.map for task in splits["validation"]}
    paragraphs = sum(map(len, dataset().load_paragraphs().values()))
    assert paragraphs == (706 if dataset is Sail else 701)
    assert tasks[0].instruction.isascii() == (dataset is Sail)


def test_nothing_is_read_of_the_path_between(tmp_path, monkeypatch):
    monkeypatch.setenv("GROUNDLAB_DATA", str(write_files(tmp_path, sail_files())))
    direct = Sail().load_tasks()
    write_files(tmp_path, sail_files(detour="(1, 1, 90), "))
    assert Sail().load_tasks() == direct


@pytest.mark.slow
def test_it_follows_sentences_and_paragraphs_on_a_new_map(groundlab, follower, small_sail):
    scores = json.loads(groundlab("eval", follower, "--split=test", "--json").out)
    assert (scores["count"], scores["paragraph_count"]) == (120, 40)
    assert scores["accuracy"] > 0.95
    assert scores["paragraph_accuracy"] > 0.8
    (row,) = make_parts(follower.parent, "test")["Following routes"]
    assert row["Paragraphs by map"] == f"grid {scores['paragraph_accuracy']:.3f}"


@pytest.mark.slow
def test_the_commands_show_a_route(groundlab, follower, small_sail, tmp_path):
    start = {"instruction": "go two turn right go one", "agent": (0, 0), "agent_heading": "east"}
    route = dataclasses.replace(Sail().load_tasks()["test"][0], **start)
    (tmp_path / "tasks").write_text(format_tasks([route]))
    words = (follower, "--input", tmp_path / "tasks")
    record = json.loads(groundlab("predict", *words, "--plots", tmp_path / "plots").out)
    assert (record["goal"], record["goal_heading"]) == ([2, 4], "south")
    assert len([*(tmp_path / "plots").glob("*.png")]) == 1
    assert (
        "column 4, facing south"
        in groundlab("predict", *words, f"--instruction={route.instruction}").out
    )
    steps = json.loads(groundlab("inspect", *words, "--json").out)["example"]["steps"]
    assert next(step["turns"] for step in steps if "turns" in step) == "right"
    assert steps[-1]["then_at"] == "2,4 south"
    assert "data:image" in write_report(follower).read_text()

    agent = load_run(follower).model
    with pytest.raises(InputError, match="not on a junction"):
        agent.predict([dataclasses.replace(route, agent=(0, 1))])


def errands(split, count):
    """Tasks that first visit the asked pair, and then a flag."""
    return [
        dataclasses.replace(
            each,
            instruction=f"{each.instruction} then the flag",
            objects=(("flag", *each.objects[0][1:3]), *each.objects[1:]),
            via=(each.goal,),
            goal=each.objects[0][1:3],
        )
        for each in generate_shape_tasks(0, count, split)
        if each.goal != each.objects[0][1:3]
    ]


@pytest.mark.slow
def test_a_planner_learns_from_reward_to_visit_unseen_pairs_in_order(tmp_path):
    for split, count in {"train": 300, "validation": 36}.items():
        (tmp_path / split).write_text(format_tasks(errands(split, count)))
    small = {f"data.{name}": tmp_path / name for name in ("train", "validation")}
    small |= {"model.members": 1, "model.depth": 1, "text.respell": False, "log.every": 20}
    small |= {"train.epochs": 20, "train.episodes_per_epoch": 100, "checkpoint.every": 20}
    scores = train(load_config("puddle_planner", small), tmp_path / "run")
    assert min(scores["accuracy"], scores["success"]) > 0.9

    # With both of the flags in QUICK_COMPILE, XLA miscompiles this plan for a batch of one.
    tasks = errands("validation", 36)
    asked, prediction = tasks[0], load_run(tmp_path / "run").model.predict(tasks)[0]
    path = greedy_path(asked, prediction, start=asked.goal)
    assert (path[0], asked.via[0] in path, path[-1]) == (asked.goal, True, asked.goal)


RECORD = {"terrain": ["..."], "objects": [["circle", 0, 0, {"color": "red"}]], "instruction": "go"}


def test_attributes_and_headings_survive_a_file():
    task = Task.from_record(RECORD | {"via": [[0, 1]], "agent_heading": " North"})
    assert (task.kinds, task.agent_heading) == ({"circle", "color=red"}, "north")
    assert {task} == {Task.from_record(json.loads(format_tasks([task])))}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"objects": [["circle", 0, 0, "red"]]}, "may end in attributes"),
        ({"objects": [["circle", 0, 0, {"color": ["red"]}]]}, "may end in attributes"),
        ({"via": [0, 1]}, '"via" must be a list of cells'),
        ({"via": [[0, 3]]}, "outside the 1x3 map"),
        ({"goal_heading": 90}, "one of north, south, west, east"),
    ],
)
def test_a_bad_route_is_refused_with_its_place(change, cause):
    with pytest.raises(InputError, match=f"tasks, line 3: .*{cause}"):
        Task.from_record(RECORD | change, "tasks, line 3")
