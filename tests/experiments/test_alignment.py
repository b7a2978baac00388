import dataclasses
import json
import shutil
import sys

import chex
import pytest

from alignment import Alignment, format_records, read_alignments, score
from alignment.methods.multires import parsing
from experiments import load_config, load_run, train
from experiments.runs.folder import Run
from experiments.systems.alignment.system import AlignmentSystem
from tests.alignment.io.feeds import write_feed
from tests.builders import snapshot

pytestmark = pytest.mark.slow


@pytest.fixture
def align(groundlab, files):
    def run(*words, **options):
        inputs = ("--utterances", files["utterances"], "--events", files["events"])
        is_chosen = any(str(word).startswith(("--run", "--config=")) for word in words)
        config = () if is_chosen else ("--config=align_multires",)
        return groundlab("align", *inputs, *config, *words, **options)

    return run


@pytest.mark.parametrize("method", ["multires", "liang"])
def test_fitting_never_reads_gold(tmp_path, own, simulated, method):
    """True labels, false ones and none give the same weights, unless they are asked for."""
    gold = simulated[1]
    false = [
        Alignment(a.id, tuple(f._replace(start=0, end=1) for f in b.fragments))
        for a, b in zip(gold[1:], gold, strict=False)
    ]
    (tmp_path / "false").write_text(format_records(false))
    base = {k: v for k, v in own.items() if method == "multires" or k != "model.parser"}
    base |= {"model.iterations": 1} if method == "liang" else {"data.held_out_games": "2"}

    def weights(name, **data):
        fields = base | {"model.name": method} | {f"data.{k}": v for k, v in data.items()}
        train(load_config("align_multires", fields), tmp_path / "runs" / name)
        return Run(tmp_path / "runs" / name).load().weights

    true = weights("true")
    chex.assert_trees_all_equal(true, weights("false", gold=tmp_path / "false"))
    chex.assert_trees_all_equal(true, weights("none", gold=""))
    with pytest.raises(AssertionError):
        chex.assert_trees_all_equal(true, weights("asked", start_from_gold=True))


def test_a_resumed_run_repeats_no_stage_and_ends_the_same(tmp_path, fitted):
    shutil.copytree(fitted, tmp_path / "run")
    for step in ("2", "3"):
        shutil.rmtree(tmp_path / "run" / "checkpoints" / step)
    train(load_config(fitted / "config.json"), tmp_path / "run")
    chex.assert_trees_all_equal(Run(tmp_path / "run").load().weights, Run(fitted).load().weights)
    assert (tmp_path / "run" / "metrics.jsonl").read_text() == (
        fitted / "metrics.jsonl"
    ).read_text()


def test_eval_scores_each_split_as_the_library_does(groundlab, fitted, simulated, tmp_path, files):
    corpus, gold = simulated
    predicted = load_run(fitted).model.align(corpus)
    for flag, prefix in (
        ("--split=validation", "1-"),
        ("--split=test", "2-"),
        ("--split=all", ""),
        (f"--input={files['gold']}", ""),
    ):
        labels = [each for each in gold if each.id.startswith(prefix)]
        printed = groundlab("eval", fitted, flag, "--json", "--per-example", tmp_path / "rows")
        expected = score(corpus, predicted, labels) | {"count": len(labels)}
        assert expected.items() <= json.loads(printed.out).items()
        assert [row.id for row in read_alignments(tmp_path / "rows", corpus)] == [
            g.id for g in labels
        ]


def test_the_best_step_has_the_highest_f1(fitted):
    run = Run(fitted)
    f1 = {step: run.validation(step)["utterance.f1"] for step in (1, 2, 3)}
    assert min(f1.values()) < f1[run.find_step("best")] == max(f1.values())


def test_learning_from_files_equals_applying_the_saved_run(
    align, fitted, files, tmp_path, simulated
):
    flags = ("--output", tmp_path / "out", "--gold", files["gold"], "--html", tmp_path / "page")
    results = json.loads(align(*flags, "--trellis", "--json", config={"model.parser": "none"}).out)
    assert align("--run", fitted).out == (tmp_path / "out").read_text()
    written = read_alignments(tmp_path / "out", simulated[0])
    assert [each.id for each in written] == [each.id for each in simulated[0].utterances]
    assert results["fragment"] == score(simulated[0], written, simulated[1])["fragment"]
    assert (tmp_path / "page").read_text().count("<article") == len(written)


@pytest.mark.parametrize(
    "fields",
    [
        {"model.name": "prior"},
        {"model.name": "nearest"},
        {"model.affinity": False, "model.parser": "none"},
        {"model.splitpoints": "uniform"},
    ],
)
def test_each_comparison_is_kept_as_a_run(align, tmp_path, fields):
    learned = align("--workdir", tmp_path / "run", config=fields).out
    assert '"events"' in learned
    assert align("--run", tmp_path / "run").out == learned


def test_without_a_parser_a_run_says_and_records_what_is_off(align, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    parsing.load_parser.cache_clear()
    assert "features are off: part_of_speech, dependent" in align("--workdir", tmp_path / "a").err
    recorded = json.loads((tmp_path / "a" / "features.json").read_text())
    assert (recorded["parser"], len(recorded["off"])) == ("none", 6)
    refusal = align(
        "--workdir", tmp_path / "b", config={"model.parser": "en_core_web_sm"}, status=2
    )
    assert "groundlab[parser]" in refusal.err
    assert not (tmp_path / "b").exists()


def test_a_transcript_aligns_with_a_providers_feed(groundlab, tmp_path, fitted):
    pytest.importorskip("kloppy", reason="needs the feeds extra: run `make install`")
    events, lineups = write_feed(tmp_path, "statsbomb")
    segments = {"0": [11, 12, "Moss crosses"], "1": [12, 14, "and Ade scores."]}
    (tmp_path / "1_asr.json").write_text(json.dumps({"segments": segments}))
    feed = ("--feed=statsbomb", "--events", events, "--lineups", lineups)
    printed = groundlab("align", "--run", fitted, "--utterances", tmp_path / "1_asr.json", *feed)
    assert [f["events"] for f in json.loads(printed.out)["fragments"]] == [["cross"], ["goal"]]
    assert "has not learned: body_part, card, pass" in printed.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--output", "{events}"], "is an input"),
        (["--run", "{run}", "--html", "{run}/config.json"], "is an input"),
        (["--run", "{run}", "--config.seed=1"], "as it was saved"),
        (["--run", "{spatial}"], "Use `groundlab predict`"),
        (["--config=puddle_rl"], "is a spatial config"),
        (["--trellis"], "Give --html"),
        (["--config.window.before=-1"], "window.before is -1.0. It must be 0 or more"),
        (["--config.model.name=other"], "multires, prior, liang, nearest"),
        (["--config.data.validation_games=9"], "which the corpus lacks"),
        (["--config.data.start_from_gold=true"], "needs labels"),
        (["--workdir", "{run}"], "another config"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(align, files, fitted, finished, words, message):
    before = snapshot(fitted), snapshot(files["events"].parent)
    places = {"events": files["events"], "run": fitted, "spatial": finished}
    assert message in align(*(word.format(**places) for word in words), status=2).err
    assert (snapshot(fitted), snapshot(files["events"].parent)) == before


def test_files_of_different_games_leave_no_output(groundlab, files, simulated, tmp_path):
    events = [dataclasses.replace(each, game=f"x{each.game}") for each in simulated[0].events]
    (tmp_path / "events").write_text(format_records(events))
    words = ("--utterances", files["utterances"], "--events", tmp_path / "events")
    outputs = ("--output", tmp_path / "out", "--workdir", tmp_path / "run")
    assert "share no game" in groundlab("align", *words, *outputs, status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["events"]


def test_predict_points_an_alignment_run_to_align(groundlab, fitted):
    assert "groundlab align --run" in groundlab("predict", fitted, "--instruction=x", status=2).err


def test_defaults_follow_the_data_set_unless_set_or_given_files():
    def window(**fields):
        config = load_config("align_multires", {"data.name": "robocup", **fields})
        return config.window.before, config.window.after

    assert window() == (5, 0)
    assert window(**{"window.before": 20}) == (20, 0)
    assert window(**{"data.utterances": "mine.jsonl"}) == (8, 10)


@pytest.mark.usefixtures("robocup_source")
def test_robocup_is_learned():
    config = load_config("align_multires", {"data.name": "robocup", "model.parser": "none"})
    experiment = AlignmentSystem(config)
    state, _ = experiment.advance(experiment.init(), experiment.length)
    assert experiment.evaluate(state)["utterance.f1"] > 0.85
