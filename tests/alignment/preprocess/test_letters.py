import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from alignment import Corpus
from alignment.preprocess.letters import Letters
from alignment.preprocess.scenes import build_scenes
from alignment.preprocess.text import count_words
from tests.alignment.builders import event, said


@settings(max_examples=30, deadline=None)
@given(st.text("ab ,星", max_size=14).map("a{}".format))
def test_repeats_and_their_places_are_those_of_a_plain_search(text):
    letters = Letters(build_scenes(Corpus([said(text, id=0), said(text[:6], id=1)], [event()])))

    def places(string):
        return [match.start() for match in re.finditer(f"(?={string})", letters.text)]

    lines = letters.text.split("\n")
    strings = {x[i:j] for x in lines for i in range(len(x)) for j in range(i + 1, len(x) + 1)}
    expected = {
        string: places(string)
        for string in strings - {" "}
        for fuller in [[s for s in strings if string in (s[1:], s[:-1])]]
        for same_words in [[s for s in fuller if count_words(s) == count_words(string)]]
        if len(places(string)) > max([1, *(len(places(s)) for s in same_words)])
    }
    found = {
        letters.text[own[0] : own[0] + length]: own.tolist()
        for length, starts, bounds in letters.repeats(fewest=2)
        for own in np.split(starts, bounds[1:])[:-1]
    }
    assert found == expected
    assert [starts.tolist() for starts in letters.find([*expected])] == [*expected.values()]
