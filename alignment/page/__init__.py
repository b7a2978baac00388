"""A self-contained HTML page of alignments. The template escapes all that users wrote."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jinja2

from alignment.aligner import Aligner
from alignment.corpus import Alignment, Corpus
from alignment.errors import InputError
from alignment.multires.pipeline import Decoded, Multires
from alignment.scenes import Scene, build_scenes


def render_page(aligner: Aligner, corpus: Corpus, trellis: bool = False) -> str:
    """Returns a page with each utterance's fragments coloured by event, beside its candidates.

    With `trellis`, which needs `Multires`, each also has its trellis, as in the paper's Figure 5.
    """
    scenes = build_scenes(corpus, aligner.window, aligner.names)
    return render_scenes(aligner, scenes, aligner.align_scenes(scenes), trellis)


def render_scenes(
    aligner: Aligner, scenes: Sequence[Scene], alignments: Sequence[Alignment], trellis: bool
) -> str:
    """Returns the page of scenes that have been aligned already."""
    decoded: Sequence[Decoded | None] = [None] * len(scenes)
    if trellis:
        if not isinstance(aligner.method, Multires):
            raise InputError("Only the multires method has a trellis to show.")
        decoded = aligner.method.decode(scenes, aligner.vocabulary, aligner.weights)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("alignment", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["minutes"] = _minutes
    rows = [_row(aligner, *each) for each in zip(scenes, alignments, decoded, strict=True)]
    return environment.get_template("alignments.html").render(rows=rows)


def _row(
    aligner: Aligner, scene: Scene, alignment: Alignment, decoded: Decoded | None
) -> dict[str, Any]:
    numbers = {event: number for number, event in enumerate(alignment.events, start=1)}
    linked = {numbers[event.id]: event for event in scene.events if event.id in numbers}
    return {
        "utterance": scene.utterance,
        "clock": (scene.utterance.game, scene.utterance.period),
        "numbers": numbers,
        "pieces": list(_pieces(scene.utterance.text, alignment, numbers)),
        "linked": sorted(linked.items()),
        "others": [event for event in scene.events if event.id not in numbers],
        "trellis": decoded and _trellis(aligner, decoded),
    }


def _pieces(
    text: str, alignment: Alignment, numbers: dict[Any, int]
) -> Iterator[tuple[str, list[int]]]:
    """Cuts `text` wherever a fragment starts or ends, and gives each piece's events by number."""
    cuts = {0, len(text), *(place for f in alignment.fragments for place in (f.start, f.end))}
    for start, end in itertools.pairwise(sorted(cuts)):
        events = (e for f in alignment.fragments if f.start <= start < f.end for e in f.events)
        yield text[start:end], sorted({numbers[event] for event in events})


def _trellis(aligner: Aligner, decoded: Decoded) -> dict[str, Any]:
    scene, (scores, sources) = decoded.scene, decoded.affinities

    def attribute(source: int) -> str:
        if source < 0:
            return aligner.names.attributes[-1 - source]
        return ":".join(aligner.vocabulary.values[source - 1]) if source else ""

    def cell(word: int, event: int) -> dict[str, Any]:
        score, taken = float(scores[word, event]), decoded.paths[:, word] == event
        path = "best" if taken[0] else "other" if taken.any() else ""
        return {"score": score, "attribute": attribute(sources[word, event]), "path": path}

    return {
        "words": [scene.utterance.text[word.start : word.end] for word in scene.words],
        "splits": decoded.splits.tolist(),
        "rows": [
            (event, [cell(word, index) for word in range(len(scene.words))])
            for index, event in enumerate(scene.events)
        ],
    }


def _minutes(seconds: float) -> str:
    minutes, rest = divmod(round(abs(seconds), 1), 60)
    return f"{'-' * (seconds < 0)}{minutes:.0f}:{rest:04.1f}"
