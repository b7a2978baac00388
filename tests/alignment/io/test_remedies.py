"""Doing what a reader's message says gives the right records."""

import dataclasses
import gzip
import json
import re

import pytest

from alignment import GameClock, InputError, read_events, read_utterances

UNIX = "timestamp,text\n1946500012500{0},a\n1946500048000{0},b"
FALLING = "id,start,text\n" + "".join(f"{n},{9 - n}:10,a\n" for n in range(8))
HALVES = "half,start,text\n" + "".join(f"{h},{m}:10,a\n" for h in (1, 2) for m in (6, 4, 2))
LISTS = json.dumps({"a": [{"start": 1, "text": "a"}], "b": [{"start": 2, "text": "b"}]})
RESTARTS = "lap,start,text\n" + "".join(
    f"{lap},{minute}:00,a\n" for lap in (1, 2) for minute in range(12, 0, -2)
)


def read(path, *flags):
    settings = {name: [] for name in ("columns", "clock")}
    for flag in flags:
        name, _, values = flag.removeprefix("--utterance-").partition("=")
        settings[name] += values.split(",")
    columns = dict(each.split("=") for each in settings["columns"])
    return read_utterances(path, columns=columns, clock=GameClock.parse(settings["clock"]))


@pytest.mark.parametrize(
    ("text", "advice", "filled", "last"),
    [
        ("start,end,text\n0,2500,a\n9000,9900,b", "clock=unit=ms", {}, (9, 9.9)),
        ("start,end,text\n0,2500,a\n9000,9900,b", "clock=unit=ms", {"ms": "s"}, (9000, 9900)),
        ("start,text\n1000,a\n2700000,b", "clock=unit=ms", {}, (2700, 2700)),
        (UNIX.format(""), "clock=start=", {"2031.*": "2031-09-06T22:26:40Z"}, (48, 48)),
        (UNIX.format("000"), "clock=start=", {"2031.*": "1946500000000000"}, (48, 48)),
        ("start,text\n2031-09-07T19:00:48Z,a", "clock=start=", {",.*": ""}, (48, 48)),
        ("clock,timestamp,text\n1,2,a", "columns=start=clock", {}, (1, 1)),
        ("game_secs,text\n7,a", "columns=start=game_secs", {}, (7, 7)),
        ("game_secs,text\n7,a", "clock=direction=none", {}, (0, float("inf"))),
        ('[{"clock": {"ticks": 7}, "text": "a"}]', "columns=start=clock.ticks", {}, (7, 7)),
        ("a,b\n7,x", "columns=start=HEADER", {"HEADER,": "a,", "HEADER": "b"}, (7, 7)),
        ("min,extra,plus,text\n45,2,1,a", "columns=added=", {"HEADER": "extra"}, (2760, 2880)),
        (LISTS, "columns=records=", {"NAME": "b"}, (2, 2)),
        (FALLING, "clock=direction=down", {"down": "down,length=10:00"}, (470, 470)),
        (FALLING, "clock=direction=down", {"down": "up"}, (130, 130)),
        (RESTARTS, "columns=period=", {"HEADER": "lap"}, (600, 600)),
        (RESTARTS, "clock=direction=up", {}, (120, 120)),
        (HALVES, "clock=direction=down,length=12:00", {}, (590, 590)),
    ],
)
def test_the_flag_that_a_message_offers(tmp_path, caplog, text, advice, filled, last):
    (path := tmp_path / "said").write_text(text)
    try:
        read(path)
        message = caplog.text
    except InputError as error:
        message = str(error)
    flag = re.search(rf"--utterance-{advice}\S*", message)[0].rstrip(".,")
    for blank, value in filled.items():
        flag = re.sub(blank, value, flag, count=1)
    assert dataclasses.astuple(read(path, flag)[-1])[2:4] == last


@pytest.mark.parametrize(
    ("broken", "advice", "mended"),
    [
        (b"start,text\n1,a, b", "Put quotes around", b'start,text\n1,"a, b"'),
        (b'start;text;n\n1;a, b;"x"y"', 'write " as ""', b'start;text;n\n1;a, b;"x""y"'),
        (b"start,text,text\n1,x,y", "Rename one", b'start,text,note\n1,"a, b",y'),
        (b'start,text\n1,"a, b"\nTotal,1', "Delete it", b'start,text\n1,"a, b"'),
        (b"start;text\n1,000;a, b", "Write a decimal point", b"start;text\n1.000;a, b"),
        (b"start;text\n1;#REF!", "Mend or clear", b"start;text\n1;a, b"),
        (
            b"start;text;n\n1;a, b;\xc3\xa9\xff",
            "Retype that line",
            b"start;text;n\n1;a, b;\xc3\xa9",
        ),
        (gzip.compress(b"start;text\n1;a, b", mtime=0), "Unpack it", b"start;text\n1;a, b"),
        (b"{25}{50}a, b", "Convert it to SRT", b"1\n00:00:01,000 --> 00:00:02,000\na, b"),
        (b"- start: 1\n  text: a, b", "Save it as JSON", b'[{"start": 1, "text": "a, b"}]'),
        (b"{'start': 1}", "one JSON object on one line", b'{"start": 1, "text": "a, b"}'),
        (b"offset;duration;text\n10000000;9000000;a, b", "in seconds", b"start;text\n1;a, b"),
    ],
)
def test_the_edit_that_a_message_asks_for(tmp_path, broken, advice, mended):
    (path := tmp_path / "said").write_bytes(broken)
    with pytest.raises(InputError, match=advice):
        read(path)
    path.write_bytes(mended)
    assert [(each.start, each.text) for each in read(path)] == [(1, "a, b")]


def test_a_unit_does_not_make_unix_times_pass_for_a_clock(tmp_path):
    (path := tmp_path / "log").write_text(UNIX.format(""))
    with pytest.raises(InputError, match="--event-clock=start="):
        read_events(path, clock=GameClock(unit="ms"))
