"""Ranks pairs by popularity: a true pair is one of many alike, and a spurious one is not."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int, PRNGKeyArray

from alignment.inference.svm import SparseMatrix

_ITERATIONS = 40
_RETURNS = 0.25  # Votes have diminishing returns, or all popularity would drain into one clique.
_DECIMALS = 3  # Scores that differ by less are tied, so that rounding errors do not order them.
_GROUP_SIZE = 8192  # Links grow with the square of this. Twelve matches have fewer pairs.


def ranking_groups(key: PRNGKeyArray, count: int) -> list[Int[np.ndarray, " G"]]:
    """Returns random groups of the pairs, each of which is linked and ranked on its own."""
    order = np.asarray(jax.random.permutation(key, count))
    return [np.sort(group) for group in np.array_split(order, -(-count // _GROUP_SIZE))]


def link_pairs(detections: "scipy.sparse.csr_array") -> SparseMatrix:
    """Links two pairs where each one's SVM detects the other, with weight `1 / (rank * rank)`.

    Tied pairs share the best of their ranks, so a pair with many twins has many strong links.
    """
    rows = np.split(detections.data.round(_DECIMALS), detections.indptr[1:-1])
    inverse_ranks = detections.copy()
    inverse_ranks.data = 1 / np.concatenate(
        [1 + np.searchsorted(np.sort(-row), -row) for row in rows]
    )
    links = inverse_ranks.multiply(inverse_ranks.T).tocoo()
    return SparseMatrix(links.row, links.col, links.data.astype(np.float32))


@jax.jit
def pair_rank(links: SparseMatrix, kinds: Int[Array, " P"], damping: float) -> Float[Array, " P"]:
    """Returns each pair's popularity, by a PageRank-style iteration. The mean is about 1.

    A pair has `1 - damping` of its own, and the rest by the votes of those linked to it. A common
    kind of event is near many utterances by accident, so votes are divided by the square root of
    the number of pairs of that kind.
    """
    count = len(kinds)
    correction = jax.lax.rsqrt(jnp.bincount(kinds, length=count)[kinds].astype(float))

    def vote(_: Array, popularity: Array) -> Array:
        cast = links.values * popularity[links.columns]
        votes = (correction * jax.ops.segment_sum(cast, links.rows, count)) ** _RETURNS
        return 1 - damping + damping * votes / jnp.maximum(votes.mean(), 1e-30)

    return jax.lax.fori_loop(0, _ITERATIONS, vote, jnp.ones(count))
