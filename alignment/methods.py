"""The methods that a config can name."""

from alignment.aligner import Method
from alignment.baselines.liang import Liang
from alignment.baselines.nearest import NearestName
from alignment.joint.method import Joint
from alignment.multires.pipeline import Multires
from alignment.multires.prior import Prior

METHODS: dict[str, type[Method]] = {
    "joint": Joint,
    "multires": Multires,
    "prior": Prior,
    "liang": Liang,
    "nearest": NearestName,
}
