"""Whole instructions: each picks a goal on a scene, and says where it is."""

import contextlib
import itertools

from spatial.data.grammar.objects import AmbiguousError, ObjectSpeaker, ensure
from spatial.data.grammar.scenes import (
    DOWN,
    LEFT,
    RIGHT,
    UP,
    RandomMap,
    axis_of,
    extreme,
    legs,
    opposite,
    shift,
    touches,
)
from spatial.data.grammar.styles import STYLES
from spatial.data.grammar.wording import Wording
from spatial.data.tasks import Cell, Task
from spatial.envs.world import MOVES

Said = tuple[Cell, str]

_PER_MAP, _MOST_WORDS = 8, 44
_LENGTHS = {1: 30, 2: 22, 3: 14, 4: 8, 5: 6, 6: 5, 7: 4, 8: 4, 9: 4}


def generate_open_tasks(seed: int, count: int) -> list[Task]:
    """Returns synthetic tasks in varied English. Each has one goal, and its form as its `group`."""
    wording, tasks = Wording(seed), list[Task]()
    while len(tasks) < count:
        speaker, number = Speaker(scene := RandomMap(wording), wording), len(tasks)
        terrain, objects = scene.terrain, tuple((n, *cell) for cell, n in scene.names.items())
        for form in wording.choices([*FORMS], [*FORMS.values()], k=_PER_MAP):
            with contextlib.suppress(AmbiguousError):
                goal, command = speaker.attempt(form, speaker)
                words = STYLES[style := wording.say("style")](command.split(), wording)
                words = wording.say(f"{style}_instruction", command=" ".join(words)).split()
                ensure(len(words) <= _MOST_WORDS)
                text, name = " ".join(words), f"open-{len(tasks)}"
                tasks.append(
                    Task(name, terrain, objects, text, goal, f"open-{number}", form.__name__)
                )
    return tasks[:count]


class Speaker(ObjectSpeaker):
    """Each form of instruction returns a goal and a command, or raises `AmbiguousError`."""

    def an_object(self) -> Said:
        """Go to the rock that is not in water."""
        cell = self.wording.choice([*self.scene.names])
        return cell, self._order(self.say("on_object", x=self.describe(cell, 1)))

    def an_offset(self) -> Said:
        """Go two cells left of the star."""
        start, text = self._anchor()
        goal = self._nearby(start)
        return goal, self._go_where(goal, self.offset(start, goal, text))

    def two_offsets(self) -> Said:
        """Go above the star and left of the heart."""
        goal = self._nearby(self.wording.choice([*self.scene.names]))
        (a, first), (b, second) = (self.landmark(goal, within=3) for _ in range(2))
        if a == b:  # Each leg is then given from the same landmark.
            ensure(len(ways := legs(a, goal)) == 2)
            parts = [f"{self.preposition(*way)} {first}" for way in self.wording.sample(ways, 2)]
            return goal, self._go_where(goal, " and ".join(parts))
        if self.wording.flip(0.6):  # The two offsets together may tell which copies are meant.
            first, second = (self.say("the", **self.nouns(each)) for each in (a, b))
            pairs = itertools.product(self.scene.copies(a), self.scene.copies(b))
            ensure(sum(legs(*pair) == legs(a, b) for pair in pairs) == 1)
        where = f"{self.offset(a, goal, first)} and {self.offset(b, goal, second)}"
        return goal, self._go_where(goal, where)

    def inverse(self) -> Said:
        """Go to the cell that has the spade two to its left."""
        start, text = self.landmark()
        goal, draw = self._nearby(start), self.wording.random()
        way = legs(goal, start)
        self.wording.shuffle(way)
        if draw < 0.12:
            steps = " and ".join(self.leg(*leg) for leg in way)
            return goal, self._order(self.say("inverse_walk", x=text, y=steps))
        if draw < 0.22:
            return goal, self._order(self.say("inverse_of", x=text, y=self.offset(goal, start, "")))
        where = " and ".join([*(self.leg(*leg) for leg in way[:-1]), self.seen_from(*way[-1])])
        if len(way) == 1 and self.wording.flip(0.25):
            other, second = self.landmark(goal, within=3)
            ensure(other != start and len(more := legs(goal, other)) == 1)
            where += f" and {second} {self.seen_from(*more[0])}"
        if draw < 0.5:
            return goal, self.say("inverse_order", x=text, y=where)
        return goal, self._order(self.say("inverse", x=text, y=where))

    def a_walk(self) -> Said:
        """Start at the triangle, move two right and then two up."""
        goal, text = self._anchor()
        axes, steps = self.wording.sample([MOVES[:2], MOVES[2:]], 2), ""
        for axis in (axes * 3)[: self.wording.choice([1, 2, 2, 2, 3, 3, 3, 4, 4, 5])]:
            side = self.wording.choice(axis if self.wording.flip(0.9) else MOVES)
            side = side if self.scene.from_edge(goal, side) else opposite(side)
            length = min(self._length(), self.scene.from_edge(goal, side))
            goal, leg = shift(goal, side, length), self.leg(side, length)
            steps = self.say("more_legs", x=steps, y=leg) if steps else leg
        if self.wording.flip(0.1):
            return goal, self.say("walk_after", x=text, y=steps)
        return goal, self.say("walk", x=self.say("start", x=text), y=steps)

    def two_sentences(self) -> Said:
        """Find the star. Then go to the tree that is nearest to it."""
        start, text = self.landmark(depth=self.wording.flip(0.5))
        lead, draw = self.say("start", x=text), self.wording.random()
        if draw < 0.35:
            goal = self._nearby(start)
            return goal, self.say("from_it", x=lead, y=self.offset(start, goal, ""))
        if draw < 0.55:
            side = self.wording.choice(MOVES)
            goal = shift(start, side, self.scene.from_edge(start, side))
            return goal, self.say("to_the_edge", side, x=lead, y=text)
        goal = self.wording.choice([*self.scene.names])
        copies, slots, sign = (
            self.scene.copies(goal),
            self.nouns(goal),
            self.wording.choice([1, 1, -1]),
        )
        ensure(len(copies) > 1 and start not in copies)
        if draw < 0.7:
            ensure(extreme(copies, [start], sign) == goal)
            phrase = self.say("nearest" if sign > 0 else "farthest", x="it", rest="", **slots)
            if self.wording.flip(0.4):
                phrase = f"the {'nearest' if sign > 0 else 'farthest'} {slots['noun']}"
            return goal, self.say("then_nearest", x=lead, y=phrase)
        slots["n"] = self.wording.cardinal(len(copies))
        if draw < 0.85:
            return goal, self.say("several", x=self.describe(goal, 1, noun="one"), **slots)
        clause = self.attempt(self.clause, goal, copies, 1)
        return goal, self.say("there_is", rest=clause, x=clause.removeprefix("that is"), **slots)

    def a_rejection(self) -> Said:
        """Ignore the star, and go to the heart."""
        (goal, text), (other, rejected) = self.landmark(), self.landmark()
        if self.wording.flip(0.35):
            start, goal = goal, self._nearby(goal)
            if self.wording.flip(0.6):
                other = self._nearby(start)
                rejected = self.offset(start, other, "it")
            if self.wording.flip(0.3):
                wrong, right = (
                    self.offset(start, other := self._nearby(start), text),
                    self.offset(start, goal, "it"),
                )
                ensure(other != goal)
                return goal, self.say("correction", x=self._go_where(goal, right), y=wrong)
            text = self.say("at", x=self.offset(start, goal, text))
        elif len(copies := self.scene.copies(goal)) > 1 and self.wording.flip(0.7):
            other = self.wording.choice(copies)
            rejected = self.describe(other, 0, noun=self.wording.choice([None, "one"]))
            if len(copies) == 2 and other != goal and self.wording.flip(0.5):
                text, rejected = (
                    self.wording.choice(["the other one", f"the other {self.scene.names[goal]}"]),
                    self.describe(other, 1),
                )
        ensure(other != goal)
        return goal, self.say("rejection", x=self._order(text), y=rejected)

    def between(self) -> Said:
        """Go between the star and the heart."""
        a, b = self.wording.sample([*self.scene.names], 2)
        down, across = b[0] - a[0], b[1] - a[1]
        ensure(down % 2 == across % 2 == 0 and (0 in (down, across) or self.wording.flip(0.2)))
        goal = a[0] + down // 2, a[1] + across // 2
        if len(copies := self.scene.copies(a)) == 2 and b in copies:
            pair = f"the {self.wording.choice(['two', ''])} {self.nouns(a)['nouns']}"
        else:
            pair = f"{self.describe(a, 0)} and {self.describe(b, 0)}"
        where = self.say("between", x=pair)
        if goal in self.scene.names and self.wording.flip(0.7):
            return goal, self._order(f"{self.say('the', **self.nouns(goal))} {where}")
        return goal, self._go_where(goal, where)

    def a_comparison(self) -> Said:
        """Of the star and the heart, go to the lower one."""
        named = dict(self.landmark() for _ in range(self.wording.choice([2, 2, 3, 3, 4])))
        ensure(len(named) > 1)
        goal, (*others, last) = self.wording.choice([*named]), named.values()
        which = self.describe(goal, 1, "one", [*named])
        return goal, self.say("comparison", x=" ".join(others), y=last, z=which)

    def two_lines(self) -> Said:
        """Go right from the star until you are in the heart's column."""
        (start, first), (other, second) = self.landmark(), self.landmark()
        ensure(len(ways := legs(start, other)) == 2)
        side, length = self.wording.choice(ways)
        across = next(way for way, _ in ways if way != side)
        seen = {"x_is": self.say("its", opposite(side)), "y_is": self.say("its", across)}
        slots = seen | {"of_y": self.say("of", opposite(across)), "x": first, "y": second}
        return shift(start, side, length), self.say("two_lines", side, **slots)

    def a_place(self) -> Said:
        """Go to row 3, column 7."""
        goal, draw = self.wording.choice(self.scene.cells), self.wording.random()
        if draw < 0.2:
            goal, text = self._corner()
        elif draw < 0.3:
            text = self.say("coordinates", x=goal[0], y=goal[1])
        elif draw < 0.32:
            text = self.say("from_one", x=goal[0] + 1, y=goal[1] + 1)
        else:
            if self.wording.flip(0.4):
                side = self.wording.choice(MOVES)
                goal = shift(goal, side, self.scene.from_edge(goal, side))
            text = self._crossing(goal)
        return goal, self._order(text)

    def a_terrain_cell(self) -> Said:
        """Go to the water cell that is nearest to the star."""
        is_wet, (start, text) = self.wording.flip(0.6), self.landmark()
        cells = [c for c in self.scene.cells if (c in self.scene.water) == is_wet and c != start]
        noun = self.say("wet_cell" if is_wet else "dry_cell")
        if is_wet and self.wording.flip(0.7):
            ensure(len(cells := sorted(self.scene.water)) > 1)
            cell = self.wording.choice(cells)
            return cell, self._order(self.describe(cell, self.wording.flip(0.3), noun, cells))
        if self.wording.flip(0.5):
            goal = extreme(cells, [start], 1)
            phrase = self.say("nearest", x=text, rest="", noun=noun, nouns=f"{noun}s")
        else:
            beside = [cell for cell in cells if touches(cell, start)]
            goal, where = beside[0] if len(beside) == 1 else None, self.say("next_to", x=text)
            other = self.say("is_not", x=self.say("on_grass" if is_wet else "in_water"))
            phrase = self.wording.choice([f"the {noun} {where}", f"the cell {where} {other}"])
        if goal is None:
            raise AmbiguousError
        return goal, self._order(phrase)

    def _order(self, phrase: str) -> str:
        return self.say("order", x=phrase)

    def _go_where(self, goal: Cell, where: str) -> str:
        if self.wording.flip(0.25):
            return self.say("bare_order", x=where)
        return self._order(self.say("occupied_at" if goal in self.scene.names else "at", x=where))

    def _anchor(self) -> Said:
        """Returns where an offset starts: mostly at an object, and at times at a place."""
        if self.wording.flip(0.9):
            return self.landmark(depth=self.wording.flip(0.5))
        if self.wording.flip(0.7):
            return self._corner()
        row, column = self.wording.choice(self.scene.cells)
        return (row, column), f"row {row} column {column}"

    def _length(self) -> int:
        return self.wording.choices([*_LENGTHS], [*_LENGTHS.values()])[0]

    def _nearby(self, start: Cell) -> Cell:
        sides = [self.wording.choice(MOVES[:2]), self.wording.choice(MOVES[2:])]
        for side in sides if self.wording.flip(0.3) else [self.wording.choice(sides)]:
            start = shift(start, side, self._length())
        ensure(self.scene.holds(start))
        return start

    def _corner(self) -> Said:
        sides = self.wording.choice([UP, DOWN]), self.wording.choice([LEFT, RIGHT])
        cell, draw = self.scene.corner(*sides), self.wording.random()
        if draw < 0.8:
            return cell, self.say("corner", x=self.wording.quarter(*sides))
        if draw < 0.85:
            return cell, self.say(
                "corner_by_edges", x=self.say("side", sides[0]), y=self.say("side", sides[1])
            )
        if draw < 0.9:
            return cell, self.say("corner_opposite", x=self.wording.quarter(*map(opposite, sides)))
        corners = [self.scene.corner(v, h) for v in (UP, DOWN) for h in (LEFT, RIGHT)]
        (other, text), sign = self.landmark(), self.wording.choice([1, -1])
        ensure(extreme(corners, [other], sign) == cell)
        return cell, self.say("corner_near" if sign > 0 else "corner_far", x=text)

    def _crossing(self, goal: Cell) -> str:
        first, second = self.wording.sample([UP, LEFT], 2) if self.wording.flip(0.6) else (UP, LEFT)
        draw = self.wording.random()
        if draw < 0.3:
            return self.say(
                "crossing", x=self._numbered(goal, first), y=self._numbered(goal, second)
            )
        line, side = self._name_line(goal, first), self.wording.choice([second, opposite(second)])
        if draw < 0.7:
            return self.say("crossing", x=line, y=self._name_line(goal, second))
        if self.scene.from_edge(goal, opposite(side)) == 0:
            is_last = side == second and self.wording.flip(0.3)
            return self.say("line_last" if is_last else "line_end", opposite(side), x=line)
        rule = "along_line_plainly" if side == second and self.wording.flip(0.4) else "along_line"
        return self.say(
            rule, side, x=line, nth=self.wording.ordinal(self.scene.from_edge(goal, side))
        )

    def _numbered(self, cell: Cell, side: Cell) -> str:
        return self.say("numbered", side, n=self.wording.cardinal(cell[axis_of(side)]))

    def _name_line(self, cell: Cell, start: Cell) -> str:
        """Names a row or column. Numbers count from 0 at `start`, and ordinals from 1."""
        side = min(start, opposite(start), key=lambda each: self.scene.from_edge(cell, each))
        index, axis, flip = self.scene.from_edge(cell, side), axis_of(side), self.wording.flip
        level = [each for each in self.scene.names if each != cell and each[axis] == cell[axis]]
        if level and flip(0.25):
            return self.say("line_of", side, x=self.describe(self.wording.choice(level), 0))
        if index <= 1 and side != start and flip(0.25):
            return self.say("last_line_but_one" if index else "last_line", side)
        if index == 0 and flip(0.8):
            return self.say("outermost", side)
        if flip(0.35):
            return self._numbered(cell, side)
        if index and flip(0.2):
            return self.say("inward", side, count=self.wording.count(index, side))
        side = side if flip(0.7) else opposite(side)
        rule = "counted_plainly" if side == start and flip(0.4) else "counted"
        return self.say(rule, side, nth=self.wording.ordinal(self.scene.from_edge(cell, side)))


FORMS = {
    Speaker.an_object: 38,
    Speaker.an_offset: 22,
    Speaker.two_offsets: 9,
    Speaker.inverse: 5,
    Speaker.a_walk: 13,
    Speaker.two_sentences: 9,
    Speaker.a_rejection: 6,
    Speaker.between: 4,
    Speaker.a_comparison: 7,
    Speaker.two_lines: 6,
    Speaker.a_place: 10,
    Speaker.a_terrain_cell: 5,
}
"""Each form's share of the instructions that are tried."""
