"""The joint aligner at its defaults, and with one thing changed."""

import importlib.util
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from alignment import Commentator
from alignment.methods.joint.commentary import compare
from experiments.analysis.statistics import Sample
from experiments.runs.folder import Run
from experiments.systems.alignment.analysis import restore
from experiments.tools.paper.alignment.figures import SHARE, difference, figure, without_blanks
from experiments.tools.paper.alignment.study import Study, games_of
from experiments.tools.paper.cells import Table, estimate

_PARTS = ("null_events", "words", "roles", "lag", "mentions", "order", "splits", "copies")
_ABLATIONS: dict[str, dict[str, Any]] = {
    **{f"`{part}`": {"model.without": (part,)} for part in _PARTS},
    "The discount: `model.unnamed=1`": {"model.unnamed": 1.0},
    "Nicknames: `names.matching=sound`": {"names.matching": "sound"},
    "And sound: `names.matching=spelling`": {"names.matching": "spelling"},
    "The clock: `window.max_offset=0`": {"window.max_offset": 0.0},
}
_F1 = ("utterance.f1", "fragment.f1")


def calibration(studies: Sequence[Study]) -> Table:
    """Returns the calibration error on each data set."""
    cells = {f"`{s.name}`": figure(s, s.find("joint"), "calibration_error") for s in studies}
    return without_blanks([cells], labels=0)


def conditions(studies: Sequence[Study]) -> Table:
    """Returns the figures with other data or help, and their changes from those of the defaults."""
    rows = []
    for study in studies:
        for name, runs in _conditions(study):
            row = {"Condition": f"`{study.name}`, {name}"}
            for metric, title in zip(_F1, ("Utterance", "Fragment"), strict=True):
                row[f"{title} F1"] = figure(study, runs, metric)
                row[f"{title} change"] = difference(study, study.find("joint"), runs, metric)
            rows.append(row)
    return without_blanks(rows)


def ablations(studies: Sequence[Study]) -> Table:
    """Returns what leaving out each part adds to the mean of utterance and fragment F1."""
    return without_blanks(
        [
            {"Without": name}
            | {
                f"`{s.name}`": difference(s, s.find("joint"), s.find("joint", fields), *_F1)
                for s in studies
            }
            for name, fields in _ABLATIONS.items()
        ]
    )


def commentary(studies: Sequence[Study]) -> Table:
    """Returns how each game is commentated by a run that never read it. It needs sacreBLEU."""
    if not importlib.util.find_spec("sacrebleu"):
        return []
    scores = {
        f"`{study.name}` {games[0]}": _commentate(study, run, games[0])
        for study in studies
        for run in study.varying("joint", "data.held_out_games")
        if len(games := run.config.data.held_out_games) == 1 and games[0] in study.games
    }
    columns = {
        "F1 of the events chosen": (SHARE, 3),
        "BLEU against the real comments": ((0.0, 100.0), 1),
        "BLEU of the event as logged": ((0.0, 100.0), 1),
    }
    rows = {game: np.array([each]) for game, each in scores.items()}
    rows |= {"Mean": np.array([*scores.values()])} if len(scores) > 1 else {}
    # Each game has a run of its own, so the games take the place of seeds.
    return [
        {"Game left out": game}
        | {
            title: estimate(Sample(own, own[:, None], clusters=0), *form)
            for (title, form), own in zip(columns.items(), values.T, strict=True)
        }
        for game, values in rows.items()
    ]


def _conditions(study: Study) -> Iterator[tuple[str, list[Run]]]:
    yield "stamped to the minute", study.find("joint", {"data.minute_stamps": True})
    for run in study.varying("joint", "data.held_out_games"):
        if study.games <= set(run.config.data.held_out_games):
            yield "with the scored games held out", [run]
    for run in study.varying("joint", "data.labels"):
        if not study.has_learned_labels(run):
            yield "with labels from other games", [run]
    yield "with `text.encoder=minilm`", study.find("joint", {"text.encoder": "minilm"})


def _commentate(study: Study, run: Run, game: str) -> tuple[float, float, float]:
    commentator = Commentator.from_aligner(restore(run.load()))
    corpus = games_of(study.corpus, [game])
    ids = {str(said.id) for said in corpus.utterances}
    gold = [label for label in study.labels if str(label.id) in ids]
    scores = compare(commentator, commentator.commentate(corpus.events), corpus, gold)
    return scores["selection"]["f1"], scores["wording"]["bleu"], scores["wording"]["template_free"]
