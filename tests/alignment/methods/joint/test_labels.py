import numpy as np
import pytest

from alignment import Alignment, Corpus, Fragment, InputError, Joint, NearestName, fit, score
from alignment.evaluation.metrics import score_details
from alignment.evaluation.page import render_scenes
from alignment.evaluation.suggestions import suggest_labels
from alignment.preprocess.scenes import build_scenes
from tests.alignment.builders import event, said, scene


@pytest.fixture(scope="module")
def tied():
    """Synthetic: each word is said as a shot and a pass happen, so only a hint can tell."""
    logged = [
        event(f"{kind}{n}", 100 * n, type=kind) for n in range(20) for kind in ("shot", "pass")
    ]
    return Corpus([said(["bang", "roll"][n % 2], 100 * n, id=n) for n in range(20)], logged)


def meanings(aligner, corpus):
    found = aligner.align(corpus)[-2:]
    return [max(each.fragments, key=lambda f: f.confidence).events[0][:4] for each in found]


@pytest.mark.parametrize("kinds", [["shot", "pass"], ["pass", "shot"]])
def test_labels_teach_what_a_word_means(tied, kinds):
    labels = [Alignment(n, (Fragment(0, 4, (f"{kinds[n % 2]}{n}",)),)) for n in range(12)]
    assert meanings(fit(Joint(threshold=0.05), tied, labels=labels), tied) == kinds


@pytest.mark.parametrize("kinds", [["shot", "pass"], ["pass", "shot"]])
def test_an_encoder_suggests_what_a_word_means(tied, kinds):
    def embed(phrases):
        return np.array(
            [[each in ("bang", kinds[0]), each in ("roll", kinds[1])] for each in phrases]
        )

    assert meanings(fit(Joint(threshold=0.01, embed=embed), tied), tied) == kinds


def test_a_label_may_name_a_far_event_or_none_or_write_an_id_as_text(tied):
    corpus = Corpus(tied.utterances, [*tied.events, event(7, 200, type="shot")])
    events = [("shot19",), (), ("7",), ("unlogged", "shot3")]
    labels = [Alignment(n, (Fragment(0, 4, own),)) for n, own in enumerate(events)]
    aligner = fit(Joint(), corpus, labels=labels)
    scenes = build_scenes(corpus, aligner.window, aligner.names, labels=labels)
    found = aligner.align_scenes(scenes)
    assert [each.fragments[0].events for each in found[:4]] == [*events[:2], (7,), events[3]]
    page = render_scenes(aligner, scenes, found, trellis=True, log=corpus.events)
    far, _, _, unlogged = [each.partition("<details")[0] for each in page.split("<article")[1:5]]
    assert ("<mark" in far, "31:40.0" in far) == (True, True)  # The time of shot19.
    assert "unlogged is not in the log" in unlogged


def test_a_method_that_cannot_use_labels_says_so(tied):
    with pytest.raises(InputError, match="cannot learn from labels"):
        fit(NearestName(), tied, labels=[Alignment(0)])


@pytest.fixture(scope="module")
def unlabelled(simulated):
    """The first game's labels in each order in which people might give them, and a scorer."""
    corpus, gold = simulated
    found = (aligner := fit(Joint(), corpus)).align(corpus)
    scenes = build_scenes(corpus, aligner.window, aligner.names)
    first = [i for i, each in enumerate(corpus.utterances) if each.game == "1"]
    wrong = [i for i in first if {*found[i].events} != {*gold[i].events}]
    orders = {
        "errors": wrong
        + [i for i in first if [f[:3] for f in found[i][1]] != [f[:3] for f in gold[i][1]]],
        "suggested": [i for i in suggest_labels(scenes, found, len(scenes)) if i in first],
        "random": np.random.default_rng(0).permutation(first).tolist(),
        "empty": [i for i in first if not gold[i].fragments],
    }

    def scores(found):
        levels = score(corpus, found, others := gold[len(first) :])
        error = score_details(found, others)["calibration_error"]
        return np.array([levels["utterance"]["f1"], levels["fragment"]["f1"], -error])

    return (
        {k: [gold[i] for i in dict.fromkeys(v)] for k, v in orders.items()},
        scores,
        scores(found),
    )


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize("order", ["errors", "suggested", "random", "empty"])
def test_right_labels_do_no_harm_to_another_game(simulated, unlabelled, order, count):
    (corpus, _), (labels, scores, before) = simulated, unlabelled
    assert len(labels[order]) >= count
    after = scores(fit(Joint(), corpus, labels=labels[order][:count]).align(corpus))
    assert (after - before).min() > -0.01


def test_the_least_certain_new_wordings_are_suggested_first():
    texts = {"a": 0.99, "b": 0.5, "B": 0.5, "c": 0.7, "d": 0.5}
    scenes = [scene(text, event()) for text in texts]
    scenes[4] = scenes[4]._replace(label=Alignment("u"))
    found = [Alignment("u", (Fragment(0, 1, ("e",), each),)) for each in texts.values()]
    assert suggest_labels(scenes, found, 4) == [1, 3, 0, 2]
