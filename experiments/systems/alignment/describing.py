"""Puts a corpus's alignments into words."""

from collections.abc import Hashable

from alignment import Alignment, Corpus, Utterance
from alignment.corpus.records import Id, clock


class Describer:
    """Names events by their attributes. `merge_identical` is as for `alignment.score`."""

    def __init__(self, corpus: Corpus, merge_identical: bool) -> None:
        self.utterances = {str(utterance.id): utterance for utterance in corpus.utterances}
        self._events = {(clock(event), str(event.id)): event for event in corpus.events}
        self._timed, self._merge = corpus.timed, merge_identical

    def describe(self, utterance: Utterance, name: Id) -> str:
        """Returns the values and the time of an event, or its id if the log lacks it."""
        if (event := self._events.get((clock(utterance), str(name)))) is None:
            return str(name)
        values = ", ".join(value for texts in event.attributes.values() for value in texts)
        return f"{values} at {event.time:g}" if self._timed else values

    def quote(self, alignment: Alignment) -> list[str]:
        """Returns a line for each fragment and event: the words, and what they refer to."""
        utterance = self.utterances[str(alignment.id)]
        return [
            f"\u201c{utterance.text[start:end]}\u201d \u2192 {self.describe(utterance, name)}"
            for start, end, names, _ in alignment.fragments
            for name in names
        ]

    def only_in(self, alignment: Alignment, other: Alignment) -> list[str]:
        """Describes the events that one alignment of an utterance has, and the other lacks."""
        utterance = self.utterances[str(alignment.id)]

        def identity(name: Id) -> Hashable:
            event = self._events.get((clock(utterance), str(name)))
            return frozenset(event.attributes.items()) if event and self._merge else str(name)

        names = {identity(name): name for name in alignment.events}
        shared = {*map(identity, other.events)}
        return [self.describe(utterance, name) for key, name in names.items() if key not in shared]
