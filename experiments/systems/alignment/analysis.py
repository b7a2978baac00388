"""What can be done with a fitted aligner."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from alignment import Aligner, Alignment, Corpus, read_alignments
from alignment.evaluation.metrics import LEVELS, Counts, count_pairs, score_details, summarize
from alignment.io.records import to_record
from alignment.preprocess.vocabulary import Vocabulary
from experiments.datasets.corpora import CorpusSource
from experiments.errors import UsageError
from experiments.registry import flatten
from experiments.systems.alignment.components import AlignmentData, Settings
from experiments.systems.base import Exhibit, Scores, Trained

_LOG = logging.getLogger(__name__)


def restore(trained: Trained) -> Aligner:
    """Returns the aligner that a run fitted."""
    stored, settings = trained.assets["vocabulary"], Settings.from_config(trained.config)
    vocabulary = Vocabulary(tuple(stored["words"]), tuple(map(tuple, stored["values"])))
    return Aligner(*settings, vocabulary, stages_of(trained.weights), trained.assets)


def stages_of(state: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what each finished stage has learned."""
    return {stage: learned for stage, learned in state.items() if stage != "step"}


def score(trained: Trained, examples: str | Path, encoding: str) -> Scores:
    """Aligns the run's corpus, and scores a split of its labels, or a file of labels."""
    corpus, predicted, labels, counts = _compare(trained, examples, encoding)
    games = {str(said.id): said.game for said in corpus.utterances}
    records = [
        to_record(ours)
        | {"game": games[str(ours.id)], "gold": to_record(theirs)["fragments"]}
        | {level: each._asdict() for level, each in row.items()}
        for ours, theirs, row in zip(predicted, labels, counts, strict=True)
    ]
    learned = {"learned_from_labels": True} if "labels" in trained.checksums else {}
    details = score_details(predicted, labels)
    return Scores({**summarize(counts), **details, "count": len(labels), **learned}, records)


def summarize_records(records: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """Returns the micro-averages over some of the records of `score`."""
    return flatten(
        summarize({level: Counts(**each[level]) for level in LEVELS} for each in records)
    )


def explain(trained: Trained, instruction: str | None) -> dict[str, Any]:
    """Returns what the method has learned."""
    if instruction is not None:
        raise UsageError("--instruction is for a spatial run. Leave it out.")
    return restore(trained).explain()


def exhibits(trained: Trained, count: int) -> dict[str, list[Exhibit]]:
    """Shows the validation utterances with the most words right, net, and the most wrong."""
    corpus, predicted, labels, counts = _compare(trained, "validation")
    utterances = {str(utterance.id): utterance for utterance in corpus.utterances}
    events = {(e.game, e.period, str(e.id)): e for e in corpus.events}
    right, given, wanted = np.array([row["fragment"] for row in counts]).T
    wrong = given + wanted - 2 * right

    def exhibit(index: int) -> Exhibit:
        said = utterances[str(labels[index].id)]
        facts = [(str(said.id), said.text)]
        for side, alignment in (("predicted", predicted[index]), ("gold", labels[index])):
            for start, end, name in ((*f[:2], e) for f in alignment.fragments for e in f.events):
                event = events.get((said.game, said.period, str(name)))
                values = (
                    [v for each in event.attributes.values() for v in each]
                    if event
                    else [str(name)]
                )
                time = f" at {event.time:g}" if event and corpus.timed else ""
                facts.append(
                    (side, f"\u201c{said.text[start:end]}\u201d \u2192 {', '.join(values)}{time}")
                )
            facts += [(side, "nothing")] * (not alignment.fragments)
        return Exhibit(facts)

    orders = {"best": np.lexsort((-right, wrong)), "worst": np.argsort(-wrong, kind="stable")}
    return {name: [*map(exhibit, order[:count])] for name, order in orders.items()}


def _compare(
    trained: Trained, examples: str | Path, encoding: str = ""
) -> tuple[Corpus, list[Alignment], list[Alignment], list[dict[str, Counts]]]:
    aligner, source = restore(trained), CorpusSource.from_config(trained.config)
    data = AlignmentData(source, aligner.window, aligner.names)
    if data.checksums["corpus"] != trained.checksums["corpus"]:
        _LOG.warning("The corpus has changed since this run was trained.")
    if isinstance(examples, Path):
        if not (labels := data.unseen(read_alignments(examples, data.corpus, encoding))):
            raise UsageError(f"The run learned from every label in {examples}. Score it on others.")
    elif not (labels := source.split(data.corpus, data.gold, examples)):
        remedy = "Use --split=all, or give" if data.gold else "Give"
        raise UsageError(f"This run has no {examples} labels. {remedy} some as --input=FILE.")
    predicted = data.align(aligner, labels)
    counts = count_pairs(data.corpus, predicted, labels, source.merge_identical)
    return data.corpus, predicted, labels, counts
