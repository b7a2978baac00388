import json

import pytest

from alignment import read_utterances
from tests.alignment.io.transcripts import FILES, SENTENCES


def read(tmp_path, text):
    (path := tmp_path / "said").write_text(text, encoding="utf-8")
    return [(each.start, each.text) for each in read_utterances(path)]


@pytest.mark.parametrize("service", FILES)
def test_every_service_gives_the_same_sentences(tmp_path, service):
    assert read(tmp_path, FILES[service]) == SENTENCES


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("a b c d / e f", [(0, "a b c d"), (10, "e f")]),
        ("梅西 传 球 。 射 门 了", [(0, "梅西传球。"), (2, "射门了")]),
        ('"Go on." ?7 runs on ?2. So on', [(0, '"Go on."'), (1.5, "7 runs on 2."), (3, "So on")]),
    ],
)
def test_words_are_joined_up_to_a_pause_or_the_end_of_a_sentence(tmp_path, words, expected):
    records = [  # A word after ? has no time, and / is a pause.
        {"word": word.lstrip("?")} | ({} if word[0] == "?" else {"start": 10 * part + at / 2})
        for part, each in enumerate(words.split("/"))
        for at, word in enumerate(each.split())
    ]
    assert read(tmp_path, json.dumps(records)) == expected


def test_terse_remarks_are_not_taken_for_the_words_of_one(tmp_path):
    remarks = [(1.5 * at, "Goal") for at in range(9)]
    assert read(tmp_path, "start,text\n" + "".join(f"{t},{w}\n" for t, w in remarks)) == remarks
