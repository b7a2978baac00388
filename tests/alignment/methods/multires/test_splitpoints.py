import dataclasses

import numpy as np
import pytest

from alignment import InputError, Multires, StayOrSwitch, Trellis, fit
from alignment.methods.multires import splitpoints
from alignment.methods.multires.fragments import decode, trim
from alignment.methods.multires.parsing import TAGS, Syntax, load_parser
from alignment.preprocess.scenes import build_scenes
from tests.alignment.builders import event, scene


def as_lists(features):
    return {kind: (matrix * 1).tolist() for kind, matrix in features.items()}


def test_proxy_labels_are_at_punctuation_and_before_markers():
    features = splitpoints.text_features(
        scene("It's 2-1, Moss runs and scores", event(player="Moss"))
    )
    assert splitpoints.proxy_labels(features).tolist() == [0, 0, 0, 1, 0, 1, 0]
    assert features["name"][3:5].tolist() == [[False, True], [True, False]]


def test_syntax_features_of_a_tree_drawn_by_hand():
    # "Moss quickly shoots wide": all depend on "shoots", by relations 0, 1 and 2.
    parse = Syntax(*np.array([[0, 0, 0, 0], [2, 2, 2, 2], [0, 1, 0, 2], [1, 1, 0, 1]]))
    features = as_lists(splitpoints.syntax_features(parse, relation_count=3))
    assert features["dependent"] == [[0], [1], [1]]
    assert features["siblings"] == [[1], [0], [0]]
    assert features["crossing_relations"] == [[1, 0, 0], [1, 1, 0], [0, 0, 1]]
    assert features["height_difference"] == [[0], [0.25], [0.25]]


def test_affinity_features_peak_where_the_best_event_changes():
    features = splitpoints.affinity_features(np.array([[1, 0], [0.5, 0], [0, 1]]))
    assert as_lists(features) == {
        "left_versus_right": [[0.5], [1]],
        "affinity_difference": [[0.5], [0.5]],
        "same_event": [[1], [0]],
    }


def test_the_real_parser_lines_up_with_our_words(parser):
    (parse,) = parser.parse([scene("The  keeper didn't catch the ball.", event())])
    assert [TAGS[tag] for tag in parse.tags] == [
        "DET",
        "NOUN",
        "AUX",
        "PART",
        "VERB",
        "DET",
        "NOUN",
    ]
    assert parse.heads.tolist() == [1, 4, 4, 4, 4, 6, 4]
    assert (parser.relations[parse.relations[1]], parse.depths[0]) == ("nsubj", 2)


@pytest.mark.usefixtures("parser")
def test_all_twelve_kinds_are_used_and_the_general_variant_must_generalize(simulated):
    whole = fit(Multires(), simulated[0])
    assert len(whole.weights["splitpoints"].keys() - {"bias"}) == 12
    earlier = {stage: whole.weights[stage] for stage in ("prior", "affinity")}
    general = dataclasses.replace(whole, method=Multires(splitpoints="general"), weights=earlier)
    general, figures = general.fit_next(build_scenes(simulated[0]), seed=0)
    left_out = whole.weights["splitpoints"].keys() - general.weights["splitpoints"].keys()
    assert left_out == {"marker", "punctuation"}
    assert 0.9 < figures["proxy_accuracy"] < 1


@pytest.mark.usefixtures("parser")
def test_a_pipeline_that_is_not_installed_is_explained():
    with pytest.raises(InputError, match="python -m spacy download"):
        load_parser("no_such_pipeline")


def test_a_second_path_differs_only_where_another_event_is_nearly_as_good():
    nodes = np.array([[1, 0], [1, 0.95], [1, 0]])
    free = Trellis(nodes, StayOrSwitch(np.zeros(2), np.zeros(2)), np.zeros(2))
    short = Trellis(np.ones((1, 1)), StayOrSwitch(np.zeros(0), np.zeros(0)), np.zeros(1))
    paths = decode([free, short], k=2, penalty=0.1)
    assert [each.tolist() for each in paths] == [[[0, 0, 0], [0, 1, 0]], [[0], [0]]]


@pytest.mark.parametrize(("least_mean", "kept"), [(0.2, [1, 1, 0, 0]), (0.3, [0, 0, 0, 0])])
def test_trimming_drops_clauses_and_events_that_lack_evidence(least_mean, kept):
    affinities, is_split = np.c_[[1, 0, 0.1, 0]], np.array([False, True, False])
    assert trim(np.ones((4, 1), bool), affinities, is_split, least_mean, 0.5)[:, 0].tolist() == kept
