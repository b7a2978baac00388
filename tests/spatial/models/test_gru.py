import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from spatial.models.goal.gru import BidirectionalGRU
from tests.builders import normal, random_params


def test_the_gru_and_its_gradients_equal_flaxs(full_precision):
    lengths = np.array([2, 5, 1])
    inputs, present = normal(3, 5, 4), np.arange(5) < lengths[:, None]
    params, weights = random_params(BidirectionalGRU(6), inputs, present), normal(3, 5, 12)

    def ours(params, inputs):
        return BidirectionalGRU(6).apply({"params": params}, inputs, present)

    def flaxs(params, inputs):
        def direction(index, name):
            cell = {"hn": {"bias": jnp.zeros(6)}}
            for at, gate in enumerate("zrn"):
                part = jax.tree.map(lambda x, at=at: x[..., 6 * at : 6 * at + 6], params)
                cell[f"i{gate}"] = part[name]
                cell[f"h{gate}"] = cell.get(f"h{gate}", {}) | {"kernel": part["recurrent"][index]}
            rnn = nn.RNN(nn.GRUCell(6), reverse=bool(index), keep_order=True)
            return rnn.apply({"params": {"cell": cell}}, inputs, seq_lengths=lengths)

        return jnp.concatenate([direction(0, "forward"), direction(1, "backward")], axis=-1)

    def check(read):
        def loss(*inputs):
            return jnp.sum(weights * read(*inputs), where=present[..., None])

        return jax.jit(jax.value_and_grad(loss, (0, 1)))(params, inputs)

    chex.assert_trees_all_close(check(ours), check(flaxs), atol=1e-5)
