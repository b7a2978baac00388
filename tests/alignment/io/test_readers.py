import json
import re

import pytest

from alignment import (
    Corpus,
    Event,
    InputError,
    Window,
    find_candidates,
    format_records,
    read_alignments,
    read_echoes,
    read_events,
    read_robocup,
    read_utterances,
    simulate,
)
from alignment.datasets.robocup import stitch
from tests.alignment.builders import event, said, spans


def written(folder, *lines):
    texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
    (folder / "file").write_text("\r\n".join(texts), encoding="utf-8-sig")
    return folder / "file"


def test_records_survive_a_round_trip(tmp_path, simulated):
    corpus, gold = simulated
    assert read_utterances(written(tmp_path, format_records(corpus.utterances))) == [
        *corpus.utterances
    ]
    assert read_events(written(tmp_path, format_records(corpus.events))) == [*corpus.events]
    assert read_alignments(written(tmp_path, format_records(gold)), corpus) == gold


def test_every_other_field_is_an_attribute_and_ids_count_records(tmp_path):
    fields = {"flags": ["a", "b"], "shot": {"head": True}, "n": 2.0, "none": None, "blank": " "}
    events = read_events(
        written(tmp_path, {"time": 1}, "", {"time": "2.5", "period": 1.0, **fields})
    )
    assert (events[1].id, events[1].time, events[1].end, events[1].period) == (1, 2.5, 2.5, "1")
    assert events[1].attributes == {"flags": ("a", "b"), "shot.head": ("true",), "n": ("2",)}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "not valid JSON at column 2"),
        ([1], "not a JSON object"),
        ({"time": 1, "text": "x"}, '"start" is missing. It has: time, text.'),
        ({"start": "5 or so", "text": "x"}, "a number of seconds"),
        ('{"start": [1], "text": "x"}', "a number of seconds"),
        ({"start": 2, "end": 1, "text": "x"}, '"end" is 1, before "start" at 2'),
        ({"start": 1, "text": 7}, "must be text"),
        ({"start": 1, "text": "x", "id": 1.5}, "text or a whole number"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"file, line 2: .*{re.escape(cause)}"):
        read_utterances(written(tmp_path, {"start": 0, "text": ""}, line))


@pytest.mark.parametrize(
    ("id", "fragment", "cause"),
    [
        ("u", {"start": 0, "end": 5, "events": ["e"]}, "line 1: a fragment ends at 5"),
        ("u", {"start": 0, "end": 4, "events": "e"}, "line 1: the fragment"),
        ("u", {"start": 0, "end": 4, "events": ["other"]}, "none of its events is in the log"),
        ("other", {"start": 0, "end": 4, "events": ["e"]}, "none of its ids"),
    ],
)
def test_labels_of_another_corpus_are_refused(tmp_path, id, fragment, cause):
    corpus = Corpus([said("Moss")], [event()])
    with pytest.raises(InputError, match=cause):
        read_alignments(written(tmp_path, {"id": id, "fragments": [fragment]}), corpus)


def test_transcript_segments_are_joined_into_sentences(tmp_path):
    segments = [
        [0, 1, " Moss  runs"],
        [1, 2, "Moss runs"],
        [2, 2, ""],
        [3, 4.004, "and shoots."],
        [4, 5, "Wide"],
        [7.1, 8, "goal kick"],
        [8, 9, "la " * 39],
    ]
    utterances = read_echoes(written(tmp_path, {"segments": dict(enumerate(segments))}), "g", "2")
    assert [(u.id, u.start, u.end, u.text[:22]) for u in utterances] == [
        ("g-2-0000", 0, 4, "Moss runs and shoots."),
        ("g-2-0001", 4, 5, "Wide"),
        ("g-2-0002", 7.1, 8, "goal kick"),
        ("g-2-0003", 8, 9, ("la " * 8)[:22]),
    ]


def test_robocup_has_its_published_counts(robocup_source):
    corpus, gold = read_robocup(robocup_source)
    assert (len(corpus.utterances), sum(len(each.events) for each in gold)) == (2036, 1539)
    # The release's own candidate lists reach 1,360: they differ from its times for two comments.
    for before, reachable in ((5, 1362), (20, 1416)):
        candidates = find_candidates(corpus, Window(before, 0))
        near = ([corpus.events[index].id for index in each] for each in candidates)
        assert (
            sum(bool({*g.events} & {*ids}) for g, ids in zip(gold, near, strict=True)) == reachable
        )

    stitched, labels = stitch(corpus, gold)
    comments = {comment.text.lower() for comment in corpus.utterances}
    pieces = [s for u, a in zip(stitched.utterances, labels, strict=True) for s in spans(u.text, a)]
    assert (len(stitched.utterances), len(pieces)) == (1182, 1539)
    assert {text for text, _ in pieces} <= comments


def test_simulated_fragments_name_their_events_actor(simulated):
    corpus, gold = simulated
    players = {each.id: each.attributes["player"][0].split()[-1] for each in corpus.events}
    for utterance, alignment in zip(corpus.utterances, gold, strict=True):
        assert all(players[id] in text for text, id in spans(utterance.text, alignment))
    assert {len(alignment.fragments) for alignment in gold} == {0, 1, 2, 3}
    assert simulate(0, 2, 15)[1] == gold != simulate(1, 2, 15)[1]


def test_a_corpus_knows_no_sports_clock():
    late = said("Moss", 4000, period="2")
    assert Corpus([late], [Event("e", 0, 0, {}, period="2")]).utterances[0].start == 4000


def test_an_event_keeps_what_would_be_a_speech_services_guesses_or_times(tmp_path):
    record = {"time": 1, "alternatives": [{"n": "a"}, {"n": "b"}], "lag": {"nanos": 5, "by": "x"}}
    (found,) = read_events(written(tmp_path, record))
    assert found.attributes == {"alternatives.n": ("a", "b"), "lag.nanos": ("5",), "lag.by": ("x",)}


def test_a_transcripts_segment_that_starts_early_still_joins_its_sentence(tmp_path):
    segments = {"0": [10, 11, "Moss"], "1": [5, 12, "runs."]}
    assert [u.text for u in read_echoes(written(tmp_path, {"segments": segments}))] == [
        "Moss runs."
    ]


def test_an_untimed_row_that_alone_lacks_a_game_gets_a_notice(tmp_path, caplog):
    read_utterances(written(tmp_path, "game,text", "g,a", ",b"))
    assert "line 3: it has no game" in caplog.text
