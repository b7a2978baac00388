"""The operations whose best form differs between a CPU and an accelerator."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from alignment.inference.batching import AnyArray

_WIDER = 128


def batch_size(for_cpu: int) -> int:
    """Returns a size that fits a CPU's cache as it is, and widens it to fill an accelerator."""
    return for_cpu * (1 if jax.default_backend() == "cpu" else _WIDER)


def lookup(table: AnyArray, *ids: AnyArray) -> Array:
    """Returns `table[*ids]`, for a finite table and ids of one rank, the first of few entries.

    The gradient of that is a scatter-add, in which many words contend for a few rows. So off the
    CPU it is a product with the first ids, and then a masked sum for each of the others.
    """

    def dense(table: Array, first: Array, *others: Array) -> Array:
        picks = jax.nn.one_hot(first % len(table), len(table), dtype=table.dtype)
        found = jnp.tensordot(picks, table, axes=1, precision="highest")
        for each, size in zip(others, table.shape[1:], strict=False):
            chosen = each[..., None] % size == jnp.arange(size)
            chosen = chosen.reshape(chosen.shape + (1,) * (found.ndim - chosen.ndim))
            found = jnp.where(chosen, found, 0).sum(axis=first.ndim)
        return found

    def gather(table: Array, *ids: Array) -> Array:
        rows = jnp.int32(0)  # One index for each entry is quicker than several.
        for each, size in zip(ids, table.shape, strict=False):
            rows = rows * size + each + jnp.int32(size) * (each < 0)
        return jax.lax.collapse(table, 0, len(ids)).at[rows].get(wrap_negative_indices=False)

    arrays = map(jnp.asarray, (table, *ids))
    return jax.lax.platform_dependent(*arrays, cpu=gather, default=dense)
