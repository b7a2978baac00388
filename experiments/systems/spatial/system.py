"""Builds the `spatial` library's models and learners from a config."""

import functools
from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np

from experiments.datasets.tasks import TaskSource, checksum
from experiments.registry import defaults_of
from experiments.systems.base import Objective, TrialBatch, Validation
from experiments.systems.learning import LearningSystem
from experiments.systems.spatial import analysis, components, exporting
from experiments.systems.spatial.batches import StackedTrials
from experiments.systems.spatial.components import ENCODER, ENV, LEARNER, MODEL
from experiments.systems.spatial.validation import check_health, screen_and_score
from spatial import Agent, Reading, TrainingSet, Vocabulary, encode_tasks
from spatial.agent import predict_maps
from spatial.data.batching import pad_words
from spatial.data.encoding import encode_worlds

_PROBED_TASKS, _SCREENED_TASKS = 64, 8
_WIDEST = 64  # Words. Longer validation tasks have a program of their own.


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

    def __init__(self, config: Any, start: Any = None, like: Any = None, **more: Any) -> None:
        super().__init__(config, start, like, **more)
        splits, model = self.dataset.splits, self.setup.model
        if not (like and like.dataset is self.dataset and like.setup.model == model):
            model.check([*self.dataset.train, *splits["validation"], *splits["test"]])
        self._held_out: tuple[StackedTrials, Any] | None = None

    def more_assets(self, splits: dict[str, list[Any]]) -> dict[str, Any]:
        example = min(splits["validation"] or splits["train"], key=lambda task: task.water.mean())
        return {"example": example.to_record()}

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
        seen = sample.observations
        maps = predict_maps(self.setup.model, variables, seen, seen.tokens.shape[1])
        health = check_health(variables, *maps, sample)
        if not health.is_finite:
            return "the model's weights or values are NaN or infinite"
        if health.has_exploded:
            times = f"{health.scale:.1g} times the largest reward"
            return f"the model's values have exploded, to {times}"
        return "the model has collapsed to a constant value map" if health.has_collapsed else None

    def evaluate(self, weights: Any) -> dict[str, Any]:
        """Returns the mean of each metric over the validation tasks."""
        tasks = self.dataset.splits["validation"]
        agent = Agent(self.setup.model, weights, self.vocabulary, self.encoder)
        return analysis.collect(tasks, agent.score(tasks)) if tasks else {}

    def validate_trials(
        self, batch: TrialBatch, trials: Mapping[int, Self]
    ) -> dict[int, Validation]:
        """One program scores stacked trials, and screens them. Only a suspect is diagnosed."""
        is_own = self.overrides("diagnose", "evaluate", "weights")
        if is_own or not isinstance(batch, StackedTrials):
            return super().validate_trials(batch, trials)
        tasks = self.dataset.splits["validation"]
        if not (self._held_out and self._held_out[0] is batch):
            self._held_out = batch, self._share_tasks(batch)
        found = batch.map(screen_and_score, self._held_out[1])

        def validate(index: int) -> Validation:
            is_suspect, scores = found[index]
            problem = trials[index].diagnose(batch.state(index)) if is_suspect else None
            return Validation(problem, lambda: analysis.collect(tasks, scores) if tasks else {})

        return {index: validate(index) for index in trials}

    def _share_tasks(self, batch: StackedTrials) -> tuple[Any, Any]:
        """Returns the tasks of `screen_and_score`."""
        count, model = len(self._sample.worlds.mask), self.setup.model
        rows = np.linspace(0, count - 1, min(count, _SCREENED_TASKS), dtype=int)
        screened = batch.share(jax.tree.map(lambda x: x[rows], self._sample))
        if not (tasks := self.dataset.splits["validation"]):
            return screened, None
        seen = Agent(model, None, self.vocabulary, self.encoder).observe_padded(tasks)
        worlds = encode_worlds(tasks, model.env, self.vocabulary.stages)
        return screened, batch.share(TrainingSet(seen, worlds))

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
        return TrainingSet(
            pad_words(pad_words(seen, min(max(lengths, default=1), _WIDEST))), worlds
        )
