"""`groundlab data check`."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from alignment import Corpus, Event, Joint, Utterance
from alignment.corpus.records import UNTIMED, by_clock
from alignment.evaluation.diagnosis import find_faults
from alignment.io.columns import EVENTS, UTTERANCES, Columns, Kind
from alignment.io.echoes import is_echoes
from alignment.io.readers import read_sheet
from alignment.io.records import to_record
from alignment.preprocess.candidates import describe_clock
from alignment.preprocess.scenes import build_scenes
from experiments.cli.commands.align import corpus_files
from experiments.cli.output import format_words
from experiments.datasets.corpora import quietly
from experiments.errors import UsageError
from experiments.formatting import format_table

_SHOWN = 5


def run(args: argparse.Namespace) -> None:
    """Shows how each file is read and, given both, how well they fit together."""
    files, report = corpus_files(args), dict[str, Any]()
    if not (files.utterances or files.events):
        raise UsageError(
            "There is nothing to check. Give --utterances=FILE, --events=FILE or both."
        )
    said: Sequence[Utterance] = files.load_utterances() if files.utterances else []
    files = files.beside(said) if said and files.events else files
    logged: Sequence[Event] = files.load_events() if files.events else []
    if corpus := Corpus(said, logged) if said and logged else None:
        said, logged = corpus.utterances, corpus.events
    if said:
        reading = None if is_echoes(files.utterances) else files.reading("utterance")
        report["utterances"] = _describe(files.utterances, said, UTTERANCES, reading)
    if logged:
        reading = None if files.feed else files.reading("event")
        report["events"] = _describe(files.events, logged, EVENTS, reading)
    for name, each in () if args.json else report.items():
        _print(name, each)  # Now, since the two may have nothing in common, which is an error.

    if corpus:
        scenes = build_scenes(corpus, Joint.window, Joint.names)
        report["with_candidates"] = sum(bool(scene.events) for scene in scenes)
        report["faults"] = find_faults(corpus, scenes)
    if args.json:
        print(json.dumps(report))
    elif corpus:
        print(
            f"{report['with_candidates']} of {len(said)} utterances have candidates.",
            *report["faults"],
            sep="\n",
        )


def _describe(
    path: str, records: Sequence[Utterance | Event], kind: Kind, reading: Any
) -> dict[str, Any]:
    """A feed or a transcript has no `reading`: its format fixes its columns and its clock."""
    columns, clock = {}, "direction=up,periods=restarting"
    if reading:
        with quietly():
            sheet = read_sheet(
                path, Columns(kind, reading["columns"]), reading["encoding"], reading["clock"]
            )
        columns, clock = sheet.fields, str(sheet.clock) or "minute stamps"
    rows = [to_record(record) for record in records]
    periods = [
        {"game": game, "period": period, "count": len(members)}
        | (
            {}
            if records[0].end == UNTIMED
            else {
                "from": min(rows[i][kind.time] for i in members),
                "to": max(records[i].end for i in members),
            }
        )
        for (game, period), members in by_clock(records).items()
    ]
    return {
        "file": path,
        "count": len(rows),
        "columns": columns,
        "clock": clock,
        "periods": periods,
        "first_rows": rows[:_SHOWN],
    }


def _print(name: str, report: dict[str, Any]) -> None:
    periods = [
        f"{describe_clock((each['game'], each['period']))}: {each['count']}"
        + (f" from {each['from']:g} to {each['to']:g} s" if "to" in each else "")
        for each in report["periods"]
    ]
    columns = [f"{header} -> {field}" for header, field in report["columns"].items() if field]
    keys = [*dict.fromkeys(key for row in report["first_rows"] for key in row)][:10]
    print(f"{report['file']}: {report['count']} {name}")
    print(
        format_table(
            [
                ["columns", format_words(columns, 50) or "fixed"],
                ["clock", report["clock"]],
                ["periods", format_words(periods, 8)],
            ]
        )
    )
    rows = [[str(row.get(key, ""))[:60] for key in keys] for row in report["first_rows"]]
    print(f"\n{format_table([keys, *rows])}\n")
