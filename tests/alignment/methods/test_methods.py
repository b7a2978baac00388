import dataclasses
import itertools

import jax
import numpy as np
import pytest

from alignment import (
    Corpus,
    InputError,
    Joint,
    Liang,
    Multires,
    Names,
    NearestName,
    Prior,
    Window,
    fit,
    render_page,
    score,
    simulate,
)
from alignment.methods import liang
from alignment.preprocess.scenes import build_scenes
from tests.alignment.builders import event, said, spans

pytestmark = pytest.mark.slow

MULTIRES = Multires(parser="none")
METHODS = {"multires": MULTIRES, "prior": Prior(), "liang": Liang(), "nearest": NearestName()}
METHODS["joint"] = Joint()


@pytest.fixture(scope="module")
def fitted(simulated):
    return {name: fit(method, simulated[0]) for name, method in METHODS.items()}


def test_learning_beats_the_nearest_name_on_a_game_with_new_players(fitted):
    corpus, gold = simulate(seed=1, games=1, minutes=15)
    f1 = {
        name: score(corpus, a.align(corpus), gold)["fragment"]["f1"] for name, a in fitted.items()
    }
    assert f1["multires"] > max(0.7, f1["prior"], f1["nearest"])
    assert min(f1["liang"], f1["joint"]) > f1["nearest"]


def test_affinities_find_the_words_of_each_attribute(fitted):
    vocabulary, weights = fitted["multires"].vocabulary, fitted["multires"].weights["affinity"]
    best = {
        pair: vocabulary.words[weights[1:, i + 1].argmax()]
        for i, pair in enumerate(vocabulary.values)
    }
    assert best["outcome", "wide"] == "wide"
    assert best["qualifiers", "cross"] in ("cross", "crosses")


@pytest.mark.parametrize("name", METHODS)
def test_what_aligns_together_aligns_the_same_alone_as_among_others(fitted, simulated, name):
    """That is a period for the joint aligner, and an utterance for the others."""
    corpus, aligner = simulated[0], fitted[name]
    period = sum(each.game == "1" for each in corpus.utterances)
    part = slice(period) if name == "joint" else slice(5, 6)
    alone = aligner.align(Corpus(corpus.utterances[part], corpus.events))
    assert alone == aligner.align(corpus)[part]


@pytest.mark.parametrize("name", METHODS)
def test_no_words_or_no_candidates_gives_an_empty_alignment(fitted, name):
    utterances = [said("", id=0), said("?! 🎉", id=1), said("Moss", 500, id=2), said("Moss clears")]
    corpus = Corpus(utterances, [event(type="clearance", player="Jo Moss")])
    for aligner in (fitted[name], fit(METHODS[name], corpus)):
        assert [a.events for a in aligner.align(corpus)] == [(), (), (), ("e",)]


def test_a_corpus_that_shares_no_name_aligns_nothing_and_says_why(logged):
    corpus = Corpus([said("nice weather")], [event(type="pass", player="Jo Moss")])
    assert [a.fragments for a in fit(MULTIRES, corpus).align(corpus)] == [()]
    assert "names.attributes" in logged.text


@pytest.mark.parametrize("attribute", ["type", "action"])
def test_a_kind_that_no_event_has_gets_a_notice(logged, attribute):
    fit(MULTIRES, Corpus([said("Moss clears")], [event(player="Jo Moss", **{attribute: "clear"})]))
    assert ("No event has the attribute 'type'" in logged.text) == (attribute != "type")
    assert ("kind to one of these: action, player." in logged.text) == (attribute != "type")


def test_one_name_attribute_is_not_read_as_its_letters():
    with pytest.raises(InputError, match="Give a tuple"):
        fit(MULTIRES, Corpus([said("Moss")], [event(cook="Moss")]), names=Names("cook"))


def test_another_domain_needs_only_its_name_attributes():
    rng = np.random.default_rng(0)
    cooks, verbs = ["Ana", "Bilal", "Chen", "Dara", "Emeka"], {"cut": "chops", "heat": "fries"}
    utterances, events, expected = [], [], []
    for minute in range(60):
        pair, steps = rng.choice(cooks, 2, replace=False), rng.choice([*verbs], 2)
        events += [
            event(2 * minute + i, 60 * minute + i, step=steps[i], cook=pair[i]) for i in (0, 1)
        ]
        clauses = [f"{cook} {verbs[step]}" for cook, step in zip(pair, steps, strict=True)]
        utterances.append(said(", ".join(clauses), 60 * minute + 2, id=minute))
        expected.append([(clause, 2 * minute + i) for i, clause in enumerate(clauses)])
    corpus = Corpus(utterances, events)
    alignments = fit(MULTIRES, corpus, names=Names(("cook",))).align(corpus)
    assert [spans(u.text, a) for u, a in zip(utterances, alignments, strict=True)] == expected


@pytest.mark.parametrize("name", ["multires", "joint"])
def test_given_events_bound_the_answer_and_improve_the_fragments(fitted, simulated, name):
    corpus, gold = simulated
    raw, given = fitted[name].align(corpus), fitted[name].align(corpus, gold)
    assert score(corpus, given, gold)["utterance"]["precision"] == 1
    assert score(corpus, given, gold)["fragment"]["f1"] > score(corpus, raw, gold)["fragment"]["f1"]


def test_a_name_takes_the_nearest_event_in_which_it_acts():
    events = [
        event("far", 4, player="Moss"),
        event("near", 9, player="Moss"),
        event("received", 10, player="Kim", recipient="Moss"),
        event("header", 12, player="Ade"),
    ]
    corpus = Corpus([said(text := "Now Moss crosses Ade heads", 10)], events)
    (alignment,) = fit(NearestName(), corpus, Window(9, 9)).align(corpus)
    assert spans(text, alignment) == [("Moss crosses", "near"), ("Ade heads", "header")]


def test_liangs_forward_pass_equals_enumeration():
    rng = np.random.default_rng(0)
    tables = liang.Tables(*(rng.random(s) for s in ((4, 3), (3, 4, 4), (3, 5))))
    tables = jax.device_get(liang.m_step(tables, 0.0))
    # The null record, a record with a name and a value, and padding. The last word is padding too.
    words, copies = np.array([2, 4, 1, 0]), rng.random((4, 3, 2))
    attributes, values = np.array([[1, 0], [2, 3], [0, 0]]), np.array([[0, 0], [-1, 2], [0, 0]])
    records = liang.Records(words, np.array([0, 2, 0]), attributes, values, copies)

    total, fields = 0.0, tables.fields
    for path in itertools.product([(0, 0), (1, 0), (1, 1)], repeat=3):
        states = [(records.types[c], attributes[c, f]) for c, f in path]
        probability = tables.records[-1, states[0][0]] * fields[states[0][0], 0, states[0][1]]
        for (kind, field), (next_kind, next_field) in itertools.pairwise(states):
            anew = (
                fields[kind, field, 0]
                * tables.records[kind, next_kind]
                * fields[next_kind, 0, next_field]
            )
            probability *= anew + (kind == next_kind) * fields[kind, field, next_field]
        for t, (c, f) in enumerate(path):
            probability *= (
                copies[t, c, f] if values[c, f] < 0 else tables.words[values[c, f], words[t] - 1]
            )
        total += probability * fields[*states[-1], 0]
    assert jax.jit(liang.log_likelihood)(tables, records) == pytest.approx(np.log(total), rel=1e-5)


def test_em_raises_the_likelihood(simulated):
    from_scratch = fit(NearestName(), simulated[0])
    scenes = build_scenes(simulated[0])
    figures = [
        Liang(iterations).fit_stage("tables", None, scenes, from_scratch.vocabulary, {})[1]
        for iterations in (1, 2, 4, 8)
    ]
    assert np.all(np.diff([each["log_likelihood"] for each in figures]) > 0)


@pytest.mark.parametrize("name", ["multires", "joint"])
def test_the_page_keeps_users_text_as_text(fitted, name):
    attack = '"><script>alert(1)</script>'
    utterance = said(f"Moss clears {attack}", id=attack, game=attack)
    corpus = Corpus([utterance], [event(attack, type=attack, player="Moss", **{attack: attack})])
    page = render_page(fitted[name], corpus, trellis=True)
    assert "<script" not in page
    assert 'data-events="1">Moss clears' in page
    assert "<i>player</i></td>" in page


@pytest.mark.parametrize("name", ["multires", "liang", "joint"])
def test_a_stage_declares_every_setting_that_it_reads(fitted, simulated, name):
    """Sweeps reuse a stage where these agree, so one left out would give a wrong result."""
    aligner, scenes, read = fitted[name], build_scenes(simulated[0]), set()
    fields = dataclasses.asdict(aligner.method)

    class Watched(type(aligner.method)):
        def __getattribute__(self, attribute):
            read.add(attribute)
            return super().__getattribute__(attribute)

    method, fitting = Watched(**fields), set()
    for stage in aligner.method.stages:
        read.clear()
        method.fit_stage(stage, jax.random.key(0), scenes, aligner.vocabulary, aligner.weights)
        fitting |= read & fields.keys()
        assert fitting
        for field in fitting:
            changed = dataclasses.replace(aligner.method, **{field: 0})
            assert changed.stage_settings(stage) != aligner.method.stage_settings(stage), field
