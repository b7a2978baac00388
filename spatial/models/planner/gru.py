"""A bidirectional GRU whose two directions share one loop.

On two CPU cores, at the planner's size, its gradient compiles in 0.7 of the time of Flax's
`Bidirectional` and runs in 0.9. Stored runs hold its weights in this layout.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


class BidirectionalGRU(nn.Module):
    """Returns both directions' states at every input. Padding leaves a state as it is."""

    features: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "B T D"], present: Bool[Array, "B T"]
    ) -> Float[Array, "B T 2*F"]:
        init = nn.initializers.lecun_normal(batch_axis=0)
        recurrent = self.param("recurrent", init, (2, self.features, 3 * self.features))
        forward, backward = (nn.Dense(3 * self.features, name=n) for n in ("forward", "backward"))
        inputs, present = inputs.swapaxes(0, 1), present.T[..., None]

        def read(state: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            given, is_word = step
            keep, reset, new = jnp.split(given, 3, axis=-1)
            keep_more, reset_more, recalled = jnp.split(state @ recurrent, 3, axis=-1)
            new = jnp.tanh(new + nn.sigmoid(reset + reset_more) * recalled)
            state += is_word * nn.sigmoid(-keep - keep_more) * (new - state)
            return state, state

        steps = (
            jnp.stack([forward(inputs), backward(inputs[::-1])], axis=1),
            jnp.stack([present, present[::-1]], axis=1),
        )
        _, states = jax.lax.scan(read, jnp.zeros((2, inputs.shape[1], self.features)), steps)
        return jnp.concatenate([states[:, 0], states[::-1, 1]], axis=-1).swapaxes(0, 1)
