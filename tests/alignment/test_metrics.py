import pytest

from alignment import Alignment, Corpus, Event, Fragment, InputError, Utterance, score
from tests.alignment.builders import event, said

CORPUS = Corpus(
    [said("Moss crosses, it's in", id="a"), said("what a day", id="b"), said("Moss", id="c")],
    [event(1, type="pass"), event(2, type="goal"), event(3, 9, type="pass")],
)


def aligned(id, *fragments):
    return Alignment(
        id, tuple(Fragment(start, end, tuple(rest)) for start, end, *rest in fragments)
    )


def test_pairs_are_micro_averaged_over_labelled_utterances_only():
    gold = [aligned("a", (0, 12, 1), (14, 21, 2)), aligned("b")]
    # "Moss" starts before 1 and is left out, while "it" starts before 15 and counts.
    predicted = [aligned("a", (1, 15, "1")), aligned("b", (0, 4, 2)), aligned("c", (0, 4, 1))]
    assert score(CORPUS, predicted, gold) == {
        "utterance": {"precision": 1 / 2, "recall": 1 / 2, "f1": 1 / 2},
        "fragment": {"precision": 1 / 3, "recall": 1 / 5, "f1": 2 / 8},
    }


@pytest.mark.parametrize(("merge", "f1"), [(False, 0), (True, 1)])
def test_identical_events_may_count_as_one(merge, f1):
    levels = score(CORPUS, [aligned("c", (0, 4, 3))], [aligned("c", (0, 4, 1))], merge)
    assert [level["f1"] for level in levels.values()] == [f1, f1]


def test_no_answer_scores_zero():
    assert set(score(CORPUS, [], [aligned("c", (0, 4, 1))])["utterance"].values()) == {0}


@pytest.mark.parametrize(
    "label",
    [
        Alignment("absent"),
        Alignment("u", (Fragment(0, 99, ("e",)),)),
        Alignment("u", (Fragment(0, 4, "e"),)),
    ],
)
def test_gold_that_does_not_fit_the_corpus_is_refused(label):
    corpus = Corpus([Utterance("u", "Goal")], [Event("e")])
    with pytest.raises(InputError, match="gold"):
        score(corpus, [], [label])
