"""The joint aligner: an HMM over the candidates, null events and the background, fitted by EM.

See docs/joint.md. The same defaults serve every corpus.
"""

from typing import Any

from ml_collections import ConfigDict

from alignment.methods.joint.method import PARTS


def get_config() -> ConfigDict:
    """Returns the aligner on simulated matches. Its steps are the trellis and the templates."""
    config = ConfigDict({"system": "alignment", "seed": 0})
    config.data = ConfigDict({"name": "simulated"})
    config.model = ConfigDict({"name": "joint"})
    config.log = ConfigDict({"every": 1})
    config.checkpoint = ConfigDict({"every": 1})
    return config.lock()


def get_sweep() -> list[dict[str, Any]]:
    """Returns the published ablations, for one data set. Nothing is drawn at random."""
    return [
        {},
        *({"model.without": (part,)} for part in PARTS),
        {"model.unnamed": 1.0},
        {"names.matching": "sound"},
        {"names.matching": "spelling"},
        {"window.max_offset": 0.0},
    ]
