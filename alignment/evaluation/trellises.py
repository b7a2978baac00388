"""Each method's trellises, as the page's tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from alignment.errors import InputError
from alignment.methods.aligner import Aligner
from alignment.methods.joint.method import Joint, Posterior
from alignment.methods.multires.pipeline import Decoded, Multires
from alignment.preprocess.scenes import Scene

_FAINT = 0.05  # An event that never has this chance gets no row.

Table = dict[str, Any]


def tabulate(aligner: Aligner, scenes: Sequence[Scene]) -> list[Table | None]:
    """Returns each scene's `words`, `rows` of cells and `splits`, if it has a row to show."""
    method, inputs = aligner.method, (scenes, aligner.vocabulary, aligner.weights)
    if isinstance(method, Joint):
        return [_joint(aligner, *each) for each in zip(scenes, method.decode(*inputs), strict=True)]
    if isinstance(method, Multires):
        return [_multires(aligner, each) if each else None for each in method.decode(*inputs)]
    raise InputError("Only the joint and multires methods have a trellis to show.")


def _joint(aligner: Aligner, scene: Scene, posterior: Posterior) -> Table | None:
    chances, matches = posterior.chances, scene.matches
    if not (shown := np.flatnonzero(chances.max(axis=0, initial=0) >= _FAINT)).size:
        return None
    nothing = (1 - chances.sum(axis=1)).clip(0)
    best = np.maximum(nothing, chances.max(axis=1))

    def cells(row: np.ndarray, roles: np.ndarray) -> list[dict[str, Any]]:
        return [
            {
                "score": round(float(chance), 2),
                "attribute": aligner.names.attributes[own.argmax()] if own.max() > 0.5 else "",
                "path": "best" if chance == top else "",
            }
            for chance, top, own in zip(row, best, roles, strict=True)
        ]

    return {
        "words": _words(scene),
        "splits": scipy.special.logit(posterior.splits[1:]).tolist(),
        "rows": [
            *((scene.events[each], cells(chances[:, each], matches[:, each])) for each in shown),
            (None, cells(nothing, 0 * matches[:, 0])),
        ],
    }


def _multires(aligner: Aligner, decoded: Decoded) -> Table:
    scene, (scores, sources) = decoded.scene, decoded.affinities

    def attribute(source: int) -> str:
        if source < 0:
            return aligner.names.attributes[-1 - source]
        return ":".join(aligner.vocabulary.values[source - 1]) if source else ""

    def cell(word: int, event: int) -> dict[str, Any]:
        score, taken = float(scores[word, event]), decoded.paths[:, word] == event
        path = "best" if taken[0] else "other" if taken.any() else ""
        return {"score": score, "attribute": attribute(sources[word, event]), "path": path}

    return {
        "words": _words(scene),
        "splits": decoded.splits.tolist(),
        "rows": [
            (event, [cell(word, index) for word in range(len(scene.words))])
            for index, event in enumerate(scene.events)
        ],
    }


def _words(scene: Scene) -> list[str]:
    return [scene.utterance.text[word.start : word.end] for word in scene.words]
