"""Which value each word names: by its form, as a number, or by a stem that was learned."""

import collections
import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8

from alignment.methods.joint.cooccurrence import Cooccurrence
from alignment.methods.joint.quantities import Nearness, learn_nearness, with_numbers
from alignment.methods.joint.stems import NO_STEM, Stem, find_stems, learn_stems
from alignment.preprocess.copies import find_copied, with_copies
from alignment.preprocess.letters import Letters
from alignment.preprocess.numbers import find_language, parse_number
from alignment.preprocess.scenes import Scene, distinct_events
from alignment.preprocess.vocabulary import Vocabulary

_OFTEN = 0.1  # Mentions to an utterance.


class Reading(NamedTuple):
    """Scenes as a lexicon reads them, with the stem of each of their W words."""

    scenes: list[Scene]
    stems: Int[np.ndarray, " W"]
    meanings: list[str]  # The value of each stem. The last, for `NO_STEM`, is empty.


class Lexicon(NamedTuple):
    """How a corpus words its log's values.

    Attributes:
        copied: The attributes that are roles, as names are, once for each value that they hold.
        language: In which numbers are spelled, if they are.
        nearness: How exactly each attribute's numbers are said.
        stems: The strings that stand for values, in the order in which they take words.
    """

    copied: Sequence[str] = ()
    language: str = ""
    nearness: Nearness = {}  # noqa: RUF012  It is never changed.
    stems: Sequence[Stem] = ()

    @classmethod
    def learn(
        cls,
        scenes: Sequence[Scene],
        cooccurrence: Cooccurrence,
        vocabulary: Vocabulary,
        kind: str,
        without: Collection[str] = (),
    ) -> "Lexicon":
        """Learns from every attribute. `without` may have `copies`, `numbers` and `stems`."""
        values = collections.defaultdict(set)
        for attribute, held in (x for e in distinct_events(scenes) for x in e.attributes.items()):
            if attribute not in (kind, *scenes[0].roles):
                values[attribute].update(held)

        lexicon = cls(copied=[] if "copies" in without else find_copied(scenes, [kind]))
        numeric = [a for a, held in values.items() if np.isfinite([*map(parse_number, held)]).any()]
        if numeric and "numbers" not in without:
            language = find_language(scene.words for scene in scenes)
            nearness = learn_nearness(scenes, numeric, language)
            lexicon = cls(lexicon._copied_and(nearness), language, nearness)
        if "stems" in without:
            return lexicon

        letters, likeness = Letters(scenes), cooccurrence.likeness(lexicon._by_form(scenes))
        stems = learn_stems(letters, cooccurrence, likeness)
        # The vocabulary leaves out an attribute whose values seldom repeat, so that needs a role.
        unread = sorted(values.keys() - {name for name, _ in vocabulary.values} - {*lexicon.copied})
        owners = find_stems(letters, stems if unread else ())
        mentions = collections.Counter(stems[k].value for k in owners[owners != NO_STEM])
        named = [a for a in unread if sum(mentions[v] for v in values[a]) > _OFTEN * len(scenes)]
        return lexicon._replace(copied=lexicon._copied_and(named), stems=stems)

    @classmethod
    def from_array(cls, array: UInt8[np.ndarray, " bytes"]) -> "Lexicon":
        """Undoes `to_array`."""
        lexicon = cls(**json.loads(np.asarray(array).tobytes()))
        return lexicon._replace(stems=[*map(Stem._make, lexicon.stems)])

    def to_array(self) -> UInt8[np.ndarray, " bytes"]:
        """Returns it as the bytes of JSON, since a run stores arrays."""
        return np.frombuffer(json.dumps(self._asdict()).encode(), np.uint8)

    def read(self, scenes: Sequence[Scene]) -> Reading:
        """Returns the scenes with their copied values as further names, and their stems applied."""
        owners = find_stems(Letters(scenes), self.stems)
        by_scene = np.split(owners, np.cumsum([len(scene.words) for scene in scenes])[:-1])
        read = [*map(self._by_stems, self._by_form(scenes), by_scene)]
        return Reading(read, owners, [*(stem.value for stem in self.stems), ""])

    def _by_form(self, scenes: Sequence[Scene]) -> list[Scene]:
        return with_numbers(with_copies(scenes, self.copied), self.nearness, self.language)

    def _by_stems(self, scene: Scene, owners: Int[np.ndarray, " T"]) -> Scene:
        """A word names its stem's value, with the probability that it looks like no other name.

        If that value is no name and the word is rare, it is read as its stem's commonest word.
        """
        words, likeness = list(scene.words), scene.likeness.copy()
        for at in np.flatnonzero(owners != NO_STEM):
            letters, value, common = self.stems[owners[at]]
            if (is_meant := scene.roster == value).any():
                likeness[at, is_meant] += max(1 - likeness[at].sum(), 0) / is_meant.sum()
            elif common and words[at].form not in common and letters.strip() in words[at].form:
                words[at] = words[at]._replace(form=common[0])
        return scene._replace(words=tuple(words), likeness=likeness)

    def _copied_and(self, attributes: Collection[str]) -> list[str]:
        return [*self.copied, *(name for name in attributes if name not in self.copied)]
