import io

import numpy as np
import pytest

from spatial import InputError, Prediction
from spatial.drawing import draw_prediction, format_prediction, greedy_path
from tests.builders import task

TASK = task(["..~", "..."], r"pay $\oops$ here", objects=((r"$\x$", 1, 1),))
PREDICTION = Prediction((0, 1), np.array([[1.0, 3.0, 0.0], [0.0, 2.0, 1.0]], np.float32))


def test_the_path_runs_from_the_furthest_cell_or_from_the_start_given():
    assert greedy_path(TASK, PREDICTION) == [(1, 0), (1, 1), (0, 1)]
    assert greedy_path(TASK, PREDICTION, start=(0, 0)) == [(0, 0), (0, 1)]


def test_the_path_stops_at_a_local_peak():
    prediction = Prediction((0, 0), np.array([[9.0, 0.0, 1.0, 2.0]], np.float32))
    assert greedy_path(task(["...."]), prediction, start=(0, 2)) == [(0, 2), (0, 3)]
    assert greedy_path(task(["...."]), prediction) == [(0, 1), (0, 0)]


def test_a_start_off_the_map_is_refused():
    with pytest.raises(InputError, match="outside the 2x3 map"):
        greedy_path(TASK, PREDICTION, start=(2, 0))


def test_the_text_shows_objects_values_and_the_path():
    rows = [line.split() for line in format_prediction(TASK, PREDICTION).splitlines()]
    assert ["1", ".", r"$\x$", "."] in rows
    assert ["0", "1.00", "3.00*", "0.00"] in rows
    assert ["1", "0.00>", "2.00^", "1.00"] in rows


def test_the_figure_shows_them_too_and_keeps_dollar_signs_as_text():
    figure = draw_prediction(TASK, PREDICTION)
    figure.savefig(io.BytesIO())  # Fails if the text is read as mathematics.
    world, values = figure.axes[:2]
    assert [(text.get_text(), text.get_position()) for text in world.texts] == [(r"$\x$", (1, 1))]
    np.testing.assert_array_equal(values.images[0].get_array(), PREDICTION.values)
    assert values.lines[0].get_xydata().tolist() == [[0, 1], [1, 1], [1, 0]]


def test_blocks_are_labelled_and_the_one_that_moves_is_marked():
    blocks = task(["...", "..."], objects=(("burger king", 0, 0), ("heineken", 1, 2)), agent=(1, 2))
    figure = draw_prediction(blocks, PREDICTION)
    assert [text.get_text() for text in figure.axes[0].texts] == ["burger\nking", "hein\neken"]
    (moving,) = (patch for patch in figure.axes[0].patches if patch.get_label() == "what moves")
    assert moving.get_center().round(6).tolist() == [2, 1]


def test_an_ambiguous_belief_shows_its_rivals():
    unsure = PREDICTION._replace(belief=np.array([[0.0, 0.6, 0.0], [0.39, 0.01, 0.0]]))
    assert unsure.top_goals(2) == [((0, 1), 0.6), ((1, 0), 0.39)]
    assert "39.0%  row 1, column 0" in format_prediction(TASK, unsure)
    assert [text.get_text() for text in draw_prediction(TASK, unsure).axes[1].texts] == [
        "60%",
        "39%",
    ]
