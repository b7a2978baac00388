"""String match between the words of commentary and the names in a log."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from rapidfuzz import distance, process

from alignment.text import STOP_WORDS, split_words

_SHORTEST_FUZZY = 5  # Shorter words are a letter away from too many others.


def name_similarity(
    forms: Sequence[str], names: Sequence[str], least: float
) -> Float[np.ndarray, "forms names"]:
    """Returns how like each folded word is to the nearest part of each name: 0, or `least` to 1.

    Likeness is the share of the two strings' letters that their longest common subsequence covers.
    Short words must match exactly, and so must those with digits: pink1 is not pink10. A word
    matches only the names that it is most like: with both there, Fernando is not Fernandinho.
    """
    parts_of = [_parts(name) for name in names]
    parts = sorted({part for parts in parts_of for part in parts})
    scores = process.cdist(
        forms, parts, scorer=distance.Indel.normalized_similarity, dtype=np.float32
    ).reshape(len(forms), len(parts))

    (form_is_long, form_digits), (part_is_long, part_digits) = _shapes(forms), _shapes(parts)
    may_differ = form_is_long[:, None] & part_is_long & (form_digits[:, None] == part_digits)
    scores *= (scores == 1) | (may_differ & (scores >= np.float32(least)))

    column = {part: index for index, part in enumerate(parts)}
    similarity = np.zeros((len(forms), len(names)), np.float32)
    for index, own in enumerate(parts_of):
        similarity[:, index] = scores[:, [column[part] for part in own]].max(axis=1, initial=0)
    return similarity * (similarity == similarity.max(axis=1, keepdims=True, initial=0))


def _parts(name: str) -> list[str]:
    """Returns the words of a name, without initials and stop words unless that leaves none."""
    forms = [word.form for word in split_words(name)]
    return [form for form in forms if len(form) > 1 and form not in STOP_WORDS] or forms


def _shapes(forms: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    is_long = np.array([len(form) >= _SHORTEST_FUZZY for form in forms], bool)
    return is_long, np.array(["".join(filter(str.isdigit, form)) for form in forms], str)
