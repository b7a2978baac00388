import numpy as np
import pytest

from spatial.evaluation.statistics import bootstrap_over_maps, calibration_error


def test_the_interval_is_as_wide_as_the_maps_differ_however_many_tasks_they_have():
    means = np.random.default_rng(0).normal(size=200)
    low, high = bootstrap_over_maps(np.repeat(means, 30), np.repeat(np.arange(200), 30).tolist())
    assert (low + high) / 2 == pytest.approx(means.mean(), abs=0.01)
    assert high - low == pytest.approx(2 * 1.96 * means.std() / 200**0.5, rel=0.08)


def test_maps_that_agree_leave_no_interval():
    assert bootstrap_over_maps(np.array([0.0, 2.0, 2.0, 0.0]), list("aabb")) == (1.0, 1.0)


def test_calibration_error_does_not_let_bands_cancel():
    confidence, correct = np.array([0.25, 0.25, 1.0, 1.0]), np.array([1.0, 0.0, 1.0, 0.0])
    assert calibration_error(confidence, correct) == (0.25 + 0.5) / 2
