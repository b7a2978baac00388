"""The methods that a config can name."""

from alignment.methods.aligner import Method
from alignment.methods.joint.method import Joint
from alignment.methods.liang import Liang
from alignment.methods.multires.pipeline import Multires
from alignment.methods.multires.prior import Prior
from alignment.methods.nearest import NearestName
from alignment.methods.overlap import Overlap

METHODS: dict[str, type[Method]] = {
    "joint": Joint,
    "multires": Multires,
    "prior": Prior,
    "liang": Liang,
    "nearest": NearestName,
    "overlap": Overlap,
}
