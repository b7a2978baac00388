"""Puts names to what the joint aligner has learned."""

import collections
import itertools
import unicodedata
from typing import Any

import numpy as np
import scipy
from jaxtyping import Float

from alignment.methods.aligner import Aligner, TrellisTable
from alignment.methods.joint.encoding import LAGS
from alignment.methods.joint.lexicon import Lexicon
from alignment.methods.joint.model import JUMPS, Params
from alignment.methods.joint.quantities import ERRORS
from alignment.methods.joint.symbols import FIRST_WORD, Symbols
from alignment.preprocess.scenes import Scene

_FAINT = 0.05  # An event whose posterior is never this high gets no row.
_MOST_VALUES = 60  # Whose stems are listed. Those with the most evidence come first.


def describe_params(aligner: Aligner) -> dict[str, Any]:
    """Returns the weights of lags, values and jumps through the log, and each value's top words.

    A top word's figure is how many times likelier the value makes it.
    """
    learned, vocabulary = aligner.weights["trellis"], aligner.vocabulary
    known, params = Symbols(**learned["symbols"]), Params(**learned["tables"])
    totals = scipy.special.logsumexp(params.value_words, 1, known.unigram, keepdims=True)
    logs = params.value_words - totals
    ratios = np.zeros((vocabulary.value_count, vocabulary.word_count), np.float32)
    ratios[:, known.words[FIRST_WORD:]] = (np.exp(logs) * (logs > 0))[:, FIRST_WORD:]
    values = map(":".join, vocabulary.values)
    spans = (f"{a:+} to {b - 1:+}" if b - a > 1 else f"{a:+}" for a, b in itertools.pairwise(JUMPS))
    jumps = [f"under {JUMPS[0]:+}", *spans, f"{JUMPS[-1]:+} or more"]
    return {
        "lag": dict(zip(_bins(LAGS), np.exp(params.lag - params.lag.max()), strict=True)),
        "mention": dict(zip(values, np.exp(params.salience[1:]), strict=True)),
        "order": {
            "within": dict(zip(jumps, np.exp(params.jump_within), strict=True)),
            "between": dict(zip([*jumps, "none"], np.exp(params.jump_between), strict=True)),
        },
        "top_words": vocabulary.top_words(ratios),
    }


def describe_lexicon(aligner: Aligner) -> dict[str, Any]:
    """Returns the copied attributes, how far numbers stray, the stems, and the two-sided types."""
    learned = aligner.weights["trellis"]
    lexicon, stems = Lexicon.from_array(learned["lexicon"]), collections.defaultdict(list)
    for letters, value, _ in lexicon.stems:
        whole = "-" * (letters[0] != " ") + letters + "-" * (letters[-1] != " ")
        stems[value].append(unicodedata.normalize("NFC", whole.strip()))
    edges = np.append(ERRORS, np.inf)
    sided = itertools.compress(aligner.vocabulary.values, learned["sided"][1:])
    described = {
        "copied": ", ".join(dict.fromkeys(lexicon.copied)),
        "numbers": {
            attribute: f"within {edges[np.flatnonzero(odds)[-1]]:g}"
            for attribute, odds in lexicon.nearness.items()
        },
        "stems": {value: " / ".join(stems[value]) for value in [*stems][:_MOST_VALUES]},
        "two_sided": ", ".join(value for _, value in sided),
    }
    return {name: part for name, part in described.items() if part}


def tabulate_posterior(
    aligner: Aligner, scene: Scene, events: Float[np.ndarray, "T C"], splits: Float[np.ndarray, "T"]
) -> TrellisTable | None:
    """Returns a row for each likely event, and one for all the states that are no event."""
    if not (shown := np.flatnonzero(events.max(axis=0, initial=0) >= _FAINT)).size:
        return None
    nothing, matches = (1 - events.sum(axis=1)).clip(0), scene.matches
    best = np.maximum(nothing, events.max(axis=1))

    def cells(row: np.ndarray, roles: np.ndarray) -> list[dict[str, Any]]:
        return [
            {
                "score": round(float(posterior), 2),
                "attribute": scene.roles[likeness.argmax()] if likeness.max() > 0.5 else "",
                "path": "best" if posterior == highest else "",
            }
            for posterior, highest, likeness in zip(row, best, roles, strict=True)
        ]

    rows = [(scene.events[c], cells(events[:, c], matches[:, c])) for c in shown]
    last = None, cells(nothing, 0 * matches[:, 0])
    return TrellisTable([*rows, last], scipy.special.logit(splits[1:]).tolist())


def _bins(edges: np.ndarray) -> list[str]:
    inner = [f"{low:g} to {high:g}" for low, high in itertools.pairwise(edges)]
    return [f"under {edges[0]:g}", *inner, f"over {edges[-1]:g}"]
