"""A self-contained HTML page of alignments. The template escapes all that users wrote."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import jinja2

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Clock, Event, clock
from alignment.errors import InputError
from alignment.methods.aligner import Aligner, ShowsTrellis, TrellisTable
from alignment.preprocess.scenes import Scene, build_scenes


def render_page(aligner: Aligner, corpus: Corpus, trellis: bool = False) -> str:
    """Returns a page with each utterance's fragments coloured by event, beside its candidates.

    With `trellis`, which needs a method that shows one, each also has its trellis.
    """
    scenes = build_scenes(corpus, aligner.window, aligner.names)
    return render_scenes(aligner, scenes, aligner.align_scenes(scenes), trellis)


def render_scenes(
    aligner: Aligner,
    scenes: Sequence[Scene],
    alignments: Sequence[Alignment],
    trellis: bool,
    log: Iterable[Event] = (),
) -> str:
    """Returns the page of scenes that have been aligned already.

    A label may name an event that is no candidate. That is looked up in the `log`.
    """
    tables: Sequence[TrellisTable | None] = [None] * len(scenes)
    legend, method = "", aligner.method
    if trellis:
        if not isinstance(method, ShowsTrellis):
            raise InputError(f"{type(method).__name__} has no trellis to show.")
        tables, legend = method.tabulate(aligner, scenes), method.legend
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("alignment", "evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["minutes"] = _minutes
    logged = {(clock(event), str(event.id)): event for event in log}
    rows = [_row(*parts, logged) for parts in zip(scenes, alignments, tables, strict=True)]
    return environment.get_template("alignments.html").render(rows=rows, legend=legend)


def _row(
    scene: Scene,
    alignment: Alignment,
    trellis: TrellisTable | None,
    logged: Mapping[tuple[Clock, str], Event],
) -> dict[str, Any]:
    numbers = {event: number for number, event in enumerate(alignment.events, start=1)}
    near, period = {event.id: event for event in scene.events}, clock(scene.utterance)
    linked = [(n, e, near.get(e) or logged.get((period, str(e)))) for e, n in numbers.items()]
    return {
        "utterance": scene.utterance,
        "clock": (scene.utterance.game, scene.utterance.period),
        "offset": scene.offset,
        "timed": scene.timed,
        "numbers": numbers,
        "confidences": {
            event: fragment.confidence
            for fragment in sorted(alignment.fragments, key=lambda f: f.confidence or 0)
            for event in fragment.events
        },
        "pieces": list(cut_text(scene.utterance.text, alignment, numbers)),
        "linked": linked,
        "others": [event for event in scene.events if event.id not in numbers],
        "trellis": trellis,
        "words": [scene.utterance.text[word.start : word.end] for word in scene.words],
    }


def cut_text(
    text: str, alignment: Alignment, numbers: dict[Any, int]
) -> Iterator[tuple[str, list[int]]]:
    """Cuts `text` wherever a fragment starts or ends, and gives each piece's events by number."""
    cuts = {0, len(text), *(place for f in alignment.fragments for place in (f.start, f.end))}
    for start, end in itertools.pairwise(sorted(cuts)):
        events = (e for f in alignment.fragments if f.start <= start < f.end for e in f.events)
        yield text[start:end], sorted({numbers[event] for event in events})


def _minutes(seconds: float) -> str:
    minutes, rest = divmod(round(abs(seconds), 1), 60)
    return f"{'-' * (seconds < 0)}{minutes:.0f}:{rest:04.1f}"
