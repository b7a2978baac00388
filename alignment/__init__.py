"""Grounding commentary in an event log, from timestamps alone.

After Koncel-Kedziorski, Hajishirzi and Farhadi, "Multi-Resolution Language Grounding with Weak
Supervision", EMNLP 2014. The public names are those in `__all__`.
"""

from alignment.aligner import Aligner, fit
from alignment.baselines.liang import Liang
from alignment.baselines.nearest import NearestName
from alignment.candidates import Window, find_candidates
from alignment.corpus import Alignment, Corpus, Event, Fragment, Utterance
from alignment.data.echoes import read_echoes
from alignment.data.feeds import read_feed
from alignment.data.readers import format_records, read_alignments, read_events, read_utterances
from alignment.data.robocup import read_robocup
from alignment.data.simulated import simulate
from alignment.errors import InputError
from alignment.joint.commentary import Commentator
from alignment.joint.method import Joint
from alignment.metrics import score
from alignment.multires.pipeline import Multires
from alignment.multires.prior import Prior
from alignment.page import render_page
from alignment.scenes import Names, find_offsets
from alignment.svm import SparseMatrix, fit_small_svms, fit_sparse_svms
from alignment.trellis import (
    Factored,
    Path,
    StayOrSwitch,
    Trellis,
    best_path,
    best_paths,
    log_partition,
    marginals,
)

__all__ = [
    "Aligner",
    "Alignment",
    "Commentator",
    "Corpus",
    "Event",
    "Factored",
    "Fragment",
    "InputError",
    "Joint",
    "Liang",
    "Multires",
    "Names",
    "NearestName",
    "Path",
    "Prior",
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
    "read_robocup",
    "read_utterances",
    "render_page",
    "score",
    "simulate",
]
