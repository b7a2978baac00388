import numpy as np
import pytest
import scipy.sparse
from sklearn.svm import LinearSVC

from alignment import SparseMatrix, fit_small_svms, fit_sparse_svms


def objective(weights, examples, labels, cost):
    weights = np.asarray(weights, np.float64)
    slack = np.maximum(0, 1 - labels * (examples @ weights))
    return weights @ weights / 2 + cost * slack @ slack


def liblinear(examples, labels, cost):
    model = LinearSVC(C=cost, fit_intercept=False, dual=False, tol=1e-10, max_iter=10_000)
    return objective(model.fit(examples, labels).coef_[0], examples, labels, cost)


@pytest.mark.parametrize("cost", [0.1, 100.0])
@pytest.mark.parametrize("kind", ["exemplar", "duplicates", "inseparable"])
def test_small_svms_reach_liblinears_objective(kind, cost):
    rng = np.random.default_rng(0)
    examples = (rng.random((40, 101, 200)) < 0.06).astype(float)
    labels = np.where(np.arange(101) == 0, 1, -np.ones((40, 1)))
    if kind == "duplicates":  # The positive is among the negatives too.
        examples = examples[:, rng.integers(8, size=101)]
    if kind == "inseparable":
        examples, labels = rng.normal(size=(40, 101, 5)), rng.choice([-1.0, 1.0], (40, 101))
    examples[..., 0] = 1
    grams = examples @ examples.mT
    coefficients = np.asarray(fit_small_svms(grams, labels, np.full_like(labels, cost)))
    for own, x, y in zip(coefficients, examples, labels, strict=True):
        assert objective(own @ x, x, y, cost) == pytest.approx(liblinear(x, y, cost), rel=1e-3)


@pytest.mark.parametrize("cost", [0.1, 10.0])
def test_sparse_svms_reach_liblinears_objective(cost):
    rng = np.random.default_rng(0)
    dense = (rng.random((500, 1000)) < 1 / np.arange(1, 1001)) * 1.0  # Word counts, by Zipf's law.
    examples = scipy.sparse.coo_matrix(dense)
    noisy = rng.normal(size=(20, 1000)) @ dense.T + rng.normal(size=(20, 500))
    labels = np.where(noisy > np.quantile(noisy, 0.9, axis=1, keepdims=True), 1.0, -1.0)
    sparse = SparseMatrix(examples.row, examples.col, examples.data)
    weights = fit_sparse_svms(sparse, labels, np.full_like(labels, cost), features=1000)
    for own, y in zip(weights, labels, strict=True):
        expected = liblinear(examples, y, cost)
        assert objective(own, examples, y, cost) == pytest.approx(expected, rel=1e-3)


def test_an_example_of_no_cost_is_padding():
    # With x = 1 and -1 and C = 1, the objective w^2 / 2 + 2 (1 - w)^2 is least at 0.8.
    x, labels = np.array([1.0, -1.0, 7.0]), np.array([[1.0, -1.0, -1.0]] * 2)
    costs = np.array([[1.0, 1.0, 0.0], [0.0, 0.0, 0.0]])
    small = fit_small_svms(np.stack([np.outer(x, x)] * 2), labels, costs) @ x
    sparse = fit_sparse_svms(SparseMatrix(np.arange(3), np.zeros(3, int), x), labels, costs, 1)
    np.testing.assert_allclose([small, sparse[:, 0]], [[0.8, 0], [0.8, 0]], atol=1e-4)
