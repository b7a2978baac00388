"""An env with a fifth action: pick up what lies at a task's `via`, and carry it to the goal."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

import spatial

PICK_UP = len(spatial.MOVES)


@dataclasses.dataclass(frozen=True)
class PickUp(spatial.Process):
    """A state is [row, column, things carried]. Walking over a thing does not pick it up."""

    actions: ClassVar[int] = PICK_UP + 1

    def successor(self, mask: Array, goals: Array, state: Array, action: Array) -> Array:
        is_picking = action == PICK_UP
        cell = jnp.where(is_picking, state[:2], spatial.destination(mask, state[:2], action))
        return jnp.append(cell, state[2] + (is_picking & goals[*state]))
