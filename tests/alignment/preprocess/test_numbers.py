import numpy as np
import pytest

from alignment.preprocess.numbers import find_language, read_numbers
from alignment.preprocess.text import Splitter


@pytest.mark.parametrize(
    ("text", "language", "numbers"),
    [
        ("about twenty-one, five more", "en", [None, 21, 21, 5, None]),
        ("minus three or -4 or 1,200.5", "en", [-3, -3, None, -4, None, *[1200.5] * 3]),
        ("won 2-1 at 12:30 by 3,5", "", [*[None] * 7, 3.5, 3.5]),
        ("etwa siebzehn Grad", "de", [None, 17, None]),
        ("до двадцати одного", "ru", [None, 21, 21]),
        ("气温十七度", "zh", [None, None, 17, 17, None]),
        ("seventeen", "", [None]),
    ],
)
def test_each_word_of_a_number_has_its_value(text, language, numbers):
    found = read_numbers(text, Splitter().words(text), language)
    np.testing.assert_array_equal(found, np.array(numbers, float))


@pytest.mark.parametrize(
    ("text", "language"), [("kaksi, kolme ja seitsemän", "fi"), ("just two of them", "")]
)
def test_a_language_is_known_by_three_of_its_numbers(text, language):
    assert find_language([Splitter().words(text)]) == language
