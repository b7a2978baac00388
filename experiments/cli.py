"""The `groundlab` command: its arguments and its exit statuses. `commands/` does the work."""

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from experiments.errors import RunError, UsageError

_OVERRIDE = "--config."
_OVERRIDE_HELP = "Set any config field with --config.FIELD=VALUE, such as --config.train.epochs=10."


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command. Returns 0, or 2 after a user's mistake, or 1 after a failed run."""
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
    except UsageError as error:
        return _fail(error, 2)

    # Nothing above imports JAX, so that --help and a mistyped flag answer at once.
    import alignment  # noqa: PLC0415
    import spatial  # noqa: PLC0415

    _log_to_stderr()
    try:
        importlib.import_module(f"experiments.commands.{args.module}").run(args)
    except (UsageError, alignment.InputError, spatial.InputError) as error:
        return _fail(error, 2)
    except RunError as error:
        return _fail(error, 1)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 1
    except OSError as error:
        return _fail(f"{error}. Check the path, its permissions and the free space.", 2)
    except KeyboardInterrupt:
        return _fail("Interrupted. The same command resumes a run from its last checkpoint.", 130)
    return 0


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="groundlab", description="Ground language in a world, weakly supervised.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add_command in (_add_demo, _add_train, _add_eval, _add_predict, _add_align, _add_data):
        add_command(commands)

    others, overrides = [], {}
    words = iter(argv)
    for word in words:
        if not word.startswith(_OVERRIDE):
            others.append(word)
            continue
        name, has_value, value = word.removeprefix(_OVERRIDE).partition("=")
        if not has_value and (value := next(words, "--")).startswith("--"):
            raise UsageError(f"{word} has no value. Write {word}=VALUE.")
        overrides[name] = value
    args = parser.parse_args(others)
    if overrides and "overrides" not in args:
        raise UsageError("This command takes no --config.FIELD: a run keeps its own. Leave it out.")
    args.overrides = overrides
    return args


def _command(commands: Any, name: str, module: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(module=module)
    return parser


def _add_demo(commands: Any) -> None:
    parser = _command(commands, "demo", "demo", "run both systems on built-in data")
    _takes_workdir(parser)
    parser.epilog = "--config.FIELD=VALUE sets a field of the spatial run."


def _add_train(commands: Any) -> None:
    parser = _command(commands, "train", "train", "train a config, or resume its run")
    parser.add_argument(
        "--config", required=True, metavar="NAME_OR_FILE", help="such as puddle_rl or my_config.py"
    )
    _takes_workdir(parser)
    _takes_json(parser)


def _add_eval(commands: Any) -> None:
    parser = _command(commands, "eval", "evaluate", "score a run")
    _takes_run(parser)
    examples = parser.add_mutually_exclusive_group()
    examples.add_argument(
        "--split",
        choices=("train", "validation", "test", "all"),
        help="default: validation. all is validation and test",
    )
    examples.add_argument(
        "--input", type=_path, metavar="FILE", help="score this task file, or against these labels"
    )
    parser.add_argument(
        "--per-example",
        type=_path,
        metavar="FILE",
        help="write each example's scores, as JSON Lines",
    )
    _takes_json(parser)


def _add_predict(commands: Any) -> None:
    parser = _command(commands, "predict", "predict", "predict goals and value maps")
    _takes_run(parser)
    parser.add_argument("--input", type=_path, metavar="FILE", help="a task file")
    parser.add_argument(
        "--instruction",
        metavar="TEXT",
        help="follow this instruction on one map, and draw it: the first map of --input, "
        "or else the run's example map",
    )
    parser.add_argument(
        "--map", metavar="ID", help="with --input and --instruction: the map, or task, of this id"
    )
    parser.add_argument(
        "--output", type=_path, metavar="FILE", help="write JSON Lines here, not to standard output"
    )
    parser.add_argument("--plots", type=_path, metavar="DIR", help="draw a PNG for each task here")
    parser.add_argument("--start", type=_cell, metavar="ROW,COL", help="where a drawn path begins")
    parser.add_argument("--json", action="store_true", help="with --instruction: print its record")


def _add_align(commands: Any) -> None:
    parser = _command(commands, "align", "align", "tie commentary to the events of a log")
    parser.set_defaults(overrides={})
    parser.epilog = "Without --run, --config.FIELD=VALUE sets a field, such as window.before."
    for flag, required, summary in (
        ("--utterances", True, "JSON Lines, or a SoccerNet-Echoes transcript"),
        ("--events", True, "JSON Lines, or with --feed a provider's feed"),
        ("--output", False, "write the alignments here, as JSON Lines"),
        ("--html", False, "write a page that shows them"),
        ("--gold", False, "score them against these labels, which fitting does not see"),
        ("--lineups", False, "with --feed: StatsBomb's line-ups, or Opta's F7 file"),
    ):
        parser.add_argument(flag, type=_path, required=required, metavar="FILE", help=summary)
    parser.add_argument("--feed", choices=("statsbomb", "opta", "wyscout"), help="whose events")
    parser.add_argument("--trellis", action="store_true", help="show each trellis on the page")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--config", metavar="NAME_OR_FILE", help="default: align_multires")
    source.add_argument("--run", type=_path, metavar="RUN", help="apply this run: do not learn")
    parser.add_argument("--step", metavar="N|best", help="with --run (default: the latest)")
    parser.add_argument("--workdir", type=_path, metavar="DIR", help="keep the fit here, as a run")
    _takes_json(parser)


def _add_data(commands: Any) -> None:
    parser = _command(commands, "data", "data", "list, fetch or export data sets")
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    _takes_json(actions.add_parser("list", help="show the data sets, and which are at hand"))
    fetch = actions.add_parser("fetch", help="download a data set into $GROUNDLAB_DATA")
    fetch.add_argument("name", metavar="NAME")
    fetch.add_argument("--mirror", metavar="URL", help="serves URL/OWNER/REPOSITORY/COMMIT/PATH")
    export = actions.add_parser("export", help="write a data set's files in the project's formats")
    export.add_argument("name", metavar="NAME")
    export.add_argument("--output", type=_path, required=True, metavar="DIR")


def _takes_workdir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workdir", type=_path, required=True, metavar="DIR", help="where to write"
    )
    parser.set_defaults(overrides={})
    parser.epilog = _OVERRIDE_HELP


def _takes_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=_path, metavar="RUN", help="a run folder")
    parser.add_argument("--step", metavar="N|best", help="a saved step (default: the latest)")


def _takes_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()  # A shell leaves the ~ of --flag=~/path alone.


def _cell(text: str) -> tuple[int, int]:
    try:
        row, column = map(int, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a cell, such as 0,9") from None
    return row, column


def _log_to_stderr() -> None:
    for logger in map(logging.getLogger, ("experiments", "alignment")):
        logger.handlers = [logging.StreamHandler(sys.stderr)]
        logger.propagate = False
        logger.setLevel(logging.INFO)


def _fail(message: object, status: int) -> int:
    print(f"groundlab: {message}", file=sys.stderr)
    return status
