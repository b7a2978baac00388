"""`groundlab explore` on synthetic data: its server over HTTP, and its page in Chromium."""

import dataclasses
import json
import re
import urllib.parse
from pathlib import Path

import jax
import pytest

from alignment import Alignment, Fragment
from experiments import UsageError, load_config, load_run, train
from experiments.tools.explore.labels import LabelsFile
from spatial import Agent, Task, format_tasks
from tests.builders import snapshot
from tests.experiments.browsing import (  # noqa: F401
    SCRIPT,
    TIP,
    assert_shows,
    browser,
    drawn,
    explore,
    match,
    page,
    press,
    records,
    select,
    send,
    settle,
    texts,
    visit,
)
from tests.experiments.test_components import forget, lab  # noqa: F401
from tests.experiments.test_formats import STORED

# ruff: noqa: F811


@pytest.mark.slow
def test_an_agent_is_tried_in_a_browser(page, explore, finished, generated, tmp_path, monkeypatch):
    # At the page's width, so that the two share their compiled programs.
    planner = dataclasses.replace(load_run(STORED / "planner").model, text_width=64)
    first, own = generated[0], tmp_path / "own.jsonl"
    tasks = [dataclasses.replace(first, id=n, goal=divmod(n, 10)) for n in range(30)]
    tasks = [dataclasses.replace(each, instruction=f"left of the star {SCRIPT}") for each in tasks]
    own.write_text(format_tasks(tasks))
    before = snapshot(tmp_path, finished, STORED)
    visit(page, explore(STORED / "planner", finished, "--input", own))

    # One's own errors, the furthest off first.
    row, column = planner.predict(tasks[:1])[0].goal
    distances = [abs(row - r) + abs(column - c) for r, c in (each.goal for each in tasks)]
    tags = [f"{distance} off" for distance in sorted(distances, reverse=True) if distance]
    assert texts(page, ".tasks .tag") == tags[:25]
    press(page, "Next")
    assert texts(page, ".tasks .tag") == tags[25:]
    page.locator(".tasks button", has_text=SCRIPT).first.click()
    settle(page)
    assert page.get_by_label("Instruction").input_value() == tasks[0].instruction
    assert texts(page, ".verdict .tag")[0] == tags[25]

    # A new instruction on an edited map.
    taken = [(r, c) for _, r, c in first.objects]
    wall, water, added, moved, start = [
        (r, c) for r in range(3, 10) for c in range(10) if (r, c) not in taken
    ][:5]

    def cell(at):
        return page.locator(f"[data-cell='{at[0]},{at[1]}']").first

    def click(at):
        cell(at).click()
        settle(page)

    page.get_by_label("Instruction").fill(text := f"{SCRIPT} two above the rock")
    select(page, "Object", "rock")
    click(added)
    for tool, at in (("Wall", wall), ("Water", water), ("Erase", taken[0]), ("Move", start)):
        press(page, tool)
        click(at)
    (x, y), (to_x, to_y) = ([cell(at).bounding_box()[k] + 5 for k in "xy"] for at in (added, moved))
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(to_x, to_y)
    page.mouse.up()
    settle(page)
    terrain = [*map(list, first.terrain)]
    terrain[wall[0]][wall[1]], terrain[water[0]][water[1]] = "#", "~"
    objects = (*(each for each in first.objects if each[1:] != taken[0]), ("rock", *moved))
    edited = Task("a", tuple(map("".join, terrain)), objects, text)
    assert_shows(page, planner, edited, start)
    mentions = planner.explain(edited)["mentions"].values()
    assert drawn(page, ".landmark") == [tuple(each["landmark"]) for each in mentions] != []
    assert drawn(page, ".true") == []

    # The other run, at each of its steps.
    assert_shows(page, load_run(finished, 6).model, edited, start, pane=1)
    page.get_by_label("Checkpoint").last.fill("0")
    settle(page)
    assert_shows(page, load_run(finished, 3).model, edited, start, pane=1)

    # Any model's mentions are drawn. This arrow ends in the middle of the cell 1 + 3, 2 - 1.
    theirs = {"mentions": {SCRIPT: {"landmark": [1, 2], "offset": [3, -1]}}, SCRIPT: SCRIPT}
    monkeypatch.setattr(Agent, "explain", lambda *_: theirs)
    press(page, "Reset")
    assert page.locator(".offset").first.evaluate(TIP) == pytest.approx([4.5, 1.5])
    assert texts(page, ".mentions td")[:4] == [f"1{SCRIPT}", "\u2013", "1, 2", "3 down, 1 left"]

    page.get_by_label("Instruction").fill("?")
    settle(page)
    assert "at least one word" in texts(page, ".problem")[0]
    assert snapshot(tmp_path, finished, STORED) == before


@pytest.mark.slow
def test_new_instructions_and_edited_maps_reuse_the_programs(explore, generated, caplog):
    server, at = explore(STORED / "planner"), {"run": 0, "step": load_run(STORED / "planner").step}

    def ask(task, words, start=None):
        given = {"at": at, "task": task.to_record() | {"instruction": "star " * words}}
        assert send(server, "answer", given | {"start": start})[0] == 200
        assert send(server, "explanation", given)[0] == 200
        return re.findall(r"Compiling jit\(\w+", caplog.text)

    jax.clear_caches()  # So that the first answer compiles, whatever ran before.
    jax.config.update("jax_log_compiles", True)  # A context would not reach the server's threads.
    try:
        assert (warm := ask(generated[0], 5))
        for number, words in enumerate((1, 17, 64)):
            assert ask(generated[9 * number], words, start=(0, number)) == warm
    finally:
        jax.config.update("jax_log_compiles", False)


@pytest.mark.slow
def test_an_aligner_is_corrected_in_a_browser(page, explore, groundlab, match, tmp_path):
    run, said, events = match
    held = '{"id":"elsewhere",  "fragments": [], "by": "Zo\u00eb"}\n'
    Path("labels.jsonl").write_text(held, "utf-8")
    groundlab("eval", run, "--per-example=scored")
    scored, before = {each["id"]: each for each in records("scored")}, snapshot(tmp_path)
    visit(page, explore(run))

    # The match, in the run's fragments, and its errors.
    assert texts(page, ".said") == [each.text for each in said]
    assert SCRIPT in texts(page, ".events span")[0]
    covered = (
        letter
        for each in said
        for at, letter in enumerate(each.text)
        if any(f["start"] <= at < f["end"] for f in scored[each.id]["fragments"])
    )
    assert "".join(texts(page, "mark")) == "".join(covered) != ""
    select(page, "Utterances", "Wrong events or words")
    wrong = [u for u in said if len({*scored[u.id]["fragment"].values()}) > 1]
    assert texts(page, ".said") == [each.text for each in wrong]
    press(page, "Next")
    assert texts(page, ".correction b") == [f"Utterance {wrong[1].id}"]
    select(page, "Utterances", "All utterances")

    # The first word's posterior, and a label that ties two words to an event outside the window.
    posterior = texts(page, ".trellis td:nth-child(2) > *")
    assert sum(float(each[:4] or 0) for each in posterior) == pytest.approx(1, abs=0.1)
    press(page, "Clear")
    select(page, "Events", "Within 5 min")
    cells = page.locator(f"[data-event='{events[-1].id}']")
    cells.nth(0).drag_to(cells.nth(1))
    assert texts(page, "[role=status]") == ["not saved"]
    press(page, "Save label")
    words = " ".join(said[0].text.split()[:2]).rstrip(",.")
    fragment = {"start": 0, "end": len(words), "events": [events[-1].id]}
    assert records("labels.jsonl")[1:] == [
        {"id": said[0].id, "text": said[0].text, "fragments": [fragment]}
    ]
    assert texts(page, "mark")[0] == words

    # Another tab corrects it meanwhile, and this one cannot undo that.
    saved = Path("labels.jsonl").read_text()
    Path("labels.jsonl").write_text(theirs := saved.replace(events[-1].id, events[-2].id))
    press(page, "Clear")
    select(page, "Events", "All candidates")
    press(page, "Save label")
    assert "nothing was saved" in texts(page, ".problem")[0]
    assert Path("labels.jsonl").read_text() == theirs
    press(page, "Discard edits")

    # One more is accepted as it is, and then taken back.
    press(page, "Next")
    press(page, "Save label")
    assert records("labels.jsonl")[2]["id"] == said[1].id
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Remove label")
    assert len(records("labels.jsonl")) == 2
    page.get_by_label("Side by side").check()
    settle(page)
    assert page.locator(".trellis").count() == 2

    after = snapshot(tmp_path)
    assert after.pop(tmp_path / "labels.jsonl").decode().startswith(held)
    assert after == {path: each for path, each in before.items() if path.name != "labels.jsonl"}
    flags = "--utterances=utterances --events=events --labels=labels.jsonl --json".split()
    printed = groundlab("align", *flags, "--workdir=again", config={"model.iterations": 1})
    assert json.loads(printed.out)["labels"] == 1
    assert "Labels there: 2." in explore("again").err  # It may add to those that it learned from.


@pytest.mark.slow
def test_outside_components_show_what_they_offer(page, explore, groundlab, lab, files):
    fields = {f"data.{name}": path for name, path in files.items()}
    train(load_config("align_joint", fields | {"model.name": "lag:UsualLag"}), "runs/lag")
    Path("slope.py").write_text("def get_config():\n    return {'system': 'line:Line'}")
    groundlab("train", "--config=slope.py", "--workdir=runs/line", config={"train.epochs": 1})
    visit(page, explore("runs"))

    assert "no trellis" in page.locator(".correction").text_content()
    press(page, "Save label")
    assert len(records("labels.jsonl")) == 1
    press(page, "Learned")
    assert "usual_lag" in texts(page, ".entry")[0]
    select(page, "Run", "line")
    mse = load_run("runs/line").history[-1]["validation.mse"]
    assert [*map(float, texts(page, ".figures b"))] == pytest.approx([mse], abs=1e-3)


def test_a_correction_keeps_what_the_page_cannot_show(explore, match):
    run, (first, *_), (event, other, *_) = match
    kept = [
        {"start": 0, "end": 2, "events": [event.id], "confidence": 0.5},
        {"start": 1, "end": 3, "events": ["unlogged"]},
    ]
    Path("labels.jsonl").write_text(json.dumps({"id": first.id, "fragments": kept, "by": "me"}))
    where = {"at": {"run": 0, "step": 2}, "period": [first.game, first.period], "name": first.id}
    server = explore(run)
    where |= {"seen": Path("labels.jsonl").read_text()}
    assert send(server, "correct", where | {"links": {event.id: [0], other.id: [0]}})[0] == 200
    where |= {"seen": Path("labels.jsonl").read_text().strip()}
    added = {"start": 0, "end": len(first.text.split()[0]), "events": [other.id]}
    expected = [
        {"id": first.id, "fragments": [kept[0], added, kept[1]], "by": "me", "text": first.text}
    ]
    assert records("labels.jsonl") == expected

    for links in ({"unknown": [0]}, {event.id: [-1]}, {event.id: [999]}, {event.id: "0"}):
        assert send(server, "correct", where | {"links": links})[0] == 400
    assert records("labels.jsonl") == expected


def test_another_corpus_labels_are_neither_shown_nor_replaced_nor_added_to(explore, match):
    run, (first, second, *_), _ = match
    held = json.dumps({"id": first.id, "text": "Rain later", "fragments": []})
    Path("labels.jsonl").write_text(held)
    server, where = (
        explore(run),
        {"at": {"run": 0, "step": 2}, "period": [first.game, first.period]},
    )
    _, shown = send(server, "match", where | {"source": "validation"})
    assert not any(line["labelled"] for line in shown["lines"])
    for change in (
        {"name": first.id, "links": {}, "seen": held},
        {"name": first.id, "links": None, "seen": held},
        {"name": second.id, "links": {}},
    ):
        assert "labels of another corpus" in send(server, "correct", where | change)[1]["error"]
    assert Path("labels.jsonl").read_text() == held


def test_it_answers_nobody_who_lacks_the_printed_token(explore, match):
    run, (first, *_), _ = match
    server, other = explore(run), explore(run)
    label = {"at": {"run": 0, "step": 2}, "period": [first.game, first.period], "name": first.id}
    for query in ("", "token=", "token=%C3%A9", urllib.parse.urlsplit(other.out.strip()).query):
        assert send(server, "describe", query=query)[0] == 403
        assert send(server, "correct", label | {"links": {}}, query=query)[0] == 403
    assert not Path("labels.jsonl").exists()


def test_labels_without_ids_keep_their_numbers_and_others_additions_stay(tmp_path):
    labels = LabelsFile(tmp_path / "labels")
    labels.path.write_text('{"fragments": []}\n\n{"fragments": []}\n')
    labels.remove("0", labels.read()["0"].written)
    with labels.path.open("a") as file:
        file.write('{"id": "theirs", "fragments": []}')
    labels.put(ours := Alignment("ours", (Fragment(0, 1, ("e",)),)), "Goal")
    assert [line.label.alignment for line in labels.read().values()] == [
        Alignment(1),
        Alignment("theirs"),
        ours,
    ]


@pytest.mark.parametrize(
    "text",
    [
        "my notes",
        '{"id": "a", "text": "An utterance."}',
        '{"by": "me", "labels": [{"id": "a", "fragments": []}]}',
        '{"id": 1, "fragments": []}\n{"id": "1", "fragments": []}',
    ],
)
def test_a_file_that_is_not_labels_is_never_written(tmp_path, text):
    (tmp_path / "file").write_text(text)
    with pytest.raises(UsageError, match=r"Line \d"):
        LabelsFile(tmp_path / "file").put(Alignment("b"), "Goal")
    assert (tmp_path / "file").read_text() == text


def test_it_answers_only_its_own_host_and_origin(explore, match):
    run, (first, *_), _ = match
    server = explore(run)
    port = urllib.parse.urlsplit(server.out.strip()).port
    label = {"at": {"run": 0, "step": 2}, "period": [first.game, first.period], "name": first.id}
    label |= {"links": {}}
    for headers in (
        {"Host": f"other.test:{port}"},
        {"Host": f"other.test:{port}", "Origin": f"http://other.test:{port}"},
        {"Host": "127.0.0.1"},
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1"},
        {"Origin": "null"},
    ):
        assert send(server, "correct", label, **headers)[0] == 403
    assert send(server, "correct", label, **{"Content-Type": "text/plain"})[0] == 415
    assert send(server, "periods", label | {"source": "gold"})[0] == 400  # Never a path.
    assert not Path("labels.jsonl").exists()
    own = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert send(server, "correct", label, **own)[0] == 200
    assert Path("labels.jsonl").exists()


def test_a_sweep_offers_its_trials_by_their_fields(explore):
    _, described = send(explore(STORED / "sweep"), "describe")
    assert [run["name"] for run in described["runs"]] == ["trial-000 model.paths=2"]


def test_mistakes_are_refused_before_it_serves(explore, match):
    run = match[0]
    port = urllib.parse.urlsplit(explore(run).out.strip()).port
    for words, message in (
        (["absent"], "holds no run"),
        ([run, "--input=absent"], "not a file"),
        ([run, "--labels=gold"], "is an input"),
        ([run, "--labels", run / "metrics.jsonl"], "is an input"),
        ([run, f"--port={port}"], "cannot be used"),
    ):
        assert message in explore(*words, status=2).err
