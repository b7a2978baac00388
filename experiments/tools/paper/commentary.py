"""The table of how well the joint aligner commentates a game that it never read."""

import importlib.util
from collections.abc import Sequence

import numpy as np

from alignment import Commentator, Corpus
from alignment.methods.joint.commentary import compare
from experiments.analysis.settings import Setting
from experiments.analysis.statistics import Sample
from experiments.analysis.tables import format_mean
from experiments.datasets.corpora import CorpusSource
from experiments.tools.paper.rows import Cells, Row, select

_COLUMNS = {  # Each with its greatest value, and its digits.
    "F1 of the events chosen": (1, 3),
    "BLEU against the real comments": (100, 1),
    "BLEU of the event as logged": (100, 1),
}


def commentary(rows: Sequence[Row]) -> Cells:
    """Returns a row for each game of the split that a run held out alone. It needs sacreBLEU."""
    if not importlib.util.find_spec("sacrebleu"):
        return []
    scores = {
        f"`{row.place.data}` {games[0]}": [found]
        for row in select(rows, system="alignment", model="joint", variant=True)
        if len(row.changes) == len(games := row.changes.get("data.held_out_games", ())) == 1
        and (found := _commentate(row.setting, games[0]))
    }
    if len(scores) > 1:  # Each game has a run of its own, so the games take the place of seeds.
        scores["Mean"] = [found for (found,) in scores.values()]
    return [
        {"Game left out": game}
        | {
            heading: format_mean(Sample(x, x[:, None], clusters=0, bounds=(0, most)), digits)
            for (heading, (most, digits)), x in zip(
                _COLUMNS.items(), np.transpose(each), strict=True
            )
        }
        for game, each in scores.items()
    ]


def _commentate(setting: Setting, game: str) -> tuple[float, ...]:
    """Returns a figure for each column, or none if the game has no labels in the split."""
    whole, labels = (source := CorpusSource.from_config(setting.config)).load()
    corpus = Corpus(
        (said for said in whole.utterances if said.game == game),
        (event for event in whole.events if event.game == game),
    )
    ids = {str(said.id) for said in corpus.utterances}
    if not (
        gold := [a for a in source.split(whole, labels, str(setting.examples)) if str(a.id) in ids]
    ):
        return ()
    commentator = Commentator.from_aligner(setting.models[0])
    scores = compare(commentator, commentator.commentate(corpus.events), corpus, gold)
    return scores["selection"]["f1"], scores["wording"]["bleu"], scores["wording"]["template_free"]
