"""A model: feature-wise linear modulation (Perez et al., 2018) of a CNN by the instruction."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import spatial


class Film(spatial.Model):
    """The instruction scales and shifts each layer's channels."""

    features: int = 32
    layers: int = 3

    @nn.compact
    def __call__(self, observation: spatial.Observation) -> Array:
        text = spatial.read_instruction(observation, self.token_count, 16, self.features)
        planes = jnp.concatenate([observation.terrain, observation.object_planes], axis=1)
        hidden, mask = planes.transpose(0, 2, 3, 1).astype(jnp.float32), observation.mask
        for _ in range(self.layers):
            scale, shift = jnp.split(nn.Dense(2 * self.features)(text)[:, None, None], 2, axis=-1)
            hidden = nn.Conv(self.features, (3, 3))(hidden)
            hidden = nn.relu((1 + scale) * hidden + shift) * mask[..., None]
        self.sow("intermediates", "activity", hidden.mean(axis=-1))  # `inspect` shows it.
        return nn.Dense(1)(hidden)[..., 0] * mask
