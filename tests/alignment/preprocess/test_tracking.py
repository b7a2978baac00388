import dataclasses

import numpy as np

from alignment import Corpus, Joint, Utterance
from alignment.preprocess.offsets import Activity
from alignment.preprocess.scenes import build_scenes
from tests.alignment.builders import event

PLAYERS = "Moss Bello Dunai Varga Okoro Teles Ferrin Aldana Quist Huxley".split()


def match():
    """Synthetic: someone has the ball every five seconds, and is named at once."""
    names = np.random.default_rng(0).choice(PLAYERS, 400)
    logged = [event(n, 5 * n, player=str(name)) for n, name in enumerate(names)]
    return [
        Utterance(n, f"{name} has it", 5 * n, 5 * n + 1) for n, name in enumerate(names)
    ], logged


def test_a_clock_that_jumps_within_a_period_is_followed():
    said, logged = match()
    late = [dataclasses.replace(u, start=u.start + 40, end=u.end + 40) for u in said[200:]]
    offsets = [s.offset for s in build_scenes(Corpus(said[:200] + late, logged), Joint.window)]
    np.testing.assert_allclose(offsets[:195] + offsets[205:], [0] * 195 + [40] * 195, atol=1.5)


def test_a_clock_that_drifts_is_followed():
    said, logged = match()
    slow = [dataclasses.replace(u, start=1.01 * u.start, end=1.01 * u.end) for u in said]
    offsets = [s.offset for s in build_scenes(Corpus(slow, logged), Joint.window)]
    np.testing.assert_allclose(offsets, [0.01 * u.start for u in said], atol=3)


def test_the_order_of_stamped_lines_gives_their_times():
    said, logged = match()
    stamped = [
        dataclasses.replace(u, start=u.start // 60 * 60 - 60, end=u.start // 60 * 60 + 60)
        for u in said
    ]
    scenes = build_scenes(Corpus(stamped, logged), Joint.window)
    assert (
        np.median([abs(s.utterance.start - u.start) for s, u in zip(scenes, said, strict=True)])
        <= 1
    )


def test_evidence_counts_the_events_within_each_reach():
    activity = Activity(np.array([10.0, 12.0, 50.0]), np.array([[0], [0], [1]]))
    said = np.array([0, 5.5, 5.6, 11, 11.5, 16.5, 16.6])
    reaches = [1, 2, 3, 4.5]
    rates = [[sum(t - r <= e < t + r for e in (10, 12)) / (2 * r) for r in reaches] for t in said]
    expected = np.log(0.5 + 0.5 * np.mean(rates, axis=1) / (5 / 49))
    np.testing.assert_allclose(activity.evidence(0, said), expected, atol=1e-6)
