"""The bidirectional GRU with which both readers start."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def gru(
    recurrent: Float[Array, "F 3*F"],
    inputs: Float[Array, "B T 3*F"],
    present: Bool[Array, "B T"],
    reverse: bool,
) -> Float[Array, "B T F"]:
    """Returns the state at every word, given what each adds to the gates. It skips padding."""

    def step(state: Array, word: tuple[Array, Array]) -> tuple[Array, Array]:
        x, is_word = word
        x_keep, x_reset, x_new = jnp.split(x, 3, axis=-1)
        h_keep, h_reset, h_new = jnp.split(state @ recurrent, 3, axis=-1)
        new = jnp.tanh(x_new + nn.sigmoid(x_reset + h_reset) * h_new)
        state += is_word[:, None] * nn.sigmoid(-x_keep - h_keep) * (new - state)
        return state, state

    start = jnp.zeros((len(inputs), len(recurrent)))
    _, states = jax.lax.scan(step, start, (inputs.swapaxes(0, 1), present.T), reverse=reverse)
    return states.swapaxes(0, 1)


class BidirectionalGRU(nn.Module):
    """Equals `nn.Bidirectional` over `nn.GRUCell`, with the weights laid out as runs store them."""

    features: int

    @nn.compact
    def __call__(
        self, words: Float[Array, "B T D"], present: Bool[Array, "B T"]
    ) -> Float[Array, "B T 2*F"]:
        init, gates = nn.initializers.lecun_normal(batch_axis=0), 3 * self.features
        recurrent = self.param("recurrent", init, (2, self.features, gates))
        forward = gru(recurrent[0], nn.Dense(gates, name="forward")(words), present, False)
        backward = gru(recurrent[1], nn.Dense(gates, name="backward")(words), present, True)
        return jnp.concatenate([forward, backward], axis=-1)
