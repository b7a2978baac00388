"""LIBLINEAR, through scikit-learn."""

import numpy as np
import sklearn
from sklearn.svm import LinearSVC

from experiments.bench.measuring import Entry
from experiments.bench.objective import log_objectives


def exemplar_svms(inputs: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Entry:
    """Takes the fastest solver and tolerance that come within 0.1% of the least objective."""
    _, _, costs = inputs
    svm = LinearSVC(C=costs.max(), fit_intercept=False, dual=True, tol=1e-3, max_iter=100_000)
    problems = [(x[c > 0].astype(float), y[c > 0]) for x, y, c in zip(*inputs, strict=True)]

    def run() -> list[np.ndarray]:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return [svm.fit(*problem).coef_[0] for problem in problems]

    return Entry(run, lambda weights: log_objectives(weights, *inputs))
