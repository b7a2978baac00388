"""The paper's objective (Eq. 1), and the fragments of its best diverse solutions (section 4.3)."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from alignment.inference.batching import buckets, pad_stack, round_up
from alignment.inference.trellis import StayOrSwitch, Trellis, best_path


def best_segmentations(
    priors: Sequence[Float[np.ndarray, " E"]],
    affinities: Sequence[Float[np.ndarray, "T E"]],
    splits: Sequence[Float[np.ndarray, " T-1"]],
    k: int,
    penalty: float,
) -> list[Int[np.ndarray, "k T"]]:
    """Returns each utterance's argmax of P(S, E | W) (Eq. 1), and then k - 1 diverse runners-up.

    A path gives each word an event, and its runs are the segmentation S. The arguments are the
    logs of the potentials. By Eqs. 2 and 3, up to a constant, log P(S, E | W) is the sum over the
    fragments s, each with its event e, of

        prior[e] + sum(affinity[word, e] for word in s) + split[before s] - sum(split[within s])
    """
    trellises = [
        Trellis(nodes=affinity, edges=StayOrSwitch(stay=-split, switch=split), enter=prior)
        for prior, affinity, split in zip(priors, affinities, splits, strict=True)
    ]
    return decode(trellises, k, penalty)


@functools.partial(jax.jit, static_argnames="k")
def diverse_paths(trellis: Trellis, k: int, penalty: float) -> Int[Array, "k *batch T"]:
    """Returns the best path, and then each best one when the nodes used so far cost `penalty`.

    So a later path leaves the earlier ones only where another event is nearly as good (Batra et
    al., 2012). The exact k best would differ by a word or two at a boundary.
    """

    def next_path(used: Array, _: None) -> tuple[Array, Array]:
        events = best_path(trellis._replace(nodes=trellis.nodes - penalty * used)).events
        return used | jax.nn.one_hot(events, used.shape[-1], dtype=bool), events

    return jax.lax.scan(next_path, jnp.zeros(trellis.nodes.shape, bool), length=k)[1]


def decode(trellises: Sequence[Trellis], k: int, penalty: float) -> list[Int[np.ndarray, "k T"]]:
    """Returns the diverse paths of single trellises of any sizes, with `StayOrSwitch` edges."""
    paths: dict[int, np.ndarray] = {}
    sizes = np.array([trellis.nodes.shape for trellis in trellises], int).reshape(-1, 2)
    events = round_up(int(sizes[:, 1].max(initial=1)), least=4)
    for members, rows, length in buckets(sizes[:, 0].tolist()):
        nodes, edges, enter, _, _ = zip(*(trellises[index] for index in members), strict=True)
        lengths, counts = pad_stack([*sizes[members]], (rows, 2), np.int32).T
        batch = Trellis(
            pad_stack(nodes, (rows, length, events)),
            StayOrSwitch(
                *(pad_stack(scores, (rows, length - 1)) for scores in zip(*edges, strict=True))
            ),
            pad_stack(enter, (rows, events)),
            length=lengths,
            mask=np.arange(events) < counts[:, None],
        )
        found = np.asarray(diverse_paths(batch, k, penalty))
        paths |= {index: found[:, row, : lengths[row]] for row, index in enumerate(members)}
    return [paths[index] for index in range(len(paths))]


def trim(
    links: Bool[np.ndarray, "T E"],
    affinities: Float[np.ndarray, "T E"],
    is_split: Bool[np.ndarray, " T-1"],
    least_mean: float,
    least_best: float,
) -> Bool[np.ndarray, "T E"]:
    """Drops the links that have little evidence, since a path must give every word an event.

    An event goes if its words' mean affinity is below `least_mean`, as in a long digression about a
    player. Then a clause leaves an event unless one of its words there has affinity `least_best`.
    """
    links = links & ((affinities * links).sum(axis=0) >= least_mean * links.sum(axis=0))
    clauses = np.append(0, np.cumsum(is_split))
    evidence = np.zeros((clauses[-1] + 1, links.shape[1]), bool)
    np.logical_or.at(evidence, clauses, links & (affinities >= least_best))
    return links & evidence[clauses]
