"""Synthetic typos, for testing how an agent copes with them."""

import dataclasses
import random
import re
import string
from collections.abc import Sequence

from spatial import Task


def with_typos(tasks: Sequence[Task]) -> list[Task]:
    """Returns the tasks with one typo each, in a word of three letters or more, if there is one."""
    rng = random.Random(0)
    return [dataclasses.replace(t, instruction=_mistype(rng, t.instruction)) for t in tasks]


def _mistype(rng: random.Random, text: str) -> str:
    """Deletes, inserts or replaces a letter, or swaps it with the next."""
    if not (words := list(re.finditer(r"[A-Za-z]{3,}", text))):
        return text
    word = rng.choice(words)
    while True:
        at, letter = rng.randrange(*word.span()), rng.choice(string.ascii_lowercase)
        old = text[at : min(at + 2, word.end())]
        new = rng.choice([old[1:], letter + old, letter + old[1:], old[::-1]])
        if new.lower() != old.lower():
            return text[:at] + new + text[at + len(old) :]
