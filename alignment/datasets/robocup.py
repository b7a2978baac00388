"""Reads the sportscasting corpus of Chen and Mooney (2008). Times are in simulator steps."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Event, Fragment, Id, Utterance
from alignment.errors import InputError, require
from alignment.io.sources import File, decode, numbered_lines, read_bytes

GAMES = ("2001", "2002", "2003", "2004")

_COMMENT = re.compile(r"\s*(\d+)\s*\|(.*)")
_EVENT = re.compile(r"\s*(\d+)\s*\|\s*(\d+)\s*\|(\s*\w.*)")
_STITCHED_COMMENTS, _STITCHED_STEPS = 3, 10


def read_robocup(folder: File) -> tuple[Corpus, list[Alignment]]:
    """Returns the four games, and gold in which a whole comment takes its event.

    The published gold names an event by its text. Here it is the event of that text that is
    nearest in time, so score with `merge_identical`. Where the game has none, the id is the text.
    """
    utterances, events = [], []
    gold: list[Alignment] = []
    for game in GAMES:
        comments = list(_comments(Path(folder, "nl", f"{game}final-comments"), game))
        logged = list(_events(Path(folder, "events", f"{game}final-processed-events"), game))
        utterances += comments
        events += logged
        gold += _gold(Path(folder, "gold", f"{game}final-gold"), game, comments, logged)
    return Corpus(utterances, events), gold


def stitch(corpus: Corpus, gold: Iterable[Alignment]) -> tuple[Corpus, list[Alignment]]:
    """Joins and lower-cases up to three comments in a row, each within 10 steps of the last."""
    groups: list[list[Utterance]] = []
    for comment in corpus.utterances:
        last = groups[-1] if groups else []
        if (
            0 < len(last) < _STITCHED_COMMENTS
            and comment.game == last[-1].game
            and comment.start - last[-1].start <= _STITCHED_STEPS
        ):
            last.append(comment)
        else:
            groups.append([comment])

    labels, utterances, joined = {alignment.id: alignment.events for alignment in gold}, [], []
    for group in groups:
        text, fragments, times = "", [], [comment.start for comment in group]
        for comment in group:
            if events := labels[comment.id]:
                fragments.append(Fragment(len(text), len(text) + len(comment.text), events))
            text += f"{comment.text.lower()} "
        utterances.append(
            dataclasses.replace(group[0], text=text[:-1], start=min(times), end=max(times))
        )
        joined.append(Alignment(group[0].id, tuple(fragments)))
    return Corpus(utterances, corpus.events), joined


def _comments(path: Path, game: str) -> Iterator[Utterance]:
    for index, (time, text) in _rows(path, _COMMENT, "TIME | COMMENT"):
        yield Utterance(f"{game}-{index}", text.strip(), float(time), float(time), game)


def _events(path: Path, game: str) -> Iterator[Event]:
    for index, (start, end, text) in _rows(path, _EVENT, "START | END | EVENT"):
        yield Event(f"{game}-e{index}", float(start), float(end), _attributes(text), game)


def _rows(path: Path, pattern: re.Pattern[str], form: str) -> Iterator[tuple[int, Sequence[str]]]:
    for number, line in numbered_lines(decode(read_bytes(path), path)):
        if not (match := pattern.fullmatch(line)):
            raise InputError(f"{path}, line {number}: not of the form {form}. Fetch it again.")
        yield number - 1, match.groups()


def _attributes(text: str) -> dict[str, tuple[str, ...]]:
    """Reads `pass ( pink1 , pink2 )`, however it is spaced."""
    kind, *arguments = re.findall(r"\w+", text)
    names = ("mode",) if kind == "playmode" else ("player", "recipient")
    return {"type": (kind,)} | {n: (value,) for n, value in zip(names, arguments, strict=False)}


def _gold(
    path: Path, game: str, comments: Sequence[Utterance], events: Sequence[Event]
) -> Iterator[Alignment]:
    try:
        examples = ElementTree.fromstring(read_bytes(path))
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error}). Fetch it again.") from None
    meanings = {f"{game}-{e.get('id')}": "".join(e.findtext("mrl", "").split()) for e in examples}
    require(
        meanings.keys() <= {comment.id for comment in comments},
        f"{path}: it labels comments that the game lacks. Fetch it again.",
    )
    for comment in comments:
        if meaning := meanings.get(str(comment.id)):
            event = _nearest(meaning, comment.start, events)
            yield Alignment(comment.id, (Fragment(0, len(comment.text), (event,)),))
        else:
            yield Alignment(comment.id)


def _nearest(meaning: str, time: float, events: Sequence[Event]) -> Id:
    attributes = _attributes(meaning)
    same = [event for event in events if event.attributes == attributes]
    return min(same, key=lambda e: max(e.time - time, time - e.end)).id if same else meaning
