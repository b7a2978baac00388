"""`groundlab align`."""

import argparse
import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from alignment import Aligner, Alignment, Scene, format_records, score
from alignment.evaluation.diagnosis import find_faults, find_gaps
from alignment.evaluation.metrics import score_details
from alignment.evaluation.page import render_scenes
from alignment.evaluation.suggestions import suggest_labels
from alignment.io.records import to_record
from alignment.methods.aligner import ShowsTrellis
from experiments.cli.output import (
    DELIMITERS,
    check_output,
    json_lines,
    print_results,
    write_records,
)
from experiments.config import override, read_config, resolve
from experiments.datasets.corpora import CorpusFiles, CorpusSource
from experiments.errors import UsageError
from experiments.registry import flatten
from experiments.runs.folder import Run
from experiments.runs.training import build_experiment, run_experiment
from experiments.storage.files import Location, write_text
from experiments.systems import SYSTEM
from experiments.systems.alignment.components import METHOD, AlignmentData
from experiments.systems.alignment.system import AlignmentSystem
from experiments.systems.base import Trained

_LOG = logging.getLogger(__name__)
_DEFAULT_CONFIG = "align_joint"
_LOWER = "A lower --threshold keeps fainter links."
_CHECK = "`groundlab data check` shows how the files were read."


def run(args: argparse.Namespace) -> None:
    """Learns from two files, or applies a saved run to them, and writes the alignments."""
    _check_flags(args)
    trained = load_aligner(args.run, args.step) if args.run else None
    config = _config(args, flatten(trained.config) if trained else None)
    if args.trellis and not isinstance(METHOD.build(config), ShowsTrellis):
        name = config.model.name
        raise UsageError(f"The {name} method has no trellis to show. Leave out --trellis.")
    aligner, data = _apply(config, trained) if trained else _learn(config, args.workdir)
    alignments = aligner.align_scenes(data.scenes)

    aligned = sum(bool(alignment.fragments) for alignment in alignments)
    faults, gaps = find_faults(data.corpus, data.scenes), find_gaps(data.scenes, alignments)
    if faults or gaps:
        remedy = [_CHECK] if faults else [_LOWER] * bool(config.model.get("threshold"))
        told = " ".join([*(faults or gaps), *remedy])
        _LOG.warning("%d of %d utterances were aligned. %s", aligned, len(alignments), told)

    if args.output and args.output.suffix.lower() in DELIMITERS:
        write_records(args.output, _by_link(data.scenes, alignments))
    elif args.output:
        write_records(args.output, [*map(to_record, alignments)])
    if args.html:
        page = render_scenes(aligner, data.scenes, alignments, args.trellis, data.corpus.events)
        write_text(args.html, page)
    suggested = _suggestions(data, alignments, args.suggest) if args.suggest else []
    if args.suggest and not args.json:
        print(json_lines(suggested), end="")
    elif not (args.output or args.html or args.json or data.gold):
        print(format_records(alignments), end="")
    else:
        results: dict[str, Any] = {"utterances": len(alignments), "aligned": aligned}
        results |= {"labels": len(data.labels)} if data.labels else {}
        if data.gold:
            results |= score(data.corpus, alignments, data.gold, config.data.merge_identical)
            results |= score_details(alignments, data.gold)
        results |= (
            {"offsets": data.offsets} if aligner.window.max_offset and data.corpus.timed else {}
        )
        print_results(results | ({"suggested": suggested} if args.suggest else {}), args.json)


def corpus_files(args: argparse.Namespace) -> CorpusFiles:
    """Returns the files that the flags name, and how to read them."""
    flags = {field.name: vars(args).get(field.name) for field in dataclasses.fields(CorpusFiles)}
    given: Any = {k: tuple(v) if isinstance(v, list) else str(v) for k, v in flags.items() if v}
    return CorpusFiles(**given)


def load_aligner(folder: Location, step: str | None) -> Trained:
    """Returns a step of a run, which must be an aligner's."""
    if not issubclass((saved := Run(folder)).system, AlignmentSystem):
        system = saved.config.system
        raise UsageError(f"That run is of the {system} system. Use `groundlab predict` for it.")
    return saved.load(step)


def _by_link(scenes: Sequence[Scene], alignments: Sequence[Alignment]) -> list[dict[str, Any]]:
    """Returns a row for each fragment's event, and one for an utterance that has none."""
    rows: list[tuple[Any, ...]] = []
    for scene, (name, fragments) in zip(scenes, alignments, strict=True):
        links = [
            (name, start, end, scene.utterance.text[start:end], event, confidence)
            for start, end, events, confidence in fragments
            for event in events
        ]
        rows += links
        rows += [(name, *[None] * 5)] * (not links)
    return [
        dict(zip(("id", "start", "end", "text", "event", "confidence"), row, strict=True))
        for row in rows
    ]


def _suggestions(
    data: AlignmentData, alignments: Sequence[Alignment], count: int
) -> list[dict[str, Any]]:
    """Returns lines that are labels once their fragments are corrected."""
    chosen = suggest_labels(data.scenes, alignments, count)
    return [
        {"id": alignments[i].id, "text": data.scenes[i].utterance.text} | to_record(alignments[i])
        for i in chosen
    ]


def _check_flags(args: argparse.Namespace) -> None:
    if args.suggest is not None and args.suggest < 1:
        raise UsageError(f"--suggest is {args.suggest}. It must be 1 or more.")
    if args.run and args.labels:
        raise UsageError("--labels are learned from, and --run does not learn. Leave one out.")
    if args.run and (args.workdir or args.overrides):
        raise UsageError("--run applies a run as it was saved. Leave out --workdir and --config.*.")
    if args.step and not args.run:
        raise UsageError("--step picks a step of a saved run. Give --run too.")
    if args.trellis and not args.html:
        raise UsageError("--trellis adds to the page. Give --html=FILE too.")
    if args.output and args.html and args.output.resolve() == args.html.resolve():
        raise UsageError("--output and --html are the same file. Choose two names.")
    inputs = [
        args.utterances,
        args.events,
        args.gold,
        args.labels,
        args.lineups,
        Path(args.config or ""),
    ]
    for output in (args.output, args.html):
        check_output(output, inputs, args.run or args.workdir)


def _config(args: argparse.Namespace, saved: Mapping[str, Any] | None) -> ConfigDict:
    """Returns the config that says all that the flags do. Nothing below reads a flag."""
    fields = saved or read_config(name := args.config or _DEFAULT_CONFIG)
    if not issubclass(SYSTEM.named_in(fields), AlignmentSystem):
        raise UsageError(f"{name} is a {fields['system']} config. Use one like {_DEFAULT_CONFIG}.")
    data = {k: v for k, v in vars(corpus_files(args)).items() if v or saved}
    if saved:  # What that run did with its own corpus says nothing of this one.
        data |= {"name": "simulated", "start_from_gold": False}
    data |= {name: path for name in ("gold", "labels") if (path := vars(args)[name])}
    changes = {"data.gold": "", "data.labels": "", **args.overrides, **flatten({"data": data})}
    config = resolve(override(fields, changes))
    if args.threshold is None:
        return config
    if "threshold" not in config.model:
        raise UsageError(f"The {config.model.name} method has no --threshold to set.")
    return resolve(flatten(config) | {"model.threshold": args.threshold})


def _apply(config: ConfigDict, trained: Trained) -> tuple[Aligner, AlignmentData]:
    aligner = SYSTEM.named_in(config).restore(trained._replace(config=config))
    data = AlignmentData(CorpusSource.from_config(config), aligner.window, aligner.names)
    known = {attribute for attribute, _ in aligner.vocabulary.values} | {*aligner.names.attributes}
    known |= {*aligner.explain().get("copied", "").split(", ")}
    if unknown := sorted({name for each in data.corpus.events for name in each.attributes} - known):
        _LOG.warning("Skipping fields that the run has not learned: %s.", ", ".join(unknown))
    return aligner, data


def _learn(config: ConfigDict, workdir: Location | None) -> tuple[Aligner, AlignmentData]:
    experiment: Any = build_experiment(config, workdir=workdir)
    if workdir:
        run_experiment(experiment, workdir)
        state = Run(workdir).load().weights
    else:
        state, _ = experiment.advance(experiment.init(), experiment.length)
    return experiment.aligner(state), experiment.data
