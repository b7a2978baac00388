import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alignment import InputError
from alignment.io.clocks import Minute, decimal_mark, parse_time

seeded = settings(derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("12:34", 754),
        ("90:12", 5412),
        ("00:12:34,5", 754.5),
        (" 1:02:03.25 ", 3723.25),
        ("374,2", 374.2),
        ("1.234", 1.234),
        ("0,125", 0.125),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1\u00a0234,5", 1234.5),
        ("\u22122,5 s", -2.5),
        ("1e3", 1000),
        ("12'34\"", 754),
        ("81'", Minute(81)),
        ("81\u2019", Minute(81)),
        ("45'+2", Minute(45, 2)),
        ("90 + 3'", Minute(90, 3)),
    ],
)
def test_a_time_is_read_as_written(text, expected):
    assert parse_time(text) == expected


@pytest.mark.parametrize(
    "text",
    ["", "12:60", "1:61:00", "1:2", "1,234", "1,2,3", "1 2", "1_0", "inf", "2016-05-01", True],
)
def test_what_is_no_time_or_could_be_two_is_refused(text):
    with pytest.raises(InputError):
        parse_time(text)


def test_other_times_settle_what_a_mark_means():
    assert parse_time("1,234", decimal_mark(["1,234", "7,5"])) == 1.234
    assert parse_time("1,234", decimal_mark(["1,234", "7.5"])) == 1234
    assert parse_time("1.234", decimal_mark(["1.234", "7,5"])) == 1234
    assert decimal_mark(["7,5", "7.5"]) is None


def test_added_time_belongs_to_the_period_that_it_ends():
    assert [Minute(minute).period for minute in (0, 45, 46, 90, 91, 120)] == list("112234")


@seeded
@given(st.integers(0, 10**7), st.sampled_from(".,"))
def test_every_clock_gives_the_same_float_as_its_seconds(milliseconds, mark):
    seconds, rest = divmod(milliseconds, 1000)
    minutes, end = seconds // 60, f"{seconds % 60:02}{mark}{rest:03}"
    for text in (f"{minutes}:{end}", f"{minutes // 60:02}:{minutes % 60:02}:{end}"):
        assert parse_time(text) == milliseconds / 1000
    assert parse_time(f"{seconds}{mark}{rest:03}", decimal=mark) == milliseconds / 1000


@seeded
@given(st.floats(0, 7200), st.sampled_from([0, 1]))
def test_a_stamp_covers_its_moment_whether_minutes_count_from_0_or_1(seconds, first):
    start, end = parse_time(f"{int(seconds // 60) + first}'").span
    assert start <= seconds <= end


@seeded
@given(st.text("0123456789:.,'+- e", max_size=12) | st.text(max_size=8))
def test_any_text_is_a_time_or_a_refusal(text):
    try:
        time = parse_time(text)
    except InputError:
        return
    assert isinstance(time, Minute) or abs(time) < float("inf")
