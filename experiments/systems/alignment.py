"""Builds the `alignment` library's methods from a config."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
from ml_collections import ConfigDict

from alignment import Aligner, Alignment, Multires, Names, Window, read_alignments, score
from alignment.data.records import to_record
from alignment.methods import METHODS
from alignment.metrics import count_pairs, summarize
from alignment.multires.parsing import load_parser, resolve_parser
from alignment.scenes import Scene, build_scenes
from alignment.vocabulary import Vocabulary
from experiments.data.corpora import CORPORA, CorpusSource, checksum
from experiments.errors import UsageError
from experiments.systems.interface import Objective, Scores, Trained
from experiments.systems.settings import build, defaults_of, with_absolute_paths

_LOG = logging.getLogger(__name__)


class AlignmentExperiment:
    """A method and its corpus. A step is a stage. Implements `Experiment`.

    The state is the step, and what each finished stage has learned, under the stage's name.
    """

    length_field: ClassVar[str | None] = None
    objective: ClassVar[Objective] = Objective("utterance.f1", maximize=True)

    def __init__(self, config: ConfigDict) -> None:
        self.config = config = with_absolute_paths(
            config, "utterances", "events", "gold", "lineups"
        )
        if "parser" in config.model:  # So that a run resumes and aligns with the one that it had.
            config.model.parser = resolve_parser(config.model.parser)
        self._source: CorpusSource = build(CorpusSource, config, "data")
        method, window, names = _settings(config)
        self.corpus, self.gold = self._source.load()
        if self._source.start_from_gold and not self.gold:
            raise UsageError("data.start_from_gold needs labels. Give them as data.gold.")
        self._validation = self._source.split(self.corpus, self.gold, "validation")
        given = self.gold if self._source.start_from_gold else []
        self.scenes = build_scenes(self.corpus, window, names, given)
        vocabulary = Vocabulary.from_corpus(self.corpus, names)
        self._unfitted = Aligner(method, window, names, vocabulary, weights={})

        self.length = max(1, len(method.stages))
        self.checksums = {"corpus": checksum([*self.corpus.utterances, *self.corpus.events])}
        if given:
            self.checksums["gold"] = checksum(given)
        self.assets: dict[str, Any] = {"vocabulary": dataclasses.asdict(vocabulary)}
        if isinstance(method, Multires):
            self.assets["features"] = {"parser": method.parser, "off": method.features_off}
        _LOG.info("%d utterances and %d events.", len(self.scenes), len(self.corpus.events))

    @staticmethod
    def defaults(given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the fields of the method that `given` names, set to suit its data set."""
        method = given.get("model.name", "multires")
        if not isinstance(method, str) or method not in METHODS:
            raise UsageError(f"model.name is {method!r}. Choose one of: {', '.join(METHODS)}.")
        fields = {
            **defaults_of(CorpusSource, "data"),
            **defaults_of(Window, "window"),
            **defaults_of(Names, "names"),
            "model.name": method,
            **defaults_of(METHODS[method], "model"),
        }
        named = CORPORA.get(str(given.get("data.name", fields["data.name"])))
        suited = named.defaults if named and not given.get("data.utterances") else {}
        return {name: suited.get(name, value) for name, value in fields.items()}

    @staticmethod
    def score(trained: Trained, examples: str | Path) -> Scores:
        """Aligns the run's corpus, and scores a split of its labels, or a file of labels."""
        source = build(CorpusSource, trained.config, "data")
        corpus, gold = source.load()
        if checksum([*corpus.utterances, *corpus.events]) != trained.checksums["corpus"]:
            _LOG.warning("The corpus has changed since this run was trained.")
        if isinstance(examples, Path):
            labels = read_alignments(examples, corpus)
        elif not (labels := source.split(corpus, gold, examples)):
            remedy = "Use --split=all, or give" if gold else "Give"
            raise UsageError(f"This run has no {examples} labels. {remedy} some as --input=FILE.")
        aligner = build_aligner(trained)
        given = gold if source.start_from_gold else []
        scenes = build_scenes(corpus, aligner.window, aligner.names, given)
        predicted = aligner.align_scenes(_labelled(scenes, labels))
        counts = count_pairs(corpus, predicted, labels, source.merge_identical)
        records = [
            to_record(ours)
            | {"gold": to_record(theirs)["fragments"]}
            | {level: each._asdict() for level, each in row.items()}
            for ours, theirs, row in zip(predicted, labels, counts, strict=True)
        ]
        return Scores({**summarize(counts), "count": len(labels)}, records)

    def init(self) -> Any:
        """Returns the state in which no stage is finished."""
        return {"step": np.zeros((), np.int32)}

    def abstract_state(self) -> None:
        """The shapes depend on what the stages find."""

    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        """Fits the next `steps` stages."""
        aligner = self.aligner(state)
        metrics: dict[str, float] = {}
        for stage in aligner.method.stages[len(aligner.weights) :][:steps]:
            aligner, figures = aligner.fit_next(self.scenes, self.config.seed)
            metrics |= {f"{stage}.{name}": float(value) for name, value in figures.items()}
        return {"step": np.asarray(state["step"] + steps, np.int32), **aligner.weights}, metrics

    def diagnose(self, state: Any) -> str | None:
        """Notices weights that are not finite."""
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
        return None if finite else "a stage's weights are NaN or infinite"

    def evaluate(self, state: Any) -> dict[str, float]:
        """Returns the metrics of the validation games, such as `fragment.f1`."""
        if not self._validation:
            return {}
        predicted = self.aligner(state).align_scenes(_labelled(self.scenes, self._validation))
        levels = score(self.corpus, predicted, self._validation, self._source.merge_identical)
        return {
            f"{level}.{k}": value for level, each in levels.items() for k, value in each.items()
        }

    def weights(self, state: Any) -> Any:
        """Returns all of `state`."""
        return state

    def aligner(self, state: Any) -> Aligner:
        """Returns the aligner that has the stages finished in `state`."""
        return dataclasses.replace(self._unfitted, weights=_stages(state))


def build_aligner(trained: Trained) -> Aligner:
    """Returns the aligner that a run fitted."""
    trained.require_system("alignment", "Use `groundlab predict` or `load_agent` for it.")
    stored = trained.assets["vocabulary"]
    vocabulary = Vocabulary(tuple(stored["words"]), tuple(map(tuple, stored["values"])))
    return Aligner(*_settings(trained.config), vocabulary, _stages(trained.weights))


def _settings(config: ConfigDict) -> tuple[Any, Window, Names]:
    method = build(METHODS[config.model.name], config, "model")
    if "splitpoints" in method.stages:
        load_parser(method.parser)  # Fail now if it is missing.
    return method, build(Window, config, "window"), build(Names, config, "names")


def _stages(state: Mapping[str, Any]) -> dict[str, Any]:
    return {stage: learned for stage, learned in state.items() if stage != "step"}


def _labelled(scenes: Sequence[Scene], labels: Sequence[Alignment]) -> list[Scene]:
    by_id = {str(scene.utterance.id): scene for scene in scenes}
    return [by_id[str(alignment.id)] for alignment in labels]
