"""Puts names to what the joint aligner has learned."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from alignment.methods.joint.encoding import LAGS
from alignment.methods.joint.lexicon import FIRST_WORD, Lexicon
from alignment.methods.joint.model import STEPS, Tables
from alignment.preprocess.vocabulary import Vocabulary


def describe_tables(learned: Mapping[str, Any], vocabulary: Vocabulary, top: int) -> dict[str, Any]:
    """Returns the weights of lags, values and steps through the log, and each value's top words.

    A top word's figure is how many times likelier the value makes it.
    """
    lexicon, tables = Lexicon(**learned["lexicon"]), Tables(**learned["tables"])
    values = [":".join(pair) for pair in vocabulary.values]
    words = [vocabulary.words[index - 1] for index in lexicon.words[FIRST_WORD:]]
    logs = tables.words - scipy.special.logsumexp(tables.words, 1, lexicon.usual, keepdims=True)
    spans = (f"{a:+} to {b - 1:+}" if b - a > 1 else f"{a:+}" for a, b in itertools.pairwise(STEPS))
    steps = [f"under {STEPS[0]:+}", *spans, f"{STEPS[-1]:+} or more"]
    return {
        "lag": dict(zip(_bins(LAGS), np.exp(tables.lag - tables.lag.max()), strict=True)),
        "mention": dict(zip(values, np.exp(tables.mentions[1:]), strict=True)),
        "order": {
            "within": dict(zip(steps, np.exp(tables.within), strict=True)),
            "between": dict(zip([*steps, "none"], np.exp(tables.between), strict=True)),
        },
        "top_words": {
            value: {
                words[i]: np.exp(row[i])
                for i in np.argsort(-row, kind="stable")[:top]
                if row[i] > 0
            }
            for value, row in zip(values, logs[1:, FIRST_WORD:], strict=True)
        },
    }


def _bins(edges: np.ndarray) -> list[str]:
    inner = [f"{low:g} to {high:g}" for low, high in itertools.pairwise(edges)]
    return [f"under {edges[0]:g}", *inner, f"over {edges[-1]:g}"]
