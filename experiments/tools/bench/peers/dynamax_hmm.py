"""dynamax's smoother."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model.inference import hmm_two_filter_smoother

from experiments.tools.bench.devices import jax_entry
from experiments.tools.bench.measuring import Answer, Entry


def forward_backward(inputs: tuple[np.ndarray, ...]) -> Entry:
    """It takes each word's whole transition matrix. Only the posterior is asked of it."""
    *words, order = inputs

    def smooth(emit: jax.Array, stay: jax.Array, leave: jax.Array, arrive: jax.Array) -> Answer:
        def into(word: jax.Array | int) -> jax.Array:
            return stay[word] * jnp.eye(len(order)) + leave[word, :, None] * order * arrive[word]

        first, scores = into(0).mean(axis=0), jnp.log(emit)
        found = hmm_two_filter_smoother(first, None, scores, lambda word: into(word + 1))
        return {"log_likelihood": found.marginal_loglik, "posterior": found.smoothed_probs}

    axes: Any = {"log_likelihood": 0, "posterior": 1}
    smooth_all, placed = jax.jit(jax.vmap(smooth, 1, axes)), jax.device_put(words)
    return jax_entry(lambda: smooth_all(*placed), dict)
