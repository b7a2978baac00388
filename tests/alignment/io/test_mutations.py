"""Whatever is done to a file, a reader gives records or an `InputError`."""

import contextlib
import copy
import csv
import io
import json
import os
import random

import pytest

from alignment import InputError, format_records, read_events, read_utterances
from tests.alignment.io import test_formats, transcripts
from tests.alignment.io.test_real_files import CASES, FOLDER

ROUNDS = int(os.environ.get("GROUNDLAB_MUTATIONS", "25"))
SAMPLES = transcripts.FILES | test_formats.FILES
SAMPLES |= {
    name: (FOLDER / name / case["file"]).read_text(encoding="utf-8")
    for name, case in CASES.items()
    if name != "parquet"
}
KEYS = """start time end id game period text word minute second added duration end_ms value nanos
    segments events alternatives words a.b""".split()
VALUES = [
    None,
    True,
    0,
    -1,
    2.5,
    1e308,
    10**400,
    float("nan"),
    "",
    " ",
    "x",
    "HT",
    "45'+2",
    "1e999",
]
VALUES += [
    "12:34",
    "9" * 5000,
    "2031-09-07T19:00",
    "2031-19-07T19:00",
    "2 - 06:35",
    "[1",
    "{[]: 1}",
]
VALUES += [[], {}, [1, 2], [[]], [None, "a"], [{}], {"value": 1}, {"value": [2]}, {"value": {}}]


def mutated_json(rng, document):
    for _ in range(rng.randint(1, 3)):
        nodes = [document]
        for node in nodes:
            inner = node.values() if isinstance(node, dict) else node
            nodes += [each for each in inner if isinstance(each, list | dict) and each]
        if not (node := rng.choice(nodes)):
            continue
        key = rng.choice([*node] if isinstance(node, dict) else range(len(node)))
        new, value, change = rng.choice(KEYS), rng.choice(VALUES), rng.randrange(4)
        alike = [n for n in nodes if isinstance(n, dict) and key in n and rng.random() < 0.9]
        for each in (alike if rng.random() < 0.5 else []) or [node]:
            if change == 0 and isinstance(each, dict):
                each[new] = each.pop(key)
            elif change == 1 and isinstance(each, dict):
                each[new] = copy.deepcopy(value)
            else:
                each[key] = {new: each[key]} if change == 2 else copy.deepcopy(value)
    return json.dumps(document)


def mutated_table(rng, text):
    mark = max(",;\t|", key=text.count)
    rows = [row for row in csv.reader(text.splitlines(), delimiter=mark) if row]
    for _ in range(rng.randint(1, 3)):
        chosen = rng.choice([rows[:1], rows[1:], [rng.choice(rows)]])
        at, cell = rng.randrange(6), rng.choice(KEYS if chosen == rows[:1] else VALUES)
        for row in chosen:
            row[at : at + 1] = [cell]
    csv.writer(table := io.StringIO(), delimiter=mark).writerows(rows)
    return table.getvalue()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_file_gives_records_or_an_input_error(tmp_path, name):
    text, rng, path = SAMPLES[name], random.Random(name), tmp_path / "file"
    for _ in range(ROUNDS):
        try:
            changed = mutated_json(rng, json.loads(text))
        except json.JSONDecodeError:
            changed = mutated_table(rng, text)
        path.write_text(changed, encoding="utf-8")
        for read in (read_utterances, read_events):
            with contextlib.suppress(InputError):
                assert format_records(read(path))
