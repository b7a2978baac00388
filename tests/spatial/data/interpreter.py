"""Works out which cells plain English means on a task's map. It shares nothing with the generator.

A rule is a pattern and the meaning of a match. In a pattern, `{name}` is a phrase of that category,
and any other part is a regular expression for one word, which a final `?` makes optional. With
`{name:it}` or `{name:one}`, a later "it" or "one" stands for the phrase. Most meanings are sets of
cells, and the rest are numbers or (row, column) steps. A list gives a phrase several readings.
"""

import functools
import itertools
import re
from statistics import median
from typing import NamedTuple

STEPS = {
    (-1, 0): "up top topmost upper above north",
    (1, 0): "down bottom bottommost lower below south",
    (0, -1): "left leftmost west",
    (0, 1): "right rightmost east",
}
NUMBERS = "zero one two three four five six seven eight nine ten".split()
ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()
UP, DOWN, LEFT, RIGHT = STEPS


class State(NamedTuple):
    position: int
    it: frozenset = frozenset()
    one: frozenset = frozenset()


def add(*steps):
    return tuple(map(sum, zip(*steps, strict=True)))


def times(count, step):
    return count * step[0], count * step[1]


def back(step):
    return times(-1, step)


def shifted(cells, *steps):
    return {add(cell, *steps) for cell in cells}


def along(cell, way):
    return cell[0] * way[0] + cell[1] * way[1]


def nth(cells, index, side):
    """Returns the cells that have `index` others between them and that side."""
    return {c for c in cells if sum(along(o, side) > along(c, side) for o in cells) == index}


def closest(cells, targets, sign=1):
    def distance(cell):
        return sign * min(abs(cell[0] - row) + abs(cell[1] - column) for row, column in targets)

    least = min(map(distance, cells), default=None) if targets else None
    return {cell for cell in cells if least is not None and distance(cell) == least}


def beside(cells):
    return {add(cell, step) for cell in cells for step in STEPS}


def halfway(first, second):
    return {times(0.5, add(a, b)) for a in first for b in second if a != b}


def rules_for(task):
    """Returns the grammar, with its meanings on this map."""
    height, width = task.shape
    grid = set(itertools.product(range(height), range(width)))
    water = {(row, column) for row, column in grid if task.terrain[row][column] == "~"}
    objects = {(row, column) for _, row, column in task.objects}
    kinds = {name: {o[1:] for o in task.objects if o[0] == name} for name, _, _ in task.objects}

    def line(index, side):
        outermost = max(along(cell, side) for cell in grid)
        return {cell for cell in grid if along(cell, side) == outermost - index}

    def corner(quarter):
        return line(0, (quarter[0], 0)) & line(0, (0, quarter[1]))

    def in_line(cells, axis):
        return {c for c in grid for o in cells if c != o and along(c, axis) == along(o, axis)}

    def ray(cells, way):
        return {add(cell, times(count, way)) for cell in cells for count in range(1, 10)}

    def loosely(cells, way):
        """Besides "just left of", a bare "left of" may mean in that line, or anywhere that way."""
        beyond = {c for c in grid for o in cells if along(c, way) > along(o, way)}
        return [ray(cells, way), beyond]

    def half(side):
        return set().union(*(line(i, side) for i in range((task.shape[side[0] == 0] + 1) // 2)))

    def same_axis(axis, side):
        return along(axis, side) != 0

    def other(cells):
        return {c for kind in kinds.values() if kind & cells for c in kind - cells}

    def same(meaning):
        return meaning

    quarters = list(itertools.product((-1, 1), repeat=2))
    corners = set().union(*map(corner, quarters))
    border = set().union(*(line(0, side) for side in STEPS))
    return {
        "way": {"|".join(words.split()): step for step, words in STEPS.items()},
        "axis": {"row|vertically": UP, "column|horizontally": LEFT},
        "n": {f"{number}|{word}": number for number, word in enumerate(NUMBERS)},
        "nth": {word: index for index, word in enumerate(ORDINALS)},
        "count": {"exactly? {n}": same},
        "quarter": {
            "{way} {way} hand?": add,
            **dict(
                zip(("northwest", "northeast", "southwest", "southeast"), quarters, strict=True)
            ),
        },
        "leg": {
            "{count} {way}": times,
            "{way} once": same,
            "{way} twice": lambda way: times(2, way),
        },
        "legs": {"{leg}": same, "{leg} and {legs}": add, "{leg} then go back {legs}": add},
        "of": {"above": UP, "below": DOWN, "left of": LEFT, "right of": RIGHT},
        "straight": {
            "{of}": same,
            "{count} {of}": times,
            "the {nth} cell {of}": lambda index, way: times(index + 1, way),
        },
        "offset": {
            "{straight}": same,
            "{leg} and {straight}": add,
            "{way} and {straight}": add,
            "{leg} and {leg} from": add,
            "diagonally to the {quarter} of": same,
            "{n} steps diagonally {quarter} diagonally of": times,
        },
        "its": {"above it": UP, "below it": DOWN, "to its {way} side": same},
        "seen": {"{its}": same, "{count} {its}": times, "{leg} and {seen}": add},
        "noun": {
            **{f"{name}|{name}s": cells for name, cells in kinds.items()},
            "cell": grid,
            "water cell|cells": water,
            "grass cell": grid - water,
            "wet {noun}": lambda cells: cells & water,
            "dry {noun}": lambda cells: cells - water,
            "{one}": same,
        },
        "group": {
            "{noun}": same,
            "{noun} {clause}": lambda cells, clause: cells & clause,
            "{noun} {clause} and {clause}": lambda cells, a, b: cells & a & b,
        },
        "object": {
            "the|a|any|another {group}": same,
            "{it}": same,
            "something": objects,
            "the {noun} {where}": lambda cells, where: cells & where,
            "the {noun} {where} {clause}": lambda cells, where, clause: cells & where & clause,
            "the {way} {group}": lambda side, cells: nth(cells, 0, side),
            "the last {group} from the {way}": lambda cells, side: nth(cells, 0, back(side)),
            "the second to last {noun} from the {way}": lambda c, side: nth(c, 1, back(side)),
            "the {nth} {noun} from the {way}": lambda index, cells, side: nth(cells, index, side),
            "not the {way} {noun} but the other one": lambda side, c: c - nth(c, 0, side),
            "the middle {noun} {axis}": lambda cells, axis: nth(cells, len(cells) // 2, axis),
            "the middle {noun}": lambda cells: cells & {(*map(median, zip(*cells, strict=True)),)},
            "the {noun} that is neither the {way} nor the {way} one": (
                lambda cells, a, b: cells - nth(cells, 0, a) - nth(cells, 0, b)
            ),
            "the {quarter} most {noun}": lambda quarter, cells: closest(cells, corner(quarter)),
            "the {group} that is closest to {target}": closest,
            "the {group} that is closest to {object}": lambda c, to: closest(c - to, to),
            "the {group} that is the farthest away from {target}": lambda c, to: closest(c, to, -1),
            "the {group} that is the farthest away from {object}": (
                lambda cells, to: closest(cells - to, to, -1)
            ),
            "the {noun} that is not the one closest to {target}": lambda c, to: c - closest(c, to),
            "the {noun} that is not the one closest to {object}": (
                lambda cells, to: cells - to - closest(cells - to, to)
            ),
            "of the {n} {group:one} pick {object}": lambda n, cells, c: (
                c if n == len(cells) else []
            ),
        },
        "target": {
            "the water": water,
            "the center": {((height - 1) / 2, (width - 1) / 2)},
            "the {quarter} corner": corner,
        },
        "anchor": {"{object}": same, "{place}": same},
        "where": {
            "{offset} {anchor:it}": lambda step, cells: shifted(cells, step),
            "{straight} {anchor:it} and {leg}": lambda a, cells, b: shifted(cells, a, b),
            "next to {object}": beside,
            "between {object} and {object}": halfway,
            "between the two? {noun}": lambda cells: halfway(cells, cells),
        },
        "wheres": {
            "{where}": same,
            "{where} and {where}": lambda a, b: a & b,
            "{straight} {object} and {straight} {object}": lambda a, x, b, y: (
                shifted(x, a, b) if x == y and not along(a, b) else []
            ),
        },
        "property": {
            "{where}": same,
            "{of} {object}": lambda way, cells: loosely(cells, way),
            "in the water": water,
            "on grass": grid - water,
            "next to the water": beside(water),
            "on the outer edge": border,
            "on the {way} edge": lambda side: line(0, side),
            "in the {way} half": half,
            "in a corner": corners,
            "in {axis} {n}": lambda axis, index: line(index, axis),
            "diagonal to {object}": lambda cells: {add(c, q) for c in cells for q in quarters},
            "in the same {axis} as {object}": lambda axis, cells: in_line(cells, axis),
        },
        "having": {
            "{object} {seen}": lambda cells, step: shifted(cells, back(step)),
            "{object} {its}": lambda cells, way: loosely(cells, back(way)),
            "{object} next to it": beside,
            "{object} in its {axis}": in_line,
        },
        "clause": {
            "that is {property}": same,
            "that is not {property}": lambda cells: grid - cells,
            "that is neither {property} nor {property}": lambda a, b: grid - a - b,
            "with {having}": same,
            "with nothing next to it": grid - beside(objects),
            "with no {noun} {seen}": lambda cells, step: grid - shifted(cells, back(step)),
            "with no {noun} {its}": lambda c, way: [grid - each for each in loosely(c, back(way))],
            "with no {noun} next to it": lambda cells: grid - beside(cells),
            "with no {noun} in its {axis}": lambda cells, axis: grid - in_line(cells, axis),
            "that touches {object}": beside,
            "that does not touch {object}": lambda cells: grid - beside(cells),
            "that shares a {axis} with {object}": lambda axis, cells: in_line(cells, axis),
            "that does not share a {axis} with {object}": lambda a, c: grid - in_line(c, a),
        },
        "line": {
            "{axis} {n}": lambda axis, index: line(index, axis),
            "the {nth} {axis}": line,
            "the {nth} {axis} from the {way}": lambda i, a, s: (
                line(i, s) if same_axis(a, s) else []
            ),
            "the {way} {axis}": lambda side, axis: line(0, side) if same_axis(axis, side) else [],
            "the last {axis}": lambda axis: line(0, back(axis)),
            "the second to last {axis}": lambda axis: line(1, back(axis)),
            "{count} from the {way}": line,
            "the same {axis} as {object}": lambda axis, cells: in_line(cells, axis) | cells,
        },
        "place": {
            "{line} {line}": lambda a, b: a & b,
            "cell {n} {n}": lambda row, column: {(row, column)},
            "row {n} column {n} counting from 1": lambda row, column: {(row - 1, column - 1)},
            "the {nth} cell in {line}": lambda index, cells: set(sorted(cells)[index : index + 1]),
            "the last cell in {line}": lambda cells: set(sorted(cells)[-1:]),
            "the {nth} cell from the {way} in {line}": lambda i, side, cells: nth(cells, i, side),
            "the {way} cell in {line}": lambda side, cells: nth(cells, 0, side),
            "the {quarter} corner": corner,
            "the corner where the {way} and the {way} edges meet": lambda a, b: corner(add(a, b)),
            "the corner diagonally opposite the {quarter} one": lambda q: corner(back(q)),
            "the corner that is closest to {object}": lambda cells: closest(corners, cells),
            "the corner that is farthest from {object}": lambda cells: closest(corners, cells, -1),
        },
        "inverse": {
            "{object} {seen}": lambda cells, step: shifted(cells, back(step)),
            "{object} is {seen}": lambda cells, step: shifted(cells, back(step)),
        },
        "inverses": {"{inverse}": same, "{inverse} and {inverse}": lambda a, b: a & b},
        "list": {
            "{object} and {object}": lambda a, b: a | b,
            "{object} {list}": lambda a, b: a | b,
        },
        "word": {r"\w+": True},
        "words": {"{word}": same, "{word} {words}": lambda *_: True},
        "command": {
            "go to {anchor}": same,
            "go {wheres}": same,
            "go to the cell that is {wheres}": same,
            "go to the cell that has {inverses}": same,
            "stand so that {inverses}": same,
            "go to the cell that {object} is {offset}": lambda c, step: shifted(c, back(step)),
            "go to the cell from which going {legs} takes you to {object}": (
                lambda step, cells: shifted(cells, back(step))
            ),
            "go {legs} starting from {anchor}": lambda step, cells: shifted(cells, step),
            "start at {anchor} then go {legs}": shifted,
            "start at {object} then go all the way {way} to the edge": (
                lambda cells, way: (ray(cells, way) | cells) & line(0, way)
            ),
            "start at {object:it} then go to {object}": lambda _, cells: cells,
            "start at {object} then go to the nearest {noun}": lambda to, c: closest(c, to),
            "start at {object} then go to the farthest {noun}": lambda to, c: closest(c, to, -1),
            "start at {object} then go {way} until you are in the same {axis} as {object}": (
                lambda start, way, axis, other: ray(start, way) & in_line(other, axis)
            ),
            "among {list:one} pick {object}": lambda _, cells: cells,
            "there are several {noun:one} here go to {object}": lambda _, cells: cells,
            "there is a {group} go over there": same,
            "ignore {words} and {command} instead": lambda _, cells: cells,
            "ignore {object} and go to the other {word} instead": lambda cells, _: other(cells),
            "don t go {where} but {command} instead": lambda wrong, cells: cells - wrong,
        },
    }


def readings(task):
    """Returns the cells that are, each alone, what some reading of the instruction means."""
    words, rules = task.instruction.split(), rules_for(task)

    def match(parts, state):
        """Yields the meanings of the phrases in a pattern, and the state after it."""
        if not parts:
            yield (), state
        elif parts[0].startswith("{"):
            category, _, pronoun = parts[0].strip("{}").partition(":")
            for meaning, after in phrases(category, state):
                bound = after._replace(**{pronoun: meaning}) if pronoun else after
                yield from (((meaning, *rest), end) for rest, end in match(parts[1:], bound))
        else:
            is_optional = parts[0].endswith("?")
            if next_word_is(parts[0].removesuffix("?"), state):
                yield from match(parts[1:], state._replace(position=state.position + 1))
            if is_optional:
                yield from match(parts[1:], state)

    def next_word_is(pattern, state):
        return state.position < len(words) and re.fullmatch(pattern, words[state.position])

    @functools.cache
    def phrases(category, state):
        if category in ("it", "one"):
            after = state._replace(position=state.position + 1)
            return (
                {(getattr(state, category), after)}
                if next_word_is(f"{category}s?", state)
                else set()
            )
        found = set()
        for pattern, meaning in rules[category].items():
            for parts, after in match(pattern.split(), state):
                value = meaning(*parts) if callable(meaning) else meaning
                for each in value if isinstance(value, list) else [value]:
                    found.add((frozenset(each) if isinstance(each, set) else each, after))
        return found

    whole = (cells for cells, end in phrases("command", State(0)) if end.position == len(words))
    return {cell for cells in whole if len(cells) == 1 for cell in cells}
