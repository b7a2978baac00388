"""Intervals and tests for a mean over seeds and clusters, both of which are samples."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

LEVEL = 0.05
_RESAMPLES = 500  # They estimate a variance, not a tail, so few are enough.
_ROUNDING = 1e-9  # Relative to a mean, anything smaller is no difference.

Interval = tuple[float, float]

UNBOUNDED = (-math.inf, math.inf)


@dataclasses.dataclass(frozen=True)
class Sample:
    """One metric of one setting.

    Attributes:
        values: For each seed.
        resampled: For each seed, on each of `draw_clusters`.
        clusters: How many were drawn from. Below 2, `resampled` is not read.
        bounds: The least and the greatest value that the metric can take.
        uses_seed: Whether other seeds could give other values.
    """

    values: Float[np.ndarray, "K"]
    resampled: Float[np.ndarray, "K B"]
    clusters: int
    bounds: Interval = UNBOUNDED
    uses_seed: bool = True

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def seeds(self) -> int:
        return len(self.values)


class Difference(NamedTuple):
    """A setting's mean less the baseline's. Where nothing varies, there is no test."""

    estimate: float
    interval: Interval | None
    p: float | None


class _Variance(NamedTuple):
    estimate: float
    freedom: float  # Its degrees of freedom.


def draw_clusters(count: int) -> Int[np.ndarray, "B M"]:
    """Returns the bootstrap's draws. They are the same for every run, which pairs the runs."""
    return np.sort(np.random.default_rng(0).integers(count, size=(_RESAMPLES, count)))


@functools.lru_cache(maxsize=1)
def count_draws(count: int) -> Float[np.ndarray, "B M"]:
    """Returns how often each of `draw_clusters` has each cluster."""
    return np.stack([np.bincount(draw, minlength=count) for draw in draw_clusters(count)]) * 1.0


def mean_interval(sample: Sample) -> Interval | None:
    """Returns a score interval, whose variance shrinks to 0 at each finite bound.

    For a proportion it is Wilson's, at the effective sample size. A mean that lies on a bound shows
    no variance, so the number of clusters is taken for that size. Elsewhere, where nothing varies,
    there is no interval.
    """
    if sample.seeds < 2 and sample.clusters < 2:
        return None
    variance, freedom = _satterthwaite(_seed_variances([sample]) + _cluster_variance(sample))
    low, high = sample.bounds
    mean = min(max(sample.mean, low), high)
    if low < mean < high and math.sqrt(variance) <= _ROUNDING * abs(mean):
        return None
    # The variance at `mean + x` is in proportion to the product of these polynomials in x.
    factors = [[mean - low, 1.0]] * math.isfinite(low) + [[high - mean, -1.0]] * math.isfinite(high)
    shape = functools.reduce(np.convolve, factors, np.ones(1))
    constant, linear, square = np.pad(shape, (0, 3 - len(shape)))
    inverse_size = variance / constant if constant else 1 / max(sample.clusters, sample.seeds)
    scale = _critical(freedom) ** 2 * inverse_size
    a, b, c = 1 - scale * square, -scale * linear, -scale * constant  # x² = scale * shape(x)
    ends = mean + (-b + np.array([-1, 1]) * math.sqrt(b * b - 4 * a * c)) / (2 * a)
    return float(max(ends[0], low)), float(min(ends[1], high))


def paired_test(baseline: Sample, other: Sample) -> Difference:
    """Returns the difference of the means, and its two-sided test by Student's t."""
    estimate, span = other.mean - baseline.mean, other.bounds[1] - other.bounds[0]
    if not (parts := _seed_variances([baseline, other]) + _cluster_variance(other, baseline)):
        return Difference(estimate, None, None)
    variance, freedom = _satterthwaite(parts)
    error, negligible = math.sqrt(variance), _ROUNDING * max(abs(baseline.mean), abs(other.mean))
    if error <= negligible:  # Every seed and cluster differs alike, which leaves the sign test.
        if abs(estimate) <= negligible:
            return Difference(0.0, None, 1.0)
        return Difference(estimate, None, 2.0 ** (1 - other.clusters) if other.clusters else None)
    p = float(2 * scipy.special.stdtr(freedom, -abs(estimate) / error))
    half = _critical(freedom) * error
    return Difference(estimate, (max(estimate - half, -span), min(estimate + half, span)), p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Returns p-values that hold the chance of any false claim among them to the level."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1.0)[np.argsort(order)].tolist()


def _seed_variances(samples: Sequence[Sample]) -> list[_Variance]:
    """Returns what each mean owes to its seeds. A single run is taken to vary as the other's do."""
    return [
        _Variance(sample.values.var(ddof=1) * share, sample.seeds - 1)
        for sample, share in _shares(samples)
    ]


def _cluster_variance(sample: Sample, baseline: Sample | None = None) -> list[_Variance]:
    """Returns what a mean, or its difference from `baseline`, owes to the choice of clusters.

    That seeds differ on single clusters shows both between seeds and between draws. It is taken
    out here, since counting it twice would make a test far stricter than its level.
    """
    if (clusters := sample.clusters) < 2:
        return []
    drawn = sample.resampled.mean(axis=0) - (baseline.resampled.mean(axis=0) if baseline else 0)
    interaction = sum(
        (each.resampled - each.resampled.mean(axis=0, keepdims=True)).var(axis=1).sum()
        * share
        / (each.seeds - 1)
        for each, share in _shares([sample, baseline] if baseline else [sample])
    )
    return [_Variance(max(drawn.var() - interaction, 0) * clusters / (clusters - 1), clusters - 1)]


def _shares(samples: Sequence[Sample]) -> list[tuple[Sample, float]]:
    """Returns those with several seeds, and what to multiply the variance of one seed by."""
    single = sum(sample.seeds == 1 and sample.uses_seed for sample in samples)
    return [(sample, 1 / sample.seeds + single) for sample in samples if sample.seeds > 1]


def _satterthwaite(parts: Sequence[_Variance]) -> _Variance:
    """Returns the sum of independent estimates."""
    if not (total := float(sum(part.estimate for part in parts))):
        return _Variance(0.0, max(part.freedom for part in parts))
    return _Variance(total, 1 / sum((each / total) ** 2 / freedom for each, freedom in parts))


def _critical(freedom: float) -> float:
    return float(scipy.special.stdtrit(freedom, 1 - LEVEL / 2))
