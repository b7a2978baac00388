"""The RoboCup sportscasting corpus."""

from typing import Any, ClassVar

from alignment import (
    Alignment,
    Corpus,
    Joint,
    Liang,
    Multires,
    NearestName,
    Overlap,
    Prior,
    read_robocup,
)
from alignment.datasets.robocup import stitch
from experiments.datasets.fetching import MANIFESTS, RemoteFile, read_manifest
from experiments.datasets.published import Published

_UPSTREAM = "yakazimir/Stuttgart-Code/ac636f1742280c1bd8b801bfeb9497dcaf31ef6b/sportscasterCorpus"
_KOREAN = "jacobandreas/instructions/db989222ff1f2785594c008ec8da3a92b26e9678/data/robocup/data-kr"


def _tuned(max_events: int, share: float) -> dict[type, dict[str, Any]]:
    """The joint aligner keeps its own defaults. The baselines' were chosen on validation."""
    return {
        object: {"data.merge_identical": True, "window.before": 5.0, "window.after": 0.0},
        Joint: {"window.before": Joint.window.before, "window.after": Joint.window.after},
        Prior: {"model.max_events": max_events, "model.threshold": 0.6},
        Liang: {"model.max_events": max_events, "model.iterations": 15, "model.min_posterior": 0.7},
        NearestName: {"model.max_events": max_events},
        Overlap: {"model.share": share},
    }


class RoboCup(Published):
    """Chen and Mooney (2008), with commentary and labels by people. No licence stated."""

    folder = "robocup"
    validation = ("2001",)
    tuned: ClassVar = _tuned(max_events=1, share=0.9) | {Multires: {"model.clause_affinity": -1.0}}

    def files(self) -> list[RemoteFile]:
        return read_manifest(MANIFESTS / "robocup.sha256", _UPSTREAM)

    def load_corpus(self) -> tuple[Corpus, list[Alignment]]:
        return read_robocup(self.source())


class Stitched(RoboCup):
    """RoboCup, with up to three comments joined into an utterance."""

    tuned: ClassVar = _tuned(max_events=3, share=0.5)

    def load_corpus(self) -> tuple[Corpus, list[Alignment]]:
        return stitch(*super().load_corpus())


class Korean(RoboCup):
    """Chen, Kim and Mooney (2010): RoboCup in Korean, with labels by people. No licence stated."""

    folder = "robocup_korean"

    def files(self) -> list[RemoteFile]:
        return read_manifest(MANIFESTS / "robocup_korean.sha256", _KOREAN)

    def load_corpus(self) -> tuple[Corpus, list[Alignment]]:
        return read_robocup(self.source(), "korean")
