"""Chooses the utterances that are most worth labelling."""

from collections.abc import Sequence

import numpy as np
import scipy

from alignment.corpus.records import Alignment
from alignment.preprocess.scenes import Scene


def suggest_labels(
    scenes: Sequence[Scene], alignments: Sequence[Alignment], count: int
) -> list[int]:
    """Returns the indices of unlabelled scenes, by the entropy of their least certain fragment.

    A wording comes once before any comes twice, and scenes with nothing to align come last.
    """
    confidences = [[f.confidence or 0.0 for f in found.fragments] or [0.0] for found in alignments]
    entropy = [
        (scipy.special.entr(p) + scipy.special.entr(1 - p)).max()
        for p in map(np.array, confidences)
    ]
    order = sorted(
        (i for i, scene in enumerate(scenes) if scene.label is None), key=lambda i: -entropy[i]
    )
    firsts = {scenes[index].utterance.text.casefold(): index for index in reversed(order)}
    distinct = set(firsts.values())
    return sorted(order, key=lambda index: (scenes[index].is_empty, index not in distinct))[:count]
