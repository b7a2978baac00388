import json

import numpy as np
import pytest

from alignment import Corpus, Event, Utterance, read_events, read_utterances


@pytest.mark.parametrize("times", [{}, {"time": 3}, {"time": 3, "end": 4.5}])
def test_an_event_made_in_code_is_the_one_that_a_file_gives(tmp_path, times):
    fields = {"Type": "wind", "speed": 12.0, "gusty": True, "sky": ["low", "grey"], "none": None}
    fields |= {"from": {"Compass Point": "NW"}}
    (tmp_path / "log").write_text(json.dumps({"id": "a", "game": 7, **times, **fields}))
    made = Event("a", **times, attributes=fields, game=7)
    assert [made] == read_events(tmp_path / "log")
    assert made.attributes == {
        "type": ("wind",),
        "speed": ("12",),
        "gusty": ("true",),
        "sky": ("low", "grey"),
        "from.compass_point": ("NW",),
    }


@pytest.mark.parametrize("times", [{}, {"start": 3}, {"start": 3, "end": 4.5}])
def test_so_is_an_utterance(tmp_path, times):
    (tmp_path / "said").write_text(json.dumps({"id": 0, "text": "Windy", "period": 2, **times}))
    assert [Utterance(0, "Windy", **times, period=2)] == read_utterances(tmp_path / "said")


def test_numpys_values_are_plain_too_and_no_record_needs_a_time():
    event = Event(0, attributes={"speed": np.int64(12), "sky": np.array(["low", "grey"])})
    assert event.attributes == {"speed": ("12",), "sky": ("low", "grey")}
    assert not Corpus([Utterance(0, "Windy")], [event]).timed
