"""How a loaded run shows its optimizer and itself."""

import functools
import shutil
from pathlib import Path

import jax
import numpy as np
import treescope
from jax.flatten_util import ravel_pytree

from experiments import load_run
from experiments.analysis.inspection import describe_run

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"


def test_an_optimizer_state_that_is_stored_flat_is_shown_by_parameter():
    saved = load_run(STORED / "planner")
    stored, unravel = saved.state["network"]["opt_state"]["1"], ravel_pytree(saved.weights)[1]
    assert stored["mu"].ndim == 1
    expected = {"count": stored["count"]} | {name: unravel(stored[name]) for name in ("mu", "nu")}
    np.testing.assert_equal(saved.optimizer["1"], jax.device_get(expected))

    saved.explain = lambda _: {}
    shown = describe_run(saved)
    assert len(shown["optimizer"]) == 1 + 2 * len(shown["parameters"])
    for name, parameter in shown["parameters"].items():
        assert shown["optimizer"][f"1/nu/{name}"]["shape"] == parameter["shape"]


def test_a_run_without_an_optimizer_shows_none():
    assert load_run(STORED / "joint").optimizer == {}


def test_a_notebook_shows_a_runs_weights_and_its_name_stays_text(monkeypatch, tmp_path):
    plain = functools.partial(treescope.render_to_html, compressed=False)
    monkeypatch.setattr(treescope, "render_to_html", plain)
    page = load_run(shutil.copytree(STORED / "value_map", tmp_path / "<img src=x>"))._repr_html_()
    assert all(word in page for word in ("recurrent", "distance", "learning_rate"))
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page
