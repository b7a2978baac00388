"""The page of `explore` keeps its state in its address, and draws everything from that."""

import dataclasses
import json
import threading

import pytest

from experiments import load_config, load_run, sweep, train
from experiments.runs.sharing import JobCheckpoints
from experiments.tools.explore.agent import AgentView
from spatial import Task, format_tasks
from tests.experiments.browsing import (  # noqa: F401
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
from tests.experiments.test_formats import STORED

# ruff: noqa: F811
pytestmark = pytest.mark.slow


@pytest.fixture
def own(generated, tmp_path):
    """Sixty tasks on one map. The first has an unknown object, and the second no goal."""
    tasks = [dataclasses.replace(generated[0], id=f"t{n}", goal=divmod(n, 10)) for n in range(60)]
    tasks[0] = dataclasses.replace(tasks[0], objects=(("zebra", 0, 0),))
    tasks[1] = dataclasses.replace(tasks[1], goal=None)
    (tmp_path / "own").write_text(format_tasks(tasks))
    return tasks


def reload(page):
    page.reload()
    settle(page)


def drag(page, *boxes):
    """Goes from each to the next in one jump, as a quick hand does."""
    for number, box in enumerate([each.bounding_box() for each in boxes]):
        page.mouse.move(box["x"] + 4, box["y"] + 4)
        if not number:
            page.mouse.down()
    page.mouse.up()
    settle(page)


def test_a_row_opens_and_an_edited_map_survives_a_reload_and_is_saved(page, explore, own, tmp_path):
    visit(page, explore(STORED / "planner", "--input=own"))
    assert "Not scored: 2 of 60" in page.locator("aside").text_content()
    press(page, "Scores")
    assert texts(page, ".figures b")[-1] == "58"
    page.get_by_label("Search").fill("T37")
    settle(page)
    page.locator(".examples td").last.click()
    page.locator(".map .true").wait_for()
    settle(page)
    assert drawn(page, ".true") == [(3, 7)]

    # The true goal holds for as long as the words do.
    instruction = page.get_by_label("Instruction")
    for ending, goals in ((" ", [(3, 7)]), (" now", []), ("", [(3, 7)])):
        instruction.fill(own[37].instruction + ending)
        settle(page)
        assert drawn(page, ".true") == goals
    press(page, "Goal")
    page.locator("[data-cell='0,0']").click()
    instruction.fill("above the rock")
    settle(page)
    assert (drawn(page, ".true"), texts(page, ".verdict .tag")) == ([], [])

    press(page, "Water")
    drag(page, *(page.locator(f"[data-cell='9,{column}']") for column in (0, 9)))
    reload(page)
    with page.expect_download() as saved:
        press(page, "Save task")
    task = Task.from_record(json.loads(saved.value.path().read_text()))
    assert (task.terrain[9], task.instruction, task.goal) == ("~" * 10, "above the rock", None)
    page.go_back()
    settle(page)
    assert page.locator(".map .water").count() == own[37].water.sum()

    (tmp_path / "own").write_text(format_tasks([dataclasses.replace(own[5], id="new")]))
    reload(page)
    select(page, "Tasks", "All tasks")
    assert texts(page, ".tasks .id") == ["new"]


def test_two_panes_sort_and_scroll_as_one_and_a_list_keeps_its_place(page, explore, own, finished):
    visit(page, explore(finished, STORED / "planner", "--input=own"))
    press(page, "Next")
    page.locator(".tasks").evaluate("list => list.scrollTo(0, 90)")
    page.get_by_label("Checkpoint").first.fill("0")
    settle(page)
    assert page.locator(".tasks").evaluate("list => list.scrollTop") == 90
    assert "Page 2 of" in page.locator("aside").text_content()
    select(page, "Examples", "train")
    assert "Page 1 of" in page.locator("aside").text_content()

    select(page, "Examples", "own")
    press(page, "Scores")
    page.get_by_role("button", name="goal", exact=True).last.click()
    settle(page)
    assert texts(page, ".examples tr:nth-child(2) td:first-child") == ["t59", "t59"]
    for heading in page.locator("[aria-sort]").all():
        box, pane = (each.bounding_box() for each in (heading, heading.locator("xpath=../../..")))
        assert pane["x"] <= box["x"] < pane["x"] + pane["width"]


def test_a_slow_answer_is_never_drawn_on_another_task(page, explore, own, monkeypatch):
    visit(page, explore(STORED / "planner", "--input=own"))
    may_answer, listener = threading.Event(), AgentView._listener
    monkeypatch.setattr(AgentView, "_listener", lambda *a: may_answer.wait(60) and listener(*a))
    for place in (0, 1):
        page.locator(".tasks button").nth(place).click()
        assert (drawn(page, ".predicted"), texts(page, ".verdict")) == ([], [])
    assert page.locator(".values").get_attribute("aria-busy") == "true"
    may_answer.set()
    settle(page)
    assert texts(page, ".verdict .tag") == texts(page, ".tasks [aria-current=true] .tag")


def test_a_trial_is_explored_while_its_job_trains_and_deletes_steps(
    page, explore, toy, monkeypatch
):
    def look(job, step, backlogs):
        save(job, step, backlogs)
        job.wait()
        if step == 2:
            visit(page, explore("s"))
            assert texts(page, "output")[0].startswith("step 2")
            assert len(drawn(page, ".predicted")) == 1
        if step == 5:
            page.get_by_label("Checkpoint").fill("0")
            page.get_by_role("button", name="Latest").wait_for()
            settle(page)
            assert "no checkpoint at step 1" in texts(page, ".notice")[0]
            assert (drawn(page, ".predicted"), page.locator(".tools button").count() > 5) == (
                [],
                True,
            )
            press(page, "Latest")
            seen.append((texts(page, "output")[0][:6], texts(page, ".notice, .facts .problem")))

    seen, save = [], JobCheckpoints.save
    monkeypatch.setattr(JobCheckpoints, "save", look)
    fields = {name: x for name, x in toy["puddle_supervised"].items() if name != "data.validation"}
    sweep("puddle_supervised", "s", {"seed": [0, 1]}, fields | {"checkpoint.every": 1})
    assert seen == [("step 5", [""])]


def test_aligners_side_by_side_show_their_own_links(page, explore, match, tmp_path):
    run, said, _ = match
    files = {f"data.{name}": tmp_path / name for name in ("utterances", "events", "gold")}
    train(load_config("align_joint", files | {"model.name": "nearest"}), "nearest")
    visit(page, explore(run, "nearest"))
    select(page, "Utterances", "Panes differ")
    left, right = (
        [cell.get_attribute("aria-label") for cell in each.locator("[aria-pressed=true]").all()]
        for each in page.locator(".trellis").all()
    )
    assert left != right

    # An event has one colour, in the list and in the trellis.
    colour = "each => each.style.getPropertyValue('--hue')"
    listed = page.locator("[aria-current=true] .events span").first
    row = page.locator(".trellis tr", has_text=listed.text_content()).first
    assert listed.evaluate(colour) == row.evaluate(colour)

    # Edits survive a reload, and are not lost unasked.
    press(page, "Clear")
    cells = page.locator(".trellis tr:nth-child(2) [data-word]")
    drag(page, cells.first, cells.nth(4))
    reload(page)
    assert page.locator("[data-word][aria-pressed=true]").count() == 5
    page.get_by_label("Run").first.select_option("nearest")  # The question is dismissed.
    settle(page)
    assert page.get_by_label("Run").first.input_value().endswith("run")
    press(page, "Save label")
    press(page, "Remove label")
    assert len(records("labels.jsonl")) == 1

    press(page, "Scores")
    assert "{" not in "".join(texts(page, ".examples td"))
    page.locator(".examples td:first-child").nth(2).click()
    settle(page)
    assert texts(page, ".correction b") == [f"Utterance {said[2].id}"]


def test_text_with_no_clock_keeps_the_files_order_and_shows_no_time(explore, groundlab, tmp_path):
    (tmp_path / "u").write_text("id,text\nz,Zed scores\nb,Moss passes\nk,Ade shoots\n")
    (tmp_path / "e").write_text("id,player\ne1,Zed\ne2,Moss\ne3,Ade\n")
    flags = "--utterances=u --events=e --workdir=run --html=page --trellis".split()
    groundlab("align", *flags, config={"model.iterations": 1})
    assert ("0:00.0" in (html := (tmp_path / "page").read_text()), ">e2</time>" in html) == (
        False,
        True,
    )
    server = explore("run")
    asked = {"at": {"run": 0, "step": load_run("run").step}, "source": "validation"}
    (period,) = send(server, "periods", asked)[1]["periods"]
    lines = send(server, "match", asked | {"period": period["period"]})[1]["lines"]
    assert [line["id"] for line in lines] == ["z", "b", "k"]
