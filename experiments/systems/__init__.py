"""The systems that a config's `system` field can name."""

from experiments.errors import UsageError
from experiments.systems.alignment.experiment import AlignmentExperiment
from experiments.systems.interface import Experiment
from experiments.systems.spatial.experiment import SpatialExperiment

SYSTEMS: dict[str, type[Experiment]] = {
    "spatial": SpatialExperiment,
    "alignment": AlignmentExperiment,
}


def find_system(name: object) -> type[Experiment]:
    """Returns the experiment class of the system called `name`."""
    if not isinstance(name, str) or name not in SYSTEMS:
        raise UsageError(
            f"The config's system is {name!r}. Set it to one of: {', '.join(SYSTEMS)}."
        )
    return SYSTEMS[name]
