"""The view of an aligner: a period's commentary, an utterance's trellis, and corrections to it."""

import collections
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from alignment import Alignment, Event, InputError, Scene, read_alignments
from alignment.corpus.records import Clock, clock
from alignment.errors import require
from alignment.evaluation.metrics import Counts, count_pairs
from alignment.evaluation.page import cut_text
from alignment.io.labels import require_fitting
from alignment.methods.aligner import ShowsTrellis, TrellisTable
from experiments.datasets.corpora import CorpusSource
from experiments.errors import UsageError
from experiments.systems.alignment.components import AlignmentData, Settings
from experiments.tools.explore.labels import LabelsFile, Line
from experiments.tools.explore.runs import Checkpoint, Runs, remember


class _Periods(NamedTuple):
    """A run's corpus. Ids are text here, since a label may write the log's 7 as "7"."""

    data: AlignmentData
    scenes: dict[Clock, dict[str, Scene]]  # In the order of time.
    events: dict[Clock, dict[str, Event]]


class AlignerView:
    """Answers for a run whose `restore` gives an `Aligner`. `source` says which gold is shown."""

    def __init__(self, runs: Runs, labels: LabelsFile) -> None:
        self._runs, self._labels = runs, labels
        self._periods = remember(2)(self._read)
        self._golds = remember(8)(self._read_gold)
        self._aligned = remember(16)(self._align)
        self._tables = remember(4)(self._tabulate)

    def periods(self, at: Checkpoint, source: str, name: str | None = None) -> dict[str, Any]:
        """Returns each period, with its count of gold, and the `home` of the utterance `name`."""
        gold, by_period = self._gold(at.run, source), self._periods(at.run).scenes
        periods = [
            {"period": key, "count": len(scenes), "gold": len(gold.keys() & scenes.keys())}
            for key, scenes in by_period.items()
        ]
        home = next((key for key, scenes in by_period.items() if name in scenes), None)
        return {"periods": periods, "home": home, "file": str(self._labels.path)}

    def match(self, at: Checkpoint, source: str, period: Clock) -> dict[str, Any]:
        """Returns each utterance of a period, cut into the fragments of its label or the run's."""
        scenes, aligned = self._scenes(at.run, period), self._aligned(at, period)
        data, _, events = self._periods(at.run)
        gold = {name: each for name, each in self._gold(at.run, source).items() if name in scenes}
        rows = count_pairs(
            data.corpus, aligned.values(), gold.values(), data.source.merge_identical
        )
        faults = {name: _fault(row) for name, row in zip(gold, rows, strict=True)}
        labels, lines = self._labels.read(), []
        for name, scene in scenes.items():
            label = _own(labels.get(name), scene, events[period])
            shown, said = label or aligned[name], scene.utterance
            numbers = {event: number for number, event in enumerate(shown.events)}
            rated = [f.confidence for f in aligned[name].fragments if f.confidence is not None]
            lines.append(
                {
                    "id": name,
                    "time": said.start if scene.timed else None,
                    "text": said.text,
                    "pieces": list(cut_text(said.text, shown, numbers)),
                    "events": [_describe(events[period].get(str(e)), e) for e in shown.events],
                    "links": sorted(
                        (f.start, f.end, *map(str, f.events)) for f in aligned[name].fragments
                    ),
                    "confidence": min(rated, default=None),
                    "fault": faults.get(name),
                    "labelled": label is not None,
                }
            )
        return {"lines": lines, "labels": len(labels)}

    def utterance(
        self,
        at: Checkpoint,
        source: str,
        period: Clock,
        name: str,
        margin: float = 0,
        linked: tuple[str, ...] = (),
    ) -> dict[str, Any]:
        """Returns a row for each event: its cells of the trellis, and the words linked to it.

        The events are its candidates, any within `margin` seconds, and those that have links or are
        being `linked`.
        """
        scene, logged = self._scene(at.run, period, name), self._periods(at.run).events[period]
        line = self._labels.read().get(name)
        sides = {
            "predicted": self._aligned(at, period)[name],
            "label": _own(line, scene, logged),
            "gold": self._gold(at.run, source).get(name),
        }
        named = [e for each in sides.values() if each for e in each.events]
        start, end = scene.utterance.start - scene.offset, scene.utterance.end - scene.offset
        near = [e.id for e in logged.values() if start - margin < e.end and e.time < end + margin]
        scene = _widen(scene, logged, [*named, *near, *linked])
        links = {k: scene._replace(label=each).labelled_links() for k, each in sides.items()}
        legend, tables = self._tables(at, period)
        table = tables.get(name) or TrellisTable([], [])
        cells = {str(event.id) if event else None: row for event, row in table.rows}
        rows = [
            _describe(event, event.id)
            | {
                "time": event.time if scene.timed else None,
                "cells": cells.get(str(event.id)),
            }
            | {side: np.flatnonzero(each[:, index]) for side, each in links.items()}
            for index, event in enumerate(scene.events)
        ]
        return {
            "words": [scene.utterance.text[word.start : word.end] for word in scene.words],
            "rows": rows,
            "no_event": cells.get(None),
            "legend": legend,
            "offset": scene.offset,
            "has": [side for side, each in sides.items() if each],
            "seen": line.written if line else "",
        }

    def correct(
        self,
        at: Checkpoint,
        period: Clock,
        name: str,
        links: dict[str, list[int]] | None,
        seen: str = "",
    ) -> dict[str, Any]:
        """Saves the words that refer to each event as a label. `None` removes the label.

        `seen` is what `utterance` gave, so that a stale page undoes nobody's work.
        """
        scene, periods = self._scene(at.run, period, name), self._periods(at.run)
        lines, logged = self._labels.read(), periods.events[period]
        old = _own(lines.get(name), scene, logged)
        try:  # With labels of two corpora, the file would serve neither.
            require_fitting([line.label for line in lines.values()], periods.data.corpus)
            require(
                name not in lines or bool(old), f"The events of its {name!r} are not in the log."
            )
        except InputError as error:
            raise UsageError(
                f"{self._labels.path} has labels of another corpus, so nothing was saved. {error} "
                "Start again with another --labels."
            ) from None
        if links is None:
            self._labels.remove(name, seen)
            return {}
        places = range(len(scene.words))
        if links.keys() - logged.keys() or any({*words} - {*places} for words in links.values()):
            raise UsageError(f"The utterance {name} has no such word or event. Reload the page.")
        scene = _widen(scene, logged, [*links, *(old.events if old else ())])
        self._labels.put(_relink(scene._replace(label=old), links), scene.utterance.text, seen)
        return {}

    def _scenes(self, run: int, period: Clock) -> dict[str, Scene]:
        if (scenes := self._periods(run).scenes.get(period)) is None:
            raise UsageError("This run's corpus has no such period.")
        return scenes

    def _scene(self, run: int, period: Clock, name: str) -> Scene:
        if (scene := self._scenes(run, period).get(name)) is None:
            raise UsageError(f"This run's corpus has no utterance {name!r} in that period.")
        return scene

    def _read(self, run: int) -> _Periods:
        trained = self._runs[run].load()
        _, window, names = Settings.from_config(trained.config).as_stored(trained.assets)
        data = AlignmentData(CorpusSource.from_config(trained.config), window, names, trained)
        scenes: dict[Clock, dict[str, Scene]] = {clock(s.utterance): {} for s in data.scenes}
        # Utterances with the same time, or with none, keep the order of the file.
        places = {str(each.id): place for place, each in enumerate(data.corpus.utterances)}
        for scene in sorted(data.scenes, key=lambda s: (*_when(s), places[str(s.utterance.id)])):
            scenes[clock(scene.utterance)][str(scene.utterance.id)] = scene
        events: dict[Clock, dict[str, Event]] = collections.defaultdict(dict)
        for event in data.corpus.events:
            events[clock(event)][str(event.id)] = event
        return _Periods(data, scenes, events)

    def _gold(self, run: int, source: str) -> dict[str, Alignment]:
        return self._golds(run, source, self._runs.version(source))

    def _read_gold(self, run: int, source: str, _version: object) -> dict[str, Alignment]:
        data = self._periods(run).data
        if isinstance(examples := self._runs.examples(source), Path):
            gold = data.unseen(read_alignments(examples, data.corpus, self._runs.encoding))
        else:
            gold = data.split(examples)
        return {str(each.id): each for each in gold}

    def _align(self, at: Checkpoint, period: Clock) -> dict[str, Alignment]:
        scenes = self._scenes(at.run, period)
        found = self._runs.restore(at).align_scenes([*scenes.values()])
        return dict(zip(scenes, found, strict=True))

    def _tabulate(self, at: Checkpoint, period: Clock) -> tuple[str, dict[str, Any]]:
        """Returns the legend and each trellis. One depends on the rest of its period."""
        aligner, scenes = self._runs.restore(at), self._scenes(at.run, period)
        if not isinstance(method := aligner.method, ShowsTrellis):
            return "", {}
        tables = method.tabulate(aligner, [*scenes.values()])
        return method.legend, dict(zip(scenes, tables, strict=True))


def _when(scene: Scene) -> tuple[float, float]:
    return scene.utterance.start, scene.utterance.end


def _fault(counts: dict[str, Counts]) -> str:
    """Returns which differ from the gold: the `events`, only their `words`, or neither."""
    utterance, fragment = (len({*counts[level]}) > 1 for level in ("utterance", "fragment"))
    return "events" if utterance else "words" if fragment else ""


def _own(line: Line | None, scene: Scene, logged: dict[str, Event]) -> Alignment | None:
    """Returns the line's label if it can be this utterance's, and not a namesake's elsewhere."""
    if line is None or line.label.misfit(scene.utterance.text):
        return None
    label = line.label.alignment
    return label if not label.events or any(str(e) in logged for e in label.events) else None


def _widen(scene: Scene, logged: dict[str, Event], ids: Iterable[str | int]) -> Scene:
    """Returns `scene` with those events too, in the log's order. It serves only to link words."""
    wanted = {*map(str, ids), *(str(event.id) for event in scene.events)}
    events = (event for name, event in logged.items() if name in wanted)
    return scene._replace(events=tuple(events))


def _relink(scene: Scene, links: dict[str, list[int]]) -> Alignment:
    """Returns the scene's label with these links. Events whose words stay keep their fragments.

    So a label loses nothing that the page cannot show, such as an event that the log lacks.
    """
    grid = np.zeros((len(scene.words), len(scene.events)), bool)
    for index, event in enumerate(scene.events):
        grid[links.get(str(event.id), []), index] = True
    differs = (grid != scene.labelled_links()).any(axis=0)
    changed = {str(event.id) for event in itertools.compress(scene.events, differs)}
    fragments = [*scene.alignment(grid & differs).fragments]
    for old in scene.label.fragments if scene.label else ():
        if (kept := tuple(e for e in old.events if str(e) not in changed)) or not old.events:
            fragments.append(old._replace(events=kept))
    return Alignment(scene.utterance.id, tuple(sorted(fragments, key=lambda f: (f.start, f.end))))


def _describe(event: Event | None, name: str | int) -> dict[str, Any]:
    values = [value for each in event.attributes.values() for value in each] if event else []
    return {"id": str(name), "text": ", ".join(values) or str(name)}
