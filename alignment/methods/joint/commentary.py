"""Writes commentary for an event log, and measures it against real comments."""

import bisect
import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Event, Fragment, Utterance, by_clock, clock
from alignment.errors import import_extra, require
from alignment.evaluation.metrics import Counts
from alignment.methods.aligner import Aligner
from alignment.methods.joint.lexicon import Lexicon
from alignment.methods.joint.templates import Templates
from alignment.preprocess.copies import copied_values
from alignment.preprocess.vocabulary import Vocabulary

_PAUSE = 1.0  # Events closer than this many seconds get one comment between them.
_PRIOR = 2.0  # Unmentioned events that every value starts with.

Comment = tuple[Utterance, Alignment]


@dataclasses.dataclass(frozen=True)
class Commentator:
    """Chooses which events to tell of, and words for each, as a joint aligner's commentary did."""

    templates: Templates
    vocabulary: Vocabulary
    name_attributes: tuple[str, ...]
    copied: tuple[str, ...] = ()  # The attributes of the templates' further slots.

    @classmethod
    def from_aligner(cls, aligner: Aligner) -> "Commentator":
        """Raises `InputError` unless `aligner` has templates."""
        require(
            "templates" in aligner.weights,
            "This aligner has no templates. Use the last step of a run of align_joint.",
        )
        templates = Templates(**aligner.weights["templates"])
        copied = Lexicon.from_array(aligner.weights["trellis"]["lexicon"]).copied
        return cls(templates, aligner.vocabulary, aligner.names.attributes, tuple(copied))

    def mention_probability(self, event: Event) -> float:
        """Returns how often such events were mentioned: by type, or by the most striking value."""
        known, values = self.templates, self._values(event)
        return float(np.max(known.mentioned[values] / (known.logged[values] + _PRIOR), initial=0))

    def describe(self, event: Event, draws: np.random.Generator | None = None) -> str | None:
        """Returns the likeliest words for `event`, or a draw, or `None` if no template fits."""
        known, names = self.templates, self._names(event)
        has = np.isin(np.arange(known.values.shape[1]), self._values(event))
        kind = next((value for value in known.types if has[value]), 0)
        uses = known.values[:, kind] * known.fit(names)
        if not uses.any() or (not kind and len(known.types) > 1):
            return None
        # Naive Bayes over the values that the event has and lacks, within its type.
        fitting = np.flatnonzero(uses >= min(uses.max(), 2))
        overall = (known.values[fitting].sum(axis=0) + 0.1) / (known.uses[fitting].sum() + 0.2)
        shares = (known.values[fitting] + 0.5 * overall) / (known.uses[fitting, None] + 0.5)
        fits = np.log(np.where(has, shares, 1 - shares))[:, 1:].sum(axis=1)
        noise = 0 if draws is None else draws.gumbel(size=len(fitting))
        index = fitting[np.argmax(np.log(uses[fitting]) + fits + noise)]
        text = known.text(index, names)
        return text[:1].upper() + text[1:]

    def commentate(
        self, events: Sequence[Event], threshold: float = 0.3, seed: int | None = None
    ) -> list[Comment]:
        """Returns a comment, and its event, where `mention_probability` reaches `threshold`.

        With a `seed`, templates are drawn by how well they fit. Otherwise the best is used.
        """
        draws = None if seed is None else np.random.default_rng(seed)
        comments: list[Comment] = []
        for members in by_clock(events).values():
            for event in self._select([events[index] for index in members], threshold):
                if text := self.describe(event, draws):
                    number, whole = len(comments), Fragment(0, len(text), (event.id,))
                    utterance = Utterance(number, text, event.end, event.end, *clock(event))
                    comments.append((utterance, Alignment(number, (whole,))))
        return comments

    def commonest(self, count: int) -> Mapping[str, Mapping[str, int]]:
        """Returns each type's most used templates, with their uses."""
        known, slots = self.templates, [f"{{{a}}}" for a in self.name_attributes + self.copied]
        return {
            self.vocabulary.values[kind - 1][1]: {
                known.text(k, slots): int(uses[k]) for k in best if uses[k]
            }
            for kind in known.types[1:]
            if (uses := known.values[:, kind]).any()
            for best in [np.argsort(-uses, kind="stable")[:count]]
        }

    def _select(self, events: Sequence[Event], threshold: float) -> list[Event]:
        chosen: list[Event] = []
        for event in sorted(events, key=self.mention_probability, reverse=True):
            at = bisect.bisect(chosen, event.end, key=lambda other: other.end)
            gaps = (abs(other.end - event.end) for other in chosen[max(at - 1, 0) : at + 1])
            is_free = min(gaps, default=_PAUSE) >= _PAUSE
            if is_free and self.mention_probability(event) >= threshold:
                chosen.insert(at, event)
        return chosen

    def _values(self, event: Event) -> list[int]:
        return self.vocabulary.value_ids(event) or [0]

    def _names(self, event: Event) -> list[str]:
        names = [" ".join(event.attributes.get(name, ())) for name in self.name_attributes]
        return names + copied_values(event, self.copied)


def compare(
    commentator: Commentator, comments: Sequence[Comment], corpus: Corpus, gold: Sequence[Alignment]
) -> dict[str, dict[str, float]]:
    """Scores the `selection` of events in `comments`, and the `wording` of those really mentioned.

    The wording's `bleu` is over the labelled fragments, each with itself as the one reference.
    `template_free` is that of the event's own names and values, as logged.
    """
    bleu = import_extra("sacrebleu", "bleu").BLEU(lowercase=True)
    utterances = {str(utterance.id): utterance for utterance in corpus.utterances}
    events = {(clock(event), str(event.id)): event for event in corpus.events}
    real = [
        (key, utterance.text[fragment.start : fragment.end])
        for alignment in gold
        for utterance in [utterances[str(alignment.id)]]
        for fragment in alignment.fragments
        for name in fragment.events
        if (key := (clock(utterance), str(name))) in events
    ]
    require(bool(real), "No label names an event of this game, so there is nothing to compare.")

    chosen = {(clock(utterance), str(alignment.events[0])) for utterance, alignment in comments}
    mentioned = {key for key, _ in real}
    references = [[text for _, text in real]]
    worded = [commentator.describe(events[key]) or "" for key, _ in real]
    plain = [
        " ".join(v for values in events[key].attributes.values() for v in values) for key, _ in real
    ]
    return {
        "selection": Counts(len(chosen & mentioned), len(chosen), len(mentioned)).ratios(),
        "wording": {
            "count": len(real),
            "bleu": bleu.corpus_score(worded, references).score,
            "template_free": bleu.corpus_score(plain, references).score,
        },
    }
