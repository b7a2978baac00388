"""How likely a new fragment is to begin between two words (section 4.2, Table 1)."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Float

from alignment.inference.svm import SparseMatrix, fit_sparse_svms
from alignment.methods.multires.parsing import TAGS, Syntax
from alignment.preprocess.scenes import Scene
from alignment.preprocess.text import DISCOURSE_MARKERS, has_punctuation

# Each of Table 1's kinds of feature is a matrix with a row for each pair of adjacent words.
Features = dict[str, np.ndarray]

PROXY_FEATURES = ("marker", "punctuation")
PARSER_FEATURES = (
    "part_of_speech",
    "dependent",
    "siblings",
    "crossing_relations",
    "height",
    "height_difference",
)

_TYPICAL_HEIGHT = 4  # Brings heights to the scale of the binary features.


def text_features(scene: Scene) -> Features:
    """Returns Table 1's first three rows, and the bias."""
    text, words = scene.utterance.text, scene.words
    punctuation = [has_punctuation(text, *pair) for pair in itertools.pairwise(words)]
    return {
        "bias": np.ones((len(words) - 1, 1)),
        "marker": _both_sides(np.array([word.form in DISCOURSE_MARKERS for word in words])),
        "punctuation": np.array(punctuation, bool)[:, None],
        "name": _both_sides(scene.is_name),
    }


def syntax_features(parse: Syntax, relation_count: int) -> Features:
    """Returns Table 1's next six rows."""
    tags, heads, relations, depths = parse
    words = np.arange(len(tags))
    left, right = words[:-1, None], words[1:, None]
    governed = heads != words
    crosses = (np.minimum(words, heads) <= left) & (right <= np.maximum(words, heads))
    heights = depths / _TYPICAL_HEIGHT
    return {
        "part_of_speech": _both_sides(np.eye(len(TAGS), dtype=bool)[tags]),
        "dependent": (heads[left] == right) | (heads[right] == left),
        "siblings": (heads[left] == heads[right]) & governed[left] & governed[right],
        "crossing_relations": crosses @ np.eye(relation_count, dtype=bool)[relations],
        "height": _both_sides(heights),
        "height_difference": np.abs(heights[left] - heights[right]),
    }


def affinity_features(scores: Float[np.ndarray, "T E"]) -> Features:
    """Returns Table 1's last three rows."""
    before, total = np.cumsum(scores, axis=0)[:-1], scores.sum(axis=0)
    # What the two sides gain by each taking its own best event, over sharing one.
    gain = before.max(axis=1) + (total - before).max(axis=1) - total.max()
    return {
        "left_versus_right": gain[:, None],
        "affinity_difference": np.abs(np.diff(scores.max(axis=1)))[:, None],
        "same_event": (np.diff(scores.argmax(axis=1)) == 0)[:, None],
    }


def proxy_labels(features: Features) -> Bool[np.ndarray, " T-1"]:
    """Returns the places that have punctuation, or that come before a discourse marker."""
    return features["punctuation"][:, 0] | features["marker"][:, 1]


def fit_splitpoints(
    utterances: Sequence[Features], kinds: Sequence[str], cost: float
) -> dict[str, Float[np.ndarray, " size"]]:
    """Fits an SVM to the proxy labels, and returns its weights for each of `kinds`."""
    blocks = [np.concatenate([features[kind] for features in utterances]) for kind in kinds]
    labels = np.where(np.concatenate([*map(proxy_labels, utterances)]), 1.0, -1.0)[None]
    matrix = np.concatenate(blocks, axis=1, dtype=np.float32)
    rows, columns = matrix.nonzero()
    examples = SparseMatrix(rows, columns, matrix[rows, columns])
    weights = fit_sparse_svms(examples, labels, np.full_like(labels, cost), matrix.shape[1])[0]
    ends = np.cumsum([block.shape[1] for block in blocks])
    return dict(zip(kinds, np.split(np.asarray(weights), ends[:-1]), strict=True))


def split_scores(
    features: Features, weights: Mapping[str, np.ndarray]
) -> Float[np.ndarray, " T-1"]:
    """Returns the SVM's score of each place, which is above 0 at a splitpoint."""
    return np.sum([features[kind] @ weights[kind] for kind in sorted(weights)], axis=0)


def name_weights(
    weights: Mapping[str, np.ndarray], relations: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Returns each kind's weights by name, the largest first."""
    sides = ("left", "right")
    names = {
        "part_of_speech": [f"{side} {tag}" for side in sides for tag in TAGS],
        "crossing_relations": relations,
    }
    named = {}
    for kind, values in weights.items():
        labels = names.get(kind, sides if len(values) == len(sides) else ["weight"])
        pairs = zip(labels, values.tolist(), strict=True)
        named[kind] = dict(sorted(pairs, key=lambda pair: -abs(pair[1])))
    return named


def _both_sides(per_word: np.ndarray) -> np.ndarray:
    return np.column_stack([per_word[:-1], per_word[1:]])
