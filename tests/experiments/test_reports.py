import html
import io
import json
import re
from typing import ClassVar

import numpy as np
import pytest
from matplotlib.patches import Circle, FancyArrowPatch

from alignment import Alignment, Corpus, Event, Fragment, Utterance
from experiments import Exhibit, Scores, load_config, load_run, sweep, train
from experiments.analysis import plots
from experiments.runs.folder import Run
from experiments.systems.alignment.describing import Describer
from experiments.systems.alignment.system import AlignmentSystem
from experiments.systems.choosing import across_clusters, best_and_worst
from experiments.systems.records import with_own_keys
from spatial import Agent, Prediction, format_tasks, read_tasks
from spatial.drawing import Mention, draw_prediction, read_mentions
from tests.builders import task
from tests.experiments.counting import Counting


class Hill(Counting):
    """Its score rises to `height` at step 3, and then falls."""

    fields: ClassVar = {"train.epochs": 4, "height": 0.0}

    def evaluate(self, weights):
        return {"score": self.config.height - abs(int(weights["step"]) - 3)}

    @classmethod
    def exhibits(cls, trained, count):
        return {"best": [Exhibit([("view", "from the top")])]}


class ScoredHill(Hill):
    @classmethod
    def score(cls, trained, examples, encoding):
        return Scores({"score": 2.0}, [{"id": f"p{n}", "score": n} for n in (2, 1, 3)])


def hill_config(folder, name):
    fields = {"system": f"{__name__}:{name}", "log": {"every": 1}, "checkpoint": {"every": 3}}
    (path := folder / "hill.json").write_text(json.dumps(fields))
    return path


def table_after(heading, page):
    """Returns a record for each row of the first table after `heading`."""
    table = re.search(f"{heading}.*?<table.*?>(.*?)</table>", page, re.DOTALL)[1]
    header, *rows = (
        [html.unescape(cell) for cell in re.findall("<t[dh].*?>(.*?)</t[dh]>", row, re.DOTALL)]
        for row in table.split("</tr>")[:-1]
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_no_map_has_a_second_example_before_each_has_its_first():
    assert across_clusters(range(6), "aaabbc", 3) == [0, 3, 5]
    assert across_clusters(range(6), "aaabbc", 5) == [0, 1, 3, 4, 5]
    assert best_and_worst([0, 1, 2], [2, 1, 0], "aab", 4) == {"best": [0], "worst": [2, 1]}


def test_a_key_that_any_record_has_is_renamed_in_all(caplog):
    records = with_own_keys([{"d": 1}, {}], [{"d": "a", "task.d": "b"}, {"d": "c", "e": 0}])
    assert records == [{"task.task.d": "a", "task.d": "b", "d": 1}, {"task.task.d": "c", "e": 0}]
    assert "'task.task.d'" in caplog.text


def test_the_calibration_plot_has_each_bins_accuracy_and_count():
    answers = [(0.21, True), (0.29, False), (0.9, True), (1.0, True), (0.95, False)]
    reliability, histogram = plots.calibration(answers).axes
    np.testing.assert_allclose(reliability.lines[1].get_xydata(), [[0.25, 1 / 2], [0.95, 2 / 3]])
    assert [bar.get_height() for bar in histogram.patches] == [2, 3]


def test_a_mention_is_a_ring_and_an_arrow_that_may_leave_the_map():
    given = {
        "near": {"landmark": [0, 0], "offset": [1, 1], "weight": 0.5},
        r"$\oops$": {"landmark": [1, 2], "offset": [-1, -5], "weight": 2.0},
        "of another form": 3,
    }
    mentions = read_mentions({"mentions": given, "relations": {"near": {"offset": -0.1}}})
    assert mentions == [
        Mention(r"$\oops$", (1, 2), (-1, -5), 2),
        Mention("near", (0, 0), (0, 0), 0.5),
    ]
    figure = draw_prediction(task(), Prediction((0, 0), np.eye(3, dtype="f")), mentions=mentions)
    figure.savefig(io.BytesIO())  # Fails if a label is read as mathematics.
    world = figure.axes[0]
    assert [each.center for each in world.patches if isinstance(each, Circle)] == [(2, 1), (0, 0)]
    (arrow,) = (each for each in world.patches if isinstance(each, FancyArrowPatch))
    np.testing.assert_allclose(arrow.get_path().vertices[2], [-3, 0], atol=0.2)
    assert world.get_xlim() == (-0.5, 2.5)
    assert "1 up, 5 left" in figure.legends[0].get_texts()[3].get_text()


def test_an_identical_event_is_no_error_where_such_events_are_merged():
    events = [Event(name, 1, 1, {"type": ("pass",)}) for name in "ab"]
    corpus = Corpus([Utterance("u", "a pass", 0, 2)], events)
    ours, gold = (Alignment("u", (Fragment(0, 6, (name,)),)) for name in "ab")
    assert Describer(corpus, merge_identical=False).only_in(ours, gold) == ["pass at 1"]
    assert Describer(corpus, merge_identical=True).only_in(ours, gold) == []


@pytest.mark.slow
class TestAnAgent:
    @pytest.fixture
    def tasks(self, tmp_path, finished, task_files):
        """Two tasks. The run gets the first right, and misses the other by one cell."""
        given = read_tasks(task_files["validation"])[0].to_record()
        asked = [given | {"id": "hit"}, given | {"id": 7, "instruction": "<script>the star"}]
        (path := tmp_path / "tasks").write_text("\n".join(map(json.dumps, asked)))
        hit, (row, column) = (p.goal for p in load_run(finished).model.predict(read_tasks(path)))
        asked[0] |= {"goal": hit, "distance": "far", "author": "Jo"}
        asked[1] |= {"goal": (abs(row - 1), column)}
        path.write_text("\n".join(map(json.dumps, asked)))
        return path

    def test_per_example_keeps_its_keys_beside_ours(self, groundlab, finished, tasks, tmp_path):
        printed = groundlab("eval", finished, "--input", tasks, "--per-example", tmp_path / "out")
        first = json.loads((tmp_path / "out").read_text().splitlines()[0])
        assert (first["distance"], first["task.distance"], first["author"]) == (0, "far", "Jo")
        assert "task.distance" in printed.err

    def test_inspect_explains_the_task_of_that_id(self, groundlab, finished, tasks):
        words = ("inspect", finished, "--input", tasks, "--id=7")
        shown = json.loads(groundlab(*words, "--json").out)["example"]
        assert (shown["id"], shown["distance"]) == (7, 1)
        expected = load_run(finished).model.predict(read_tasks(tasks))[1]
        np.testing.assert_allclose(shown["values"], expected.values, atol=1e-5)
        text = groundlab(*words, "--instruction=<script>the zebra").out
        assert ("zebra" in text, "distance" in text) == (True, False)
        assert "--id=hit" in groundlab(*words[:-1], "--id=8", status=2).err
        assert "--input" in groundlab("inspect", finished, "--id=7", status=2).err

    def test_a_report_lists_the_files_errors(self, groundlab, finished, tasks, tmp_path):
        words = ("report", finished, "--output", page := tmp_path / "page.html", "--input", tasks)
        groundlab(*words)
        (row,) = table_after("Errors", text := page.read_text())
        assert (row["id"], row["instruction"], row["distance"]) == ("7", "<script>the star", "1")
        assert ("1 of 2" in text, "<script>" in text, "Calibration" in text) == (True, False, False)
        tasks.write_text(format_tasks([task(goal=None)]))
        assert "goal" in groundlab(*words, status=2).err

    def test_its_beliefs_and_mentions_reach_the_review(self, finished, tasks, monkeypatch):
        predict, mention = Agent._predictions, {"landmark": [1, 2], "offset": [0, 1]}
        belief = np.eye(10) / 10
        monkeypatch.setattr(
            Agent,
            "_predictions",
            lambda *given: [p._replace(belief=belief) for p in predict(*given)],
        )
        monkeypatch.setattr(Agent, "explain", lambda *_: {"mentions": {"star": mention}})
        review = (run := Run(finished)).system.review(run.load(), tasks, "", 1)
        assert review.confidences == [(0.1, True), (0.1, False)]
        patches = review.exhibits["worst"][0].figure.axes[0].patches
        assert [each.center for each in patches if isinstance(each, Circle)] == [(2, 1)]


@pytest.mark.slow
class TestAnAligner:
    def test_the_errors_are_those_that_eval_counts(self, fitted, files, simulated):
        trained = Run(fitted).load()
        review = AlignmentSystem.review(trained, files["gold"], "", 2)
        expected = {
            each["id"]: (pairs["predicted"] - pairs["correct"], pairs["gold"] - pairs["correct"])
            for each in AlignmentSystem.score(trained, files["gold"], "").examples
            if len({*(pairs := each["utterance"]).values()}) > 1
        }
        assert expected
        assert {r["id"]: (len(r["wrong"]), len(r["missed"])) for r in review.errors} == expected
        games = {said.id: said.game for said in simulated[0].utterances}
        assert {games[each.facts[0][0]] for each in review.exhibits["worst"]} == {"1", "2"}

    def test_inspect_sets_an_utterance_beside_its_label(self, groundlab, fitted, files, simulated):
        corpus, gold = simulated
        label = next(each for each in gold[5:] if each.fragments)
        said = next(each for each in corpus.utterances if each.id == label.id)
        text = groundlab("inspect", fitted, "--input", files["gold"], "--id", label.id).out
        start, end, (event, *_), _ = label.fragments[0]
        row = rf"gold\n.*\n +{re.escape(said.text[start:end])} +{start} +{end} +\({event}"
        assert re.search(row, text)


@pytest.mark.slow
class TestAnOutsideSystem:
    def test_it_keeps_its_exhibits_and_says_what_it_cannot_do(self, groundlab, tmp_path):
        train(load_config(config := hill_config(tmp_path, "Hill")), run := tmp_path / "run")
        groundlab("report", run)
        assert "from the top" in (run / "report.html").read_text()
        for command in ("report", "inspect"):
            assert (
                "validation data only" in groundlab(command, run, "--input", config, status=2).err
            )

    def test_its_records_are_listed_and_explained(self, groundlab, tmp_path):
        train(load_config(config := hill_config(tmp_path, "ScoredHill")), run := tmp_path / "run")
        groundlab("report", run, "--input", config)
        rows = table_after("the worst first", (run / "report.html").read_text())
        assert [row["id"] for row in rows] == ["p1", "p2", "p3"]
        printed = groundlab("inspect", run, "--input", config, "--id=p3", "--json")
        assert json.loads(printed.out)["example"] == {"id": "p3", "score": 3}


@pytest.mark.slow
def test_a_sweeps_report_crosses_pruned_trials_and_plots_no_seed(groundlab, tmp_path, monkeypatch):
    pytest.importorskip("optuna", reason="needs the search extra: run `make install`")
    grid = {"height": [10.0, 20.0], "seed": [0, 1]}
    sweep(hill_config(tmp_path, "Hill"), tmp_path / "s", grid, prune="median", rank="best")
    figures = []
    monkeypatch.setattr(plots, "as_image", figures.append)
    groundlab("report", tmp_path / "s")
    (curves,), (field,) = (figure.axes for figure in figures[:2])
    assert curves.lines[-1].get_xydata().tolist() == [[1, 8]] * 2
    assert field.get_title() == "height"
    drawn = {line.get_marker(): line.get_xydata().tolist() for line in field.lines}
    assert drawn == {"x": [[10, 8]] * 2, "o": [[20, 20]] * 2}
    page = (tmp_path / "s" / "report.html").read_text()
    assert ("2 of 4 trials were pruned" in page, "At step 3." in page) == (True, True)
