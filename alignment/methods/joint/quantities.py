"""Learns how far a number that is said strays from the one that is logged (Eq. 12)."""

import collections
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import scipy
from jaxtyping import Float, Int

from alignment.corpus.records import by_clock
from alignment.methods.joint.cooccurrence import attention
from alignment.preprocess.copies import LEAST_RATIO
from alignment.preprocess.numbers import parse_number, read_numbers
from alignment.preprocess.scenes import Scene

ERRORS = np.append(0, np.outer(10.0 ** np.arange(-3, 9), [1, 2.5, 5]))
"""The upper edges of the bins of error. One more bin has the rest."""

_CONVINCING = 8.0  # The log likelihood ratio from which an attribute's numbers count as said.
_SAMPLE = 1_000  # Numbers that are paired at random, for the errors of chance.
_UNRELATED = 0.1  # The odds that a number near a logged one means none.

Nearness = Mapping[str, Sequence[float]]
"""For each attribute and bin of error, the odds that a number is a mention and not chance."""


def learn_nearness(scenes: Sequence[Scene], attributes: Collection[str], language: str) -> Nearness:
    """Returns the odds for those of `attributes` whose numbers are said, exactly or not."""
    pairs = collections.defaultdict[str, list[tuple[float, float, float]]](list)
    for scene in scenes:
        said, weights = read_numbers(scene.utterance.text, scene.words, language), attention(scene)
        for word in np.flatnonzero(np.isfinite(said) & (np.diff(said, prepend=np.nan) != 0)):
            for candidate in np.flatnonzero(weights[word]):
                weight = weights[word, candidate] / weights[word].max()
                for attribute in attributes:
                    values = scene.events[candidate].attributes.get(attribute, ())
                    pairs[attribute] += [(said[word], parse_number(v), weight) for v in values]
    fitted = {name: _odds(*np.transpose(rows)) for name, rows in sorted(pairs.items()) if rows}
    return {attribute: odds.tolist() for attribute, odds in fitted.items() if odds.any()}


def with_numbers(scenes: Sequence[Scene], nearness: Nearness, language: str) -> list[Scene]:
    """Returns the scenes, with each number that is said matched to the values near it."""
    found = list(scenes)
    roles = {role: nearness[name] for role, name in enumerate(scenes[0].roles) if name in nearness}
    for members in by_clock([scene.utterance for scene in scenes]).values() if roles else ():
        logged = np.array([*map(parse_number, scenes[members[0]].roster)])
        ids = np.concatenate([scenes[index].name_ids for index in members])
        odds = np.zeros((len(logged), len(ERRORS) + 1))
        for role, by_error in roles.items():
            np.maximum.at(odds, np.unique(ids[:, role]), by_error)
        columns = np.flatnonzero(odds.any(axis=1) & np.isfinite(logged))
        for index in members if len(columns) else ():
            scene = scenes[index]
            said = read_numbers(scene.utterance.text, scene.words, language)
            rows, likeness = np.flatnonzero(np.isfinite(said)), scene.likeness.copy()
            likeness[np.ix_(rows, columns)] = 0
            near = odds[columns, _bins(said[rows, None], logged[columns])]
            unmatched = (1 - likeness[rows].sum(axis=1, keepdims=True)).clip(0)
            near *= unmatched / (near.sum(axis=1, keepdims=True) + _UNRELATED)
            likeness[np.ix_(rows, columns)] = near
            found[index] = scene._replace(likeness=likeness)
    return found


def _odds(
    said: Float[np.ndarray, " N"], logged: Float[np.ndarray, " N"], weights: Float[np.ndarray, " N"]
) -> Float[np.ndarray, " bins"]:
    """Compares the errors of these pairs with those of any said number and any logged one."""
    observed = np.bincount(_bins(said, logged), weights, len(ERRORS) + 1) + 1e-9
    said, logged, weights = (x[:: 1 + len(x) // _SAMPLE] for x in (said, logged, weights))
    errors, products = _bins(said[:, None], logged), np.outer(weights, weights)
    chance = np.bincount(errors.ravel(), products.ravel(), len(observed))
    chance = chance * observed.sum() / chance.sum() + 1e-9
    ratios = scipy.optimize.isotonic_regression(observed / chance, weights=chance, increasing=False)
    odds = np.where(ratios.x > LEAST_RATIO, ratios.x - 1, 0).round(3)
    return odds * (np.sum(observed * np.log1p(odds) - chance * odds) > _CONVINCING)


def _bins(said: np.ndarray, logged: np.ndarray) -> Int[np.ndarray, "..."]:
    return ERRORS.searchsorted(np.abs(said - logged).round(9))
