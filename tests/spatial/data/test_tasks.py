import json
import unicodedata

import pytest

from spatial import InputError, Vocabulary, encode_tasks, format_tasks, generate_tasks, read_tasks
from tests.builders import task

GOOD = task().to_record()


def test_every_field_survives_writing_and_reading(tmp_path):
    tasks = [task(instruction="Go “north”,\u2028 café", map=3, group="g", agent=(1, 1), step=0)]
    tasks.append(task(id=7, goal=None, objects=()))
    (tmp_path / "t").write_text(format_tasks(tasks))
    assert read_tasks(tmp_path / "t") == tasks


def test_a_bom_crlf_blank_lines_and_unknown_keys_change_nothing(tmp_path):
    line = json.dumps(GOOD | {"note": 1})
    (tmp_path / "t").write_bytes(f"\ufeff{line}\r\n\r\n{line}".encode())
    assert read_tasks(tmp_path / "t") == [task(), task()]


def test_a_missing_id_is_the_tasks_number(tmp_path):
    (tmp_path / "t").write_text("\n\n".join([json.dumps(GOOD | {"id": None})] * 2))
    assert [each.id for each in read_tasks(tmp_path / "t")] == [0, 1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{oops", "not valid JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"goal": [0, 0], "Goal": [1, 1]}', '"goal" comes twice'),
        ({"terrain": ["." * 129]}, "the limit is 128 a side"),
        ({"instruction": "go " * 1001}, "over the limit of 1000 words"),
        ({"terrain": None}, '"terrain" is missing'),
        ({"terrain": "..~"}, "list of rows"),
        ({"terrain": []}, "list of rows"),
        ({"terrain": ["..", "..."]}, "row 1 has 3 cells and row 0 has 2"),
        ({"terrain": ["...", ".x."]}, "row 1 has 'x'"),
        ({"terrain": [".#.", "..."], "goal": [0, 1]}, "on a wall"),
        ({"terrain": [".#.", "..."], "goal": None, "goals": [[0, 0], [0, 1]]}, "on a wall"),
        ({"goals": []}, '"goals" is empty'),
        ({"goals": [0, 1]}, "a list of cells"),
        ({"objects": {"star": [1, 1]}}, '"objects" must be a list'),
        ({"objects": [["star", 1]]}, "must be [name, row, column]"),
        ({"objects": [["star", 3, 0]]}, "'star' is at [3, 0], outside the 3x3 map"),
        ({"goal": [0, -1]}, "goal is at [0, -1], outside"),
        ({"goal": [0, 1.5]}, "two whole numbers"),
        ({"goal": [True, 1]}, "two whole numbers"),
        ({"agent": [9, 9]}, "agent is at [9, 9]"),
        ({"instruction": " ?! "}, "at least one word"),
        ({"instruction": 5}, "must be text"),
        ({"id": [1]}, "text or a whole number"),
        ({"step": "one"}, "must be a whole number"),
    ],
)
def test_a_malformed_task_names_the_file_the_line_and_the_cause(tmp_path, line, cause):
    bad = line if isinstance(line, bytes) else json.dumps(GOOD | line).encode()
    (tmp_path / "t.jsonl").write_bytes(json.dumps(GOOD).encode() + b"\n\n" + bad)
    with pytest.raises(InputError, match=r"t\.jsonl, line 3: ") as error:
        read_tasks(tmp_path / "t.jsonl")
    assert cause in str(error.value)


def test_a_missing_or_empty_file_is_an_error(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_tasks(tmp_path / "t")
    (tmp_path / "t").write_text("\n")
    with pytest.raises(InputError, match="holds no tasks"):
        read_tasks(tmp_path / "t")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_in_any_usual_encoding_with_capital_keys_and_float_cells(tmp_path, encoding, indent):
    expected = task(instruction="“Café”, à gauche")
    record = {k.upper(): v for k, v in expected.to_record().items()} | {"GOAL": [0.0, 1.0]}
    text = json.dumps([record] * 2, ensure_ascii=False, indent=indent)
    (tmp_path / "t").write_text(text, encoding, newline="\r\n")
    assert read_tasks(tmp_path / "t") == [expected] * 2


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("idź na łąkę, która leży koło źródła", "cp1250"), ("иди к звезде возле воды", "cp1251")],
)
def test_another_windows_encoding_is_detected_and_can_be_overruled(tmp_path, text, encoding):
    record = json.dumps(GOOD | {"instruction": text}, ensure_ascii=False)
    (path := tmp_path / "t").write_text(record, encoding)
    assert read_tasks(path)[0].instruction == text
    assert read_tasks(path, "latin-1")[0].instruction == text.encode(encoding).decode("latin-1")
    with pytest.raises(InputError, match="t, line 1: not UTF-8"):
        read_tasks(path, "utf-8")


def test_an_accent_reads_the_same_however_it_is_stored(tmp_path):
    whole = task(instruction="près de l'étoile", objects=(("étoile", 0, 0),))
    text = json.dumps(whole.to_record(), ensure_ascii=False)
    (tmp_path / "t").write_text(unicodedata.normalize("NFD", text), "utf-8")
    assert Vocabulary.from_tasks(read_tasks(tmp_path / "t")) == Vocabulary.from_tasks([whole])


def test_too_many_cells_are_refused_before_any_are_made():
    with pytest.raises(InputError, match="padded to 128x128, are over the limit"):
        encode_tasks([task()] * 10_000 + [task(["." * 128] * 128)], Vocabulary())
    with pytest.raises(InputError, match="over the limit"):
        generate_tasks(seed=0, maps=10**9)


def test_a_stray_byte_in_utf_8_is_refused_with_its_line(tmp_path):
    line = json.dumps(GOOD | {"instruction": "à gauche"}, ensure_ascii=False).encode() + b"\n"
    (tmp_path / "t").write_bytes(line * 9 + line.replace(b"gauche", b"l\x92est"))
    with pytest.raises(InputError, match="t, line 10: not UTF-8"):
        read_tasks(tmp_path / "t")
