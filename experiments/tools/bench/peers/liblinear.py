"""LIBLINEAR, through scikit-learn, in a process for each core."""

import multiprocessing

import numpy as np
import sklearn
from sklearn.svm import LinearSVC

from experiments.launch.cores import count_cores
from experiments.tools.bench.measuring import Entry
from experiments.tools.bench.objective import log_objectives

_problems: list[tuple[np.ndarray, np.ndarray, float]] = []  # A worker's copy, so none is sent.


def exemplar_svms(inputs: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Entry:
    """Takes the fastest solver and tolerance that come within 0.1% of the least objective."""
    problems = [
        (x[c > 0].astype(float), y[c > 0], c.max()) for x, y, c in zip(*inputs, strict=True)
    ]
    pool = multiprocessing.get_context("spawn").Pool(count_cores(), _keep, (problems,))
    return Entry(
        lambda: pool.map(_fit, range(len(problems)), chunksize=16),
        lambda weights: log_objectives(weights, *inputs),
        close=pool.terminate,
    )


def _keep(problems: list[tuple[np.ndarray, np.ndarray, float]]) -> None:
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    _problems.extend(problems)


def _fit(index: int) -> np.ndarray:
    examples, labels, cost = _problems[index]
    svm = LinearSVC(C=cost, fit_intercept=False, dual=True, tol=1e-3, max_iter=100_000)
    return svm.fit(examples, labels).coef_[0]
