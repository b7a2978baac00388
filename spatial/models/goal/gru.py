"""A bidirectional GRU whose two directions share one loop.

Stored runs hold its weights in this layout.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spatial.models.linear import AffineWeights

_SHUT = 1e4  # A logit whose sigmoid is exactly 1.


class BidirectionalGRU(nn.Module):
    """Returns both directions' states at every input. Padding leaves a state as it is."""

    features: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "B T D"], present: Bool[Array, "B T"]
    ) -> Float[Array, "B T 2*F"]:
        init = nn.initializers.lecun_normal(batch_axis=0)
        recurrent = self.param("recurrent", init, (2, self.features, 3 * self.features))
        names, gates = ("forward", "backward"), (3 * self.features,)
        affine = jnp.stack([AffineWeights(inputs.shape[2], gates, name=n)() for n in names])
        inputs = jnp.dstack([inputs, jnp.ones_like(present), ~present]).swapaxes(0, 1)
        # The last input shuts the gate on padding. A mask would keep the loop from vectorizing.
        shut = np.repeat(np.array([[[_SHUT, 0, 0]]] * 2, np.float32), self.features, axis=2)
        both = jax.lax.collapse(jnp.stack([inputs, inputs[::-1]]), 1, 3)
        given = (both @ jnp.hstack([affine, shut])).reshape(2, *inputs.shape[:2], -1)

        def read(state: Array, given: Array) -> tuple[Array, Array]:
            keep, reset, new = jnp.split(given, 3, axis=-1)
            keep_more, reset_more, recalled = jnp.split(state @ recurrent, 3, axis=-1)
            new = jnp.tanh(new + nn.sigmoid(reset + reset_more) * recalled)
            state += nn.sigmoid(-keep - keep_more) * (new - state)
            return state, state

        start = jnp.zeros((2, len(present), self.features))
        _, states = jax.lax.scan(read, start, given.swapaxes(0, 1))
        return jnp.concatenate([states[:, 0], states[::-1, 1]], axis=-1).swapaxes(0, 1)
