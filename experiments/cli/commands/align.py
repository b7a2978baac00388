"""`groundlab align`."""

import argparse
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from alignment import Aligner, Alignment, Corpus, format_records, score
from alignment.evaluation.page import render_scenes
from alignment.preprocess.candidates import describe_clock
from alignment.preprocess.scenes import Scene, build_scenes, offsets_of
from experiments.cli.output import check_output, print_results
from experiments.config import load_config
from experiments.datasets.corpora import CorpusSource
from experiments.errors import UsageError
from experiments.files import write_text
from experiments.runs.folder import Run
from experiments.runs.training import build_experiment, run_experiment
from experiments.systems.alignment.analysis import report_offsets, restore
from experiments.systems.alignment.experiment import AlignmentExperiment

_LOG = logging.getLogger(__name__)
_DEFAULT_CONFIG = "align_joint"


class _Ready(NamedTuple):
    """A fitted aligner, and what it is to align."""

    aligner: Aligner
    corpus: Corpus
    scenes: Sequence[Scene]
    gold: Sequence[Alignment]
    merge_identical: bool


def run(args: argparse.Namespace) -> None:
    """Learns from two files, or applies a saved run to them, and writes the alignments."""
    _check_flags(args)
    data = file_fields(args)
    ready = _apply(args, data) if args.run else _learn(args, data)
    alignments = ready.aligner.align_scenes(ready.scenes)

    if args.output:
        write_text(args.output, format_records(alignments))
    if args.html:
        write_text(args.html, render_scenes(ready.aligner, ready.scenes, alignments, args.trellis))
    if not (args.output or args.html or args.json or ready.gold):
        print(format_records(alignments), end="")
        return
    results = {"utterances": len(alignments), "aligned": sum(bool(a.fragments) for a in alignments)}
    scores = (
        score(ready.corpus, alignments, ready.gold, ready.merge_identical) if ready.gold else {}
    )
    offsets = {describe_clock(key): each for key, each in offsets_of(ready.scenes).items()}
    found = {"offsets": offsets} if ready.aligner.window.max_offset else {}
    print_results({**results, **scores, **found}, args.json)


def file_fields(args: argparse.Namespace) -> dict[str, Any]:
    """Returns the fields of `CorpusSource` that the flags give."""
    names = "utterances events gold feed lineups utterance_columns event_columns encoding".split()
    given = {name: value for name in names if (value := vars(args).get(name))}
    return {name: tuple(v) if isinstance(v, list) else str(v) for name, v in given.items()}


def _check_flags(args: argparse.Namespace) -> None:
    if args.run and (args.workdir or args.overrides):
        raise UsageError("--run applies a run as it was saved. Leave out --workdir and --config.*.")
    if args.step and not args.run:
        raise UsageError("--step picks a step of a saved run. Give --run too.")
    if args.trellis and not args.html:
        raise UsageError("--trellis adds to the page. Give --html=FILE too.")
    if args.output and args.html and args.output.resolve() == args.html.resolve():
        raise UsageError("--output and --html are the same file. Choose two names.")
    folder = args.run or args.workdir
    inputs = [args.utterances, args.events, args.gold, args.lineups, Path(args.config or "")]
    for output in (args.output, args.html):
        check_output(output, inputs, folder)


def _apply(args: argparse.Namespace, data: dict[str, Any]) -> _Ready:
    saved = Run(args.run)
    aligner = restore(saved.load(args.step))
    _check_trellis(args, saved.config.model.name)
    corpus, gold = CorpusSource(**data).load()
    known = {attribute for attribute, _ in aligner.vocabulary.values} | {*aligner.names.attributes}
    if unknown := {attribute for event in corpus.events for attribute in event.attributes} - known:
        _LOG.warning(
            "Skipping fields that the run has not learned: %s.", ", ".join(sorted(unknown))
        )
    if args.threshold is not None:
        if "threshold" not in saved.config.model:
            raise UsageError(f"The {saved.config.model.name} method has no --threshold to set.")
        method = dataclasses.replace(cast(Any, aligner.method), threshold=args.threshold)
        method.validate()
        aligner = dataclasses.replace(aligner, method=method)
    scenes = build_scenes(corpus, aligner.window, aligner.names)
    report_offsets(scenes)
    return _Ready(aligner, corpus, scenes, gold, saved.config.data.merge_identical)


def _learn(args: argparse.Namespace, data: dict[str, Any]) -> _Ready:
    name = args.config or _DEFAULT_CONFIG
    if (system := load_config(name).system) != "alignment":
        raise UsageError(f"{name} is a {system} config. Use one such as {_DEFAULT_CONFIG}.")
    files = {"data.gold": "", **args.overrides, **{f"data.{k}": v for k, v in data.items()}}
    chosen = {} if args.threshold is None else {"model.threshold": args.threshold}
    config = load_config(name, files | chosen)
    _check_trellis(args, config.model.name)
    experiment = cast(AlignmentExperiment, build_experiment(config))
    if args.workdir:
        run_experiment(experiment, args.workdir)
        state = Run(args.workdir).load().weights
    else:
        state, _ = experiment.advance(experiment.init(), experiment.length)
    read, aligner = experiment.material, experiment.aligner(state)
    return _Ready(aligner, read.corpus, read.scenes, read.gold, config.data.merge_identical)


def _check_trellis(args: argparse.Namespace, method: str) -> None:
    if args.trellis and method not in ("joint", "multires"):
        raise UsageError(f"The {method} method has no trellis to show. Leave out --trellis.")
