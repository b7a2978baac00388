"""The few operations whose best form differs between a CPU and an accelerator.

A CPU is quickest when it does the least arithmetic. A GPU is quickest with few kernels, with loops
whose length the host need not read, and without atomic additions.
"""

import functools
import operator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

EXPORT_PLATFORMS = ("cpu", "cuda", "tpu")
"""What an exported program is lowered for, whichever of them this machine has."""

_WIDER = 200


def on_cpu() -> Bool[Array, ""]:
    """Returns a constant of the compiled program, so that what depends on it is folded away."""
    return jax.lax.platform_dependent(
        cpu=functools.partial(jnp.array, True), default=functools.partial(jnp.array, False)
    )


def batch_size(for_cpu: int) -> int:
    """Returns a size that fits a CPU's cache as it is, and widens it to fill an accelerator."""
    return for_cpu * (1 if jax.default_backend() == "cpu" else _WIDER)


def lookup(table: Float[Array, "V F"], ids: Int[Array, "*any"]) -> Float[Array, "*any F"]:
    """Returns `table[ids]`. Off the CPU its gradient is a product, and no contended scatter."""
    return jax.lax.platform_dependent(table, ids, cpu=operator.getitem, default=_gather)


@jax.custom_vjp
def _gather(table: Array, ids: Array) -> Array:
    return table[ids]


def _gather_backward(saved: tuple[Array, Array], d_rows: Array) -> tuple[Array, None]:
    table, ids = saved
    picks = jax.nn.one_hot(ids, len(table), dtype=d_rows.dtype)
    return jnp.tensordot(picks, d_rows, axes=[list(range(ids.ndim))] * 2), None


_gather.defvjp(lambda *inputs: (_gather(*inputs), inputs), _gather_backward)
