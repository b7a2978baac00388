"""Value iteration in vectorized NumPy."""

import numpy as np

from experiments.bench.measuring import Entry


def value_iteration(inputs: tuple[np.ndarray, np.ndarray, float]) -> Entry:
    """Backs up all the maps at once, in float32, until no value changes."""
    reward, terminal, discount = inputs

    def run() -> np.ndarray:
        values, goes_on = np.zeros_like(reward), np.float32(discount) * ~terminal
        while True:
            edged = np.pad(values, ((0, 0), (1, 1), (1, 1)), mode="edge")
            best = np.maximum(edged[:, :-2, 1:-1], edged[:, 2:, 1:-1])
            np.maximum(best, edged[:, 1:-1, :-2], out=best)
            np.maximum(best, edged[:, 1:-1, 2:], out=best)
            best *= goes_on
            best += reward
            if np.array_equal(best, values):
                return values
            values = best

    return Entry(run, lambda values: {"values": values})
