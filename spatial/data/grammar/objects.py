"""Describes an object so that no other of its kind fits."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
from spatial.data.grammar.wording import Wording
from spatial.data.tasks import Cell
from spatial.envs.world import MOVES
from spatial.text.numbers import CARDINALS

_TRIES = 12


class AmbiguousError(Exception):
    """This way of describing does not single the cell out."""


def ensure(condition: object) -> None:
    """Gives up on a description unless `condition` holds."""
    if not condition:
        raise AmbiguousError


class Property(NamedTuple):
    """Something that holds of some cells, and the relative clauses that affirm and deny it."""

    holds: Callable[[Cell], bool]
    affirmed: str
    denied: str
    phrase: str = ""  # What follows "is" in them, if they have that form.


class ObjectSpeaker:
    """Each method returns a true and unambiguous phrase, or raises `AmbiguousError`.

    `depth` is how many more landmarks a description may lead through.
    """

    def __init__(self, scene: RandomMap, wording: Wording) -> None:
        self.scene, self.wording, self.say = scene, wording, wording.say

    def attempt(self, way: Callable[..., Any], *arguments: Any) -> Any:
        """Gives a random way of describing several tries."""
        for _ in range(_TRIES):
            try:
                return way(*arguments)
            except AmbiguousError:
                continue
        raise AmbiguousError

    def nouns(self, cell: Cell) -> dict[str, str]:
        """Returns the slots for a word for the object, in the singular and the plural."""
        noun = self.wording.noun(self.scene.names[cell])
        return {
            "noun": noun,
            "nouns": f"{noun}s" if " " not in noun else f"{self.scene.names[cell]}s",
        }

    def describe(
        self, cell: Cell, depth: int, noun: str | None = None, among: Sequence[Cell] = ()
    ) -> str:
        """Returns a noun phrase that tells `cell` from those `among`, or else from its copies."""
        slots = {"noun": noun, "nouns": f"{noun}s"} if noun else self.nouns(cell)
        copies = among or self.scene.copies(cell)
        if len(copies) == 1:
            return self.say("the", **slots)
        ways = {self._by_rank: 5, self._by_property: 2}
        if depth:
            ways = {self._by_rank: 5, self._by_property: 7, self._by_distance: 4, self._by_both: 2}
        (way,) = self.wording.choices([*ways], [*ways.values()])
        return self.attempt(way, cell, copies, depth, slots | {"rest": ""})

    def landmark(
        self, near: Cell | None = None, within: float = math.inf, depth: int = 0
    ) -> tuple[Cell, str]:
        """Returns an object other than the one at `near`, most often the only one of its kind."""
        cells = [c for c in self.scene.names if near is None or touches(c, near, within)]
        ensure(cells)
        weights = [3 if len(self.scene.copies(cell)) == 1 else 1 for cell in cells]
        (cell,) = self.wording.choices(cells, weights)
        return cell, self.describe(cell, depth)

    def clause(self, cell: Cell, copies: Sequence[Cell], depth: int) -> str:
        """Returns a relative clause that is true of `cell` alone among `copies`."""
        denies = self.wording.flip(0.35)
        about = self.wording.choice([each for each in copies if each != cell]) if denies else cell
        found = self.property_of(about, depth)
        ensure([each for each in copies if found.holds(each) != denies] == [cell])
        return found.denied if denies else found.affirmed

    def property_of(self, cell: Cell, depth: int) -> Property:
        """Returns a random property that holds of `cell`."""
        ways = [self._terrain, self._region]
        ways += [self._neighbour, self._direction, self._direction, self._line] * (depth > 0)
        found = self.wording.choice(ways)(cell)
        ensure(found.holds(cell))
        return found

    def offset(self, start: Cell, end: Cell, landmark: str) -> str:
        """Returns where `end` is from the landmark at `start`: "two cells left of the star".

        With no `landmark`, the phrase ends where one would go.
        """
        way, flip = legs(start, end), self.wording.flip
        if len(way) == 1:
            return f"{self.preposition(*way[0])} {landmark}"
        (vertical, down), (horizontal, across) = way
        if down == across and flip(0.5 if down == 1 else 0.2):
            rule, x = (
                "corner_of" if down == 1 else "diagonal_steps",
                self.wording.quarter(vertical, horizontal),
            )
            return self.say(rule, x=x, z=landmark, n=self.wording.cardinal(down))
        first, second = self.wording.sample(way, 2)
        if flip(0.4):
            return self.say("two_legs", x=self.leg(*first), y=self.leg(*second), z=landmark)
        if flip(0.25):
            where, further = self.preposition(*first), self.leg(*second)
            return f"{where} {landmark} and {further}" if landmark else f"{further} and {where}"
        lead = self.say("way", first[0]) if first[1] == 1 and flip(0.3) else self.leg(*first)
        return f"{lead} and {self.preposition(*second)} {landmark}"

    def preposition(self, direction: Cell, length: int) -> str:
        """Returns such as "two cells left of"."""
        if self.wording.flip(0.06):
            return self.say("nth_away", direction, nth=self.wording.ordinal(length - 1))
        rule = "adjacent" if length == 1 and self.wording.flip(0.6) else "away"
        return self.say(rule, direction, count=self.wording.count(length, direction))

    def leg(self, direction: Cell, length: int) -> str:
        """Returns such as "two cells to the left"."""
        if length <= 2 and self.wording.flip(0.08):
            return (
                self.say("short_leg", direction)
                if length == 1
                else f"{self.say('way', direction)} twice"
            )
        return self.say("leg", direction, count=self.wording.count(length, direction))

    def seen_from(self, direction: Cell, length: int) -> str:
        """Returns such as "two cells to its left"."""
        rule = "right_by_you" if length == 1 and self.wording.flip(0.6) else "from_you"
        return self.say(rule, direction, count=self.wording.count(length, direction))

    def _by_rank(self, cell: Cell, copies: Sequence[Cell], depth: int, slots: Any) -> str:
        side, flip = self.wording.choice(MOVES), self.wording.flip
        places = sorted(self.scene.from_edge(each, side) for each in copies)
        rank, back = places.index(self.scene.from_edge(cell, side)), opposite(side)
        ensure(len(set(places[: rank + 2])) == len(places[: rank + 2]))
        if rank == 0 and len(copies) == 2 and not slots["rest"] and flip(0.4):
            return (
                self.say("of_two", side, **slots)
                if flip(0.6)
                else self.say("not_of_two", back, **slots)
            )
        if rank == 0:
            return (
                self.say("last", back, **slots)
                if flip(0.08)
                else self.say("superlative", side, **slots)
            )
        ensure(not slots["rest"] and flip(0.9 if depth else 0.4))
        if rank == 1 and len(copies) == 3 and flip(0.3):
            if flip(0.3):
                return self.say(
                    "neither", x=self.say("most", side), y=self.say("most", back), **slots
                )
            on_both = all(sorted(each[i] for each in copies)[1] == cell[i] for i in (0, 1))
            return self.say("middle", side, **slots, **({"axis": ""} if on_both else {}))
        if rank == 1 and flip(0.1):
            return self.say("next_to_last", back, **slots)
        n, nth = self.wording.cardinal(rank + 1), self.wording.ordinal(rank)
        return self.say("ordinal", side, n=n, nth=nth, **slots)

    def _by_distance(self, cell: Cell, copies: Sequence[Cell], depth: int, slots: Any) -> str:
        sign, draw, (height, width) = (
            self.wording.choice([1, 1, -1]),
            self.wording.random(),
            self.scene.shape,
        )
        targets: Any
        if draw < 0.12:
            sides = self.wording.choice([UP, DOWN]), self.wording.choice([LEFT, RIGHT])
            targets, quarter = [self.scene.corner(*sides)], self.wording.quarter(*sides)
            text = self.say("corner", x=quarter)
            if sign > 0 and not slots["rest"] and self.wording.flip(0.4):
                ensure(extreme(copies, targets, sign) == cell)
                return self.say("cornermost", x=quarter, **slots)
        elif draw < 0.17:
            targets = [((height - 1) / 2, (width - 1) / 2)]
            text = f"the {self.say('centre')} {self.say('whole')}"
        elif draw < 0.24:
            targets, text = self.scene.water, f"the {self.say('water')}"
        elif draw < 0.3:
            other = self.wording.choice([*self.scene.names])
            targets = self.scene.copies(other)
            text = f"{self.wording.choice(['a', 'any'])} {self.nouns(other)['noun']}"
            ensure(other not in copies)
        else:
            other, text = self.landmark(cell, depth=depth - 1)
            targets, copies = [other], [each for each in copies if each != other]
        ensure(extreme(copies, targets, sign) == cell)
        if sign < 0 and len(copies) == 2 and not slots["rest"] and self.wording.flip(0.2):
            return self.say("not_nearest", x=text, **slots)
        return self.say("nearest" if sign > 0 else "farthest", x=text, **slots)

    def _by_property(self, cell: Cell, copies: Sequence[Cell], depth: int, slots: Any) -> str:
        is_wet = cell in self.scene.water
        if sum((each in self.scene.water) == is_wet for each in copies) == 1 and self.wording.flip(
            0.15
        ):
            return self.say("wet_object" if is_wet else "dry_object", **slots)
        return self.say("restricted", **slots | {"rest": self.clause(cell, copies, depth)})

    def _by_both(self, cell: Cell, copies: Sequence[Cell], depth: int, slots: Any) -> str:
        """Narrows the copies by one property, and then picks among those left."""
        found = self.property_of(self.wording.choice(copies), self.wording.flip(0.3))
        if self.wording.flip(0.1):
            return self._by_neither(cell, copies, found, slots)
        left = [each for each in copies if found.holds(each) == found.holds(cell)]
        ensure(1 < len(left) < min(len(copies), len(CARDINALS)))
        rest = found.affirmed if found.holds(cell) else found.denied
        if self.wording.flip(0.35):
            return self.say(
                "restricted", **slots | {"rest": f"{rest} and {self.clause(cell, left, 1)}"}
            )
        way = self.wording.choice([self._by_rank, self._by_rank, self._by_distance])
        if self.wording.flip(0.25):
            which = way(cell, left, 1, {"noun": "one", "nouns": "ones", "rest": ""})
            return self.say("of_those", x=which, n=CARDINALS[len(left)], **slots | {"rest": rest})
        return way(cell, left, 1, slots | {"rest": rest})

    def _by_neither(self, cell: Cell, copies: Sequence[Cell], first: Property, slots: Any) -> str:
        second = self.property_of(self.wording.choice(copies), self.wording.flip(0.3))
        ensure([each for each in copies if not (first.holds(each) or second.holds(each))] == [cell])
        ensure(first.phrase and second.phrase)
        return self.say("neither_nor", x=first.phrase, y=second.phrase, **slots)

    def _being(self, holds: Callable[[Cell], bool], phrase: str) -> Property:
        return Property(holds, self.say("is", x=phrase), self.say("is_not", x=phrase), phrase)

    def _having(self, holds: Callable[[Cell], bool], other: Cell, where: str) -> Property:
        noun = self.nouns(other)["noun"]
        slots = {"x": f"{'the' if len(self.scene.copies(other)) == 1 else 'a'} {noun}", "y": where}
        return Property(holds, self.say("has", **slots), self.say("lacks", noun=noun, **slots))

    def _some(self, cell: Cell, fits: Callable[[Cell], object]) -> tuple[Cell, list[Cell], str]:
        """Returns another object that `fits`, the cells that a phrase for it may mean, and that."""
        cells = [each for each in self.scene.names if each != cell and fits(each)]
        ensure(cells)
        other = self.wording.choice(cells)
        if len(copies := self.scene.copies(other)) == 1 or self.wording.flip(0.2):
            return other, [other], self.describe(other, 0)
        article = "another" if cell in copies else self.wording.choice(["a", "a", "any", "the"])
        return other, copies, f"{article} {self.nouns(other)['noun']}"

    def _terrain(self, cell: Cell) -> Property:
        water = self.scene.water
        if cell in water:
            return self._being(water.__contains__, self.say("in_water"))
        if self.wording.flip(0.6):
            return self._being(lambda c: c not in water, self.say("on_grass"))
        return self._being(
            lambda c: any(shift(c, move) in water for move in MOVES), self.say("by_water")
        )

    def _region(self, cell: Cell) -> Property:
        side, draw, scene = self.wording.choice(MOVES), self.wording.random(), self.scene
        axis = axis_of(side)

        def edges(cell: Cell) -> int:
            return sum(scene.from_edge(cell, each) == 0 for each in MOVES)

        if edges(cell) == 2 and draw < 0.5:
            return self._being(lambda c: edges(c) == 2, self.say("in_corner"))
        if draw < 0.25:
            return self._being(lambda c: edges(c) > 0, self.say("on_border"))
        if draw < 0.6:
            return self._being(lambda c: scene.from_edge(c, side) == 0, self.say("on_edge", side))
        if draw < 0.8:
            half = scene.shape[axis] / 2
            return self._being(lambda c: scene.from_edge(c, side) < half, self.say("in_half", side))
        line = self.say("in_line", x=self.say("numbered", side, n=cell[axis]))
        return self._being(lambda c: c[axis] == cell[axis], line)

    def _neighbour(self, cell: Cell) -> Property:
        if not any(touches(cell, each, 1.5) for each in self.scene.names):
            ensure(self.wording.flip(0.3))
            alone, crowded = self.say("alone"), self.say("is", x=self.say("next_to", x="something"))
            return Property(
                lambda c: not any(touches(c, o) for o in self.scene.names), alone, crowded
            )
        other, cells, text = self._some(cell, lambda each: touches(cell, each, 1.5))
        if not touches(cell, other):
            ensure(self.wording.flip(0.4))
            corner = self.say("diagonal", x=text)
            return self._being(lambda c: any(1 < math.dist(c, o) < 2 for o in cells), corner)

        def holds(cell: Cell) -> bool:
            return any(touches(cell, each) for each in cells)

        if self.wording.flip(0.35) and cells == self.scene.copies(other):
            return self._having(holds, other, self.say("beside_it"))
        if self.wording.flip(0.2):
            return Property(holds, self.say("touches", x=text), self.say("touches_not", x=text))
        return self._being(holds, self.say("next_to", x=text))

    def _direction(self, cell: Cell) -> Property:
        """A bare "left of" means adjacent if any copy is, else in line if any is, else leftward."""
        reach = self.wording.choice([1, 1, 3, 9])
        other, cells, text = self._some(cell, lambda each: touches(cell, each, reach))
        way = legs(other, cell)
        side, length = self.wording.choice(way)
        exact = self.wording.flip(0.5)

        def fit(place: Cell) -> int:
            ways = [legs(each, place) for each in cells]
            along = [len(w) * 2 - (w == [(side, 1)]) for w in ways if side in dict(w)]
            return min(along, default=9)

        def holds(place: Cell) -> bool:
            if exact:
                return any(legs(each, place) == way for each in cells)
            return fit(place) <= fit(cell)

        ensure(exact or len(cells) == 1 or len(way) == 1)
        if len(way) == 1 and cells == self.scene.copies(other) and self.wording.flip(0.4):
            back = opposite(side)
            where = self.seen_from(back, length) if exact else self.say("its", back)
            return self._having(holds, other, where)
        phrase = self.offset(other, cell, text) if exact else f"{self.say('of', side)} {text}"
        return self._being(holds, phrase)

    def _line(self, cell: Cell) -> Property:
        side = self.wording.choice(MOVES)
        axis = axis_of(side)
        other, cells, text = self._some(cell, lambda each: each[axis] == cell[axis])

        def holds(cell: Cell) -> bool:
            return any(each != cell and each[axis] == cell[axis] for each in cells)

        if self.wording.flip(0.15) and cells == self.scene.copies(other):
            return self._having(holds, other, self.say("in_its_line", side))
        if self.wording.flip(0.25):
            clauses = (self.say(rule, side, x=text) for rule in ("shares_line", "shares_no_line"))
            return Property(holds, *clauses)
        return self._being(holds, self.say("same_line", side, x=text))
