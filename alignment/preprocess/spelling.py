"""String match between the words of commentary and the names in a log."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from rapidfuzz import distance, process

from alignment.preprocess.text import Splitter

_SHORTEST_FUZZY = 5  # Shorter words are a letter away from too many others.


def name_similarity(
    forms: Sequence[str], names: Sequence[str], least: float, splitter: Splitter
) -> Float[np.ndarray, "forms names"]:
    """Returns how like each folded word is to the nearest part of each name: 0, or `least` to 1.

    Short words must match exactly, and so must those with digits: pink1 is not pink10. A word
    matches only the names that it is most like: with both there, Fernando is not Fernandinho.
    """
    parts_of = [splitter.name_parts(name) for name in names]
    parts = sorted({part for parts in parts_of for part in parts})
    scores = letters_in_common(forms, parts)
    shortest = np.minimum.outer(*(np.array([*map(len, side)], int) for side in (forms, parts)))
    may_differ = (shortest >= _SHORTEST_FUZZY) & digits_agree(forms, parts)
    scores *= (scores == 1) | (may_differ & (scores >= np.float32(least)))

    column = {part: index for index, part in enumerate(parts)}
    similarity = np.zeros((len(forms), len(names)), np.float32)
    for index, own in enumerate(parts_of):
        similarity[:, index] = scores[:, [column[part] for part in own]].max(axis=1, initial=0)
    return similarity * (similarity == similarity.max(axis=1, keepdims=True, initial=0))


def letters_in_common(ours: Sequence[str], theirs: Sequence[str]) -> Float[np.ndarray, "A B"]:
    """Returns the share of each two strings' letters in their longest common subsequence."""
    scorer = distance.Indel.normalized_similarity
    scores = process.cdist(ours, theirs, scorer=scorer, dtype=np.float32)
    return scores.reshape(len(ours), len(theirs))


def digits_agree(ours: Sequence[str], theirs: Sequence[str]) -> Bool[np.ndarray, "A B"]:
    """Returns whether each two strings have the same digits."""
    rows, columns = (
        np.array(["".join(filter(str.isdigit, each)) for each in side], str)
        for side in (ours, theirs)
    )
    return rows[:, None] == columns
