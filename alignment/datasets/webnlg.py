"""Reads WebNLG texts with the facts that they state, as Xu et al. (2021) released them."""

import re
from collections.abc import Iterator
from pathlib import Path

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import UNTIMED, Alignment, Event, Fragment, Utterance
from alignment.errors import InputError
from alignment.io.sources import File, decode, read_bytes


def read_webnlg(folder: File) -> tuple[Corpus, list[Alignment]]:
    """Returns the texts, each in a game with its own facts, and crowd workers' labels of some.

    The labelled texts are `validation-N` for even N, and `test-N` for odd. The rest are `train-N`.
    A labelled fragment is a clause. An event has a `subject`, an `object`, and its relation as its
    `type`.
    """

    def lines(*names: str) -> Iterator[tuple[list[str], ...]]:
        paths = (Path(folder, f"{name}.jsonl") for name in names)
        texts = (decode(read_bytes(path), path, "utf-8").strip("\n") for path in paths)
        return zip(*([row.split("\t") for row in text.split("\n")] for text in texts), strict=True)

    utterances, log, gold = list[Utterance](), list[Event](), list[Alignment]()
    try:
        for number, (facts, (_, *clauses), (plan,)) in enumerate(
            lines("rst_ann_src", "rst_ann_tgt", "rst_ann_gt_plan")
        ):
            game, start, fragments = f"{'test' if number % 2 else 'validation'}-{number}", 0, []
            for clause, keys in zip(clauses, plan.split("|"), strict=True):
                fragments.append(
                    Fragment(start, start + len(clause), tuple(filter(None, keys.split("&&"))))
                )
                start += len(clause) + 1
            utterances.append(Utterance(game, " ".join(clauses), game=game))
            gold.append(Alignment(game, tuple(fragments)))
            log += _facts(facts, game)
        for number, (facts, (_, _, *clauses)) in enumerate(
            lines("webnlg_train_src", "webnlg_train_tgt")
        ):
            utterances.append(Utterance(game := f"train-{number}", " ".join(clauses), game=game))
            log += _facts(facts, game)
    except ValueError as error:
        raise InputError(f"{folder}: not the WebNLG data ({error}). Download it again.") from None
    return Corpus(utterances, log), gold


def _facts(columns: list[str], game: str) -> Iterator[Event]:
    *facts, keys = columns
    for fact, key in zip(facts, keys.split("|"), strict=True):
        relation = key if f" {key} " in fact else re.sub(r"_\d$", "", key)
        subject, value = fact.split(f" {relation} ", 1)
        fields = {"type": (relation,), "subject": (subject,), "object": (value,)}
        yield Event(key, 0.0, UNTIMED, fields, game)
