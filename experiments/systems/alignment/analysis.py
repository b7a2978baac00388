"""What can be done with a fitted aligner."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax import traverse_util

from alignment import Aligner, Alignment, read_alignments
from alignment.evaluation.metrics import (
    LEVELS,
    Counts,
    calibration_error,
    clause_hits,
    count_pairs,
    judge_confidences,
)
from alignment.io.records import to_record
from alignment.preprocess.vocabulary import Vocabulary
from experiments.datasets.corpora import CorpusSource
from experiments.errors import UsageError
from experiments.systems.alignment.components import AlignmentData, Settings
from experiments.systems.alignment.describing import Describer
from experiments.systems.base import Exhibit, Review, Scores, Trained
from experiments.systems.choosing import best_and_worst, find_id


def restore(trained: Trained) -> Aligner:
    """Returns the aligner that a run fitted."""
    stored, settings = trained.assets["vocabulary"], Settings.from_config(trained.config)
    vocabulary = Vocabulary(tuple(stored["words"]), tuple(map(tuple, stored["values"])))
    return Aligner(
        *settings.as_stored(trained.assets), vocabulary, stages_of(trained.weights), trained.assets
    )


def stages_of(state: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what each finished stage has learned."""
    return {stage: learned for stage, learned in state.items() if stage != "step"}


def score(trained: Trained, examples: str | Path, encoding: str) -> Scores:
    """Aligns the run's corpus, and scores a split of its labels, or a file of labels."""
    data, predicted, labels, counts = compared = _compare(trained, examples, encoding)
    texts = {str(u.id): {"game": u.game, "text": u.text} for u in data.corpus.utterances}
    records = [
        to_record(found) | texts[str(found.id)] | {"gold": to_record(gold)["fragments"]} | row
        for found, gold, row in zip(predicted, labels, counts, strict=True)
    ]
    return Scores(_summarize(trained, compared), records)


def count_records(
    data: AlignmentData, predicted: Sequence[Alignment], labels: Sequence[Alignment]
) -> list[dict[str, Any]]:
    """Returns for each labelled utterance what the metrics are computed from."""
    games = {str(u.id): u.game for u in data.corpus.utterances}
    counts = count_pairs(data.corpus, predicted, labels, data.source.merge_identical)
    return [
        {"id": found.id, "game": games[str(found.id)]}
        | {level: counted._asdict() for level, counted in pairs.items()}
        | {"clause_hits": clause_hits(found, gold), "confidences": judge_confidences(found, gold)}
        for found, gold, pairs in zip(predicted, labels, counts, strict=True)
    ]


def summarize_records(records: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """Returns the micro-averages over some of `count_records`."""
    metrics: dict[str, float] = {}
    for level in LEVELS:
        total = Counts(*(sum(record[level][name] for record in records) for name in Counts._fields))
        metrics |= {f"{level}.{name}": value for name, value in total.ratios().items()}
    hits = [hit for record in records for hit in record["clause_hits"]]
    metrics["clause_accuracy"] = sum(hits) / max(len(hits), 1)
    if judged := [pair for record in records for pair in record["confidences"]]:
        metrics["calibration_error"] = calibration_error(*zip(*judged, strict=True))
    return metrics


def explain(trained: Trained, instruction: str | None) -> dict[str, Any]:
    """Returns what the method has learned."""
    if instruction is not None:
        raise UsageError("--instruction is for a spatial run. Leave it out.")
    return restore(trained).explain()


def explain_example(
    trained: Trained, path: Path, encoding: str, id: str | None, instruction: str | None
) -> dict[str, Any]:
    """Returns a labelled utterance's fragments beside its labels, and the events that it had."""
    if instruction is not None:
        raise UsageError("--instruction is for a spatial run. Leave it out.")
    aligner, data = _load(trained)
    labels = read_alignments(path, data.corpus, encoding)
    label = labels[find_id([gold.id for gold in labels], id, path)]
    (found,) = data.align(aligner, [label])
    scene = next(s for s in data.scenes if str(s.utterance.id) == str(label.id))
    utterance, describer = scene.utterance, Describer(data.corpus, data.source.merge_identical)

    def fragments(alignment: Alignment) -> list[dict[str, Any]]:
        return [
            {"text": utterance.text[f.start : f.end], **f._asdict()} for f in alignment.fragments
        ]

    return {
        **to_record(utterance),
        **({} if data.unseen([label]) else {"learned_from_this_label": True}),
        "predicted": fragments(found),
        "gold": fragments(label),
        "wrong": describer.only_in(found, label),
        "missed": describer.only_in(label, found),
        "candidates": [
            {"id": e.id, "event": describer.describe(utterance, e.id)} for e in scene.events
        ],
    }


def review(trained: Trained, examples: str | Path, encoding: str, count: int) -> Review:
    """Exhibits go by the words that are right and wrong, and errors by the events."""
    data, predicted, labels, counts = compared = _compare(trained, examples, encoding)
    describer = Describer(data.corpus, data.source.merge_identical)
    utterances = [describer.utterances[str(label.id)] for label in labels]
    right, given, wanted = np.array([Counts(**row["fragment"]) for row in counts]).T
    wrong = given + wanted - 2 * right

    def exhibit(index: int) -> Exhibit:
        facts = [(str(utterances[index].id), utterances[index].text)]
        quoted, gold = describer.quote(predicted[index]), describer.quote(labels[index])
        sides = {"correct": quoted} if quoted == gold else {"predicted": quoted, "gold": gold}
        facts += [(side, line) for side, lines in sides.items() for line in lines or ["nothing"]]
        return Exhibit(facts)

    orders = np.lexsort((-right, wrong)), np.argsort(-wrong, kind="stable")
    chosen = best_and_worst(*orders, [u.game for u in utterances], count)
    rows: list[dict[str, Any]] = [
        {"id": u.id, "text": u.text}
        | {"wrong": describer.only_in(found, gold), "missed": describer.only_in(gold, found)}
        for u, found, gold in zip(utterances, predicted, labels, strict=True)
    ]
    rows.sort(key=lambda row: -len(row["wrong"] + row["missed"]))
    return Review(
        _summarize(trained, compared),
        {name: [*map(exhibit, indices)] for name, indices in chosen.items()},
        errors=[row for row in rows if row["wrong"] or row["missed"]],
        confidences=[pair for pairs in map(judge_confidences, predicted, labels) for pair in pairs],
    )


class _Compared(NamedTuple):
    data: AlignmentData
    predicted: list[Alignment]
    labels: list[Alignment]
    counts: list[dict[str, Any]]


def _load(trained: Trained) -> tuple[Aligner, AlignmentData]:
    aligner = restore(trained)
    source = CorpusSource.from_config(trained.config)
    return aligner, AlignmentData(source, aligner.window, aligner.names, trained)


def _compare(trained: Trained, examples: str | Path, encoding: str) -> _Compared:
    aligner, data = _load(trained)
    if isinstance(examples, Path):
        if not (labels := data.unseen(read_alignments(examples, data.corpus, encoding))):
            raise UsageError(f"The run learned from every label in {examples}. Score it on others.")
    elif not (labels := data.split(examples)):
        remedy = "Use --split=all, or give" if data.gold else "Give"
        raise UsageError(f"This run has no {examples} labels. {remedy} some as --input=FILE.")
    predicted = data.align(aligner, labels)
    return _Compared(data, predicted, labels, count_records(data, predicted, labels))


def _summarize(trained: Trained, compared: _Compared) -> dict[str, Any]:
    learned = {"learned_from_labels": True} if "labels" in trained.checksums else {}
    metrics = traverse_util.unflatten_dict(summarize_records(compared.counts), sep=".")
    return {**metrics, "count": len(compared.labels), **learned}
