import json

import pytest

from alignment import Corpus, InputError, read_alignments, read_utterances
from tests.alignment.builders import event

CUES = ["Moss crosses", "Ade heads it", "Kim saves it"]


@pytest.fixture
def read(tmp_path):
    """Reads labels, as their id, their fragment's end and any other keys, for three subtitles."""
    cues = (f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{t}\n" for n, t in enumerate(CUES, start=1))
    (tmp_path / "said.srt").write_text("\n".join(cues))
    corpus = Corpus(read_utterances(tmp_path / "said.srt"), [event()])

    def read(*labels):
        lines = (
            {"id": id, "fragments": [{"start": 0, "end": end, "events": ["e"]}]} | dict(more)
            for id, end, *more in labels
        )
        (tmp_path / "labels").write_text("\n".join(map(json.dumps, lines)))
        return [each.id for each in read_alignments(tmp_path / "labels", corpus)]

    return read


@pytest.mark.parametrize(
    "labels",
    [
        [(1, 12), (2, 12), (3, 12)],  # There is no utterance 3.
        [(1, 4), (2, 3), (3, 3)],
        [(1, 12, ("text", CUES[0]))],
    ],
)
def test_labels_by_the_cues_own_numbers_are_refused_with_the_cause(read, labels):
    with pytest.raises(InputError, match=r"labels, line 1: .* count from 1.* Take 1 from each id"):
        read(*labels)
    ids = [id - 1 for id, *_ in labels]
    assert read(*((id - 1, *rest) for id, *rest in labels)) == ids


def test_a_label_of_other_words_is_refused_with_its_line(read):
    with pytest.raises(InputError, match=r"line 2: it is a label of 'Rain later'.*another corpus"):
        read((0, 4), (1, 4, ("text", "Rain later")))


def test_labels_may_be_loose_about_case_spaces_and_ends_and_cover_more_cues(read):
    assert read((0, 3, ("text", " moss  crosses")), (1, 5), (2, 11), (3, 4)) == [0, 1, 2]
