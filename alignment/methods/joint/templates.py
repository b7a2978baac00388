"""Makes templates of confident fragments, by putting slots where they name the event's people."""

import collections
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from alignment.corpus.records import Alignment, Event, Fragment
from alignment.preprocess.scenes import Scene, distinct_events
from alignment.preprocess.vocabulary import Vocabulary

_SLOT = 0xF0000  # A template holds name r as this private-use character plus r.
_REPEATED_SLOT = re.compile("([\U000f0000-\U000f00ff])(?:[ '-]\\1)+")  # A name of several words.
_LONGEST, _MOST = 120, 2_000


class Templates(NamedTuple):
    """Ways to word events, and how often events were mentioned. Row 0 of each is blank."""

    texts: Int[np.ndarray, "K L"]  # Code points, padded with 0.
    uses: Float[np.ndarray, " K"]
    values: Float[np.ndarray, "K values"]  # Those uses, for each value of the event.
    types: Int[np.ndarray, " G"]  # The values that are types.
    mentioned: Float[np.ndarray, " values"]  # How many events with each value were mentioned,
    logged: Float[np.ndarray, " values"]  # of how many. Column 0 counts all events.

    def text(self, index: int, names: Sequence[str]) -> str:
        """Returns a template with these names in its slots."""
        return "".join(
            names[code - _SLOT] if code >= _SLOT else chr(code)
            for code in self.texts[index]
            if code
        )

    def fit(self, names: Sequence[str]) -> Bool[np.ndarray, " K"]:
        """Returns whether each template's slots can be filled. An empty name fills none."""
        slots = (self.texts[..., None] == _SLOT + np.arange(len(names))).any(axis=1)
        return np.all(slots <= np.array([*map(bool, names)]), axis=1)


def induce_templates(
    scenes: Sequence[Scene],
    alignments: Sequence[Alignment],
    vocabulary: Vocabulary,
    types: Int[np.ndarray, " G"],
) -> Templates:
    """Returns the commonest wordings of these fragments, without those that name a bystander."""
    uses: dict[str, list[Event]] = collections.defaultdict(list)
    mentioned = {}
    for scene, alignment in zip(scenes, alignments, strict=True):
        places = {event.id: place for place, event in enumerate(scene.events)}
        for fragment in alignment.fragments:
            if not (candidates := [places[e] for e in fragment.events if e in places]):
                continue  # A label may name events that are no candidates.
            event = scene.events[place := candidates[0]]
            mentioned[id(event)] = event
            if wording := _wording(scene, fragment, place):
                uses[wording].append(event)

    def tally(events: Sequence[Event]) -> np.ndarray:
        ids = [value for event in events for value in (0, *vocabulary.value_ids(event))]
        return np.bincount(np.array(ids, int), minlength=vocabulary.value_count).astype(np.float32)

    texts = ["", *sorted(uses, key=lambda wording: (-len(uses[wording]), wording))[:_MOST]]
    values = np.stack([tally(uses[wording]) for wording in texts])
    logged = distinct_events(scenes)
    codes = np.array(texts, str).view(np.int32).reshape(len(texts), -1)
    return Templates(
        codes, values[:, 0], values, types, tally([*mentioned.values()]), tally(logged)
    )


def _wording(scene: Scene, fragment: Fragment, event: int) -> str | None:
    text, pieces, end = scene.utterance.text, [], fragment.start
    for word, likeness, is_name in zip(scene.words, scene.likeness, scene.is_name, strict=True):
        if is_name and fragment.start <= word.start < fragment.end:
            by_role = likeness[scene.name_ids[event]]
            if by_role.max() < likeness.max():
                return None
            pieces += [_plain(text[end : word.start]), chr(_SLOT + int(by_role.argmax()))]
            end = word.end
    wording = "".join(pieces) + _plain(text[end : fragment.end])
    wording = _REPEATED_SLOT.sub(r"\1", wording)
    return wording[:1].upper() + wording[1:] if len(wording) <= _LONGEST else None


def _plain(text: str) -> str:
    return "".join(char for char in re.sub(r"\s+", " ", text) if 0 < ord(char) < _SLOT)
