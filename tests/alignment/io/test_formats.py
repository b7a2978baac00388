import contextlib
import csv
import dataclasses
import datetime
import io
import json
import random
import re
from unittest import mock

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment import Corpus, Event, InputError, Utterance, read_events, read_utterances
from alignment.io.records import to_record
from tests.alignment.io.test_clocks import seeded

SAID = [
    Utterance(0, "Özil “crosses”, it's in", 754.5, 757.0),
    Utterance(1, "A & B", 3723.0, 3724.0),
]
LOGGED = [
    Event(7, 754.5, 754.5, {"type": ("pass",), "player": ("Özil",), "flags": ("a", "b")}, "g", "1"),
    Event(8, 760.0, 760.0, {"type": ("shot",), "header": ("true",)}, "g", "1"),
]
RECORDS = [*map(to_record, SAID)]
ONE, TWO = (each.text for each in SAID)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def save(contents, name="file", encoding="utf-8"):
        path = folder / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode(encoding))
        return path

    folder = tmp_path_factory.mktemp("formats")
    return save


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row):
            if isinstance(cell.value, datetime.time):  # As Excel takes a typed 12:40.
                cell.number_format = "h:mm"
    book.save(contents := io.BytesIO())
    return contents.getvalue()


FILES = {
    "json": json.dumps(RECORDS, indent=2),
    "wrapped": json.dumps({"data": RECORDS}),
    "whisper": json.dumps({"text": "", "segments": [r | {"tokens": [1]} for r in RECORDS]}),
    "csv": f'start,end,text\n754.5,757,"{ONE}"\n3723,3724,{TWO}',
    "spaced": f'start, end, text\n754.5, 757, "{ONE}"\n3723, 3724, {TWO}\n',
    "european": f'"Match, day 1\n\nID;Start Time (s);END;Commentary;\n0;754,5;12:37;{ONE};\n;;;;\n'
    f"1,0;3.723;01:02:04;{TWO};\n",
    "milliseconds": f"start_ms\tDuration\ttext\n754500\t2.5\t{ONE}\n3723000\t1\t{TWO}\n",
    "minutes": f"min|sec|end|text\n12|34.5|757|{ONE}\nmin|sec|end|text\n62|3|3724|{TWO}\n",
    "srt": "1\n00:12:34,500 --> 00:12:37,000\n<i>Özil</i> “crosses”,\nit's in\n\n\n"
    f"2\n01:02:03,000 --> 01:02:04,000\n{TWO}\n",
    "close_vtt": f"WEBVTT\n12:34.500 --> 12:37.000\n{ONE}\n01:02:03.000 --> 01:02:04.000\n{TWO}",
    "close_srt": f"1\n12:34,5 --> 12:37,0\n{ONE}\n2\n01:02:03,0 --> 01:02:04,0\n{TWO}\n",
    "objects": json.dumps(
        [{"at": {"from": r["start"], "to": r["end"]}, "body": {"text": r["text"]}} for r in RECORDS]
    ),
    "pairs": json.dumps(
        [{"timestamp": [r["start"], r["end"]], "text": r["text"]} for r in RECORDS]
    ),
    "vtt": f"WEBVTT - match\n\nNOTE a note\n\n12:34.500 --> 12:37.000 align:start\n<v Jo>{ONE}\n\n"
    "01:02:03.000 --> 01:02:04.000\nA &amp; B",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", FILES)
def test_utterances_read_the_same_in_every_format(save, form, encoding):
    text = FILES[form] if encoding == "utf-8" else FILES[form].replace("\n", "\r\n")
    assert read_utterances(save(text, encoding=encoding)) == SAID


@pytest.mark.parametrize("flags", ["a|b", "a; b", "\"['a', 'b']\"", '"[""a"",""b""]"'])
def test_unsorted_events_in_a_table_read_as_in_json(save, flags):
    text = "Match,Half,Event ID,Clock,Action,Player Name,FLAGS,Header\n"
    text += f"g,1.0,8,12:40,shot,NaN,,TRUE\ng,1,7.0,12:34.5,pass, Özil ,{flags}\n"
    assert read_events(save(text)) == LOGGED


def test_a_workbook_may_hold_both_and_its_times_are_read_as_shown(save):
    said = [["Title"], [], ["start", "end", "text"], *([u.start, u.end, u.text] for u in SAID)]
    logged = [
        ["game", "period", "id", "time", "type", "player", "flags", "header"],
        ["g", 1, 7, datetime.timedelta(seconds=754.5), "pass", "Özil", "a|b"],
        ["g", 1, 8, datetime.time(12, 40), "shot", None, None, True],
    ]
    path = save(workbook(Commentary=said, Events=logged, Notes=[["none"]]))
    assert (read_utterances(path), read_events(path)) == (SAID, LOGGED)
    with pytest.raises(InputError, match="the sheets A, B could each hold the events"):
        read_events(save(workbook(A=logged, B=logged)))


def test_a_workbook_is_read_as_it_looks(save):
    rows = [
        ["game", "period", "start", "text"],
        ["g", 1, datetime.time(0, 12, 34), "One_x000D_\ntwo"],
        [None, None, datetime.time(0, 13), "Three"],
    ]
    book = openpyxl.load_workbook(io.BytesIO(workbook(A=rows)))
    for cells in ("A2:A3", "B2:B3"):
        book["A"].merge_cells(cells)
    book.save(path := save(""))
    assert read_utterances(path) == [
        Utterance(0, "One\ntwo", 754, game="g", period="1"),
        Utterance(1, "Three", 780, game="g", period="1"),
    ]


def test_parquet_may_have_binary_text_and_nanoseconds(save):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    times = arrow.array([1_500_000_001], arrow.duration("ns"))
    columns = {"time": times, "player": ["Özil".encode()], "period": [{"value": 2}]}
    parquet.write_table(arrow.table(columns), path := save(""))
    assert read_events(path) == [Event(0, 1.5, attributes={"player": "Özil"}, period="2")]


def test_a_formula_without_a_result_is_not_read_as_blank(save):
    with pytest.raises(InputError, match="sheet A, row 2: '=what a goal' is a formula"):
        read_utterances(save(workbook(A=[["start", "text"], [1, "=what a goal"]])))
    assert read_utterances(save(workbook(A=[["start", "text"], [1, "Goal"]], B=[["=1+1"]])))


def test_unusual_headers_and_encodings_can_be_named(save):
    path = save("Когда;start;Что\n1,5;x;Привет, мир\n", encoding="cp1251")
    with pytest.raises(InputError, match=r"line 1: not UTF-8.*--encoding"):
        read_utterances(path, encoding="utf-8")
    read = read_utterances(path, columns={"start": "когда", "text": "Что"}, encoding="cp1251")
    assert read == [Utterance(0, "Привет, мир", 1.5, 1.5)]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Zielona łąka i piłka", "cp1250"),
        ("Привет всем болельщикам", "cp1251"),
        ("Özil’s café – “très bien”", "cp1252"),  # noqa: RUF001
        ("Zielona łąka", "utf-16"),
    ],
)
def test_the_encoding_is_detected(save, text, encoding):
    assert read_utterances(save(f"start;text\n1;{text}\n", encoding=encoding))[0].text == text


def test_between_tabs_a_quotation_mark_may_be_bare(save):
    assert read_utterances(save('start\ttext\n1\t"Goal" he cries'))[0].text == '"Goal" he cries'


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("when,what\n1,x", "The likeliest has: when, what. Add one, or say which"),
        ("start,text\n1,a\n2,b, and c", "line 3: it has 3 cells, and the header has 2"),
        ('start,text\n1,"a\n2,b', "line 2: a quoted cell is not closed"),
        ("start,text\n1,a\n1o,b", "line 3: \"start\" is '1o'"),
        ("game,start,text\ng,1,a\nTotal,1,", "line 3: this is a row of totals"),
        ("start,text\n,a\n,b", 'line 2: "start" is missing'),
        ("start,text,text\n1,a,b", "two columns are called 'text'"),
        ("start,text,TEXT\n1,a,b", "two of its fields are both 'text'"),
        ("clock,timestamp,text\n1,2,a", 'clock or timestamp could be "start"'),
        ("start;text\n1,234;a", "may mark decimals or thousands"),
        ("start,text\n00:30:00,a\n12:34:00,b\n44:10:00,c", "a spreadsheet may have taken"),
        ("start\tend\ttext\n0\t2500\ta", "If the times are in milliseconds"),
        ("1\n0:01 --> 0:02\na\n\nlost words\n", "line 5: a cue needs"),
        ("1\n0:01 --> 0:02\na\n2\n0:03 -> 0:04\nb", "line 5: a cue needs"),
        ("start,end,text\n0:05,2031-09-07T19:00:48Z,a", "wall-clock times"),
        ("start,text\n1,#REF!", 'line 2: "text" is the spreadsheet error #REF!'),
        ("start,text\n1,Agüero\n".encode() * 200 + b"2,it\x92s", "line 401: not UTF-8"),
        ("[Script Info]\nTitle: a".encode("utf-16"), "is ASS or SSA subtitles"),
        ("0:00:01.000,0:00:02.000\nGoal", "is SBV"),
        ("said:\n  - start: 1\n    text: a", "is YAML"),
        ("<!DOCTYPE html>\ntext\n0:01 a", "is XML or HTML"),
        (b"\x1f\x8b\x08start,text", "is compressed"),
        (b"PK\x03\x04 word/document.xml", "is a Word"),
        (b"RIFF\x24\x08\0\0WAVEfmt \x10\0\0\0\x01", "is binary"),
        ('{"start": 1, "start": 2, "text": "a"}', 'line 1: "start" comes twice'),
        ('[\n{"start": 1, "text": "a"},\n]', "line 3: not valid JSON"),
        ('[{"start": 1, "text": "a"}, {"start": 2}]', 'record 2: "text" is missing'),
        ("start,text\n", "is empty"),
        (b"start,text\n1,caf\xc3\xa9\n2,caf\xe9", "line 3: not UTF-8"),
        (b"PK\x03\x04 cut short", "not an Excel workbook"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused_with_the_cause(save, contents, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read_utterances(save(contents))


@pytest.mark.parametrize("header", ["minute,text,half", "time,text,note"])
def test_stamps_are_put_on_the_clock_of_a_log_by_periods(save, header):
    said = read_utterances(save(f"{header}\n3',a,1\n45'+2,b,1\n47',c,2\n81',d,2"))
    logged = [Event(period, 5.0, 5.0, {}, period=period) for period in "12"]
    spans = [(u.period, u.start / 60, u.end / 60) for u in Corpus(said, logged).utterances]
    assert spans == [("1", 2, 4), ("1", 46, 48), ("2", 1, 3), ("2", 35, 37)]


def test_a_clock_that_runs_on_is_restarted_and_late_commentary_is_not(save):
    logged = [Event(n, 100.0 * n, 100.0 * n, {}, period="2") for n in range(30)]
    for given_times, expected in [((2750, 5000), [50, 2300]), ((2750, 2900), [2750, 2900])]:
        said = read_utterances(save("period,start,text\n2,{},a\n2,{},b".format(*given_times)))
        assert [each.start for each in Corpus(said, logged).utterances] == expected


TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0\ufeff"))


@seeded
@given(
    rows=st.lists(st.tuples(st.integers(0, 10**5), TEXTS), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
)
def test_any_text_survives_any_table(save, rows, delimiter, mark, quoting, encoding, case):
    writer = csv.writer(table := io.StringIO(), delimiter=delimiter, quoting=quoting)
    writer.writerows([["A title"], [], [case("text"), case("start")]])
    writer.writerows([text, str(time / 10).replace(".", mark)] for time, text in rows)
    read = read_utterances(save(table.getvalue(), encoding=encoding))
    assert [(u.start, u.text) for u in read] == [(time / 10, text) for time, text in rows]


@seeded
@given(st.lists(st.integers(0, 5), min_size=2, max_size=15), st.integers())
def test_the_order_of_events_does_not_depend_on_that_of_the_rows(save, times, seed):
    events = [Event(f"e{n}", float(t), float(t), {}) for n, t in enumerate(sorted(times))]
    events.append(dataclasses.replace(events[0], id="last", time=9.0, end=9.0))
    shuffled = [events[-1], *random.Random(seed).sample(events[:-1], len(times))]
    assert read_events(save(json.dumps([*map(to_record, shuffled)]))) == events


@seeded
@given(st.sampled_from([*FILES.values()]), st.integers(0, 200), st.binary(max_size=3))
def test_a_mangled_file_keeps_both_records_or_says_so(save, text, place, noise):
    with contextlib.suppress(InputError), mock.patch("alignment.io.cells.note_skipped") as note:
        contents = text.encode()
        found = read_utterances(save(contents[:place] + noise + contents[place:]))
        assert len(found) + sum(len(call.args[0]) for call in note.mock_calls) >= 2
