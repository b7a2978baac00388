import dataclasses

import numpy as np
import pytest

from alignment import (
    Alignment,
    Commentator,
    Corpus,
    Fragment,
    InputError,
    Joint,
    NearestName,
    fit,
    render_page,
    score,
    simulate,
)
from tests.alignment.builders import event, said, spans


@pytest.fixture(scope="module")
def fitted(simulated):
    return fit(Joint(), simulated[0])


@pytest.fixture(scope="module")
def new_game():
    return simulate(seed=1, games=1, minutes=15)


def test_a_game_with_new_players_is_aligned_and_its_asides_are_not(fitted, new_game):
    corpus, gold = new_game
    predicted = fitted.align(corpus)
    levels = score(corpus, predicted, gold)
    assert levels["utterance"]["f1"] > 0.95
    assert levels["fragment"]["f1"] > 0.9
    asides = [ours for ours, theirs in zip(predicted, gold, strict=True) if not theirs.fragments]
    assert np.mean([not each.fragments for each in asides]) > 0.95


def test_commentary_on_another_clock_aligns_the_same(fitted, new_game):
    corpus = new_game[0]
    late = [dataclasses.replace(u, start=u.start + 70, end=u.end + 70) for u in corpus.utterances]
    events = [each.events for each in fitted.align(Corpus(late, corpus.events))]
    assert events == [each.events for each in fitted.align(corpus)]


def test_the_threshold_keeps_the_fragments_that_are_confident_enough(fitted, new_game):
    def fragments(threshold):
        aligner = dataclasses.replace(fitted, method=Joint(threshold=threshold))
        return {(each.id, f) for each in aligner.align(new_game[0]) for f in each.fragments}

    loose, strict = fragments(0.01), fragments(0.99)
    assert 0 < len(strict) < len(loose)
    assert strict == {each for each in loose if each[1].confidence >= 0.99}


def test_it_learns_words_remarkableness_and_order(fitted):
    learned = fitted.explain()
    assert "wide" in learned["top_words"]["outcome:wide"]
    assert learned["mention"]["type:shot"] > learned["mention"]["type:pass"]
    assert learned["order"]["within"]["+1"] > 2 * learned["order"]["within"]["-1"]
    assert learned["order"]["between"]["+1"] > 1.5 * learned["order"]["between"]["+0"]


def test_odd_utterances_align_and_their_page_keeps_text_as_text(fitted):
    attack = '"><script>alert(1)</script>'
    utterances = [said("", id=0), said("?! 🎉", id=1), said("Moss", 500, id=2)]
    utterances.append(said(f"Moss clears, {attack}", id=attack))
    corpus = Corpus(utterances, [event(type="clearance", player="Jo Moss", **{attack: attack})])
    assert [each.events for each in fitted.align(corpus)] == [(), (), (), ("e",)]
    page = render_page(fitted, corpus, trellis=True)
    assert "<script" not in page
    assert 'data-events="1">Moss clears' in page
    assert "no event</th>" in page


def test_a_few_lines_are_enough_to_align_by_name():
    text = "Moss crosses and Ade heads wide."
    utterances = [said(text, 375, 377), said("What a lovely day.", 380, 382, id="aside")]
    events = [
        event("cross", 374.4, type="pass", player="Jo Moss"),
        event("header", 376, type="shot", player="Bo Ade"),
        event("kick", 381, type="pass", player="Kim"),
    ]
    corpus = Corpus(utterances, events)
    told, aside = fit(Joint(), corpus).align(corpus)
    (first, cross), (second, header) = spans(text, told)
    assert (cross, header) == ("cross", "header")
    assert first.startswith("Moss crosses")
    assert second.endswith("Ade heads wide")
    assert not aside.fragments


def kitchen():
    """A synthetic cookery show in Spanish, told 30 s late, which often leaves the cook unnamed."""
    rng = np.random.default_rng(0)
    cooks = ["Ana", "Bilal", "Chen", "Dara", "Émeka", "Flor", "Gil", "Hugo"]
    steps = {"cut": "corta la cebolla", "heat": "fríe el ajo", "burn": "quema la salsa"}
    asides = ["qué buen día hace hoy", "{} nació en un pueblo pequeño", "volvemos tras la pausa"]
    utterances, events, gold = [], [], []
    for number in range(400):
        cook, step = rng.choice(cooks), rng.choice([*steps])
        events.append(event(number, 15 * number + rng.uniform(0, 5), action=step, cook=cook))
        text = f"{cook if rng.random() < 0.7 else 'ahora'} {steps[step]}"
        fragments = (Fragment(0, len(text), (number,)),)
        if rng.random() < 0.4:
            text, fragments = rng.choice(asides).format(rng.choice(cooks)), ()
        utterances.append(said(text, events[-1].time + 30 + rng.uniform(0, 1), id=number))
        gold.append(Alignment(number, fragments))
    return Corpus(utterances, events), gold


def test_another_domain_and_language_need_only_the_names_of_two_attributes():
    (corpus, gold), names = kitchen(), dataclasses.replace(Joint.names, attributes=("cook",))
    predicted = fit(Joint(kind="action"), corpus, names=names).align(corpus)
    assert score(corpus, predicted, gold)["fragment"]["f1"] > 0.9
    unnamed = [
        ours.events == theirs.events
        for utterance, ours, theirs in zip(corpus.utterances, predicted, gold, strict=True)
        if utterance.text.startswith("ahora")
    ]
    assert np.mean(unnamed) > 0.8


def test_its_commentary_names_new_players_and_tells_of_what_is_remarkable(fitted):
    log = [
        event("miss", 10, type="shot", outcome="wide", player="Zoë {0}"),
        event("same moment", 10.2, type="pass", player="Kim", recipient="Lee"),
        event("goal", 20, type="shot", outcome="goal", player="Lee"),
        event("unknown", 30, type="eclipse", player="Kim"),
    ]
    commentator = Commentator.from_aligner(fitted)
    comments = commentator.commentate(log)
    (miss, _), (goal, _) = (spans(u.text, told)[0] for u, told in comments)
    assert miss in ("Zoë {0} shoots wide", "Zoë {0} drags it wide")
    assert goal.startswith(("Lee", "A fine goal by Lee"))
    assert commentator.mention_probability(log[0]) > commentator.mention_probability(log[1]) > 0.2
    assert len({commentator.commentate(log, seed=seed)[0][0].text for seed in range(20)}) > 1


def test_only_a_joint_aligner_can_commentate(simulated):
    with pytest.raises(InputError, match="no templates"):
        Commentator.from_aligner(fit(NearestName(), simulated[0]))
