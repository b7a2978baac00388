"""Tasks behind gymnax's interface, for learners that are written in JAX."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from spatial.data.tasks import Task
from spatial.envs.instructed import InstructedWorlds, Place, count_actions, highest_code
from spatial.envs.world import MAX_STEPS, Env
from spatial.errors import needing_extra
from spatial.text.vocabulary import Vocabulary

with needing_extra("gymnax"):
    from gymnax.environments import environment, spaces

__all__ = ["GymnaxEnv"]

_RESET = 2**31  # Folded into a step's key, beyond any that splitting it would give.


@struct.dataclass
class EnvState(environment.EnvState):
    """Where an episode stands, after `time` steps."""

    place: Place


class GymnaxEnv(environment.Environment):
    """Each episode is on a random task. `InstructedWorlds` describes the observations.

    An action indexes `MOVES`, or a `Process`'s own. A goal terminates the episode, and
    `params.max_steps_in_episode` truncates it.
    """

    def __init__(
        self, tasks: Sequence[Task], env: Env | None = None, vocabulary: Vocabulary | None = None
    ) -> None:
        self.worlds = InstructedWorlds(tasks, env, vocabulary)

    @property
    def default_params(self) -> Any:
        return environment.EnvParams(max_steps_in_episode=MAX_STEPS)

    @property
    def num_actions(self) -> int:
        return count_actions(self.worlds.worlds.env)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[dict[str, Array], EnvState]:
        place = self.worlds.reset(key)
        return self.worlds.observe(place), EnvState(jnp.int32(0), place)

    def step_env(
        self, key: PRNGKeyArray, state: EnvState, action: Int[Array, ""], params: Any
    ) -> tuple[dict[str, Array], EnvState, Array, Array, dict[str, Array]]:
        cell, reward, terminal = self.worlds.step(key, state.place, action)
        state = EnvState(state.time + 1, state.place._replace(cell=cell))
        return self.worlds.observe(state.place), state, reward, terminal, {}

    @functools.partial(jax.jit, static_argnums=0)
    def step(self, key: PRNGKeyArray, state: EnvState, action: Any, params: Any = None) -> Any:
        """Does what gymnax's does, but chooses between two states and not two observations."""
        params, reset_key = params or self.default_params, jax.random.fold_in(key, _RESET)
        final, state, reward, terminated, _ = self.step_env(key, state, action, params)
        truncated = self.is_truncated(state, params)
        fresh = EnvState(jnp.int32(0), self.worlds.start(reset_key))
        state = jax.tree.map(functools.partial(jnp.where, terminated | truncated), fresh, state)
        info = {"terminated": terminated, "truncated": truncated, "final_observation": final}
        return self.worlds.observe(state.place), state, reward, terminated, truncated, info

    def observe(self, key: Any, state: EnvState, action: Any, params: Any) -> dict[str, Array]:
        return self.worlds.observe(state.place)

    def is_terminated(self, state: EnvState, params: Any) -> Array:
        return self.worlds.worlds.terminal[state.place.task, *state.place.cell]

    def action_space(self, params: Any = None) -> Any:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: Any = None) -> Any:
        worlds, last_token = self.worlds, self.worlds.vocabulary.token_count - 1
        return spaces.Dict(
            {
                "map": spaces.Box(
                    0, highest_code(worlds.vocabulary), worlds.maps.shape[1:], jnp.uint8
                ),
                "agent": spaces.Box(0, 1, worlds.maps.shape[1:3], jnp.uint8),
                "tokens": spaces.Box(0, last_token, worlds.tokens.shape[1:], jnp.int32),
            }
            | ({"layer": spaces.Discrete(*worlds.layers)} if worlds.layers else {})
        )
