"""An exemplar SVM for each pair: that pair against a hundred that resemble it in one half only."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int, PRNGKeyArray

from alignment.inference.batching import AnyArray
from alignment.inference.svm import fit_small_svms
from alignment.methods.multires.pairs import Pairs

_POOL = 2048  # Negatives come from a random sample of pairs, so a pair's cost does not grow with P.
_DETECTED_AT_ONCE = 256
FITTED_AT_ONCE = 16  # A batch of problems runs until its slowest is done.


class Exemplars(NamedTuple):
    """P linear classifiers. Each one's weights are a sum of the features of some pairs."""

    features: Int[AnyArray, "P L"]
    members: Int[AnyArray, "P M"]  # The pair itself, and then its negatives. Padding is itself.
    coefficients: Float[AnyArray, "P M"]


def fit_exemplars(
    key: PRNGKeyArray, pairs: Pairs, size: int, negatives: int, cost: float
) -> Exemplars:
    """Fits every pair's SVM. `size` is the number of feature ids."""
    members, coefficients = solve(key, pairs, size, negatives, cost)
    return Exemplars(pairs.features, np.asarray(members), np.asarray(coefficients))


def detections(
    exemplars: Exemplars, chosen: Int[np.ndarray, " K"], features: Int[AnyArray, "Q L"], size: int
) -> "scipy.sparse.csr_array":
    """Returns the scores above 0 that the `chosen` exemplars (rows) give each of `features`."""
    blocks, (exemplars, features) = [], jax.device_put((exemplars, features))
    for first in range(0, len(chosen), _DETECTED_AT_ONCE):
        block = chosen[first : first + _DETECTED_AT_ONCE]
        scores = _score(exemplars, np.resize(block, _DETECTED_AT_ONCE), features, size)
        blocks.append(scipy.sparse.csr_array(np.asarray(scores)[:, : len(block)]).T)
    return scipy.sparse.vstack(blocks, format="csr")


@functools.partial(jax.jit, static_argnames=("size", "negatives"))
def solve(
    key: PRNGKeyArray, pairs: Pairs, size: int, negatives: int, cost: float
) -> tuple[Array, Array]:
    """Returns the `members` and the `coefficients` of `Exemplars`."""
    count = len(pairs.scene)
    pool = jax.random.permutation(key, count)[:_POOL]
    half = min(negatives // 2, len(pool))
    words, facts = (_indicators(ids[pool], size) for ids in (pairs.words, pairs.facts))
    pool_gram = (_sum_rows(words, pairs.words[pool]) + _sum_rows(facts, pairs.facts[pool])) + 1

    def cosine(shared: Array, ids: AnyArray, exemplar_ids: AnyArray) -> Array:
        # Counting one more on each side makes two bare names alike, although they have no words.
        return (shared + 1) / jnp.sqrt(
            (jnp.count_nonzero(ids[pool], axis=1) + 1) * (jnp.count_nonzero(exemplar_ids) + 1)
        )

    def problem(index: Array) -> tuple[Array, Array, Array]:
        word_ids, fact_ids, names = pairs.words[index], pairs.facts[index], pairs.names[index]
        shared_words, shared_facts = words[word_ids].sum(0), facts[fact_ids].sum(0)
        contrast = cosine(shared_words, pairs.words, word_ids) - cosine(
            shared_facts, pairs.facts, fact_ids
        )
        allowed = ~((pairs.names[pool][..., None] == names) & (names > 0)).any(axis=(1, 2))
        sides = jnp.where(allowed, jnp.stack([contrast, -contrast]), -jnp.inf)
        margins, chosen = map(jnp.ravel, jax.lax.top_k(sides, half))

        norm = jnp.count_nonzero(word_ids) + jnp.count_nonzero(fact_ids) + 1.0
        cross = (shared_words + shared_facts)[chosen] + 1
        gram = jnp.block([[norm, cross], [cross[:, None], pool_gram[chosen][:, chosen]]])
        is_member = jnp.append(True, margins > 0)  # A small corpus may have too few negatives.
        return jnp.where(is_member, jnp.append(index, pool[chosen]), index), gram, cost * is_member

    def fit(indices: Array) -> tuple[Array, Array]:
        members, grams, costs = jax.vmap(problem)(indices)
        labels = jnp.full_like(costs, -1).at[:, 0].set(1)
        return members, fit_small_svms(grams, labels, costs)

    batches = jnp.resize(jnp.arange(count), (-(-count // FITTED_AT_ONCE), FITTED_AT_ONCE))
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[:count], jax.lax.map(fit, batches))


@functools.partial(jax.jit, static_argnames="size")
def _score(exemplars: Exemplars, chosen: Array, features: Array, size: int) -> Float[Array, "Q B"]:
    coefficients = exemplars.coefficients[chosen]
    ids = exemplars.features[exemplars.members[chosen]]
    weights = jnp.zeros((size, len(chosen)))
    weights = weights.at[ids, jnp.arange(len(chosen))[:, None, None]].add(coefficients[..., None])
    return jax.nn.relu(_sum_rows(weights.at[0].set(0), features) + coefficients.sum(axis=1))


def _indicators(ids: Int[AnyArray, "N L"], size: int) -> Float[Array, "size N"]:
    """Returns a column of ones and zeros for each row of feature ids."""
    return jnp.zeros((size, len(ids))).at[ids, jnp.arange(len(ids))[:, None]].set(1).at[0].set(0)


def _sum_rows(table: Float[Array, "size N"], ids: Int[AnyArray, "Q L"]) -> Float[Array, "Q N"]:
    """Returns the product of the sparse binary matrix `ids` and `table`."""
    total = jnp.zeros((len(ids), table.shape[1]))
    return jax.lax.scan(lambda total, column: (total + table[column], None), total, ids.T)[0]
