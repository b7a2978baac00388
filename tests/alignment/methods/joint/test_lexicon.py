"""What the joint aligner learns that words mean. All the text is synthetic."""

import dataclasses
import random

import numpy as np
import pytest

from alignment import (
    Alignment,
    Commentator,
    Corpus,
    Event,
    Fragment,
    Joint,
    Utterance,
    Window,
    find_offsets,
    fit,
    score,
    simulate_forecasts,
)
from alignment.methods.joint.confidence import fit_coverage, with_coverage
from alignment.methods.joint.cooccurrence import Cooccurrence
from alignment.methods.joint.lexicon import Lexicon
from alignment.methods.joint.sides import find_sided_types, with_both_sides
from alignment.preprocess.scenes import build_scenes
from alignment.preprocess.vocabulary import Vocabulary
from tests.alignment.builders import event, said

PEOPLE = {"red1": "빨강1", "red11": "빨강11", "red2": "빨강2", "blue1": "파랑1", "blue2": "파랑2"}
UNSPACED = {"red1": "紅一", "red11": "紅十一", "red2": "紅二", "blue1": "藍一", "blue2": "藍二"}


def match(called=PEOPLE, wording="{}{} 찹니다", late=1.0, count=200, role="player"):
    """Each comment names who kicked, in words that are nothing like the log's, with a particle."""
    draws, utterances, events = random.Random(0), [], []
    for number in range(count):
        who, time = draws.choice([*called]), 12 * number + draws.uniform(0, 6)
        events.append(event(number, time, type="kick", **{role: who}))
        text = wording.format(called[who], draws.choice("가는도만을의"))
        utterances.append(said(text, time + late, time + late, id=number))
    return Corpus(utterances, events)


def learn(corpus, labels=()):
    scenes = build_scenes(corpus, Joint.window, Joint.names, labels=labels)
    vocabulary = Vocabulary.from_corpus(corpus, Joint.names)
    lexicon = Lexicon.learn(scenes, Cooccurrence.from_scenes(scenes), vocabulary, "type")
    return Lexicon.from_array(lexicon.to_array())


def named(lexicon, text, logged):
    """Returns each word of a new text that names something, with that."""
    corpus = Corpus([said(text)], [event(k, **fields) for k, fields in enumerate(logged)])
    (scene,) = lexicon.read(build_scenes(corpus, Joint.window, Joint.names)).scenes
    return [
        (text[word.start : word.end], scene.roster[likeness.argmax()])
        for word, likeness in zip(scene.words, scene.likeness, strict=True)
        if likeness.sum() > 0.5
    ]


SQUAD = [{"player": name} for name in PEOPLE]


def test_a_name_is_learned_below_the_word_and_apart_from_a_longer_one():
    found = named(learn(match()), "빨강11에게서 빨강1에게 찹니다", SQUAD)
    assert found == [("빨강11에게서", "red11"), ("빨강1에게", "red1")]


def test_a_name_is_learned_in_text_with_no_spaces():
    found = dict(named(learn(match(UNSPACED, "現在{}踢球")), "現在藍二踢球", SQUAD))
    assert found == {"藍": "blue2", "二": "blue2"}


def test_text_that_has_nothing_to_do_with_the_log_teaches_no_name():
    corpus = match()
    texts = random.Random(1).sample([u.text for u in corpus.utterances], len(corpus.utterances))
    shuffled = [
        dataclasses.replace(u, text=t) for u, t in zip(corpus.utterances, texts, strict=True)
    ]
    assert learn(Corpus(shuffled, corpus.events)).stems == []


def test_a_text_with_no_words_has_an_empty_lexicon():
    assert learn(Corpus([said("?!")], [event(player="Jo", speed=3)])) == ([], "", {}, [])


def test_labels_teach_a_name_that_timing_cannot():
    corpus = match(count=60)
    crowd = [event(f"{e.id}{n}", e.time, player=n) for e in corpus.events for n in PEOPLE]
    labels = [
        Alignment(u.id, (Fragment(0, len(u.text), (f"{e.id}{e.attributes['player'][0]}",)),))
        for u, e in zip(corpus.utterances, corpus.events, strict=True)
    ]
    crowded = Corpus(corpus.utterances, crowd)
    assert named(learn(crowded), "파랑2가", SQUAD) == []
    assert named(learn(crowded, labels), "파랑2가", SQUAD) == [("파랑2가", "blue2")]


def test_a_clock_is_set_by_words_that_look_like_no_name():
    corpus = match(late=70)
    assert [*find_offsets(corpus, Joint.window).values()] == [70]
    assert [*find_offsets(corpus, Window(max_offset=120)).values()] == [0]


@pytest.fixture(scope="module")
def forecaster():
    return fit(Joint(), simulate_forecasts(days=250)[0])


def test_paraphrases_and_inexact_numbers_align_with_no_clock(forecaster):
    corpus, gold = simulate_forecasts(seed=1, days=250)
    assert score(corpus, forecaster.align(corpus), gold)["utterance"]["f1"] > 0.95
    learned = forecaster.explain()
    assert "umbrella" in learned["top_words"]["level:heavy"]
    assert learned["numbers"] == {"value": "within 2.5"}


def test_commentary_fills_in_a_copied_value(forecaster):
    wind = Event(0, attributes={"type": "wind", "value": 1234})
    assert "1234" in Commentator.from_aligner(forecaster).describe(wind)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("highs of seventeen", [("seventeen", "17")]),
        ("highs of about 16", [("16", "17")]),
        ("gusts of forty-one", [("forty", "40"), ("one", "40")]),
        ("gusts of 29", []),
    ],
)
def test_a_number_names_the_value_that_it_is_near(forecaster, text, found):
    lexicon = Lexicon.from_array(forecaster.weights["trellis"]["lexicon"])
    assert named(lexicon, text, [{"value": "17"}, {"value": "40"}]) == found


def test_a_rare_form_is_read_as_its_stems_commonest_word():
    draws, utterances, events = random.Random(0), [], []
    for day in range(90):
        sky, word = draws.choice([("wet", "sade"), ("dry", "pouta"), ("fog", "sumu")])
        utterances.append(Utterance(day, word + draws.choice(["", "", "ssa", "lla"]), game=day))
        events.append(Event(day, attributes={"sky": sky}, game=day))
    new = build_scenes(Corpus([Utterance(0, "poutaisena")], [Event(0, attributes={"sky": "dry"})]))
    (scene,) = learn(Corpus(utterances, events)).read(new).scenes
    assert scene.words == (("pouta", 0, 10),)


def test_the_two_sides_of_a_foul_share_their_posterior_and_a_chance_pair_does_not():
    events = [event("stray", 1, type="pass", player="Cy"), event("run", 1, type="run", player="Di")]
    for n in range(1, 13):
        events += [
            event(f"by{n}", 3 * n, type="foul", player="Al"),
            event(f"on{n}", 3 * n, type="fouled", player="Bo"),
            event(f"pass{n}", 3 * n + 1, type="pass", player="Bo"),
        ]
    corpus = Corpus([said("a push", 30, 31)], events)
    (scene,), vocabulary = build_scenes(corpus, Window(45, 12)), Vocabulary.from_corpus(corpus)
    sided = find_sided_types([scene], vocabulary, "type")
    assert [vocabulary.values[k - 1][1] for k in np.flatnonzero(sided)] == ["foul", "fouled"]
    posterior = np.pad([[0.3, 0, 0.6, 0.1]], [(0, 0), (0, len(events) - 4)])
    linked = with_both_sides(scene, posterior, sided, vocabulary)
    assert linked[0, :5].tolist() == [0.3, 0, 0.6, 0.6, 0]


def test_only_a_text_that_tells_of_most_records_raises_their_odds():
    assert with_coverage(np.array([0.1]), 0.9) == pytest.approx(0.5)
    assert with_coverage(np.array([0.1]), 0.3) == pytest.approx(0.1)
    assert fit_coverage(np.repeat([1.0, 0.0], [800, 180])) == pytest.approx(0.8)
