"""A small open planner and a small mover, on synthetic data, through the commands."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

from experiments import load_config, load_run, train, write_paper, write_report
from spatial import Move, Mover, format_tasks
from tests.builders import task

pytestmark = pytest.mark.slow

SMALL = {
    "model.features": 16,
    "model.rounds": 1,
    "model.mentions": 2,
    "model.members": 1,
    "train.averaging": 0.9,
    "train.learning_rate": 1e-2,
}
SIDES = {"left of": (-1, 0), "right of": (1, 0), "above": (0, 1), "below": (0, -1)}


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    folder, rng, tasks = tmp_path_factory.mktemp("open"), np.random.default_rng(0), []
    while len(tasks) < 440:
        heart, *trees = (divmod(int(cell), 6) for cell in rng.choice(36, 3, replace=False))
        near, far = sorted(trees, key=lambda tree: np.abs(np.subtract(tree, heart)).sum())
        if np.abs(np.subtract(far, heart)).sum() > np.abs(np.subtract(near, heart)).sum() + 1:
            word, goal = [("nearest", near), ("farthest", far)][len(tasks) % 2]
            objects = (("heart", *heart), ("tree", *near), ("tree", *far))
            text = f"the tree {word} from the heart"
            tasks.append(task(["......"] * 6, text, goal, id=len(tasks), objects=objects))
    for name, own in (("train", tasks[40:]), ("validation", tasks[:40])):
        records = (each.to_record() | {"Kind": each.instruction.split()[2]} for each in own)
        (folder / name).write_text("\n".join(map(json.dumps, records)))
    fields = {f"data.{name}": folder / name for name in ("train", "validation")}
    fields |= {
        "data.synthetic": 0,
        "data.mirror": False,
        "text.encoder": "learned",
        "model.depth": 2,
    }
    train(
        load_config(
            "puddle_open",
            fields
            | SMALL
            | {"train.epochs": 12, "train.batch_size": 16, "log.every": 12, "checkpoint.every": 12},
        ),
        folder / "run",
    )
    return folder / "run"


def test_it_learns_nearest_and_farthest_and_eval_tells_them_apart(groundlab, planner):
    by_kind = json.loads(groundlab("eval", planner, "--by=kind", "--json").out)["by"]["kind"]
    assert {kind: row["count"] for kind, row in by_kind.items()} == {"nearest": 20, "farthest": 20}
    assert min(row["accuracy"] for row in by_kind.values()) >= 0.9
    assert "Choose from" in groundlab("eval", planner, "--by=colour", status=2).err


def test_predict_says_what_it_changed_and_what_is_not_there(groundlab, planner, tmp_path):
    asked = task(instruction="the tere nearest from the heart today", objects=(("tree", 0, 0),))
    (tmp_path / "tasks").write_text(format_tasks([asked]))
    record = json.loads(groundlab("predict", planner, "--input", tmp_path / "tasks").out)
    assert (record["changed_words"], record["unknown_words"]) == (["tere -> tree"], ["today"])
    assert record["absent_objects"] == ["heart"]


def test_inspect_shows_each_mentions_relations(groundlab, planner):
    assert "nearest" in groundlab("inspect", planner, "--instruction=the tree").out


@pytest.fixture(scope="module")
def mover(tmp_path_factory):
    folder, rng, moves = tmp_path_factory.mktemp("mover"), np.random.default_rng(0), []
    for number in range(340):
        blocks = tuple(
            (str(n + 1), x, 0.1, z)
            for n, (x, z) in enumerate(rng.uniform(-0.7, 0.7, (3, 2)).tolist())
        )
        source, other, _ = rng.permutation(3).tolist()
        side, (dx, dz) = [*SIDES.items()][rng.integers(4)]
        target = (blocks[other][1] + 0.166 * dx, 0.1, blocks[other][3] + 0.166 * dz)
        moves.append(
            Move(
                number,
                f"put {source + 1} {side} {other + 1}",
                blocks,
                source,
                target,
                map=number % 7,
            )
        )
    for name, own in (("train", moves[40:]), ("validation", moves[:40])):
        (folder / name).write_text("\n".join(json.dumps(dataclasses.asdict(move)) for move in own))
    fields = {f"data.{name}": folder / name for name in ("train", "validation")}
    train(
        load_config(
            "blocks_open",
            fields | SMALL | {"train.epochs": 6, "log.every": 6, "checkpoint.every": 6},
        ),
        folder / "run",
    )
    return folder


def test_a_mover_learns_which_block_goes_where(groundlab, mover):
    scores = json.loads(groundlab("eval", mover / "run", "--json").out)
    assert scores["source_accuracy"] >= 0.95
    assert scores["median_error"] < 0.4
    assert "mean_error" in write_report(mover / "run").read_text()


def test_the_paper_has_a_movers_figures_from_eval(groundlab, mover, tmp_path):
    error = json.loads(groundlab("eval", mover / "run", "--json").out)["mean_error"]
    row = write_paper(mover / "run", tmp_path, "validation").read_text().splitlines()[-1]
    assert row.startswith("| your files |")
    assert f"| {error:.3f} (" in row


def test_a_mover_predicts_the_same_without_the_answers(groundlab, mover, tmp_path):
    records = map(json.loads, (mover / "validation").read_text().splitlines())
    (tmp_path / "bare").write_text(
        "\n".join(json.dumps(r | {"source": None, "target": None}) for r in records)
    )
    given, bare = (
        groundlab("predict", mover / "run", "--input", path).out
        for path in (mover / "validation", tmp_path / "bare")
    )
    assert given == bare
    assert (
        '"source"' in groundlab("eval", mover / "run", "--input", tmp_path / "bare", status=2).err
    )


class Numbered(Mover):
    """Moves the block that its second word names, and counts its updates."""

    def setup(self):
        self.logits = nn.Embed(self.token_count, len(self.names))
        self.updates = self.variable("counters", "updates", jnp.zeros, ())

    def sources(self, table):
        logits = jnp.take_along_axis(self.logits(table.tokens[:, 1]), table.kinds, axis=1)
        return nn.softmax(logits, where=table.present)

    def likelihoods(self, table, answers, training):
        self.updates.value += training
        moved = jnp.take_along_axis(self.sources(table), answers.source[:, None], axis=1)
        return jnp.hstack([moved, jnp.ones_like(moved)])[None]

    def __call__(self, table):
        return self.sources(table), table.centres[:, 0]


def test_a_mover_of_ones_own_trains_the_same_on_two_devices(mover, tmp_path):
    fields = {f"data.{name}": mover / name for name in ("train", "validation")}
    fields |= {"model.name": f"{__name__}:Numbered", "data.mirror": False, "train.epochs": 1}
    fields |= {"train.learning_rate": 0.3, "train.batch_size": 30}
    assert train(load_config("blocks_open", fields), tmp_path / "one")["source_accuracy"] == 1
    assert load_run(tmp_path / "one").weights["counters"]["updates"] == 300 / 30

    flags = ["--config", tmp_path / "one" / "config.json", "--workdir", tmp_path / "two"]
    log = subprocess.check_output(
        [sys.executable, "-m", "experiments", "train", "--shard-batch", *flags],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"},
        cwd=Path(__file__).parents[2],
        stderr=subprocess.STDOUT,
    )
    assert b"2 of 2 devices (cpu), which share each batch" in log
    chex.assert_trees_all_close(*(load_run(tmp_path / n).state for n in ("one", "two")), atol=1e-4)
