"""The components that a spatial config names."""

from collections.abc import Hashable

import jax
from ml_collections import ConfigDict

from experiments.errors import UsageError
from experiments.registry import Kind
from spatial import Env, GridWorld, Learner, MiniLM, Model, TextEncoder, Turning, Vocabulary
from spatial.learning import LEARNERS
from spatial.models import MODELS
from spatial.text.encoders import Learned

MODEL = Kind("model.name", Model, MODELS, default="value_map")
ENV: Kind[Env] = Kind("env.name", Env, {"grid": GridWorld, "turning": Turning}, default="grid")
LEARNER = Kind("train.method", Learner, LEARNERS, default="reward")
ENCODER: Kind[TextEncoder] = Kind(
    "text.encoder", TextEncoder, {"learned": Learned, "minilm": MiniLM}, "learned"
)


def build_env(config: ConfigDict) -> Env:
    """Returns the env, if `jax.jit` can take it."""
    if not isinstance(env := ENV.build(config), Hashable):
        raise UsageError(f"{config.env.name} must be a dataclass with frozen=True.")
    return env


def require_plannable(env: Env) -> None:
    """Raises `UsageError` if episodes would follow other dynamics than planning and the metrics."""
    kind = type(env)
    if kind.step is not Env.step and kind.transitions in (Env.transitions, GridWorld.transitions):
        raise UsageError(
            f"{kind.__name__} has its own step, but planning and the metrics follow `transitions`. "
            "Write that in its place."
        )


def build_model(config: ConfigDict, vocabulary: Vocabulary) -> Model:
    """Returns the model, at the size of `vocabulary`."""
    return MODEL.build(config, env=build_env(config), **MODEL.named_in(config).sizes(vocabulary))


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
