"""Each generated instruction means its goal.

An interpreter reads whole instructions in each rule's first wording. The other wordings are held to
the first by the words that carry their meaning.
"""

import re

import pytest

from spatial import Task, generate_open_tasks
from spatial.data.grammar import instructions, objects, scenes, styles, wording
from spatial.text.numbers import parse_numbers
from tests.spatial.data.interpreter import readings

RULES = wording._rules()


def first_wording(rules):
    if isinstance(rules, dict):
        return {name: first_wording(each) for name, each in rules.items()}
    text = rules if isinstance(rules, str) else rules[0]
    while "(" in text:
        text = re.sub(r"\(([^()|]*)[^()]*\)", r"\1", text)
    return [text]


@pytest.fixture
def plain(monkeypatch):
    """The generator's rules, each with one wording."""
    rules = first_wording(RULES)
    monkeypatch.setattr(wording, "_rules", lambda: rules)
    return rules


def misread(count):
    """Yields the tasks whose goal is no reading of their instruction."""
    return (task for task in generate_open_tasks(0, count) if task.goal not in readings(task))


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("go to the cell that is exactly two left of the star", {(1, 1)}),
        ("go to the cell that has the star above it", {(2, 3)}),
        ("go to the tree that is not in the water", {(2, 1)}),
        ("start at the star then go to the tree that is the farthest away from it", {(0, 0)}),
        ("go to the second row from the bottom column 0", {(1, 0)}),
        ("go to the tree", set()),
    ],
)
def test_the_interpreter_reads_as_a_person_would(instruction, expected):
    placed = (("star", 1, 3), ("tree", 0, 0), ("tree", 2, 1))
    assert readings(Task(0, ("~...", "....", "...."), placed, instruction)) == expected


def test_each_instruction_means_its_goal_and_hardly_any_could_mean_another(plain):
    tasks = generate_open_tasks(seed=0, count=1000)
    assert {task.group for task in tasks} == {form.__name__ for form in instructions.FORMS}
    meant = [*zip(tasks, map(readings, tasks), strict=True)]
    assert [task.instruction for task, cells in meant if task.goal not in cells] == []
    assert sum(len(cells) > 1 for _, cells in meant) < 5  # A clause may attach to either noun.


@pytest.mark.parametrize(
    "pair",
    [("left", "right"), ("up", "down"), ("nearest", "farthest"), ("is", "is_not")],
    ids="-".join,
)
def test_swapped_words_would_be_noticed(plain, pair):
    plain[pair[0]], plain[pair[1]] = plain[pair[1]], plain[pair[0]]
    assert any(misread(100))


@pytest.mark.parametrize(
    ("owner", "name", "wrong"),
    [
        (objects, "legs", lambda start, end: scenes.legs(end, start)),
        (instructions, "legs", lambda start, end: scenes.legs(end, start)),
        (wording.Wording, "ordinal", lambda _, index: wording.ORDINALS[index + 1]),
        (objects, "ensure", lambda condition: instructions.ensure(condition != [])),
    ],
    ids=["offsets", "inverses", "ordinals", "ambiguity"],
)
def test_wrong_geometry_would_be_noticed(plain, monkeypatch, owner, name, wrong):
    monkeypatch.setattr(owner, name, wrong)
    assert any(misread(100))


def wordings(rule, direction=scenes.UP):
    speaker = wording.Wording(0)
    slots = dict.fromkeys(("x", "y", "noun", "nouns", "rest"), "")
    return {speaker.say(rule, direction, **slots) for _ in range(400)}


NAMES = {
    scenes.UP: r"up|top|north|above|high|over(?! to)",
    scenes.DOWN: r"down|bottom|south|below|low|under|beneath",
    scenes.LEFT: r"left|\bwest",
    scenes.RIGHT: r"right|east",
}


@pytest.mark.parametrize("direction", NAMES)
def test_every_word_for_a_direction_names_that_one(direction):
    def named(text):
        return {way for way, pattern in NAMES.items() if re.search(pattern, text)}

    for rule in ("of", "way", "toward", "its", "side", "most", "more"):
        assert [text for text in wordings(rule, direction) if named(text) != {direction}] == []
    for text in wordings("sweep", direction):
        first, *_, last = text.removeprefix("the ").split()
        assert (named(first), named(last)) == ({direction}, {scenes.opposite(direction)})
    lines = wordings("line", direction) | wordings("lines", direction)
    assert {text[:3] for text in lines} == {"row" if direction[0] else "col"}


FAR = r"(?<!least )far|furth|most|long|great|large|big|maxim"
NOT = r"\bnot\b|n ?t\b|\bno\b|without|lacking|different|away|nowhere"
NOT += "|except|besides|but|other|apart|exclud"
WET = r"water|wet|puddle|pond|lake|pool|river|sea|swamp|blue|submerged"
WET += "|stream|lagoon|brook|creek|marsh|reservoir|ocean"


@pytest.mark.parametrize(
    ("plain_rule", "marked_rule", "mark"),
    [
        ("nearest", "farthest", FAR),
        ("corner_near", "corner_far", FAR),
        ("is", "is_not", NOT),
        ("has", "lacks", NOT),
        ("touches", "touches_not", NOT),
        ("shares_line", "shares_no_line", NOT),
        ("on_grass", "in_water", WET),
        ("dry_cell", "wet_cell", WET),
    ],
)
def test_opposite_rules_are_opposite_in_every_wording(plain_rule, marked_rule, mark):
    assert [text for text in wordings(plain_rule) if re.search(mark, text)] == []
    assert [text for text in wordings(marked_rule) if not re.search(mark, text)] == []


def test_a_repair_ends_on_the_right_word_and_starts_on_a_wrong_one(monkeypatch):
    rules = RULES | {"oops": ["sorry"], "mended_late": RULES["mended_late"][:1]}
    monkeypatch.setattr(wording, "_rules", lambda: rules)
    speaker = wording.Wording(0)
    for _ in range(200):
        said = " ".join(styles.repaired("go two left of the star".split(), speaker))
        slipped, repair = (each.split() for each in said.split(" sorry "))
        pairs = zip(slipped, "go two left of the star".split(), strict=False)
        (right,) = [meant for word, meant in pairs if word != meant]
        assert right in repair


def test_no_two_words_of_different_meaning_are_shortened_alike():
    speaker, meanings = wording.Wording(0), {}
    for word in " ".join(RULES["confused"]).split():
        for _ in range(60):
            short = speaker.expand(RULES["short"].get(word, word))
            meanings.setdefault((*parse_numbers(short),), set()).add(*parse_numbers(word))
    assert [words for words in meanings.values() if len(words) > 1] == [{"nearest", "closest"}]


def test_the_grammar_is_seeded_and_its_goals_are_on_the_map():
    tasks = generate_open_tasks(seed=0, count=400)
    assert tasks == generate_open_tasks(seed=0, count=400) != generate_open_tasks(seed=1, count=400)
    assert len({each.instruction for each in tasks}) > 390
    assert all(type(each).from_record(each.to_record()) == each for each in tasks)
    assert not any({*"{}<>[]|"} & {*each.instruction} for each in tasks)
