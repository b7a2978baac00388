"""An agent as files that predict with JAX alone."""

from experiments.systems.base import Trained


def export(trained: Trained) -> dict[str, bytes]:
    """Returns the predictor's files, by name."""
    return {}
