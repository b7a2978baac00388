"""The programs that the time goes to, each with synthetic inputs of a real job's size."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import alignment
from alignment.inference.trellis import StayOrSwitch, Trellis
from alignment.methods import liang
from alignment.methods.joint import model as joint
from alignment.methods.joint.encoding import Packed
from alignment.methods.joint.splits import Splits
from alignment.methods.joint.symbols import Symbols
from alignment.methods.multires import exemplars
from alignment.methods.multires.fragments import diverse_paths
from alignment.methods.multires.pairs import feature_count, find_pairs
from alignment.preprocess.scenes import build_scenes
from alignment.preprocess.vocabulary import Vocabulary
from experiments.config import load_config
from experiments.systems.spatial.system import SpatialSystem
from spatial import train_epochs
from spatial.models.base import predict_values


class Program(NamedTuple):
    """A function to jit, its arguments, and how many steps its main loop takes, if it has one."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    steps: int = 1


def _spatial(name: str) -> SpatialSystem:
    return SpatialSystem(load_config(name, {"data.name": "generated", "data.maps": 224}))


def _epoch(name: str) -> Program:
    experiment = _spatial(name)
    learner, model, key, data = experiment.setup
    tokens = jax.numpy.pad(data.observations.tokens, ((0, 0), (0, 43)))[
        :, :43
    ]  # As in Puddle World.
    data = data._replace(observations=data.observations._replace(tokens=tokens))
    steps = getattr(learner, "updates_per_epoch", len(tokens) // learner.batch_size)
    args = (learner, key, experiment.abstract_state(), data)
    return Program(lambda own, *rest: train_epochs(own, model, *rest, 1), args, steps)


def _prediction() -> Program:
    _, model, _, data = (experiment := _spatial("puddle_planner")).setup
    args = (experiment.abstract_state().network.params, data.observations)
    return Program(functools.partial(predict_values, model), args)


@functools.cache
def _commentary() -> tuple[list[alignment.Scene], Vocabulary]:
    corpus, _ = alignment.simulate(games=6, minutes=45)
    return build_scenes(corpus, alignment.Joint.window), Vocabulary.from_corpus(corpus)


def _joint(function: Callable[..., Any]) -> Program:
    scenes, vocabulary = _commentary()
    symbols = Symbols.learn(scenes, vocabulary, "type")
    text, size = symbols.read(scenes, vocabulary), len(symbols.words)
    splits = Splits.learn(text, size).probabilities(text, learned=True)
    packed = Packed(scenes, vocabulary, symbols, text, splits)
    params = joint.prior_params(size, vocabulary.value_count, symbols.type_shares, 3, 0.0)
    return Program(function, (params, symbols, next(packed.batches(packed.peaks()))))


def _liang() -> Program:
    scenes, vocabulary = _commentary()
    encoder = liang.Encoder(vocabulary, "type", name_attributes=3)
    return Program(liang.e_step, (encoder.zeros(), next(encoder.batches(scenes))[1]))


def _viterbi() -> Program:
    nodes, edges = np.zeros((128, 16, 4), np.float32), np.zeros((128, 15), np.float32)
    trellis = Trellis(nodes, StayOrSwitch(edges, edges))
    return Program(lambda each: diverse_paths(each, 2, 0.1), (trellis,))


def _svms() -> Program:
    scenes, vocabulary = _commentary()
    pairs, size = find_pairs(scenes[:2000], vocabulary), feature_count(vocabulary, 3)
    fit = functools.partial(exemplars.solve, size=size, negatives=100, cost=100.0)
    return Program(fit, (jax.random.key(0), pairs))


PROGRAMS: dict[str, Callable[[], Program]] = {
    "reward_epoch": functools.partial(_epoch, "puddle_rl"),
    "supervised_epoch": functools.partial(_epoch, "puddle_supervised"),
    "planner_epoch": functools.partial(_epoch, "puddle_planner"),
    "prediction": _prediction,
    "joint_e_step": functools.partial(_joint, joint.e_step),
    "joint_decoding": functools.partial(_joint, joint.posteriors),
    "liang_e_step": _liang,
    "trellis": _viterbi,
    "exemplar_svms": _svms,
}
