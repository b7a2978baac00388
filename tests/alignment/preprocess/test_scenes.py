import numpy as np
import pytest

from alignment import Alignment, Corpus, Fragment, InputError, Window, find_candidates
from alignment.preprocess.names import NameMatcher, Names
from alignment.preprocess.text import Splitter
from alignment.preprocess.vocabulary import Vocabulary
from tests.alignment.builders import event, said, scene, spans


@pytest.mark.parametrize("seed", range(3))
def test_sorted_search_equals_comparing_every_pair(seed):
    rng = np.random.default_rng(seed)
    times = rng.integers(100, size=(2, 60)).tolist()
    ends = (np.array(times) + rng.choice([0, 0, 3, 40], (2, 60))).tolist()
    utterances = [said("", times[0][i], ends[0][i], id=i, game="ab"[i % 2]) for i in range(60)]
    events = [event(i, times[1][i], end=ends[1][i], game="abc"[i % 3]) for i in range(60)]
    found = find_candidates(Corpus(utterances, events), Window(before=5, after=2))
    for u, indices in zip(utterances, found, strict=True):
        near = [
            e for e in events if e.game == u.game and u.start - 5 <= e.end and e.time <= u.end + 2
        ]
        assert indices.tolist() == [e.id for e in sorted(near, key=lambda e: e.time)]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"game": "b", "period": 1},
            "share no game: the utterances have 'a', and the events have 'b'",
        ),
        ({"game": "a", "period": 2}, "share no period"),
        ({"game": "a", "period": 1, "time": 9000}, "clocks do not overlap.*from 5 to 7.*from 9000"),
    ],
)
def test_files_that_have_nothing_in_common_say_why(fields, message):
    with pytest.raises(InputError, match=message):
        find_candidates(
            Corpus([said("x", 5, 7, game="a", period="1")], [event(**fields)]), Window()
        )


def test_a_period_with_no_events_gets_a_notice(logged):
    utterances = [said("x", id=1, period="1"), said("x", id=2, period="2")]
    found = find_candidates(Corpus(utterances, [event(period=1)]), Window())
    assert [len(each) for each in found] == [1, 0]
    assert "any utterance of period 2" in logged.text


def test_a_file_that_names_no_game_takes_the_others_only_one():
    assert Corpus([said("x")], [event(game="a")]).utterances[0].game == "a"
    assert Corpus([said("x")], [event(game="a"), event(game="b")]).utterances[0].game == ""


def test_an_id_may_not_repeat():
    with pytest.raises(InputError, match="the id '1' was used before"):
        Corpus([said("x", id=1), said("y", id="1")], [event()])
    with pytest.raises(InputError, match="within a period"):
        Corpus([said("x")], [event(), event()])


def test_words_keep_their_offsets_whatever_folding_does():
    text = "🎉 Straße, Agu\u0308ero\u2019s"
    words = [(word.form, text[word.start : word.end]) for word in Splitter().words(text)]
    assert words == [("strasse", "Straße"), ("aguero", "Agu\u0308ero"), ("s", "s")]


def by_spelling(word, names):
    splitter = Splitter()
    return NameMatcher(
        [word], [splitter.words(word)], names, Names(similarity=0.7), splitter
    ).likeness


@pytest.mark.parametrize(
    ("word", "name", "expected"),
    [
        ("skrtel", "Martin Škrtel", 1),
        ("davies", "Steven Davis", 10 / 11),
        ("mass", "Jo Moss", 0),
        ("purple1", "purple10", 0),
        ("puprle10", "purple10", 14 / 16),
        ("the", "The Harriers", 0),
        ("a", "A", 1),
    ],
)
def test_name_similarity(word, name, expected):
    assert by_spelling(word, [name])[0, 0] == pytest.approx(expected)


def test_a_word_matches_only_the_names_that_it_is_most_like():
    names = ["Fernando", "Fernandinho", "Luiz Fernando"]
    assert by_spelling("fernando", names).tolist() == [[1, 0, 1]]


def test_a_lower_case_word_is_a_name_only_in_text_without_capitals():
    shot = event(player="Shane Long")
    assert scene("A long ball to Long", shot).is_name.tolist() == [0, 0, 0, 0, 1]
    assert scene("long shoots", shot).is_name.tolist() == [1, 0]


def test_a_log_whose_names_are_in_other_fields_gets_a_notice(logged):
    scene("Moss", event(who="Moss"))
    assert "names.attributes to those of these fields that hold any: who." in logged.text


def test_runs_of_linked_words_become_fragments():
    text = "Moss crosses, and Ade heads."
    links = np.array([[1, 1, 0, 0, 1], [1, 1, 0, 1, 1]], bool).T
    assert spans(text, scene(text, event("a"), event("b")).alignment(links)) == [
        ("Moss crosses", "a", "b"),
        ("Ade heads", "b"),
        ("heads", "a"),
    ]


def test_given_events_are_the_only_candidates_however_far():
    given = [Alignment("u", (Fragment(0, 0, ("far",)),))]
    assert [e.id for e in scene("x", event("near"), event("far", 900), given=given).events] == [
        "far"
    ]


def test_a_field_whose_values_seldom_repeat_is_skipped_with_a_notice(logged):
    events = [event(i, type="ab"[i % 2], x=i / 7, player=f"p{i}") for i in range(50)]
    vocabulary = Vocabulary.from_corpus(Corpus([said("x")], events))
    assert vocabulary.values == (("type", "a"), ("type", "b"))
    assert "seldom repeat: x." in logged.text
