"""The multi-resolution aligner: a prior, affinities and splitpoints, joined by a trellis.

docs/alignment.md lists every field. Those that suit one data set only, such as the window, follow
`data.name` unless they are set.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the whole pipeline on simulated matches. A step is a stage, and each is saved."""
    config = ConfigDict({"system": "alignment", "seed": 0})
    config.data = ConfigDict({"name": "simulated"})
    config.model = ConfigDict({"name": "multires"})
    config.log = ConfigDict({"every": 1})
    config.checkpoint = ConfigDict({"every": 1})
    return config.lock()
