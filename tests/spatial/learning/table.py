import flax.linen as nn

from spatial import Model


class Table(Model):
    """A free value map for each first word. It shows what a learner alone converges to."""

    token_count: int = 8

    @nn.compact
    def __call__(self, observation):
        shape = (self.token_count, *observation.mask.shape[1:])
        return self.param("values", nn.initializers.normal(0.01), shape)[observation.tokens[:, 0]]
