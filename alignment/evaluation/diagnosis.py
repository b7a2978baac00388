"""Says what is likely wrong with a corpus in which little can be aligned."""

import collections
from collections.abc import Sequence

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, attribute_names, clock
from alignment.preprocess.candidates import describe_clock
from alignment.preprocess.scenes import Scene

_FEW, _THIN = 0.1, 0.25  # Shares of the utterances.
_MANY = 20  # Events of one type.


def find_faults(corpus: Corpus, scenes: Sequence[Scene]) -> list[str]:
    """Returns each likely cause with its remedy: the periods, the clocks, or the names."""
    faults, near = [], [scene for scene in scenes if scene.events]
    logged = {clock(event) for event in corpus.events}
    apart = [u for u in corpus.utterances if clock(u) not in logged]
    if 2 * len(apart) > len(scenes):
        faults.append(
            f"The log has no {describe_clock(clock(apart[0]))}, and {len(apart)} utterances are in "
            'periods that it lacks. Give both files the same "game" and "period" values.'
        )
    elif 2 * len(near) < len(scenes):
        text_end, log_end = (
            max(record.end for record in side) for side in (corpus.utterances, corpus.events)
        )
        faults.append(
            f"Only {len(near)} of {len(scenes)} utterances have an event near them. They run to "
            f"{text_end:g} s, and the events to {log_end:g} s. Set the unit or the direction "
            "with --utterance-clock or --event-clock."
        )
    named = [scene for scene in near if scene.is_name.any()]
    if corpus.timed and len(named) < _FEW * len(near):
        fields = attribute_names(corpus.events)
        faults.append(
            f"Only {len(named)} utterances say a name from {', '.join(scenes[0].roles)}. Check "
            "that the files are of one game, and set names.attributes to those of these fields "
            f"that hold names: {', '.join(fields)}."
        )
    elif corpus.timed and 3 * sum((s.matches > 0.5).any() for s in named) < len(named):
        faults.append(
            "Names are seldom said near their bearers' events, so the clocks may differ by more "
            "than window.max_offset, or in direction. Set that, or --utterance-clock or "
            "--event-clock."
        )
    return faults


def find_gaps(scenes: Sequence[Scene], alignments: Sequence[Alignment]) -> list[str]:
    """Returns what the alignments leave out: most utterances, or all of a common type of event."""
    gaps, aligned = [], sum(bool(alignment.fragments) for alignment in alignments)
    if aligned < _THIN * len(alignments):
        gaps.append("Most of the text is taken to speak of no event.")
    near, linked = collections.defaultdict(set), set()
    for scene, alignment in zip(scenes, alignments, strict=True):
        aligned_ids = set(alignment.events)
        for event in scene.events:
            for kind in event.attributes.get("type", ()):
                near[kind].add((clock(event), event.id))
                if event.id in aligned_ids:
                    linked.add(kind)
    if unsaid := sorted(kind for kind in near.keys() - linked if len(near[kind]) >= _MANY):
        gaps.append(f"No event of these types was aligned: {', '.join(unsaid)}.")
    return gaps
