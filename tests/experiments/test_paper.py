import json
import re
import shutil

import pytest
from PIL import Image

from experiments import load_config, sweep, train
from experiments.reports.paper.rows import published_tasks
from tests.builders import blocks_files, release_files, write_files

pytestmark = pytest.mark.slow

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
        yield root / "runs"
    published_tasks.cache_clear()


def table(page, title):
    section = page.partition(f"## {title}")[2].partition("\n## ")[0]
    header, _, *rows = (
        [c.strip() for c in line.split("|")[1:-1]] for line in re.findall(r"\|.*", section)
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_the_tables_agree_with_eval_and_keep_other_settings_apart(groundlab, runs, tmp_path):
    groundlab("paper", runs, "--output", tmp_path)
    page = (tmp_path / "paper.md").read_text()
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
    assert rows[2]["MSE"].endswith("({:.2f}, {:.2f})".format(*scores[2]["intervals"]["mse"]))
    (gap,) = table(page, "The value map minus")
    first, second, baseline = (each["policy_quality"] for each in scores)
    assert gap["Policy quality"].startswith(f"{(first + second) / 2 - baseline:+.2f} (")
    assert [row["Test"] for row in table(page, "Table 1")] == ["1", "1", "6"]
    assert [row["Learning"] for row in table(page, "Table 4")] == ["supervised"]
    assert "Table 3: supervised\n\nThere are no finished runs" in page

    images = re.findall(r"\]\((.*)\)", page)
    assert images == [f"figure-{name}.png" for name in ("4", "6", "7", "9", "9d")]
    assert all(len(Image.open(tmp_path / name).getcolors()) > 20 for name in images)


def test_an_unfinished_run_is_left_out_with_a_notice(groundlab, runs, tmp_path):
    shutil.copytree(runs / "blocks", tmp_path / "run")
    config = json.loads((tmp_path / "run" / "config.json").read_text())
    config["train"]["epochs"] = 5
    (tmp_path / "run" / "config.json").write_text(json.dumps(config))
    message = groundlab("paper", tmp_path, status=2).err
    assert "run, which has not finished" in message
    assert "holds no finished run" in message
