"""Builds the `alignment` library's methods from a config."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import jax
import numpy as np
from ml_collections import ConfigDict

import alignment
from alignment import Aligner, Multires, Names, Window
from alignment.evaluation.metrics import LEVELS
from alignment.methods import METHODS
from alignment.methods.aligner import usual_names, usual_window
from alignment.methods.multires.parsing import load_parser, resolve_parser
from alignment.preprocess.scenes import build_scenes
from alignment.preprocess.vocabulary import Vocabulary
from experiments.datasets.corpora import CORPORA, CorpusSource, checksum
from experiments.errors import UsageError
from experiments.registry import build, defaults_of, fingerprint, with_absolute_paths
from experiments.systems.alignment import analysis
from experiments.systems.interface import Analysis, Cohort, Objective, Outline, Trained

_LOG = logging.getLogger(__name__)


class Material:
    """A config's corpus, with its scenes and its labels."""

    def __init__(self, source: CorpusSource, window: Window, names: Names) -> None:
        self.origin, self.source = (source, window, names), source
        self.corpus, self.gold = source.load()
        if source.start_from_gold and not self.gold:
            raise UsageError("data.start_from_gold needs labels. Give them as data.gold.")
        self.validation = source.split(self.corpus, self.gold, "validation")
        given = self.gold if source.start_from_gold else []
        self.scenes = build_scenes(self.corpus, window, names, given)
        self.vocabulary = Vocabulary.from_corpus(source.for_fitting(self.corpus), names)
        self.fitting = [s for s in self.scenes if s.utterance.game not in source.held_out_games]
        self.checksums = {"corpus": checksum([*self.corpus.utterances, *self.corpus.events])}
        if given:
            self.checksums["gold"] = checksum(given)
        _LOG.info("%d utterances and %d events.", len(self.scenes), len(self.corpus.events))
        analysis.report_offsets(self.scenes)


class AlignmentExperiment:
    """A method and its corpus. A step is a stage. Implements `Experiment`.

    The state is the step, and what each finished stage has learned, under the stage's name.
    """

    length_field: ClassVar[str | None] = None
    objectives: ClassVar[tuple[Objective, ...]] = tuple(
        Objective(f"{level}.{name}", maximize=True)
        for level in LEVELS
        for name in ("precision", "recall", "f1")
    )
    objective: ClassVar[Objective] = Objective("utterance.f1", maximize=True)
    analysis: ClassVar[Analysis] = analysis

    def __init__(self, config: ConfigDict, start: Trained | None = None, like: Any = None) -> None:
        self.config = config = with_absolute_paths(
            config, "utterances", "events", "gold", "lineups"
        )
        if "parser" in config.model:  # So that a run resumes and aligns with the one that it had.
            config.model.parser = resolve_parser(config.model.parser)
        self.length = self.outline(config).length
        method, window, names = analysis.build_settings(config)
        parser = load_parser(method.parser) if "splitpoints" in method.stages else None
        origin = (build(CorpusSource, config, "data"), window, names)
        is_shared = like and like.material.origin == origin
        self.material: Material = like.material if is_shared else Material(*origin)

        vocabulary = analysis.restore(start).vocabulary if start else self.material.vocabulary
        self._unfitted = Aligner(method, window, names, vocabulary, weights={})
        self._borrowed: dict[str, Any] = {}
        if start:
            self._take_stages(start.config, lambda: start)
            if start.config.names != config.names or not self._borrowed:
                raise UsageError(
                    "init.run has no stage that was fitted with these settings and names.*. "
                    "Use its settings, or leave it out."
                )
        self.checksums = self.material.checksums
        self.assets: dict[str, Any] = {"vocabulary": dataclasses.asdict(vocabulary)}
        if isinstance(method, Multires):
            self.assets["features"] = {
                "parser": method.parser,
                "off": method.features_off,
                "relations": parser.relations if parser else (),
            }

    @staticmethod
    def defaults(given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the fields of the method that `given` names, set to suit its data set."""
        method = given.get("model.name", "joint")
        if not isinstance(method, str) or method not in METHODS:
            raise UsageError(f"model.name is {method!r}. Choose one of: {', '.join(METHODS)}.")
        fields = {
            **defaults_of(CorpusSource, "data"),
            **{f"window.{k}": v for k, v in vars(usual_window(METHODS[method])).items()},
            **{f"names.{k}": v for k, v in vars(usual_names(METHODS[method])).items()},
            "model.name": method,
            **defaults_of(METHODS[method], "model"),
        }
        named = CORPORA.get(str(given.get("data.name", fields["data.name"])))
        if not named or given.get("data.utterances"):
            return fields
        suited = named.by_method.get(method, named.defaults)
        return {name: suited.get(name, value) for name, value in fields.items()}

    @staticmethod
    def outline(config: ConfigDict) -> Outline:
        """A family has the same scenes and seed, and so perhaps some stages in common."""
        build(CorpusSource, config, "data")
        method, _, _ = analysis.build_settings(config)
        family = fingerprint(config, [f"model.{name}" for name in config.model])
        return Outline(max(1, len(method.stages)), family, stacks=False)

    def init(self) -> Any:
        """Returns the state in which no stage is finished."""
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
                aligner, figures = aligner.fit_next(self.material.fitting, self.config.seed)
            metrics |= {f"{stage}.{name}": float(value) for name, value in figures.items()}
        return {"step": np.asarray(state["step"] + steps, np.int32), **aligner.weights}, metrics

    def diagnose(self, state: Any) -> str | None:
        """Notices weights that are not finite."""
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
        return None if finite else "a stage's weights are NaN or infinite"

    def evaluate(self, state: Any) -> dict[str, float]:
        """Returns the metrics of the validation games, such as `fragment.f1`."""
        material, labels = self.material, self.material.validation
        if not labels:
            return {}
        predicted = analysis.align_labelled(self.aligner(state), material.scenes, labels)
        levels = alignment.score(
            material.corpus, predicted, labels, material.source.merge_identical
        )
        return {
            f"{level}.{k}": value for level, each in levels.items() for k, value in each.items()
        }

    def weights(self, state: Any) -> Any:
        """Returns all of `state`."""
        return state

    def aligner(self, state: Any) -> Aligner:
        """Returns the aligner that has the stages finished in `state`."""
        return dataclasses.replace(self._unfitted, weights=analysis.stages_of(state))

    def sharded(self) -> Cohort:
        raise UsageError(
            "An aligner runs on one device of one process. Do not shard or distribute it."
        )

    def stacked(self, others: Sequence[Any], width: int) -> Cohort:
        return self.sharded()

    def borrow(self, config: ConfigDict, load: Callable[[], Trained]) -> None:
        """Takes the stages that the other run fitted, on this data, with these settings."""

        def load_if_same() -> Trained | None:
            return other if (other := load()).checksums == self.checksums else None

        self._take_stages(config, load_if_same)

    def _take_stages(self, config: ConfigDict, load: Callable[[], Trained | None]) -> None:
        ours, theirs = self._unfitted.method, analysis.build_settings(config)[0]
        wanted = [
            stage
            for stage in set(ours.stages) & set(theirs.stages) - set(self._borrowed)
            if ours.stage_settings(stage) == theirs.stage_settings(stage)
        ]
        if wanted and (other := load()):
            self._borrowed |= {s: other.weights[s] for s in wanted if s in other.weights}
