"""The arguments of every command. Reading them imports nothing slow."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from experiments.errors import UsageError

_PLATFORMS = ("cpu", "gpu", "tpu")
_LISTED: dict[str, Any] = {"type": lambda text: text.split(","), "action": "extend"}
_OVERRIDE_HELP = "Set any config field with --config.FIELD=VALUE, such as --config.train.epochs=10."


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Returns the arguments. `module` names the command, and `overrides` has config fields."""
    words, overrides = _take_dotted(argv, "--config.")
    words, parameters = _take_dotted(words, "--slurm.")
    args = make_parser().parse_args(words)
    if overrides and "overrides" not in args:
        raise UsageError("This command takes no --config.FIELD: a run keeps its own. Leave it out.")
    if parameters and not vars(args).get("slurm"):
        raise UsageError("--slurm.NAME goes with `groundlab sweep --slurm`.")
    args.overrides, args.slurm_parameters = overrides, parameters
    return args


def make_parser() -> argparse.ArgumentParser:
    """Returns the parser of every command."""
    parser = _Parser(prog="groundlab", description="Ground language in a world, weakly supervised.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add_command in (
        _add_demo,
        _add_train,
        _add_sweep,
        _add_status,
        _add_eval,
        _add_predict,
        _add_align,
        _add_commentate,
        _add_inspect,
        _add_report,
        _add_compare,
        _add_plot,
        _add_explore,
        _add_export,
        _add_paper,
        _add_data,
        _add_bench,
        _add_doctor,
    ):
        add_command(commands)
    return parser


def _take_dotted(argv: Sequence[str], prefix: str) -> tuple[list[str], dict[str, str]]:
    """Returns the other words, and the values of the flags that begin with `prefix`."""
    others, values, words = [], {}, iter(argv)
    for word in words:
        if not word.startswith(prefix):
            others.append(word)
            continue
        name, has_value, value = word.removeprefix(prefix).partition("=")
        if not has_value and (value := next(words, "--")).startswith("--"):
            raise UsageError(f"{word} has no value. Write {word}=VALUE.")
        values[name] = value
    return others, values


def _command(commands: Any, name: str, module: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(module=module)
    return parser


def _add_demo(commands: Any) -> None:
    parser = _command(commands, "demo", "demo", "run both systems on built-in data")
    _takes_workdir(parser)
    parser.epilog = "--config.FIELD=VALUE sets a field of the spatial run."
    _takes_runtime(parser)


def _add_train(commands: Any) -> None:
    parser = _command(commands, "train", "train", "train a config, or resume its run")
    _takes_config(parser)
    _takes_workdir(parser)
    _takes_json(parser)
    devices = _takes_runtime(parser, distributed=True)
    devices.add_argument(
        "--shard-batch", action="store_true", help="split each batch over all devices"
    )
    devices.add_argument(
        "--profile", type=int, metavar="STEP", help="keep a profiler trace of this step"
    )


def _add_sweep(commands: Any) -> None:
    parser = _command(commands, "sweep", "sweep", "train many trials of a config, and rank them")
    _takes_config(parser)
    _takes_workdir(parser)
    many: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument(
        "--grid", **many, metavar="FIELD=V1,V2", help="default: the config file's get_sweep()"
    )
    parser.add_argument("--metric", metavar="NAME", help="the validation metric to rank by")
    parser.add_argument(
        "--rank", choices=("last", "best"), help="each trial's step to rank by (default: last)"
    )
    parser.add_argument(
        "--prune", choices=("median", "halving", "none"), help="stop poor settings early"
    )
    parser.add_argument(
        "--parallel", type=int, metavar="N", help="the most trials at once (default: fill devices)"
    )
    parser.add_argument("--dry-run", action="store_true", help="print the plan, and write nothing")
    parser.add_argument(
        "--slurm", action="store_true", help="submit a job array, with any --slurm.NAME=VALUE"
    )
    _takes_json(parser)
    search = parser.add_argument_group("search")
    search.add_argument("--search", choices=("random", "tpe"), help="tpe adapts to the results")
    search.add_argument("--points", type=int, metavar="N", help="how many to draw in all")
    search.add_argument("--uniform", **many, metavar="FIELD=LOW,HIGH", help="draw it uniformly")
    search.add_argument(
        "--log-uniform", **many, metavar="FIELD=LOW,HIGH", help="draw its logarithm"
    )
    search.add_argument("--choice", **many, metavar="FIELD=V1,V2", help="draw one of these")
    _takes_runtime(parser, distributed=True)


def _add_status(commands: Any) -> None:
    parser = _command(commands, "status", "status", "show how far a run or a sweep has come")
    parser.add_argument("folder", type=_location, metavar="RUN_OR_SWEEP", help="its workdir")
    _takes_json(parser)


def _add_eval(commands: Any) -> None:
    parser = _command(commands, "eval", "evaluate", "score a run")
    _takes_run(parser)
    parser.set_defaults(overrides={})
    parser.epilog = "If a data file has moved, say where to: --config.data.validation=FILE."
    _takes_examples(parser)
    parser.add_argument(
        "--per-example",
        type=_path,
        metavar="FILE",
        help="write each example's scores, as JSON Lines or .csv",
    )
    parser.add_argument(
        "--by",
        action="append",
        metavar="KEY",
        help="a table of the figures by this key of the examples",
    )
    _takes_json(parser)
    _takes_runtime(parser)


def _add_predict(commands: Any) -> None:
    parser = _command(commands, "predict", "predict", "predict goals and value maps")
    _takes_run(parser)
    parser.add_argument("--input", type=_path, metavar="FILE", help="a task file")
    _takes_encoding(parser)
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
        "--output", type=_path, metavar="FILE", help="write JSON Lines or .csv here"
    )
    parser.add_argument("--plots", type=_path, metavar="DIR", help="draw a PNG for each task here")
    parser.add_argument("--start", type=_cell, metavar="ROW,COL", help="where a drawn path begins")
    parser.add_argument("--json", action="store_true", help="with --instruction: print its record")
    _takes_runtime(parser)


def _add_align(commands: Any) -> None:
    parser = _command(commands, "align", "align", "tie commentary to the events of a log")
    parser.set_defaults(overrides={})
    parser.epilog = "Without --run, --config.FIELD=VALUE sets a field, such as window.before."
    _takes_corpus(parser, required=True)
    for flag, summary in (
        ("--output", "write the alignments here, as JSON Lines or .csv"),
        ("--html", "write a page that shows them"),
        ("--gold", "score them against these labels, which fitting does not see"),
        ("--labels", "learn from these labels"),
    ):
        parser.add_argument(flag, type=_path, metavar="FILE", help=summary)
    parser.add_argument(
        "--suggest", type=int, metavar="N", help="list the N utterances most worth labelling"
    )
    parser.add_argument("--threshold", type=float, help="the least confidence: raise for precision")
    parser.add_argument("--trellis", action="store_true", help="show each trellis on the page")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--config", metavar="NAME_OR_FILE", help="default: align_joint")
    source.add_argument("--run", type=_location, metavar="RUN", help="apply this run: do not learn")
    parser.add_argument("--step", metavar="N|best", help="with --run (default: the latest)")
    parser.add_argument(
        "--workdir", type=_location, metavar="DIR", help="keep the fit here, as a run"
    )
    _takes_json(parser)
    _takes_runtime(parser)


def _add_commentate(commands: Any) -> None:
    parser = _command(commands, "commentate", "commentate", "write commentary for an event log")
    _takes_run(parser)
    log = parser.add_mutually_exclusive_group(required=True)
    log.add_argument("--events", type=_path, metavar="FILE", help="a log, as for align")
    log.add_argument("--game", help="or this game of the run's own corpus")
    _takes_formats(parser, "event")
    parser.add_argument("--lineups", type=_path, metavar="FILE", help="the feed's second file")
    parser.add_argument("--output", type=_path, metavar="FILE", help="write the comments here")
    parser.add_argument(
        "--threshold", type=float, default=0.3, help="skip events mentioned less (default: 0.3)"
    )
    parser.add_argument("--seed", type=int, help="draw the templates, for variety")
    parser.add_argument(
        "--score", action="store_true", help="compare with the game's real comments"
    )
    _takes_json(parser)
    _takes_runtime(parser)


def _add_inspect(commands: Any) -> None:
    parser = _command(commands, "inspect", "inspect", "look inside a run")
    _takes_run(parser)
    parser.add_argument("--diff", metavar="OTHER", help="compare with a step of this run, or a run")
    parser.add_argument("--diff-step", metavar="N|best", help="that other run's step")
    parser.add_argument("--instruction", metavar="TEXT", help="show what the model makes of it")
    parser.add_argument("--input", type=_path, metavar="FILE", help="explain its first example")
    parser.add_argument("--id", help="with --input: explain the example of this id")
    _takes_encoding(parser)
    _takes_json(parser)
    _takes_runtime(parser)


def _add_report(commands: Any) -> None:
    parser = _command(commands, "report", "report", "write an HTML page of a run or a sweep")
    parser.add_argument(
        "folder", type=_location, metavar="RUN_OR_SWEEP", help="or a folder of them"
    )
    parser.add_argument("--output", type=_path, metavar="FILE", help="default: report.html there")
    parser.add_argument("--step", metavar="N|best", help="a saved step (default: the latest)")
    parser.add_argument(
        "--input", type=_path, metavar="FILE", help="take the examples from here, as for eval"
    )
    _takes_encoding(parser)
    _takes_runtime(parser)


def _add_compare(commands: Any) -> None:
    parser = _command(commands, "compare", "compare", "test whether runs or sweeps differ")
    parser.add_argument(
        "folders", type=_location, nargs="+", metavar="RUN_OR_SWEEP", help="first, the baseline"
    )
    parser.add_argument(
        "--step", **_LISTED, metavar="N|best", help="a saved step of all, or the steps to compare"
    )
    _takes_examples(parser)
    _takes_names(parser)
    parser.add_argument("--columns", **_LISTED, metavar="METRIC,...", help="the metrics to show")
    parser.add_argument("--metric", metavar="NAME", help="the metric to test and to list flips by")
    parser.add_argument(
        "--flips", type=int, default=5, metavar="N", help="examples to list each way (default: 5)"
    )
    parser.add_argument(
        "--format", choices=("text", "csv", "markdown", "latex"), help="default: text"
    )
    _takes_json(parser)
    _takes_runtime(parser)


def _add_plot(commands: Any) -> None:
    parser = _command(commands, "plot", "plot", "draw curves for a paper")
    parser.add_argument(
        "folders", type=_location, nargs="+", metavar="RUN_OR_SWEEP", help="one or more"
    )
    parser.add_argument("--metric", metavar="NAME", help="such as accuracy or train.loss")
    parser.add_argument("--against", metavar="FIELD", help="a swept field, in place of the step")
    _takes_names(parser)
    parser.add_argument(
        "--output", type=_path, required=True, metavar="FILE", help="a .pdf, .svg or .png"
    )


def _add_explore(commands: Any) -> None:
    parser = _command(commands, "explore", "explore", "try a run in a local page")
    parser.add_argument(
        "folders", type=_location, nargs="+", metavar="RUN_OR_SWEEP", help="one or more"
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="default: a free one")
    parser.add_argument(
        "--input", type=_path, metavar="FILE", help="offer these examples too, as for eval"
    )
    parser.add_argument(
        "--labels",
        type=_path,
        default="labels.jsonl",
        metavar="FILE",
        help="keep corrected alignments here (default: labels.jsonl)",
    )
    _takes_encoding(parser)
    _takes_runtime(parser)


def _add_export(commands: Any) -> None:
    parser = _command(commands, "export", "export", "write a run's weights and its predictor")
    _takes_run(parser)
    parser.add_argument("--output", type=_path, required=True, metavar="DIR", help="where to write")
    _takes_runtime(parser)


def _add_paper(commands: Any) -> None:
    parser = _command(commands, "paper", "paper", "write the tables and figures of results")
    parser.add_argument("folder", type=_location, metavar="DIR", help="holds the finished sweeps")
    parser.add_argument("--output", type=_location, metavar="DIR", help="default: that folder")
    parser.add_argument(
        "--split", choices=("validation", "test"), default="test", help="default: test"
    )
    _takes_runtime(parser)


def _add_data(commands: Any) -> None:
    parser = _command(
        commands, "data", "data", "list, fetch or export data sets, or check your files"
    )
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    _takes_json(_command(actions, "list", "data", "show the data sets, and which are at hand"))
    fetch = _command(actions, "fetch", "data", "download a data set into $GROUNDLAB_DATA")
    fetch.add_argument("name", metavar="NAME", help="as `data list` shows it")
    fetch.add_argument("--mirror", metavar="URL", help="serves URL/OWNER/REPOSITORY/COMMIT/PATH")
    export = _command(
        actions, "export", "data", "write a data set's files in the project's formats"
    )
    export.add_argument("name", metavar="NAME", help="as `data list` shows it")
    export.add_argument("--output", type=_path, required=True, metavar="DIR", help="where to write")
    check = _command(actions, "check", "check", "show how your own files are read")
    _takes_corpus(check, required=False)
    _takes_json(check)


def _add_bench(commands: Any) -> None:
    parser = _command(commands, "bench", "bench", "time groundlab against its peers")
    parser.add_argument("name", nargs="?", metavar="NAME", help="one benchmark (default: all)")
    parser.add_argument(
        "--scaling", action="store_true", help="instead, time whole jobs at ten times their size"
    )
    parser.add_argument(
        "--compile-for", choices=("h100",), help="instead, count the kernels of the hot programs"
    )
    _takes_precision(parser)
    _takes_json(parser)


def _add_doctor(commands: Any) -> None:
    parser = _command(commands, "doctor", "doctor", "check this machine before a long job")
    parser.add_argument("--platform", choices=_PLATFORMS, help="fail if it is absent")
    _takes_json(parser)


def _takes_names(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--names", **_LISTED, metavar="A,B", help="one for each setting or folder")


def _takes_precision(parser: Any) -> None:
    choices = ("default", "high", "highest")
    parser.add_argument("--precision", choices=choices, help="of matrix products")


def _takes_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", required=True, metavar="NAME_OR_FILE", help="such as puddle_rl or my_config.py"
    )


def _takes_examples(parser: argparse.ArgumentParser) -> None:
    examples = parser.add_mutually_exclusive_group()
    examples.add_argument(
        "--split",
        choices=("train", "validation", "test", "all"),
        help="default: validation. all is validation and test",
    )
    examples.add_argument(
        "--input", type=_path, metavar="FILE", help="score this task file, or against these labels"
    )
    _takes_encoding(parser)


def _takes_corpus(parser: argparse.ArgumentParser, required: bool) -> None:
    for flag, summary in (
        ("--utterances", "JSON, a table, live text, subtitles or a transcript"),
        ("--events", "JSON, a table, or with --feed a provider's feed"),
    ):
        parser.add_argument(flag, type=_path, required=required, metavar="FILE", help=summary)
    parser.add_argument(
        "--lineups",
        type=_path,
        metavar="FILE",
        help="with --feed: StatsBomb's line-ups, or Opta's F7 file",
    )
    _takes_formats(parser, "utterance", "event")


def _takes_formats(parser: argparse.ArgumentParser, *records: str) -> None:
    parser.add_argument("--feed", choices=("statsbomb", "opta", "wyscout"), help="whose events")
    for record in records:
        parser.add_argument(
            f"--{record}-clock",
            **_LISTED,
            metavar="SETTING=VALUE,...",
            help="direction=up|down|none, length=12:00, periods=running|restarting, "
            "unit=s|ms|us|ns|min, start=TIME",
        )
        parser.add_argument(
            f"--{record}-columns",
            **_LISTED,
            metavar="FIELD=HEADER,...",
            help=f"say which column is which field of the {record}s",
        )
    _takes_encoding(parser)


def _takes_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", default="", metavar="NAME", help="default: detect it")


def _takes_runtime(parser: argparse.ArgumentParser, distributed: bool = False) -> Any:
    """Adds the fields of `Runtime`, and returns their group."""
    group = parser.add_argument_group("devices")
    parser.set_defaults(starts=True)
    group.add_argument("--platform", choices=_PLATFORMS, help="stop if it is absent")
    _takes_precision(group)
    group.add_argument(
        "--deterministic", action=argparse.BooleanOptionalAction, help="repeat bit for bit on a GPU"
    )
    group.add_argument(
        "--no-compile-cache", dest="compile_cache", action="store_false", help="compile anew"
    )
    if distributed:
        group.add_argument("--distributed", action="store_true", help="join a cluster's processes")
        group.add_argument("--coordinator", metavar="HOST:PORT", help="or join process 0 there")
        group.add_argument("--processes", type=int, metavar="N", help="with --coordinator")
        group.add_argument("--process-id", type=int, metavar="I", help="with --coordinator")
    return group


def _takes_workdir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workdir", type=_location, required=True, metavar="DIR", help="where to write"
    )
    parser.set_defaults(overrides={})
    parser.epilog = _OVERRIDE_HELP


def _takes_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=_location, metavar="RUN", help="a run folder")
    parser.add_argument("--step", metavar="N|best|failed", help="default: the latest")


def _takes_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()  # A shell leaves the ~ of --flag=~/path alone.


def _location(text: str) -> Any:
    """Returns a folder that may be in a bucket."""
    from etils import epath  # noqa: PLC0415

    return epath.Path(text if "://" in text else _path(text))


def _cell(text: str) -> tuple[int, int]:
    try:
        row, column = map(int, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a cell, such as 0,9") from None
    return row, column
