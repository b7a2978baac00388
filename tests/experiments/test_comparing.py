import csv
import io
import json
import math
import shutil
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import scipy
from markdown_it import MarkdownIt

from experiments import Objective, Scores, System, UsageError, sweep
from experiments.analysis.comparing import compare
from experiments.analysis.scores import ScoreTable
from experiments.analysis.statistics import (
    Sample,
    draw_clusters,
    holm,
    mean_interval,
    paired_test,
)
from experiments.analysis.tables import format_comparison
from experiments.runs.checkpoints import Checkpoints
from experiments.systems.spatial.system import SpatialSystem
from tests.experiments.simulation import World, claim_rate

HOSTILE = "[a] 5% & $x_1$ | <b>*#\\end{tabular}\n~^"


def over_seeds(*values, **more):
    return Sample(np.array(values, float), np.empty((len(values), 0)), clusters=0, **more)


def over_clusters(values):
    """Its draws have the bootstrap's exact variance."""
    drawn = values[draw_clusters(len(values))].mean(axis=1)
    drawn *= values.std() / math.sqrt(len(values)) / (drawn.std() or 1)
    return Sample(values.mean(keepdims=True), drawn[None], len(values), (0, 1))


class TestStatistics:
    def test_over_seeds_alone_it_is_welchs_test(self):
        ours, theirs = [1, 2, 4], [3, 5, 6, 9]
        expected = scipy.stats.ttest_ind(theirs, ours, equal_var=False)
        _, interval, p = paired_test(over_seeds(*ours), over_seeds(*theirs))
        assert (*interval, p) == pytest.approx((*expected.confidence_interval(), expected.pvalue))

    def test_one_run_against_several_is_students_test(self):
        expected = scipy.stats.ttest_ind([7], [1, 2, 4]).pvalue
        assert paired_test(over_seeds(1, 2, 4), over_seeds(7)).p == pytest.approx(expected)

    def test_over_clusters_alone_it_is_the_paired_t_test(self):
        ours = np.array([10.0, 50, 30, 90, 70, 20])
        theirs, draws = ours + np.array([1, 3, -1, 2, 2, 0]), draw_clusters(6)
        pair = (Sample(x.mean(keepdims=True), x[draws].mean(1)[None], 6) for x in (ours, theirs))
        expected = scipy.stats.ttest_rel(theirs, ours).pvalue
        assert paired_test(*pair).p == pytest.approx(expected, rel=0.2)

    @pytest.mark.parametrize("right", [0, 1, 1_000, 1_999, 2_000])
    def test_a_proportion_has_wilsons_interval(self, right):
        expected = scipy.stats.binomtest(right, 2_000).proportion_ci(method="wilson")
        sample = over_clusters((np.arange(2_000) < right).astype(float))
        assert mean_interval(sample) == pytest.approx(tuple(expected), rel=2e-3)

    def test_an_interval_stays_inside_the_range_where_students_would_not(self):
        free, positive, share = (
            mean_interval(over_seeds(0.01, 0.3, bounds=bounds))
            for bounds in ((-math.inf, math.inf), (0, math.inf), (0, 1))
        )
        assert free[0] < 0 < positive[0]
        assert 0 < share[0] < 0.155 < share[1] < 1

    def test_seeds_that_agree_give_no_interval_by_themselves(self):
        assert mean_interval(over_seeds(0.1, 0.1, 0.1, bounds=(0, 1))) is None
        assert mean_interval(over_seeds(0, 0)) is None

    def test_a_run_that_uses_no_seed_is_tested_as_a_constant(self):
        expected = scipy.stats.ttest_1samp([1, 2, 4], 7).pvalue
        constant = over_seeds(7, uses_seed=False)
        assert paired_test(over_seeds(1, 2, 4), constant).p == pytest.approx(expected)

    def test_where_nothing_varies_there_is_no_test(self):
        assert paired_test(over_seeds(1), over_seeds(2)) == (1, None, None)
        assert paired_test(over_seeds(1, 1), over_seeds(2, 2)) == (1, None, None)

    def test_holms_steps(self):
        assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.slow
class TestSimulation:
    @pytest.mark.parametrize(
        "world",
        [World((5, 5), 50, 8), World((2, 2), 50, 8), World((5, 1), 50, 8), World((3, 3), 2, 200)],
        ids=["usual", "few seeds", "one run against several", "few games"],
    )
    def test_other_seeds_of_one_config_differ_about_as_often_as_the_level_says(self, world):
        assert 0.015 < claim_rate(world, 1_000) < 0.07

    def test_a_real_difference_is_found(self):
        assert claim_rate(World((5, 5), 50, 8, effect=0.8), 200) > 0.8

    def test_single_runs_differ_as_their_seeds_do(self):
        assert claim_rate(World((1, 1), 50, 8), 200) > 0.3
        assert 0.03 < claim_rate(World((1, 1), 50, 8, seed_spread=0), 1_000) < 0.09


class Quiz(System):
    """Of 40 questions on 10 pages, it gets the first `skill + seed` right."""

    fields: ClassVar = {"train.epochs": 2, "skill": 10, "size": 40, "pages": 10, "text": "q"}
    objectives = (Objective("right", maximize=True), Objective("cost", maximize=False))
    bounds: ClassVar = {"right": (0, 1)}
    cluster = "page"

    def init(self):
        return {}

    def advance(self, state, steps):
        return state, {"loss": math.nan if self.config.seed == 9 else 0.0}

    def evaluate(self, weights):
        return {"right": 0.0, "cost": 0.0}

    @classmethod
    def score(cls, trained, examples, encoding):
        config = trained.config
        records = [
            {"id": n, "page": n % config.pages, "text": config.text}
            | {"right": float(n < config.skill + config.seed)}
            for n in np.random.default_rng(config.skill).permutation(config.size).tolist()
        ]
        return Scores(cls.summarize(records) | {"cost": config.seed + config.skill}, records)


@pytest.fixture
def quiz(tmp_path, monkeypatch):
    """Sweeps `Quiz`. It has no weights, so an empty folder serves as a checkpoint."""
    monkeypatch.setattr(
        Checkpoints, "save", lambda self, step, *_: (self._folder / str(step)).mkdir(parents=True)
    )
    monkeypatch.setattr(Checkpoints, "prune", lambda *_: None)
    monkeypatch.setattr(Checkpoints, "weights", lambda *_: {})
    monkeypatch.chdir(tmp_path)
    config = {"system": f"{__name__}:Quiz", "checkpoint": {"every": 1}}
    Path("quiz.json").write_text(json.dumps(config))

    def run(name, grid, **fields):
        sweep("quiz.json", name, grid, fields)
        return name

    return run


class TestComparing:
    def test_a_sweeps_settings_are_averaged_over_seeds_and_paired_by_id(self, quiz, groundlab):
        quiz("s", {"skill": [10, 30, 9], "seed": [0, 1, 2]})
        found = json.loads(groundlab("compare", "s", "--json", "--flips=2").out)
        means = {each["name"]: each["metrics"]["right"]["mean"] for each in found["settings"]}
        assert means == pytest.approx({"skill=10": 11 / 40, "skill=30": 31 / 40, "skill=9": 0.25})
        assert (found["unit"], found["clusters"], found["notes"]) == ("page", 10, [])
        much, little = found["comparisons"]
        assert (much["verdict"], little["verdict"]) == ("better", "unclear")
        assert (much["difference"], much["p_holm"]) == pytest.approx((0.5, 2 * much["p"]))
        assert (much["flips"]["better"]["count"], much["flips"]["worse"]["count"]) == (22, 0)
        assert [(x["before"], x["after"]) for x in much["flips"]["better"]["examples"]] == [
            (0, 1)
        ] * 2
        assert little["flips"]["worse"]["count"] == 3

        by_cost = compare("s", metric="cost")
        expected = scipy.stats.ttest_ind([10, 11, 12], [30, 31, 32]).pvalue
        assert by_cost["comparisons"][0]["p"] == pytest.approx(expected)
        assert by_cost["comparisons"][0]["verdict"] == "worse"
        assert "only seeds vary" in by_cost["notes"][0]

    def test_runs_of_one_config_are_pooled_unless_they_are_all_there_is(self, quiz):
        quiz("s", {"skill": [10, 30], "seed": [0, 1]})
        pooled = compare(*(f"s/trial-00{n}" for n in (2, 0, 3, 1)))
        assert [each["metrics"]["cost"]["values"] for each in pooled["settings"]] == [
            [30, 31],
            [10, 11],
        ]
        single = compare("s/trial-000", "s/trial-001")
        assert [c["comparisons"][0]["scope"] for c in (pooled, single)] == ["settings", "runs"]
        assert "these runs only" in format_comparison(single)

    def test_trials_that_did_not_finish_are_named(self, quiz):
        quiz("s", {"skill": [10, 30], "seed": [0, 1, 9]})
        for name in ("trial-001", "trial-004"):
            shutil.rmtree(Path("s", name, "checkpoints", "2"))
        Path("s/trial-004/failure.json").write_text('{"status": "pruned"}')
        found = compare("s")
        assert [len(each["runs"]) for each in found["settings"]] == [1, 1]
        assert found["notes"][:3] == [
            "Left out as unfinished: s/trial-001.",
            "Left out as diverged: s/trial-002, s/trial-005.",
            "Left out as pruned: s/trial-004.",
        ]
        assert "at step 1 of 2" in compare("s/trial-001", "s/trial-003")["notes"][0]

    def test_the_examples_of_a_single_cluster_are_resampled_with_a_note(self, quiz):
        found = compare(quiz("s", {"skill": [10, 30]}, pages=1))
        assert (found["unit"], found["clusters"]) == ("example", 40)
        assert "may not hold on another page" in found["notes"][0]

    @pytest.mark.parametrize(
        ("grid", "words", "message"),
        [
            ({"size": [40, 38]}, [], "only one of them has 2 of the examples"),
            ({"text": ["a", "b"]}, [], "has another text"),
            ({"pages": [10, 5]}, [], "has another page"),
            ({"seed": [0, 1]}, [], "the only setting"),
            ({"skill": [1, 2]}, ["s/trial-000"], "given twice"),
            ({"skill": [1, 2]}, ["absent"], "holds no run"),
            ({"skill": [1, 2]}, ["--metric=f1"], "right, cost"),
            ({"skill": [1, 2]}, ["--json", "--format=csv"], "Give one"),
            (
                {"skill": [1]},
                [Path(__file__).parents[1] / "fixtures/format-1/joint"],
                "of one system",
            ),
        ],
    )
    def test_what_cannot_be_compared_is_refused(self, quiz, groundlab, grid, words, message):
        assert message in groundlab("compare", quiz("s", grid), *words, status=2).err

    def test_users_text_stays_text_in_every_format(self, quiz):
        grids = {"=a_b": {"skill": [10, 30]}, "c": {"skill": [5]}}
        found = compare(*(quiz(name, grid, text=HOSTILE) for name, grid in grids.items()))
        page = MarkdownIt().enable("table").render(format_comparison(found, "markdown"))
        assert r"<td>[a] 5% &amp; $x_1$ | &lt;b&gt;*#\end{tabular} ~^</td>" in page

        latex = format_comparison(found, "latex")
        assert r"=a\_b skill=10" in latex
        assert latex.count(r"\begin{tabular}") == 1

        rows = list(csv.DictReader(io.StringIO(format_comparison(found, "csv"))))
        assert [(row["setting"], row["mean"], row["difference"]) for row in rows[::2]] == [
            ("'=a_b skill=10", "0.25", ""),
            ("'=a_b skill=30", "0.75", "0.5"),
            ("c skill=5", "0.125", "-0.125"),
        ]
        with pytest.raises(UsageError, match="markdown"):
            format_comparison(found, "html")


@pytest.mark.slow
@pytest.mark.parametrize("fixture", ["finished", "fitted"])
def test_a_built_in_system_has_the_means_of_eval(request, groundlab, tmp_path, fixture):
    run = request.getfixturevalue(fixture)
    found = compare(run, shutil.copytree(run, tmp_path / "copy"))
    expected = json.loads(groundlab("eval", run, "--json").out)
    for key in found["metric"].split("."):
        expected = expected[key]
    figures = found["settings"][1]["metrics"][found["metric"]]
    assert 0 < figures["interval"][0] < figures["mean"] == expected < figures["interval"][1]
    (test,) = found["comparisons"]
    assert (test["difference"], test["p"], test["flips"]["worse"]["count"]) == (0, 1, 0)


def table(metric, maps, *seeds):
    records = [[{"map": m, metric: x} for m, x in zip(maps, xs, strict=True)] for xs in seeds]
    return ScoreTable(SpatialSystem, [Scores(SpatialSystem.summarize(r), r) for r in records])


def interval(metric, maps, values):
    return mean_interval(table(metric, maps, values).sample(metric))


class TestScoreTable:
    def test_an_interval_is_as_wide_as_the_maps_differ_however_many_tasks_they_have(self):
        means = np.random.default_rng(0).normal(size=200)
        low, high = interval("policy_quality", np.arange(200).repeat(5), means.repeat(5))
        assert (low + high) / 2 == pytest.approx(means.mean(), abs=0.01)
        assert high - low == pytest.approx(2 * 1.96 * means.std() / 200**0.5, rel=0.08)

    def test_a_perfect_score_has_wilsons_interval_over_its_maps(self):
        maps, t = np.arange(30).repeat(10), 2.04523  # Student's, at 29 degrees of freedom.
        wilson = 30 / (30 + t**2)
        assert interval("accuracy", maps, np.ones(300)) == pytest.approx((wilson, 1), abs=1e-5)
        assert interval("distance", maps, np.zeros(300))[1] > 0.1

    def test_the_order_of_the_examples_changes_no_interval(self):
        values = [0.0, 1, 5, 2, 9, 4]
        assert interval("mse", "aabcde", values) == interval("mse", "edcbaa", values[::-1])

    def test_a_draw_of_maps_pools_the_tasks_that_count(self):
        scores = table("mse", "aabc", [1, 0, 1, 9], [1, 1, 1, 9])
        sample = scores.where(lambda record: record["mse"] < 9).sample("mse")
        assert (sample.values.tolist(), sample.clusters) == (pytest.approx([2 / 3, 1]), 2)
        assert np.unique(sample.resampled[0]).tolist() == pytest.approx([1 / 2, 2 / 3, 1])

    def test_a_metric_that_a_draw_leaves_undefined_varies_over_seeds_alone(self):
        class Ratio(SpatialSystem):
            summarize = staticmethod(lambda records: {"mse": 1 / sum(r["mse"] for r in records)})

        scores = Scores({"mse": 1.0}, [{"map": "a", "mse": 0}, {"map": "b", "mse": 1}])
        assert ScoreTable(Ratio, [scores]).sample("mse").clusters == 0
