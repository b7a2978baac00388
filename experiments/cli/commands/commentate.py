"""`groundlab commentate`."""

import argparse
from collections.abc import Sequence
from typing import Any

from alignment import Alignment, Commentator, Corpus, Event, Utterance
from alignment.io.records import to_record
from alignment.methods.joint.commentary import compare
from experiments.cli.commands.align import corpus_files, load_aligner
from experiments.cli.output import check_output, json_lines, print_results, write_records
from experiments.errors import UsageError
from experiments.systems.alignment.analysis import restore
from experiments.systems.alignment.components import load_corpus
from experiments.systems.base import Trained


def run(args: argparse.Namespace) -> None:
    """Writes commentary for a log, or for a game of the run's corpus, which it can score too."""
    if (args.lineups and not args.feed) or (args.feed and not args.events):
        raise UsageError("--lineups goes with --feed, and --feed with --events.")
    if args.score and args.events:
        raise UsageError("--score needs real comments. Give --game in place of --events.")
    saved = load_aligner(args.run, args.step)
    check_output(args.output, [args.events, args.lineups], args.run)
    commentator = Commentator.from_aligner(restore(saved))

    events: Sequence[Event]
    if args.events:
        events, real = corpus_files(args).load_events(), None
    else:
        corpus, gold = _game(saved, args.game)
        events, real = corpus.events, (corpus, gold) if args.score else None
    comments = commentator.commentate(events, args.threshold, args.seed)

    results: dict[str, Any] = {"events": len(events), "comments": len(comments)}
    if real:
        results |= compare(commentator, comments, *real)
        results["held_out"] = args.game in saved.config.data.held_out_games

    records = [to_record(said) | to_record(aligned) for said, aligned in comments]
    if args.output:
        write_records(args.output, records)
    if args.output or args.json or args.score:
        print_results(results, args.json)
    else:
        print(json_lines(records), end="")


def _game(saved: Trained, game: str) -> tuple[Corpus, list[Alignment]]:
    corpus, gold = load_corpus(saved)
    said: list[Utterance] = [each for each in corpus.utterances if each.game == game]
    if not said:
        games = ", ".join(sorted({each.game for each in corpus.utterances}))
        raise UsageError(f"The run's corpus has no game {game!r}. It has: {games}.")
    ids = {str(each.id) for each in said}
    logged = (event for event in corpus.events if event.game == game)
    return Corpus(said, logged), [each for each in gold if str(each.id) in ids]
