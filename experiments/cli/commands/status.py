"""`groundlab status`."""

import argparse
import collections
import datetime
import json

from experiments.formatting import format_table
from experiments.sweeps.progress import read_progress


def run(args: argparse.Namespace) -> None:
    """Prints the state of a run, or of each trial of a sweep."""
    progress = read_progress(args.folder)
    if args.json:
        print(json.dumps(progress))
        return
    trials = progress["trials"]
    fields = list(dict.fromkeys(field for trial in trials for field in trial["point"]))
    rows = [
        [
            trial["trial"],
            trial["state"],
            f"{trial['step']}/{trial['length']}",
            *(trial[key] for key in ("latest", "best", "best_step")),
            _duration(trial["seconds_left"]),
            *map(trial["point"].get, fields),
        ]
        for trial in trials
    ]
    header = ["trial", "state", "step", progress["metric"], "best", "at step", "left", *fields]
    print(format_table([header, *rows]))
    states = collections.Counter(trial["state"] for trial in trials)
    left = _duration(progress["seconds_left"])
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    print(f"\n{counts}." + (f" About {left} left." if left else ""))
    for trial in trials:
        if trial["state"] in ("diverged", "crashed"):
            print(f"{trial['trial']}: {trial['message']}")


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else str(datetime.timedelta(seconds=round(seconds)))
