"""What a model makes of an instruction."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from spatial.agent import Agent
from spatial.data.encoding import Observation, take
from spatial.data.tasks import Task
from spatial.models import apply_model
from spatial.models.base import Model
from spatial.models.convolution import from_strip
from spatial.models.planner.explanation import describe_mentions
from spatial.models.planner.model import Planner
from spatial.models.value_map import ValueMap
from spatial.text.vocabulary import FIRST_WORD

_PROBES, _PROBE_WORDS = 64, 6
_AGENT = "the agent"


def explain(agent: Agent, task: Task) -> dict[str, Any]:
    """Returns the `values` for `task`, after whatever the model works out on the way."""
    if isinstance(agent.model, ValueMap):
        return _explain_value_map(agent, task)
    if isinstance(agent.model, Planner):
        return _explain_planner(agent, task)
    return {"values": agent.predict([task])[0].values}


def _explain_planner(agent: Agent, task: Task) -> dict[str, Any]:
    """The mentions are those of the member that is surest of the predicted goal."""
    (prediction,) = agent.predict([task])
    members = jax.device_get(_interpret(agent.model, agent.params, agent.observe([task])))
    surest = members[0].goal[:, 0, *prediction.goal].argmax()
    words = agent.vocabulary.read(task.instruction)
    kinds = [_AGENT] * agent.vocabulary.has_agent + list(agent.vocabulary.objects or ["nothing"])
    base, water, goal = np.asarray(agent.params["rewards"]).tolist()
    return {
        "read_as": " ".join(words),
        **describe_mentions(words, kinds, *jax.tree.map(lambda x: x[surest, 0], members)),
        "goals": {f"{row},{column}": chance for (row, column), chance in prediction.top_goals()},
        "rewards": {"any cell": base, "water": water, "the goal": goal},
        "belief": prediction.belief,
        "values": prediction.values,
    }


def _explain_value_map(agent: Agent, task: Task) -> dict[str, Any]:
    """`kernel_by_object` is what z1 at the middle cell gains from an object in each place."""
    observation = agent.observe([task])
    values, inner = jax.device_get(_trace(agent.model, agent.params, observation))
    kernel, objects = inner["kernel"]["__call__"][0][0], agent.vocabulary.objects
    embeddings = np.asarray(agent.params["cells"])[-observation.objects.shape[1] :]
    return {
        "dead_channels": _dead_channels(agent, observation),
        "kernel": kernel,
        "kernel_by_object": {name: kernel @ embeddings[i] for i, name in enumerate(objects)},
        **{name: inner[name][0][0] for name in ("z1", "z2") if name in inner},
        "values": values[0],
    }


def _dead_channels(agent: Agent, observation: Observation) -> dict[str, list[int]]:
    """Returns each hidden layer's channels that are never above 0 on this map.

    The instructions are seeded random strings of known words, so no data set is needed.
    """
    words = np.random.default_rng(0).integers(
        FIRST_WORD, agent.vocabulary.token_count, (_PROBES, _PROBE_WORDS)
    )
    copies = take(observation, jnp.zeros(_PROBES, int))._replace(tokens=jax.device_put(words))
    _, inner = jax.device_get(_trace(agent.model, agent.params, copies))
    layers = {name: each["__call__"][0] for name, each in inner.items() if name.startswith("conv")}
    maps = {name: from_strip(each, *copies.inside.shape[1:]) for name, each in layers.items()}
    return {name: np.flatnonzero(x.max(axis=(1, 2, 3)) <= 0).tolist() for name, x in maps.items()}


@functools.partial(jax.jit, static_argnames="model")
def _trace(model: Model, params: optax.Params, observations: Observation) -> tuple[Any, Any]:
    values, kept = apply_model(model, params, observations, capture_intermediates=True)
    return values, kept["intermediates"]


@functools.partial(jax.jit, static_argnames="model")
def _interpret(model: Model, params: optax.Params, observations: Observation) -> Any:
    return apply_model(model, params, observations, method="interpret")
