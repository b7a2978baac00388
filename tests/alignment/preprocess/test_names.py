import dataclasses

import numpy as np
import pytest

from alignment import Corpus, Joint, Window, find_offsets
from alignment.preprocess.scenes import build_scenes
from tests.alignment.builders import event, said

SQUAD = ["Nathaniel Clyne", "Christian Benteke", "Sergio Agüero", "Kurt Zouma", "pink1", "pink10"]


def heard(scene):
    words = zip(scene.words, scene.likeness, scene.is_name, strict=True)
    return {word.form: scene.roster[row.argmax()] for word, row, is_name in words if is_name}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Here is Klein", {"klein": "Nathaniel Clyne"}),
        ("It was Aguero's shot", {"aguero": "Sergio Agüero"}),
        ("Up to Ben Teke", {"ben": "Christian Benteke", "teke": "Christian Benteke"}),
        ("Now Pink10", {"pink10": "pink10"}),
        ("They decline to see Rodgers in 北京", {}),
    ],
)
def test_names_are_heard_as_they_are_transcribed(text, expected):
    events = [event(number, player=name) for number, name in enumerate(SQUAD)]
    (scene,) = build_scenes(Corpus([said(text)], events), names=Joint.names)
    assert heard(scene) == expected


def match(nickname):
    rng = np.random.default_rng(0)
    players = [f"{stem}son" for stem in "Ab Cliv Dorg Eft Gump Hox Jyl Kwi Lurb".split()] + [
        "Zouma"
    ]
    events = [event(n, 8 * n + rng.uniform(0, 4), player=rng.choice(players)) for n in range(200)]
    texts = [f"Here is {e.attributes['player'][0]}".replace("Zouma", nickname) for e in events]
    utterances = [said(text, e.time, id=e.id) for text, e in zip(texts, events, strict=True)]
    utterances += [said("Here is Wenger", 80 * n + 3, id=f"chat {n}") for n in range(20)]
    return Corpus(utterances, events)


@pytest.mark.parametrize(("matching", "expected"), [("sound", None), ("timing", "Zouma")])
def test_a_nickname_is_found_by_when_it_is_said(matching, expected):
    names = dataclasses.replace(Joint.names, matching=matching)
    found = {k: v for s in build_scenes(match("Happy"), names=names) for k, v in heard(s).items()}
    assert found.get("happy") == expected
    assert "wenger" not in found


@pytest.mark.parametrize("shift", [0, 70, -33.5])
def test_each_periods_offset_is_found(shift):
    corpus = match("Zouma")
    second = [
        dataclasses.replace(u, id=f"2/{u.id}", period="2", start=u.start + shift, end=u.end + shift)
        for u in corpus.utterances
    ]
    events = [*corpus.events, *(dataclasses.replace(e, period="2") for e in corpus.events)]
    offsets = find_offsets(Corpus([*corpus.utterances, *second], events))
    assert offsets == {("", ""): 0, ("", "2"): shift}


def test_a_few_chance_matches_do_not_move_the_clock():
    events = [event(n, 50 * n, player=name) for n, name in enumerate(["Moss", "Ade", "Moss"])]
    corpus = Corpus([said("Ade", 0)], events)
    assert find_offsets(corpus, Window(max_offset=120)) == {("", ""): 0}


def test_matches_under_the_least_probability_are_dropped():
    events = [event(number, player=name) for number, name in enumerate(SQUAD)]
    corpus = Corpus([said("Here is Zimmer, and now Benteke")], events)
    soft, firm = (
        build_scenes(corpus, names=dataclasses.replace(Joint.names, min_probability=least))[0]
        for least in (0.0, 0.5)
    )
    assert ((soft.likeness > 0) & (soft.likeness < 0.5)).any()
    np.testing.assert_array_equal(firm.likeness, np.where(soft.likeness < 0.5, 0, soft.likeness))
