"""Our side of the alignment benchmarks, and the inputs that both sides get."""

import jax
import jax.numpy as jnp
import numpy as np

import alignment
from alignment.inference.smoothing import Lines, log_likelihoods
from alignment.methods.multires.exemplars import FITTED_AT_ONCE, fit_exemplars
from alignment.methods.multires.pairs import feature_count, find_pairs
from alignment.preprocess.scenes import build_scenes
from alignment.preprocess.vocabulary import Vocabulary
from experiments.tools.bench.devices import jax_entry
from experiments.tools.bench.measuring import Entry
from experiments.tools.bench.objective import log_objectives, smoothed

_Problems = tuple[np.ndarray, np.ndarray, np.ndarray]  # Each one's examples, labels and costs.


def trellis_inputs(count: int) -> tuple[np.ndarray, float]:
    """Returns random scores for 18 words and 42 events, and the score of a split."""
    return np.random.default_rng(0).standard_normal((count, 18, 42), np.float32), -1.3


def trellis(inputs: tuple[np.ndarray, float]) -> Entry:
    """The best path of each utterance."""
    nodes, switch = inputs
    stay = np.zeros_like(nodes[:, 1:, 0])
    batch = jax.device_put(alignment.Trellis(nodes, alignment.StayOrSwitch(stay, stay + switch)))
    return jax_entry(lambda: alignment.best_path(batch), alignment.Path._asdict)


def chain_inputs(lines: int) -> tuple[np.ndarray, ...]:
    """Returns random weights for lines of 250 words over 74 states, as in the Premier League."""
    shapes = [(250, lines, size) for size in (74, 1, 74, 74)] + [(74, 74)]
    emit, stay, leave, arrive, order = (
        np.random.default_rng(seed).random(shape, np.float32) for seed, shape in enumerate(shapes)
    )
    return 2 * emit, stay, leave / 18, arrive, order


def smoothing(inputs: tuple[np.ndarray, ...]) -> Entry:
    """The likelihood and its gradient, for one batch of the joint aligner's E-step."""

    def total(lines: Lines) -> tuple[jax.Array, jax.Array]:
        by_line = log_likelihoods(lines)
        return by_line.sum(), by_line

    gradient, placed = jax.jit(jax.grad(total, has_aux=True)), jax.device_put(Lines(*inputs))
    return jax_entry(lambda: gradient(placed), lambda x: smoothed(inputs[0], x[1], *x[0]))


def exemplar_inputs(minutes: int) -> _Problems:
    """Returns the prior's problems on simulated games, each with just the features that it uses."""
    prior, (corpus, _) = alignment.Prior(), alignment.simulate(minutes=minutes)
    vocabulary = Vocabulary.from_corpus(corpus)
    pairs = find_pairs(build_scenes(corpus), vocabulary)
    size = feature_count(vocabulary, pairs.names.shape[1])
    fitted = fit_exemplars(jax.random.key(0), pairs, size, prior.negatives, prior.exemplar_cost)

    ids = np.pad(pairs.features[fitted.members], ((0, 0), (0, 0), (0, 1)))  # 0 becomes the bias.
    ids = np.stack([np.unique(each, return_inverse=True)[1] for each in ids])
    examples = np.zeros((*ids.shape[:2], ids.max() + 1), np.float32)
    np.put_along_axis(examples, ids, 1, axis=2)
    is_first = np.arange(ids.shape[1]) == 0
    is_member = is_first | (fitted.members != fitted.members[:, :1])
    labels = np.broadcast_to(np.where(is_first, 1.0, -1.0), is_member.shape)
    return examples, labels, prior.exemplar_cost * is_member


def exemplar_svms(problems: _Problems) -> Entry:
    """From the examples to the weights, as for the peer. It takes the pipeline's batches."""

    def fit(problem: tuple[jax.Array, ...]) -> jax.Array:
        examples, labels, costs = (x[None] for x in problem)
        coefficients = alignment.fit_small_svms(examples @ examples.mT, labels, costs)
        return jnp.einsum("bn,bnf->f", coefficients, examples, precision="highest")

    fit_all = jax.jit(lambda batch: jax.lax.map(fit, batch, batch_size=FITTED_AT_ONCE))
    placed = jax.device_put(problems)
    return jax_entry(lambda: fit_all(placed), lambda weights: log_objectives(weights, *problems))
