import flax.linen as nn


class Table(nn.Module):
    """A free value map for each first word. It shows what a learner alone converges to."""

    @nn.compact
    def __call__(self, observation):
        shape = (8, *observation.inside.shape[1:])
        return self.param("values", nn.initializers.normal(0.01), shape)[observation.tokens[:, 0]]
