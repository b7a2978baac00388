"""What can be done with a fitted aligner. Implements `Analysis`."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from alignment import Aligner, Alignment, Commentator, Corpus, Names, Window, read_alignments
from alignment.corpus.records import clock
from alignment.evaluation.metrics import Counts, count_pairs, summarize
from alignment.io.columns import normalize
from alignment.io.records import to_record
from alignment.methods import METHODS
from alignment.methods.joint.explanation import describe_tables
from alignment.methods.multires.splitpoints import name_weights
from alignment.preprocess.candidates import describe_clock
from alignment.preprocess.scenes import Scene, build_scenes, offsets_of
from alignment.preprocess.vocabulary import Vocabulary
from experiments.datasets.corpora import CorpusSource, checksum
from experiments.errors import UsageError
from experiments.registry import build
from experiments.systems.interface import Exhibit, Scores, Trained

_LOG = logging.getLogger(__name__)
_TOP_WORDS = 6
_NOTABLE_OFFSET = 5.0


def build_settings(config: ConfigDict) -> tuple[Any, Window, Names]:
    """Returns the method, the window and the names of `config`."""
    method = build(METHODS[config.model.name], config, "model")
    names = build(Names, config, "names")
    # The readers give attributes such names, however a file writes them.
    names = dataclasses.replace(names, attributes=tuple(map(normalize, names.attributes)))
    if "kind" in config.model:
        method = dataclasses.replace(method, kind=normalize(method.kind))
    return method, build(Window, config, "window"), names


def restore(trained: Trained) -> Aligner:
    """Returns the aligner that a run fitted."""
    trained.require_system("alignment", "Use `groundlab predict` for it.")
    stored = trained.assets["vocabulary"]
    vocabulary = Vocabulary(tuple(stored["words"]), tuple(map(tuple, stored["values"])))
    return Aligner(*build_settings(trained.config), vocabulary, stages_of(trained.weights))


def stages_of(state: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what each finished stage has learned."""
    return {stage: learned for stage, learned in state.items() if stage != "step"}


def align_labelled(
    aligner: Aligner, scenes: Sequence[Scene], labels: Sequence[Alignment]
) -> list[Alignment]:
    """Returns the alignment of the utterance of each of `labels`, reading only their periods."""
    ids = {str(alignment.id) for alignment in labels}
    clocks = {clock(scene.utterance) for scene in scenes if str(scene.utterance.id) in ids}
    wanted = [scene for scene in scenes if clock(scene.utterance) in clocks]
    by_id = {str(alignment.id): alignment for alignment in aligner.align_scenes(wanted)}
    return [by_id[str(alignment.id)] for alignment in labels]


def report_offsets(scenes: Sequence[Scene]) -> None:
    """Logs each period whose commentary was found to run on another clock than the log's."""
    for key, offset in offsets_of(scenes).items():
        if abs(offset) >= _NOTABLE_OFFSET:
            side = "behind" if offset > 0 else "ahead of"
            _LOG.info(
                "In %s, commentary runs %g s %s the log.", describe_clock(key), abs(offset), side
            )


def score(trained: Trained, examples: str | Path) -> Scores:
    """Aligns the run's corpus, and scores a split of its labels, or a file of labels."""
    _, predicted, labels, counts = _compare(trained, examples)
    records = [
        to_record(ours)
        | {"gold": to_record(theirs)["fragments"]}
        | {level: each._asdict() for level, each in row.items()}
        for ours, theirs, row in zip(predicted, labels, counts, strict=True)
    ]
    return Scores({**summarize(counts), "count": len(labels)}, records)


def explain(trained: Trained, instruction: str | None) -> dict[str, Any]:
    """Returns the top words of each attribute:value, and whatever else the method has learned."""
    if instruction is not None:
        raise UsageError("--instruction is for a spatial run. Leave it out.")
    aligner = restore(trained)
    learned: dict[str, Any] = {}
    weights, vocabulary = aligner.weights, aligner.vocabulary
    if "trellis" in weights:
        learned |= describe_tables(weights["trellis"], vocabulary, _TOP_WORDS)
    if "templates" in weights:
        learned["templates"] = Commentator.from_aligner(aligner).commonest(3)
    if "prior" in weights:
        learned["usual_lag"] = weights["prior"]["usual_lag"]
    table = weights["tables"]["words"].T if "tables" in weights else weights.get("affinity")
    if table is not None:
        learned["top_words"] = {
            ":".join(pair): {
                vocabulary.words[word]: column[word]
                for word in np.argsort(-column, kind="stable")[:_TOP_WORDS]
                if column[word] > 0
            }
            for pair, column in zip(vocabulary.values, table[1:, 1:].T, strict=True)
        }
    if "splitpoints" in weights:
        relations = trained.assets["features"]["relations"]
        learned["splitpoints"] = name_weights(weights["splitpoints"], relations)
    return learned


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
                time = f" at {event.time:g}" if event else ""
                facts.append(
                    (side, f"\u201c{said.text[start:end]}\u201d \u2192 {', '.join(values)}{time}")
                )
            facts += [(side, "nothing")] * (not alignment.fragments)
        return Exhibit(facts)

    orders = {"best": np.lexsort((-right, wrong)), "worst": np.argsort(-wrong, kind="stable")}
    return {name: [*map(exhibit, order[:count])] for name, order in orders.items()}


def _compare(
    trained: Trained, examples: str | Path
) -> tuple[Corpus, list[Alignment], list[Alignment], list[dict[str, Counts]]]:
    source = build(CorpusSource, trained.config, "data")
    corpus, gold = source.load()
    if checksum([*corpus.utterances, *corpus.events]) != trained.checksums["corpus"]:
        _LOG.warning("The corpus has changed since this run was trained.")
    if isinstance(examples, Path):
        labels = read_alignments(examples, corpus)
    elif not (labels := source.split(corpus, gold, examples)):
        remedy = "Use --split=all, or give" if gold else "Give"
        raise UsageError(f"This run has no {examples} labels. {remedy} some as --input=FILE.")
    aligner = restore(trained)
    given = gold if source.start_from_gold else []
    scenes = build_scenes(corpus, aligner.window, aligner.names, given)
    predicted = align_labelled(aligner, scenes, labels)
    return corpus, predicted, labels, count_pairs(corpus, predicted, labels, source.merge_identical)
