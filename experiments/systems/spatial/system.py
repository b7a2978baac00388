"""Builds the `spatial` library's models and learners from a config."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from experiments.datasets.tasks import TaskSource, checksum
from experiments.registry import defaults_of
from experiments.systems.base import Objective
from experiments.systems.learning import LearningSystem
from experiments.systems.spatial import analysis, components, exporting
from experiments.systems.spatial.components import ENCODER, ENV, LEARNER, MODEL
from spatial import Agent, Reading, TrainingSet, Vocabulary, encode_tasks
from spatial.agent import predict_maps
from spatial.data.batching import pad_words
from spatial.learning.collapse import has_collapsed

_PROBED_TASKS = 64
_EXPLODED = 1_000  # Times the largest reward. No value is over 1 / (1 - discount) times it.


class SpatialSystem(LearningSystem):
    """Learns value maps from tasks."""

    build_source = staticmethod(TaskSource.from_config)
    build_learner = staticmethod(components.build_learner)
    build_model = staticmethod(components.build_model)
    checksum, encode = staticmethod(checksum), staticmethod(encode_tasks)
    objectives, bounds = analysis.OBJECTIVES, analysis.BOUNDS
    view, export = "agent", staticmethod(exporting.export)
    restore, score = staticmethod(analysis.restore), staticmethod(analysis.score)
    explain = staticmethod(analysis.explain)
    review, explain_example = staticmethod(analysis.review), staticmethod(analysis.explain_example)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        splits = self.dataset.splits
        self.setup.model.check([*self.dataset.train, *splits["validation"], *splits["test"]])
        example = min(splits["validation"] or splits["train"], key=lambda task: task.water.mean())
        self.assets["example"] = example.to_record()

    def encoding_options(self) -> dict[str, Any]:
        components.require_plannable(env := components.build_env(self.config))
        sees_goal = MODEL.named_in(self.config).sees_goal
        return super().encoding_options() | {"env": env, "reveal_goals": sees_goal}

    def data_shapes(self, known: Vocabulary) -> TrainingSet:
        seen, worlds = self.setup.data
        count, *area = seen.mask.shape
        objects = jax.ShapeDtypeStruct((count, max(1, len(known.objects)), *area), bool)
        return TrainingSet(seen._replace(objects=objects), worlds)

    @classmethod
    def objective(cls) -> Objective:
        return Objective("distance", maximize=False)

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the fields of the components that `given` names."""
        own = super().defaults(given) | defaults_of(Reading, "text")
        named = (kind.defaults(given, reserved=own) for kind in (ENV, ENCODER, MODEL, LEARNER))
        return TaskSource.defaults(given) | {k: v for each in named for k, v in each.items()} | own

    def diagnose(self, state: Any) -> str | None:
        """Notices weights or maps that are not finite, an explosion, and a collapse."""
        variables, sample = state.network.variables, self._sample
        maps = predict_maps(self.setup.model, variables, sample.observations)
        finite, scale, collapsed = _inspect(variables, *maps, sample)
        if not finite:
            return "the model's weights or values are NaN or infinite"
        if scale > _EXPLODED:
            return f"the model's values have exploded, to {scale:.1g} times the largest reward"
        return "the model has collapsed to a constant value map" if collapsed else None

    def evaluate(self, weights: Any) -> dict[str, Any]:
        """Returns the mean of each metric over the validation tasks."""
        tasks = self.dataset.splits["validation"]
        agent = Agent(self.setup.model, weights, self.vocabulary, self.encoder)
        return analysis.evaluate(agent, tasks) if tasks else {}

    @functools.cached_property
    def _sample(self) -> TrainingSet:
        """A few training tasks, as wide as the validation tasks so that they share a program."""
        count = len(self.dataset.train)
        rows = np.linspace(0, count - 1, min(count, _PROBED_TASKS), dtype=int)
        seen, worlds = jax.tree.map(lambda x: np.asarray(x)[rows], self.setup.data)
        longest = np.count_nonzero(seen.tokens, axis=1).max(initial=1)
        seen = seen.map_words(lambda x: x[:, :longest])
        validation = self.dataset.splits["validation"]
        lengths = (len(self.vocabulary.read(task.instruction)) for task in validation)
        return TrainingSet(pad_words(pad_words(seen, max(lengths, default=1))), worlds)


@jax.jit
def _inspect(variables: Any, values: Any, belief: Any, sample: TrainingSet) -> tuple[Any, ...]:
    """Returns whether all is finite, the values' scale, and whether they have collapsed."""
    values = values if belief is None else belief  # Planned values are flat until a reward is met.
    finite = jnp.isfinite(ravel_pytree((variables, values))[0]).all()
    largest = jnp.abs(values).max(where=sample.worlds.mask & (belief is None), initial=0)
    return (
        finite,
        largest / jnp.maximum(jnp.abs(sample.worlds.reward).max(), 1),
        has_collapsed(values, sample),
    )
