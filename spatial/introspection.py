"""What a value-map model makes of an instruction, and which of its units never respond."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from spatial.agent import Agent
from spatial.encoding import FIRST_WORD, Observation, encode_observations, take
from spatial.tasks import Task

_PROBES, _PROBE_WORDS = 64, 6


def explain(agent: Agent, task: Task) -> dict[str, Any]:
    """Returns the `kernel`, `z1`, `z2` (if the model has it) and `values` for `task`.

    `kernel_by_object` has the kernel times each object's embedding: what z1 at the middle cell
    gains from that object in each place around it.
    """
    observation = encode_observations([task], agent.vocabulary)
    values, inner = jax.device_get(_trace(agent.model, agent.params, observation))
    kernel, objects = inner["kernel"]["__call__"][0][0], agent.vocabulary.objects
    embeddings = np.asarray(agent.params["cells"])[-observation.objects.shape[1] :]
    return {
        "kernel": kernel,
        "kernel_by_object": {name: kernel @ embeddings[i] for i, name in enumerate(objects)},
        **{name: inner[name][0][0] for name in ("z1", "z2") if name in inner},
        "values": values[0],
    }


def dead_channels(agent: Agent, task: Task) -> dict[str, list[int]]:
    """Returns each hidden layer's channels that are never above 0 on `task`'s map.

    The instructions are seeded random strings of known words, so no data set is needed.
    """
    words = np.random.default_rng(0).integers(
        FIRST_WORD, agent.vocabulary.token_count, (_PROBES, _PROBE_WORDS)
    )
    copies = take(encode_observations([task], agent.vocabulary), jnp.zeros(_PROBES, int))
    _, inner = jax.device_get(
        _trace(agent.model, agent.params, copies._replace(tokens=jax.device_put(words)))
    )
    return {
        name: np.flatnonzero(layer["__call__"][0].max(axis=(1, 2, 3)) <= 0).tolist()
        for name, layer in inner.items()
        if name.startswith("conv")
    }


@functools.partial(jax.jit, static_argnames="model")
def _trace(model: nn.Module, params: optax.Params, observations: Observation) -> tuple[Any, Any]:
    values, kept = model.apply({"params": params}, observations, capture_intermediates=True)
    return values, kept["intermediates"]
