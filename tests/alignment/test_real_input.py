import dataclasses
import random

import pytest

from alignment import Corpus, Event, InputError, Joint, NearestName, Utterance, Window, fit, score
from alignment.evaluation.diagnosis import find_gaps
from alignment.preprocess.scenes import build_scenes


@pytest.mark.parametrize("before", ["", "⚽😀 ", "“Ça” ", "e\u0301 ", "гол 进球 ", "İß "])
def test_offsets_count_the_characters_of_the_text_as_given(before):
    text = f"{before}Özil crosses, 👏 Дзюба heads"
    events = [Event(n, 1.0, 1.0, {"player": (name,)}) for n, name in enumerate(["Ozil", "Дзюба"])]
    corpus = Corpus([Utterance(0, text, 1.0, 2.0)], events)
    (found,) = fit(NearestName(), corpus).align(corpus)
    assert [text[f.start : f.end] for f in found.fragments] == ["Özil crosses", "Дзюба heads"]


@pytest.mark.slow
def test_the_order_of_the_utterances_changes_nothing(simulated):
    corpus, _ = simulated
    rows = random.Random(0).sample(corpus.utterances, len(corpus.utterances))
    found = [set(fit(Joint(), each).align(each)) for each in (corpus, Corpus(rows, corpus.events))]
    assert found[0] == found[1]


@pytest.mark.slow
def test_minute_stamps_still_find_most_events(simulated):
    corpus, gold = simulated
    minutes = ((said, 60 * (said.start // 60)) for said in corpus.utterances)
    stamped = [dataclasses.replace(said, start=at - 60, end=at + 60) for said, at in minutes]
    corpus = Corpus(stamped, corpus.events)
    assert score(corpus, fit(Joint(), corpus).align(corpus), gold)["utterance"]["f1"] > 0.6


@pytest.mark.parametrize(
    ("utterances", "words", "events", "cause"),
    [
        (1, 1001, 1, "over the limit of 1000 words"),
        (1, 1, 1001, "1001 events are near it, and the limit is 1000"),
        (201, 1000, 1000, "201,000,000 pairs of a word and a candidate"),
    ],
)
def test_a_corpus_past_a_limit_is_refused(utterances, words, events, cause):
    said = [Utterance(n, "a " * words, 0.0, 0.0) for n in range(utterances)]
    corpus = Corpus(said, [Event(n, 0.0, 0.0, {}) for n in range(events)])
    with pytest.raises(InputError, match=cause):
        fit(NearestName(), corpus)


@pytest.mark.parametrize(
    ("start", "advice"), [(1000, "lower window.before"), (None, 'finer "game"')]
)
def test_the_advice_on_too_many_candidates_works(start, advice):
    def corpus(games):
        times = [start and 999 + n / 1001 for n in range(1001)]
        events = [Event(n, time, game=str(n % games)) for n, time in enumerate(times)]
        return Corpus([Utterance(0, "a", start, game="0")], events)

    with pytest.raises(InputError, match=advice):
        build_scenes(corpus(1))
    (scene,) = build_scenes(corpus(1), Window(0.5, 0)) if start else build_scenes(corpus(2))
    assert 490 < len(scene.events) < 510


def test_what_the_alignments_leave_out_is_named(simulated):
    corpus, gold = simulated
    scenes, passes = (
        build_scenes(corpus),
        {e.id for e in corpus.events if "pass" in e.attributes["type"]},
    )
    assert find_gaps(scenes, gold) == []
    no_passes = [
        a._replace(fragments=[f for f in a.fragments if f.events[0] not in passes]) for a in gold
    ]
    assert find_gaps(scenes, no_passes) == ["No event of these types was aligned: pass."]
    few = [a if at % 9 == 0 else a._replace(fragments=()) for at, a in enumerate(gold)]
    assert find_gaps(scenes, few)[0] == "Most of the text is taken to speak of no event."
