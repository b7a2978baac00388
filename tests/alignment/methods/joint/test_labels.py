import numpy as np
import pytest

from alignment import Alignment, Corpus, Fragment, InputError, Joint, NearestName, fit
from alignment.evaluation.page import render_scenes
from alignment.evaluation.suggestions import suggest_labels
from alignment.methods.joint.confidence import Calibration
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
    assert "<mark" in render_scenes(aligner, scenes, found, trellis=True)


def test_a_method_that_cannot_use_labels_says_so(tied):
    with pytest.raises(InputError, match="cannot learn from labels"):
        fit(NearestName(), tied, labels=[Alignment(0)])


def test_calibration_brings_confidence_to_the_share_that_is_right():
    own = scene("Moss", event(player="Moss"))
    right, wrong = Alignment("u", (Fragment(0, 4, ("e",)),)), Alignment("u")
    scenes = [own._replace(label=right if n % 5 < 2 else wrong) for n in range(500)]
    fitted = Calibration.fit(scenes, [np.array([[0.9]])] * 500)
    assert fitted.confidence(own, np.array([[0.9]])) == pytest.approx(0.4, abs=0.01)


def test_the_least_certain_new_wordings_are_suggested_first():
    texts = {"a": 0.99, "b": 0.5, "B": 0.5, "c": 0.7, "d": 0.5}
    scenes = [scene(text, event()) for text in texts]
    scenes[4] = scenes[4]._replace(label=Alignment("u"))
    found = [Alignment("u", (Fragment(0, 1, ("e",), each),)) for each in texts.values()]
    assert suggest_labels(scenes, found, 4) == [1, 3, 0, 2]
