"""What a model keeps of its training tasks in order to read new ones."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from spatial.data.tasks import Task
from spatial.text import tokens as text
from spatial.text.numbers import NTH, parse_numbers

PADDING, UNKNOWN, FIRST_WORD = 0, 1, 2
"""Token ids. The vocabulary's words count from `FIRST_WORD`."""

_ANY_INSTRUCTION = "go"


@dataclasses.dataclass(frozen=True)
class Reading:
    """How instructions become words, in training and afterwards.

    Attributes:
        lemmatize: Whether English words become their lemmas.
        respell: Whether a rare or unknown word that is not English is read as a common one that is
            spelt much like it.
        numbers: Whether "eight" is read as "8", and "3rd" as "third".
        blind: Whether every instruction is read as the same word, for a baseline that ignores it.
    """

    lemmatize: bool = False
    respell: bool = False
    numbers: bool = False
    blind: bool = False

    def validate(self) -> None:
        """Any combination will do."""


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The words and the object names that a model knows.

    Attributes:
        words: In the order of their token ids.
        objects: Their names and attributes, as in `Task.labels`, in the order of their planes.
        has_agent: Whether the model is shown which object moves.
        map_shape: The greatest height and width in training, which is all that a baseline can read.
        reading: How instructions become words.
        pairs: How often each two words came in a row in training, if that is needed to respell.
        several_goals: Whether any training task had more than one.
        most_words: In a training instruction. With `map_shape` and the next, it sizes an RL env.
        most_stacked: The most objects on one cell in training.
        splitting: Which of `tokens.WORDS` made its words.
        stages: The most goals in order that a training task had.
        has_heading: Whether the model is told the heading that the agent starts with.
    """

    words: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()
    has_agent: bool = False
    map_shape: tuple[int, int] = (0, 0)
    reading: Reading = dataclasses.field(default_factory=Reading)
    pairs: Mapping[str, int] = dataclasses.field(default_factory=dict)
    several_goals: bool = False
    most_words: int = dataclasses.field(default=0, compare=False)
    most_stacked: int = dataclasses.field(default=0, compare=False)
    splitting: str = "unicode"
    stages: int = 1
    has_heading: bool = False

    @classmethod
    def from_tasks(cls, tasks: Sequence[Task], reading: Reading | None = None) -> "Vocabulary":
        """Collects the words and object names of the training tasks, in alphabetical order."""
        has_agent = any(task.agent is not None for task in tasks)
        has_heading = any(task.agent_heading for task in tasks)
        empty = cls(has_agent=has_agent, has_heading=has_heading, reading=reading or Reading())
        return empty.sized_for(tasks).extended(tasks)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Vocabulary":
        """Undoes `dataclasses.asdict`, and a trip through JSON."""
        fields: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in record.items()}
        fields["reading"] = Reading(**record.get("reading", {}))
        return cls(**fields)

    def sized_for(self, tasks: Sequence[Task]) -> "Vocabulary":
        """Returns this vocabulary with room for the maps and the instructions of `tasks`."""
        heights, widths = zip(self.map_shape, *(task.shape for task in tasks), strict=True)
        lengths = [len(text.tokenize(task.instruction, self.splitting)) for task in tasks]
        stacks = (
            count
            for objects in {task.labels for task in tasks}
            for count in collections.Counter(each[1:] for each in {*objects}).values()
        )
        return dataclasses.replace(
            self,
            map_shape=(max(heights), max(widths)),
            most_words=max([self.most_words, *lengths]),
            most_stacked=max([self.most_stacked, *stacks]),
        )

    def extended(self, tasks: Sequence[Task]) -> "Vocabulary":
        """Returns this vocabulary, and after it what is new in `tasks`. No id changes."""
        names = sorted({kind for task in tasks for kind in task.kinds})
        stages = max([self.stages, *(1 + len(task.via or ()) for task in tasks)])
        objects = tuple(dict.fromkeys([*self.objects, *names]))
        grown = dataclasses.replace(self, objects=objects, stages=stages)
        if any(len(task.goal_cells) > 1 for task in tasks):
            grown = dataclasses.replace(grown, several_goals=True)
        if self.reading.respell:
            pairs = text.count_pairs(grown._split(task.instruction) for task in tasks)
            pairs.update(self.pairs)
            grown = dataclasses.replace(grown, pairs=dict(pairs))
        words = tuple(dict.fromkeys([*self.words, *grown.unknown_words(tasks)]))
        return dataclasses.replace(grown, words=words)

    @property
    def token_count(self) -> int:
        """The number of token ids, with those for padding and unknown words."""
        return FIRST_WORD + len(self.words)

    def read(self, instruction: str) -> list[str]:
        """Returns the words that the model is given for `instruction`."""
        words = self._split(instruction)
        return self._parse(self._speller.mend(words) if self.reading.respell else words)

    def tokens(self, instruction: str) -> list[int]:
        """Returns the token id of each of those words."""
        return self.token_ids(self.read(instruction))

    def token_ids(self, words: Sequence[str]) -> list[int]:
        """Returns the token id of each of `words`."""
        return [self._ids.get(word, UNKNOWN) for word in words]

    def unknown_words(self, tasks: Sequence[Task]) -> list[str]:
        """Returns the words of `tasks` that will be read as the unknown-word token."""
        words = {word for task in tasks for word in self.read(task.instruction)}
        return sorted(words - set(self.words))

    def changed_words(self, tasks: Sequence[Task]) -> dict[str, str]:
        """Returns the words of `tasks` that are taken for typos, and what each is read as."""
        changes: dict[str, str] = {}
        for words in (self._split(task.instruction) for task in tasks if self.reading.respell):
            pairs = zip(words, map(" ".join, self._speller.mend_each(words)), strict=True)
            changes |= {written: read for written, read in pairs if read != written}
        return dict(sorted(changes.items()))

    def named_objects(self, instruction: str, naming: Mapping[str, Sequence[int]]) -> list[str]:
        """Returns the objects that `instruction` names, by name or by a token of `naming`."""

        def singulars(words: Sequence[str]) -> set[str]:
            return {word.removesuffix("s") for word in words}

        if self.reading.blind:
            return []
        words = self.read(instruction)
        said, tokens = singulars(words), {*self.token_ids(words)}
        return [
            name
            for name, own in naming.items()
            if tokens & {*own} or singulars(self.read(_spoken(name))) <= said
        ]

    def name_tokens(self) -> tuple[tuple[int, ...], ...]:
        """Returns the token ids of the known words of each object's name."""
        words = (self._parse(text.tokenize(_spoken(k), self.splitting)) for k in self.objects)
        return tuple(tuple(i for i in self.token_ids(each) if i != UNKNOWN) for each in words)

    def _parse(self, words: list[str]) -> list[str]:
        """An ordinal such as "6th" is otherwise read as its number, if an object has that name."""
        if self.reading.numbers:
            return [part for word in words for part in parse_numbers(word)]
        return [n[1] if (n := NTH.fullmatch(w)) and n[1] in self.objects else w for w in words]

    def _split(self, instruction: str) -> list[str]:
        if self.reading.blind:
            return [_ANY_INSTRUCTION]
        if self.reading.lemmatize:
            instruction = text.lemmatize(instruction, self.objects, self.splitting)
        return text.tokenize(instruction, self.splitting)

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words, start=FIRST_WORD)}

    @functools.cached_property
    def _speller(self) -> text.Speller:
        return text.Speller(self.pairs)


def _spoken(kind: str) -> str:
    """An attribute is named by its value."""
    return kind.partition("=")[2] or kind


def refusal(named: Sequence[str], present: Collection[str]) -> str | None:
    """Returns why an instruction has no goal, if the map has none of the objects that it names."""
    if named and not any(name in present for name in named):
        return f"The map has no {' or '.join(named)}, and the instruction names nothing else on it."
    return None
