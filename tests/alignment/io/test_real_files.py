"""Small synthetic files in the layouts of public logs and captions."""

import json
from pathlib import Path

import pytest

from alignment import Corpus, InputError, read_events, read_feed, read_utterances
from tests.alignment.builders import event

FOLDER = Path(__file__).parents[2] / "fixtures" / "real-files"
CASES = {
    each.name: json.loads((each / "expected.json").read_text()) for each in sorted(FOLDER.iterdir())
}
CAUSES = {
    "ass_subtitles": "is ASS or SSA subtitles",
    "unix_times": "wall-clock.*--utterance-clock=start=",
    "countdown_no_period": "counts down and restarts, and there is no period",
    "data_row_as_header": "It has: eventId, timeInPeriod, event, typeCode",
    "word_times_in_ms": "milliseconds, set --utterance-clock=unit=ms",
    "xml_without_feed": "is XML.*--feed",
}


def read(name):
    case = CASES[name]
    path, flag = FOLDER / name / case["file"], "".join(case.get("flags", ()))
    if flag.startswith("--feed"):
        pytest.importorskip("kloppy")
        return read_feed("wyscout", path)
    if case["side"] == "events":
        return read_events(path)
    columns = dict(pair.split("=") for pair in flag.partition("=")[2].split(",") if pair)
    said = read_utterances(path, columns=columns)
    halves = [
        event(id=half, period=half) for half in (1, 2)
    ]  # A stamp takes its period from these.
    return Corpus(said, halves).utterances if flag or "tolerance" in case else said


@pytest.mark.parametrize("name", sorted(CASES.keys() - {*CAUSES, "parquet"}))
def test_a_file_gives_its_expected_rows(name):
    for record, row in zip(read(name), CASES[name]["rows"], strict=True):
        time = (
            record.time
            if hasattr(record, "time")
            else record.start + 60 * bool(record.stamped_period)
        )
        assert (record.period, time) == (str(row.get("period") or ""), row["seconds"])
        for field in row.keys() - {"period", "seconds"}:
            value = record.text if field == "text" else record.attributes.get(field, [None])[0]
            heading = "Update " * (name == "stamp_on_own_line")
            assert value == (row[field] and heading + row[field])


@pytest.mark.parametrize("name", CAUSES)
def test_a_refusal_names_the_cause(name):
    with pytest.raises(InputError, match=CAUSES[name]):
        read(name)


def test_parquet_is_read_as_the_same_records_in_json_are(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    records = parquet.read_table(FOLDER / "parquet" / "events.parquet").to_pylist()
    (path := tmp_path / "events.json").write_text(json.dumps(records))
    assert read("parquet") == read_events(path)
    assert len(records) > 5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[00:08] Moss, left\n[01:10] 2 to go", [(8, "Moss, left"), (70, "2 to go")]),
        ('Harbour v Mill\n0:08,"Moss, left"\n1:10,Out', [(8, "Moss, left"), (70, "Out")]),
        ("[ar:Jo]\n[00:08.50]Moss\n[01:10.00]Out", [(8.5, "Moss"), (70, "Out")]),
        ("0:08\nMoss,\nleft\n\n1:10\nOut", [(8, "Moss, left"), (70, "Out")]),
        ("time,text\n-1:05,Soon\n0:08,Moss", [(-65, "Soon"), (8, "Moss")]),
        ("12' - Moss shoots\n45+2' Half time", [(660, "Moss shoots"), (2760, "Half time")]),
        ("minute,stoppage,text\n45,+2,a\n46,0,b", [(2760, "a"), (2700, "b")]),
        ("time,extra,text\n45,2,a\n46,0,b", [(45, "a"), (46, "b")]),
        ('{"annotations": [{"gameTime": "2 - 06:35", "description": "a"}]}', [(395, "a")]),
        (
            "1\n0:00:01,0 --> 0:00:02,0\nGoal\n\n2\n0:00:02,0 --> 0:00:03,0\nGoal",
            [(1, "Goal"), (2, "Goal")],
        ),
    ],
)
def test_other_commentary_of_those_kinds(tmp_path, text, expected):
    (path := tmp_path / "said").write_text(text)
    assert [(each.start, each.text) for each in read_utterances(path)] == expected


@pytest.mark.parametrize(
    ("text", "ids", "skipped"),
    [
        ("Title\n0:08 One\nHT Break\n0:09 Two\n0:10 Three", [0, 1, 2], "line 1; line 3: skipping"),
        ("time,text\n,Hello\n0:08,One\nHT,Break\n0:09,Two", [1, 3], "line 2; line 4: skipping"),
        ('[{"text": "Hello"}, {"start": 8, "text": "One"}]', [1], "record 1: skipping"),
        ('[{"time": null, "text": "a"}, {"time": {"value": 8}, "text": "b"}]', [1], "record 1: sk"),
    ],
)
def test_a_row_outside_the_clock_is_reported(tmp_path, caplog, text, ids, skipped):
    (path := tmp_path / "said").write_text(text)
    assert [each.id for each in read_utterances(path)] == ids
    assert skipped in caplog.text


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("n,pos,text\n1,2.5,a\n2,9,b\n3,31,c", "pos"),
        ('[{"text": "[0:02] a"}, {"text": "[0:09] b"}]', "text"),
    ],
)
def test_text_that_looks_timed_is_not_taken_for_untimed_in_silence(tmp_path, caplog, text, column):
    (path := tmp_path / "said").write_text(text)
    read_utterances(path)
    assert [each.getMessage().partition(". If")[2] for each in caplog.records] == [
        f" the times are in {column}, give them a column called start."
    ]


@pytest.mark.parametrize(
    "place",
    [
        lambda p, t: {"period": {"id": 70 + p, "name": f"{p}H"}, "time": t + 2700 * (p - 1)},
        lambda p, t: {"half": {"number": p}, "clock": {"value": 0, "shown": f"{t // 60}:{t % 60}"}},
        lambda p, t: {"when": {"period": p, "minute": t // 60, "second": t % 60}},
        lambda p, t: {"period": p, "clock": {"minutes": t // 60, "seconds": t % 60}},
    ],
)
def test_an_object_gives_the_time_or_the_period(tmp_path, place):
    expected = [(1, 70), (1, 2590), (2, 130), (2, 2650)]
    records = [place(*each) | {"player": {"id": 4}} for each in expected]
    (path := tmp_path / "log.json").write_text(json.dumps(records))
    found = read_events(path)
    assert [(int(each.period), each.time) for each in found] == expected
    assert (found[3].id, found[3].attributes) == (3, {"player.id": ("4",)})


def test_nested_records_take_the_period_around_them(tmp_path):
    plays = [{"clock": {"shown": "0:05"}, "type": "shot"}]
    halves = [{"half": name, "plays": plays} for name in ("1st", "second half")]
    (path := tmp_path / "log.json").write_text(
        json.dumps({"data": {"halves": halves}, "teams": [{"name": "A"}]})
    )
    found = read_events(path, columns={"time": "clock.shown"})
    assert [(each.period, each.time) for each in found] == [("1", 5), ("2", 5)]


def test_two_lists_that_could_be_the_events_must_be_chosen_between(tmp_path):
    (path := tmp_path / "log.json").write_text(
        json.dumps({"a": [{"time": 1, "n": 0}], "b": [{"time": 2, "n": 0}]})
    )
    with pytest.raises(InputError, match="records=NAME"):
        read_events(path)
    assert read_events(path, columns={"records": "b"})[0].time == 2
