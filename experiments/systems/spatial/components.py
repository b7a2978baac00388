"""The components that a spatial config names."""

import jax
from ml_collections import ConfigDict

from experiments.errors import UsageError
from experiments.registry import Kind
from spatial import Learner, Model, TextEncoder, Vocabulary
from spatial.learning import LEARNERS
from spatial.models import MODELS
from spatial.text.encoders import Learned

MODEL = Kind("model.name", Model, MODELS, default="value_map")
LEARNER = Kind("train.method", Learner, LEARNERS, default="reward")
ENCODER: Kind[TextEncoder] = Kind("text.encoder", TextEncoder, {"learned": Learned}, "learned")


def build_model(config: ConfigDict, vocabulary: Vocabulary) -> Model:
    """Returns the model, at the size of `vocabulary`."""
    return MODEL.build(config, **MODEL.named_in(config).sizes(vocabulary))


def build_learner(config: ConfigDict) -> Learner:
    """Returns the learner, if `jax.jit` can take it, and it can train the model."""
    learner, name = LEARNER.build(config), config.train.method
    if not all(isinstance(leaf, int | float | jax.Array) for leaf in jax.tree.leaves(learner)):
        raise UsageError(
            f"{name} must be a flax.struct.dataclass, in which each field that is not a number "
            "is a struct.field(pytree_node=False)."
        )
    fits, learns = getattr(learner, "fits", "values"), MODEL.named_in(config).learns
    if fits != learns:
        raise UsageError(
            f"train.method={name} fits {fits}, and model.name={config.model.name} learns {learns}. "
            "Start from puddle_planner for beliefs, and from puddle_rl for values."
        )
    return learner
