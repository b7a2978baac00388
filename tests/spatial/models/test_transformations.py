"""`jax.grad`, `jax.vmap` and `capture_intermediates` go through every model's `apply`."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import spatial
from spatial.data.encoding import encode_observations
from spatial.data.tables import encode_tables
from spatial.models.blocks.model import Mover
from tests.builders import normal, random_params, task

# A wall, a smaller map and a shorter instruction, since padding is where gradients turn to NaN.
TASKS = [
    task(["..~.", ".#..", "~..."], objects=(("star", 0, 0), ("star", 2, 3), ("rock", 1, 2))),
    task(["..~", "..."], "rock", objects=(("rock", 1, 0),)),
]
MOVES = [
    spatial.Move(0, "above the star", (("star", 0, 0.1, 0), ("rock", 0.5, 0.1, 0.2))),
    spatial.Move(1, "rock", (("rock", -0.4, 0.1, 0.3),)),
]
VOCABULARY = spatial.Vocabulary.from_tasks(TASKS)
SMALL = {
    spatial.ValueMap: {"channels": (2,)},
    spatial.NoGradient: {"channels": ()},
    spatial.CnnLstm: {"channels": (2, 1)},
    spatial.UvfaText: {"hidden": (8,)},
    spatial.UvfaPos: {"hidden": (8,)},
    spatial.GoalMap: {"channels": (), "members": 2},
    spatial.Planner: {"word_features": 4, "gru_features": 4, "depth": 1, "members": 2},
    spatial.OpenPlanner: {"features": 4, "rounds": 1, "depth": 1},
    Mover: {"features": 4, "rounds": 1, "members": 1},
}


@pytest.mark.usefixtures("full_precision")
@pytest.mark.parametrize("kind", SMALL, ids=lambda kind: kind.__name__)
def test_a_model_can_be_differentiated_vmapped_and_looked_into(kind):
    model = kind(**kind.sizes(VOCABULARY), **SMALL[kind])
    if kind is Mover:
        batch = encode_tables(MOVES, VOCABULARY)
    else:
        batch = encode_observations(TASKS, VOCABULARY, reveal_goals=model.sees_goal)
    params = random_params(model, batch)
    # A belief model's values do not vary with its belief, which `predict` gives beside them.
    apply = functools.partial(model.apply, method=None if kind is Mover else "predict")

    def loss(params):
        outputs, state = apply({"params": params}, batch, capture_intermediates=True)
        total = sum(jnp.sum(x * normal(*x.shape)) for x in jax.tree.leaves(outputs))
        return total, (outputs, state["intermediates"])

    gradients, (batched, intermediates) = jax.jit(jax.grad(loss, has_aux=True))(params)
    chex.assert_tree_all_finite(gradients)
    assert all(any(map(np.any, jax.tree.leaves(layer))) for layer in gradients.values())

    vmapped = jax.jit(jax.vmap(apply, (None, 0)))({"params": params}, batch)
    chex.assert_trees_all_equal_shapes(vmapped, batched)
    chex.assert_trees_all_close(vmapped, batched, atol=1e-4)

    layers = [name for name, layer in params.items() if isinstance(layer, dict)]
    assert all(jax.tree.leaves(intermediates[name]["__call__"]) for name in layers)
