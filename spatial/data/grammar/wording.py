"""Expands the templates of phrases.toml."""

import functools
import random
import re
import tomllib
from importlib import resources
from typing import Any

from spatial.data.tasks import Cell
from spatial.envs.world import MOVES
from spatial.text.numbers import CARDINALS, ORDINALS

_CHOICE, _RULE = re.compile(r"\(([^()]*)\)"), re.compile(r"\{(\w+)\}")
_DIRECTIONS: dict[Cell | None, str] = dict(zip(MOVES, ("up", "down", "left", "right"), strict=True))


@functools.cache
def _rules() -> dict[str, Any]:
    return tomllib.loads((resources.files(__package__) / "phrases.toml").read_text("utf-8"))


class Wording(random.Random):
    """A source of random draws, and of random ways to say things."""

    def say(self, rule: str, direction: Cell | None = None, /, **slots: object) -> str:
        """Returns one wording of `rule`. `direction` is one of `MOVES`, if the rule has any."""
        rules = _rules()
        options = rules.get(_DIRECTIONS.get(direction, ""), {}).get(rule) or rules[rule]
        return self.expand(self.choice(options), direction, **slots)

    def table(self, name: str) -> Any:
        """Returns an entry of phrases.toml as it stands."""
        return _rules()[name]

    def expand(self, text: str, direction: Cell | None = None, /, **slots: object) -> str:
        """Returns one wording of a template."""
        while "(" in text:
            text = _CHOICE.sub(lambda found: self.choice(found[1].split("|")), text)
        return _RULE.sub(
            lambda found: (
                str(slots[found[1]])
                if found[1] in slots
                else self.say(found[1], direction, **slots)
            ),
            text,
        )

    def flip(self, probability: float) -> bool:
        """Returns true with that probability."""
        return self.random() < probability

    def noun(self, name: str) -> str:
        """Returns an object's name, or at times another word for it."""
        return self.say(name) if self.flip(0.35) else name

    def count(self, number: int, direction: Cell) -> str:
        """Returns a distance, such as "two cells"."""
        return self.say("one" if number == 1 else "many", direction, n=self.cardinal(number))

    def cardinal(self, number: int) -> str:
        """Returns a number in digits or in words."""
        return self.choice([str(number), CARDINALS[number]])

    def ordinal(self, index: int) -> str:
        """Returns "first" for 0, and so on."""
        return ORDINALS[index]

    def quarter(self, vertical: Cell, horizontal: Cell) -> str:
        """Returns a diagonal direction, such as "top left" or "northwest"."""
        up, left = vertical[0] < 0, horizontal[1] < 0
        if self.flip(0.4):
            joint = self.choice(["", "", " "])
            return f"{'north' if up else 'south'}{joint}{'west' if left else 'east'}"
        height = self.choice(["top", "upper"] if up else ["bottom", "lower"])
        return f"{height} {'left' if left else 'right'}{self.choice(['', '', '', ' hand'])}"
