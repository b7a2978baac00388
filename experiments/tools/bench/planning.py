"""Our side of `planner_step`, and the inputs that both sides get."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import traverse_util

import spatial
from experiments.config import load_config
from experiments.systems.spatial.components import LEARNER
from experiments.tools.bench.devices import jax_entry
from experiments.tools.bench.measuring import Answer, Entry
from spatial.data.encoding import take
from spatial.learning.goals import negative_log_likelihood
from spatial.models.base import apply_model
from spatial.text.vocabulary import UNKNOWN


def _setup(maps: int) -> tuple[Any, spatial.Planner, spatial.TrainingSet, spatial.TrainState]:
    """The weights are drawn at random even where they start at 0, so that every path counts."""
    tasks = spatial.generate_tasks(seed=0, maps=maps)
    vocabulary, rng = spatial.Vocabulary.from_tasks(tasks), np.random.default_rng(0)
    learner: Any = LEARNER.build(load_config("puddle_planner"))
    model, data = spatial.Planner(vocabulary.token_count), spatial.encode_tasks(tasks, vocabulary)
    init = jax.jit(learner.init_network, static_argnums=0)
    network = init(model, jax.random.key(0), data.observations)
    params = jax.tree.map(
        lambda x: x + rng.normal(0, 0.02, x.shape).astype(x.dtype), network.params
    )
    return learner, model, data, network._replace(params=params)


def _readers(params: Any) -> dict[str, np.ndarray]:
    return traverse_util.flatten_dict(jax.tree.map(np.array, params["readers"]), sep="/")


def inputs(maps: int) -> dict[str, Any]:
    """Returns the first weights, and synthetic maps of ten instructions each with their goals."""
    learner, _, data, network = _setup(maps)
    return {
        "maps": maps,
        "settings": dataclasses.asdict(learner),
        "weights": _readers(network.params),
        "observations": jax.tree.map(np.array, data.observations._asdict()),
        "goals": np.array(data.worlds.terminal),
        "unknown": UNKNOWN,
    }


def planner_step(given: dict[str, Any]) -> Entry:
    """An epoch of `puddle_planner`'s updates. The answer is the first weights' gradient."""
    learner, model, data, network = _setup(given["maps"])
    fit, key = jax.jit(type(learner).fit, static_argnums=1), jax.random.key(0)
    known = data.observations, data.worlds.terminal

    def loss(params: Any) -> jax.Array:
        seen, worlds = take(data, jax.numpy.arange(learner.batch_size))
        beliefs = apply_model(model, params, seen, method="log_beliefs", training=False)
        each = jax.vmap(negative_log_likelihood, (1, 0, None))
        return each(beliefs, worlds.terminal, learner.label_noise).mean()

    def answer(_: Any) -> Answer:
        value, gradient = jax.jit(jax.value_and_grad(loss))(network.params)
        return {"loss": value, **_readers(gradient)}

    return jax_entry(lambda: fit(learner, model, key, network, *known), answer)
