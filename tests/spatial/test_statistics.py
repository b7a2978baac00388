import numpy as np

from spatial.evaluation.statistics import calibration_error


def test_calibration_error_does_not_let_bands_cancel():
    confidence, correct = np.array([0.25, 0.25, 1.0, 1.0]), np.array([1.0, 0.0, 1.0, 0.0])
    assert calibration_error(confidence, correct) == (0.25 + 0.5) / 2
