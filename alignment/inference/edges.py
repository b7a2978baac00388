"""The forms that a chain's transitions can take. Those with more structure cost less.

The methods act on the edges of one step, given the score `ahead` of each state j at the next.
`onward(i, ahead)` is `edges[i, j] + ahead[j]`, and `back_up` is its sum over j, for every i.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from alignment.inference.batching import AnyArray
from alignment.inference.semirings import LOG, Semiring, log_add, log_matvec


class Dense(NamedTuple):
    """A score from each state (rows) to each (columns)."""

    scores: Float[Array, "*batch T-1 E E"]

    def onward(self, state: Array, ahead: Float[Array, " E"]) -> Float[Array, " E"]:
        return self.scores[state] + ahead

    def back_up(self, ahead: Float[Array, " E"], semiring: Semiring) -> Float[Array, " E"]:
        return semiring.sum(self.scores + ahead)


class Switching(NamedTuple):
    """A score to stay, or else one to switch and one to enter the new state. It costs O(states)."""

    stay: Float[Array, "*batch T-1"]
    switch: Float[Array, "*batch T-1"]
    enter: Float[Array, "*batch T-1 E"]

    def onward(self, state: Array, ahead: Float[Array, " E"]) -> Float[Array, " E"]:
        stays = jnp.arange(len(self.enter)) == state
        return jnp.where(stays, ahead + self.stay, ahead + self.enter + self.switch)

    def back_up(self, ahead: Float[Array, " E"], semiring: Semiring) -> Float[Array, " E"]:
        # The other states are those before a state and those after it.
        switches = jnp.pad(ahead + self.enter + self.switch, 1, constant_values=-jnp.inf)
        before = jax.lax.associative_scan(semiring.add, switches[:-2])
        after = jax.lax.associative_scan(semiring.add, switches[2:], reverse=True)
        return semiring.add(self.stay + ahead, semiring.add(before, after))


class Factored(NamedTuple):
    """The edges after each word but the last, when the order of events counts the same everywhere.

    From event i to event j scores `leave[i] + order[i, j] + arrive[j]`. An event can also simply
    `stay`, which adds to the probability of leaving it and arriving at it again.
    """

    stay: Float[AnyArray, "*batch T-1 E"]
    leave: Float[AnyArray, "*batch T-1 E"]
    arrive: Float[AnyArray, "*batch T-1 E"]
    order: Float[AnyArray, "*batch E E"]

    def onward(self, state: Array, ahead: Float[Array, " E"]) -> Float[Array, " E"]:
        moves = self.leave[state] + self.order[state] + self.arrive
        stays = jnp.arange(len(moves)) == state
        return jnp.where(stays, jnp.logaddexp(self.stay, moves), moves) + ahead

    def back_up(self, ahead: Float[Array, " E"], semiring: Semiring) -> Float[Array, " E"]:
        if semiring is not LOG:  # Only a sum over paths is a matrix product.
            return semiring.sum(jax.vmap(self.onward, (0, None))(jnp.arange(len(ahead)), ahead))
        return log_add(ahead + self.stay, log_matvec(self.order, ahead + self.arrive) + self.leave)
