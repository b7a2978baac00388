"""What an alignment config stands for: an aligner's settings, and a corpus as they see it."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from alignment import Aligner, Alignment, Corpus, Method, Names, Scene, Window, read_alignments
from alignment.corpus.attributes import normalize
from alignment.corpus.records import clock
from alignment.io.records import parse_alignment
from alignment.methods import METHODS
from alignment.methods.aligner import attribute_settings
from alignment.preprocess.candidates import describe_clock
from alignment.preprocess.scenes import build_scenes, offsets_of
from alignment.preprocess.vocabulary import Vocabulary
from experiments.datasets.corpora import CorpusSource, checksum
from experiments.errors import UsageError
from experiments.registry import Kind, build
from experiments.systems.alignment.splitting import load_as_stored, names_as_stored
from experiments.systems.base import Trained
from experiments.systems.spatial.components import ENCODER
from spatial import TextEncoder

METHOD = Kind("model.name", Method, METHODS, default="joint")
LABELS = "learned_labels"  # The asset in which a run keeps them.

_LOG = logging.getLogger(__name__)
_NOTABLE_OFFSET = 5.0


@dataclasses.dataclass(frozen=True)
class _Embed:
    """A text encoder as a function from phrases to the means of their words' vectors."""

    encoder: TextEncoder

    def __call__(self, phrases: Sequence[str]) -> np.ndarray:
        encoded = self.encoder.encode_words([phrase.split() or [phrase] for phrase in phrases])
        return np.stack([np.mean(vectors, axis=0) for vectors in encoded or ()])


class Settings(NamedTuple):
    """The first fields of an `Aligner`."""

    method: Method
    window: Window
    names: Names

    @classmethod
    def from_config(cls, config: ConfigDict) -> "Settings":
        """Attributes go by the names that the readers give them, however a file writes those."""
        settings = attribute_settings(METHOD.named_in(config))
        attributes: dict[str, Any] = {name: normalize(config.model[name]) for name in settings}
        names = build(Names, config, "names")
        names = dataclasses.replace(names, attributes=tuple(map(normalize, names.attributes)))
        if config.text.encoder != ENCODER.default:
            if "embed" not in getattr(METHOD.named_in(config), "__dataclass_fields__", {}):
                raise UsageError(f"The {config.model.name} method takes no text.encoder.")
            attributes["embed"] = _Embed(ENCODER.build(config))
        return cls(METHOD.build(config, **attributes), build(Window, config, "window"), names)

    def as_stored(self, assets: Mapping[str, Any]) -> "Settings":
        """Returns these settings, reading words as the run with those assets does."""
        names = names_as_stored(self.names, assets)
        by_words = self.window.by_words and names is self.names  # Else only names set its clock.
        return self._replace(
            names=names, window=dataclasses.replace(self.window, by_words=by_words)
        )


class AlignmentData:
    """A corpus and its scenes, with `labels` to learn from, and other `gold` to score against."""

    def __init__(
        self,
        source: CorpusSource,
        window: Window,
        names: Names,
        trained: Trained | None = None,
        is_own: bool = False,
    ) -> None:
        """With `trained`, the corpus must be that run's, and the labels are those it learned.

        It `is_own` where it is read again for a run that is resumed.
        """
        self.origin, self.source, self._names = (source, window, names), source, names
        self.corpus, gold = (
            load_corpus(trained) if trained else load_as_stored(source, names, is_own)
        )
        if source.start_from_gold and not gold:
            raise UsageError("data.start_from_gold needs labels. Give them as data.gold.")
        given = gold if source.start_from_gold else []
        if trained:
            self.labels = learned_labels(trained, self.corpus)
        else:
            self.labels = read_alignments(source.labels, self.corpus) if source.labels else []
        self.gold, self._trained = self.unseen(gold), trained
        self.scenes = build_scenes(self.corpus, window, names, given, self.labels)
        self.offsets = {describe_clock(k): offset for k, offset in offsets_of(self.scenes).items()}
        _LOG.info("%d utterances and %d events.", len(self.scenes), len(self.corpus.events))
        for period, offset in self.offsets.items():
            if abs(offset) >= _NOTABLE_OFFSET:
                side = "behind" if offset > 0 else "ahead of"
                _LOG.info("In %s, commentary runs %g s %s the log.", period, abs(offset), side)

    @functools.cached_property
    def checksums(self) -> dict[str, str]:
        """Of what fitting reads, and what it is scored against. `validation` is all the gold."""
        given = {"gold" if self.source.start_from_gold else "validation": checksum(self.gold)}
        given |= {"labels": checksum(self.labels)} if self.labels else {}
        return {"corpus": _corpus_checksum(self.corpus), **given}

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        """Of the games that are not held out."""
        return Vocabulary.from_corpus(self.source.for_fitting(self.corpus), self._names)

    def split(self, name: str) -> list[Alignment]:
        """Returns the gold of the `validation` or the `test` games, or `all`, if unchanged."""
        if self._trained:
            self._trained.require_unchanged(self.checksums, called="gold")
        return self.source.split(self.corpus, self.gold, name)

    def unseen(self, gold: Iterable[Alignment]) -> list[Alignment]:
        """Returns `gold` without the utterances that are labelled to learn from."""
        seen = {str(alignment.id) for alignment in self.labels}
        return [alignment for alignment in gold if str(alignment.id) not in seen]

    def fitting_scenes(self) -> list[Scene]:
        """Returns those of the games that are not held out."""
        return [s for s in self.scenes if s.utterance.game not in self.source.held_out_games]

    def align(self, aligner: Aligner, labels: Sequence[Alignment]) -> list[Alignment]:
        """Returns the alignment of each labelled utterance, reading only their periods."""
        ids = {str(alignment.id) for alignment in labels}
        clocks = {clock(s.utterance) for s in self.scenes if str(s.utterance.id) in ids}
        wanted = [scene for scene in self.scenes if clock(scene.utterance) in clocks]
        by_id = {str(alignment.id): alignment for alignment in aligner.align_scenes(wanted)}
        return [by_id[str(alignment.id)] for alignment in labels]


def load_corpus(trained: Trained) -> tuple[Corpus, list[Alignment]]:
    """Returns the corpus that a run was fitted on, if it is unchanged, and its gold."""
    names = names_as_stored(Names(), trained.assets)
    corpus, gold = load_as_stored(CorpusSource.from_config(trained.config), names, is_own=True)
    trained.require_unchanged({"corpus": _corpus_checksum(corpus)})
    return corpus, gold


def learned_labels(trained: Trained, corpus: Corpus) -> list[Alignment]:
    """Returns the labels that a run learned from, whatever has become of their file."""
    if LABELS in trained.assets:
        return [parse_alignment(label, 0, "") for label in trained.assets[LABELS]["labels"]]
    if "labels" not in trained.checksums:
        return []
    # Some runs of format 1 have only a checksum. New labels are added at the end of their file.
    labels = read_alignments(path := trained.config.data.labels, corpus)
    for count in range(len(labels), 0, -1):
        if checksum(labels[:count]) == trained.checksums["labels"]:
            return labels[:count]
    raise UsageError(
        f"This run kept no copy of its labels, and they have been edited in {path}. "
        "Restore that file, or fit again in a new workdir."
    )


def _corpus_checksum(corpus: Corpus) -> str:
    return checksum([*corpus.utterances, *corpus.events])
