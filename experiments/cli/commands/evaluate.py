"""`groundlab eval`."""

import argparse

from experiments.cli.output import check_output, json_lines, print_results
from experiments.files import write_text
from experiments.runs.folder import Run


def run(args: argparse.Namespace) -> None:
    """Scores a run on a split or on a file."""
    saved = Run(args.run)
    check_output(args.per_example, [args.input], args.run)
    trained = saved.load(args.step)
    examples = args.input or args.split or "validation"
    scores = saved.system.score(trained, examples, args.encoding)
    if args.per_example:
        write_text(args.per_example, json_lines(scores.examples))
    scored = {"input" if args.input else "split": str(examples), "step": trained.step}
    print_results(scored | scores.summary, args.json)
