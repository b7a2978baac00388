"""Builds the `alignment` library's methods from a config."""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
from ml_collections import ConfigDict

from alignment import Aligner
from alignment.evaluation.metrics import LEVELS
from alignment.io.records import to_record
from alignment.methods.aligner import UsesTools, default_names, default_window
from experiments.datasets.corpora import CorpusSource, tuned_defaults
from experiments.errors import UsageError
from experiments.registry import fingerprint, flatten
from experiments.systems.alignment import analysis
from experiments.systems.alignment.components import LABELS, METHOD, AlignmentData, Settings
from experiments.systems.alignment.splitting import SPLITTING
from experiments.systems.base import PER_EXAMPLE, Objective, Outline, System, Trained
from experiments.systems.spatial.components import ENCODER

_LOG = logging.getLogger(__name__)
_DETERMINISTIC = ("nearest", "overlap", "liang", "joint")


class AlignmentSystem(System):
    """A method and its corpus. A step is a stage.

    The state is the step, and what each finished stage has learned, under the stage's name.
    """

    paths = ("data.utterances", "data.events", "data.gold", "data.lineups", "data.labels")
    length_field = None
    objectives = (
        *(
            Objective(f"{level}.{name}", maximize=True)
            for level in LEVELS
            for name in ("precision", "recall", "f1")
        ),
        Objective("clause_accuracy", maximize=True),
    )
    bounds = dict.fromkeys([*dict(objectives), "calibration_error"], (0.0, 1.0))
    cluster, view = "game", "aligner"
    summarize = staticmethod(analysis.summarize_records)
    restore, score = staticmethod(analysis.restore), staticmethod(analysis.score)
    explain = staticmethod(analysis.explain)
    review, explain_example = staticmethod(analysis.review), staticmethod(analysis.explain_example)

    def __init__(
        self,
        config: ConfigDict,
        start: Trained | None = None,
        like: Any = None,
        run: Trained | None = None,
    ) -> None:
        """Splits words as the `run` that it resumes did, or else as `start` did."""
        super().__init__(config)
        if isinstance(method := METHOD.build(config), UsesTools):
            self.config.model.update(method.pinned())
            self.assets = method.assets()
        settings, source = Settings.from_config(self.config), CorpusSource.from_config(self.config)
        if source.labels and not getattr(settings.method, "learns_from_labels", False):
            raise UsageError(
                f"The {config.model.name} method cannot learn from data.labels. Use joint."
            )
        if earlier := run or start:
            settings = settings.as_stored(earlier.assets)
        origin = (source, settings.window, settings.names)
        is_shared = like and like.data.origin == origin
        data = like.data if is_shared else AlignmentData(*origin, is_own=bool(run))
        self.data: AlignmentData = data
        self._validation = data.split("validation")
        vocabulary = analysis.restore(start).vocabulary if start else data.vocabulary
        stored = start.assets["vocabulary"] if start else dataclasses.asdict(vocabulary) | SPLITTING
        self.assets = {"vocabulary": stored, **self.assets}
        self.checksums = data.checksums
        self._unfitted = Aligner(*settings, vocabulary, {}, self.assets)
        if data.labels:
            self.assets = self.assets | {LABELS: {"labels": [*map(to_record, data.labels)]}}
        self._borrowed: dict[str, Any] = {}
        if start:
            if data.labels and start.checksums.get("labels") != data.checksums["labels"]:
                raise UsageError(
                    "init.run's stages are taken as they are, so nothing would learn from "
                    "data.labels. Leave init.run out."
                )
            self._take_stages(start.config, lambda: start)
            if start.config.names != config.names or not self._borrowed:
                raise UsageError(
                    "init.run has no stage that was fitted with these settings and names.*. "
                    "Use its settings, or leave it out."
                )

    @classmethod
    def resume(cls, run: Trained, config: ConfigDict, start: Trained | None, like: Any) -> Self:
        return cls(config, start, like, run)

    @classmethod
    def objective(cls) -> Objective:
        return Objective("utterance.f1", maximize=True)

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the fields of the method that `given` names, set to suit its data set."""
        method = METHOD.named_in(given)
        suited = {"window": vars(default_window(method)), "names": vars(default_names(method))}
        fields = CorpusSource.defaults(given) | flatten(suited) | METHOD.defaults(given)
        return (
            super().defaults(given)
            | ENCODER.defaults(given)
            | fields
            | tuned_defaults(given, method)
        )

    @classmethod
    def outline(cls, config: ConfigDict) -> Outline:
        """A family has the same scenes and seed, and so perhaps some stages in common."""
        CorpusSource.from_config(config)
        stages = Settings.from_config(config).method.stages
        family = fingerprint(config, [f"model.{name}" for name in config.model])
        return Outline(max(1, len(stages)), family, stacks=False)

    @classmethod
    def uses_seed(cls, config: ConfigDict) -> bool:
        return config.model.name not in _DETERMINISTIC

    @classmethod
    def predict(cls, trained: Trained, path: Path, encoding: str) -> NoReturn:
        raise UsageError("That run is of the alignment system. Use `groundlab align --run` for it.")

    def init(self) -> Any:
        """Returns the state in which no stage is finished."""
        if self.config.init.run:
            stages = self._unfitted.method.stages
            _LOG.info(
                "Stages fitted already, with init.run's vocabulary: %s. To be fitted here: %s.",
                ", ".join(stage for stage in stages if stage in self._borrowed),
                ", ".join(stage for stage in stages if stage not in self._borrowed) or "none",
            )
        return {"step": np.zeros((), np.int32)}

    def abstract_state(self) -> None:
        """The shapes depend on what the stages find."""

    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        """Fits the next `steps` stages, or takes them from the run that has."""
        aligner = self.aligner(state)
        metrics: dict[str, float] = {}
        for stage in aligner.method.stages[len(aligner.weights) :][:steps]:
            if stage in self._borrowed:
                weights = {**aligner.weights, stage: self._borrowed[stage]}
                aligner, figures = dataclasses.replace(aligner, weights=weights), {"reused": 1.0}
            else:
                aligner, figures = aligner.fit_next(self.data.fitting_scenes(), self.config.seed)
            metrics |= {f"{stage}.{name}": float(value) for name, value in figures.items()}
        return {"step": np.asarray(state["step"] + steps, np.int32), **aligner.weights}, metrics

    def evaluate(self, weights: Any) -> dict[str, Any]:
        """Returns the metrics of the validation games, such as `fragment.f1`."""
        if not (labels := self._validation):
            return {}
        predicted = self.data.align(self.aligner(weights), labels)
        records = analysis.count_records(self.data, predicted, labels)
        return analysis.summarize_records(records) | {PER_EXAMPLE: records}

    def aligner(self, state: Any) -> Aligner:
        """Returns the aligner that has the stages finished in `state`."""
        return dataclasses.replace(self._unfitted, weights=analysis.stages_of(state))

    def borrow(self, config: ConfigDict, load: Callable[[], Trained]) -> None:
        """Takes the stages that the other run fitted, on this data, with these settings."""

        def load_if_same() -> Trained | None:
            other, words = load(), list(self._unfitted.vocabulary.words)
            has_words = other.assets["vocabulary"]["words"] == words
            return (
                other if has_words and other.checksums.items() <= self.checksums.items() else None
            )

        self._take_stages(config, load_if_same)

    def _take_stages(self, config: ConfigDict, load: Callable[[], Trained | None]) -> None:
        ours, theirs = self._unfitted.method, Settings.from_config(config).method
        # A user's subclass may fit a stage of the same name and settings in its own way.
        kinds = {type(ours), type(theirs)}
        is_kin = len(kinds) == 1 or kinds <= set(METHOD.builtin.values())
        wanted = [
            stage
            for stage in set(ours.stages) & set(theirs.stages) - set(self._borrowed)
            if is_kin and ours.stage_settings(stage) == theirs.stage_settings(stage)
        ]
        if wanted and (other := load()):
            self._borrowed |= {s: other.weights[s] for s in wanted if s in other.weights}
