"""hmmlearn's Viterbi."""

import numpy as np
from hmmlearn import _hmmc

from experiments.bench.measuring import Entry


def trellis(inputs: tuple[np.ndarray, float]) -> Entry:
    """Calls the compiled routine itself, which spares it the checks of `decode`."""
    nodes, switch = inputs[0].astype(np.float64), inputs[1]
    events = nodes.shape[-1]
    start, moves = np.ones(events), np.where(np.eye(events, dtype=bool), 1.0, np.exp(switch))
    return Entry(
        lambda: [_hmmc.viterbi(start, moves, each) for each in nodes],
        lambda found: dict(zip(("score", "events"), zip(*found, strict=True), strict=True)),
    )
