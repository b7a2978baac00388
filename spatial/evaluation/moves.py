"""The errors of the published blocks protocol."""

from collections.abc import Sequence

import numpy as np

from spatial.data.moves import Move
from spatial.data.tables import encode_answers


def score_moves(predicted: Sequence[Move], true: Sequence[Move]) -> dict[str, np.ndarray]:
    """Returns each move's `source_accuracy`, and in block lengths `source_error` and `error`."""
    (source, target), (true_source, true_target) = map(encode_answers, (predicted, true))
    starts = [
        np.subtract(move.blocks[a][1:], move.blocks[b][1:]) / move.side_length
        for move, a, b in zip(true, source, true_source, strict=True)
    ]
    return {
        "source_accuracy": np.equal(source, true_source).astype(float),
        "source_error": np.linalg.norm(starts, axis=1),
        "error": np.linalg.norm(target - true_target, axis=1),
    }
