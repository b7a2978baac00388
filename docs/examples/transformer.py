"""A `BeliefModel`: a small transformer reads the instruction, and scores each cell as the goal."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import spatial


class Transformer(spatial.BeliefModel):
    """The instruction's mean state is a filter over the objects around each cell."""

    features: int = 32
    layers: int = 1
    dropout: float = 0.1

    @nn.compact
    def log_beliefs(self, observation: spatial.Observation, training: bool) -> Array:
        is_word = observation.tokens > 0  # The token 0 is padding.
        places = jnp.arange(is_word.shape[1])
        angles = places[:, None] / jnp.geomspace(1, 100, self.features // 2)
        words = nn.Embed(self.token_count, self.features)(observation.tokens)
        words += 0.1 * jnp.hstack([jnp.sin(angles), jnp.cos(angles)])
        dropout = nn.Dropout(self.dropout, deterministic=not training)
        for _ in range(self.layers):
            attend = nn.MultiHeadAttention(num_heads=2)
            words += dropout(attend(nn.LayerNorm()(words), mask=is_word[:, None, None]))
            hidden = nn.gelu(nn.Dense(4 * self.features)(nn.LayerNorm()(words)))
            words += dropout(nn.Dense(self.features)(hidden))
        text = nn.LayerNorm()(words).mean(axis=1, where=is_word[..., None])

        planes = observation.object_planes.transpose(0, 2, 3, 1).astype(jnp.float32)
        cells = nn.Conv(self.features, (5, 5))(planes)
        logits = jnp.einsum("bhwf,bf->bhw", cells, nn.Dense(self.features)(text))
        log_belief = nn.log_softmax(logits, axis=(1, 2), where=observation.mask)
        return log_belief[None]  # The first axis is for the members of an ensemble.
