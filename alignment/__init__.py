"""Grounding commentary in an event log, from timestamps and name matching.

After Koncel-Kedziorski, Hajishirzi and Farhadi, "Multi-Resolution Language Grounding with Weak
Supervision", EMNLP 2014. The public names are those in `__all__`.
"""

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Event, Fragment, Utterance
from alignment.datasets.forecasts import simulate_forecasts
from alignment.datasets.hockey import read_hockey
from alignment.datasets.robocup import read_robocup
from alignment.datasets.simulated import simulate
from alignment.datasets.webnlg import read_webnlg
from alignment.errors import InputError
from alignment.evaluation.metrics import score
from alignment.evaluation.page import render_page
from alignment.inference.chain import Path
from alignment.inference.edges import Factored
from alignment.inference.svm import SparseMatrix, fit_small_svms, fit_sparse_svms
from alignment.inference.trellis import (
    StayOrSwitch,
    Trellis,
    best_path,
    best_paths,
    log_partition,
    marginals,
)
from alignment.io.echoes import read_echoes
from alignment.io.feeds import read_feed
from alignment.io.gameclock import GameClock
from alignment.io.labels import read_alignments
from alignment.io.readers import format_records, read_events, read_utterances
from alignment.methods.aligner import Aligner, Method, fit
from alignment.methods.joint.commentary import Commentator
from alignment.methods.joint.method import Joint
from alignment.methods.liang import Liang
from alignment.methods.multires.pipeline import Multires
from alignment.methods.multires.prior import Prior
from alignment.methods.nearest import NearestName
from alignment.methods.overlap import Overlap
from alignment.preprocess.candidates import Window, find_candidates
from alignment.preprocess.names import Names
from alignment.preprocess.scenes import Scene, find_offsets

__all__ = [
    "Aligner",
    "Alignment",
    "Commentator",
    "Corpus",
    "Event",
    "Factored",
    "Fragment",
    "GameClock",
    "InputError",
    "Joint",
    "Liang",
    "Method",
    "Multires",
    "Names",
    "NearestName",
    "Overlap",
    "Path",
    "Prior",
    "Scene",
    "SparseMatrix",
    "StayOrSwitch",
    "Trellis",
    "Utterance",
    "Window",
    "best_path",
    "best_paths",
    "find_candidates",
    "find_offsets",
    "fit",
    "fit_small_svms",
    "fit_sparse_svms",
    "format_records",
    "log_partition",
    "marginals",
    "read_alignments",
    "read_echoes",
    "read_events",
    "read_feed",
    "read_hockey",
    "read_robocup",
    "read_utterances",
    "read_webnlg",
    "render_page",
    "score",
    "simulate",
    "simulate_forecasts",
]
