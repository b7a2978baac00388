"""Chooses the examples to show."""

import collections
import logging
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from experiments.errors import UsageError

_LOG = logging.getLogger(__name__)


def best_and_worst(
    best_first: Iterable[int], worst_first: Iterable[int], clusters: Sequence[Hashable], count: int
) -> dict[str, list[int]]:
    """Returns up to `count` indices from each order, and none from both."""
    worst = across_clusters(worst_first, clusters, min(count, (len(clusters) + 1) // 2))
    best = across_clusters((i for i in best_first if i not in worst), clusters, count)
    return {"best": best, "worst": worst}


def across_clusters(order: Iterable[int], clusters: Sequence[Hashable], count: int) -> list[int]:
    """Returns the first `count` of `order`, but no cluster's second before each one's first."""
    taken: collections.Counter[Hashable] = collections.Counter()
    turns = {}
    for index in order:
        turns[index] = taken[clusters[index]]
        taken[clusters[index]] += 1
    chosen = sorted(turns, key=turns.__getitem__)[:count]
    return [index for index in turns if index in chosen]


def find_id(ids: Sequence[str | int], wanted: str | None, path: Path) -> int:
    """Returns the index of the first of a file's examples with that id, or of its very first."""
    if wanted is None:
        return 0
    if not (found := [index for index, each in enumerate(ids) if str(each) == wanted]):
        raise UsageError(f"{path} has no example with the id {wanted!r}. Try --id={ids[0]}.")
    if len(found) > 1:
        _LOG.warning(
            "%s has %d examples with the id %r. Showing the first.", path, len(found), wanted
        )
    return found[0]
