"""The systems that a config's `system` field can name."""

from experiments.registry import Kind
from experiments.systems.alignment.system import AlignmentSystem
from experiments.systems.base import System
from experiments.systems.blocks import BlocksSystem
from experiments.systems.spatial.system import SpatialSystem

SYSTEMS: dict[str, type[System]] = {
    "spatial": SpatialSystem,
    "alignment": AlignmentSystem,
    "blocks": BlocksSystem,
}
SYSTEM = Kind("system", System, SYSTEMS)
