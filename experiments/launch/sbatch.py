"""Reads `--slurm.NAME=VALUE` flags, written as for sbatch, into the types that submitit takes."""

import ast
import contextlib
import math
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from experiments.errors import UsageError

_LEAST_MEGABYTES = 1000  # A smaller bare number was surely meant as gigabytes.


def read_parameters(flags: Mapping[str, str], platform: str | None) -> dict[str, Any]:
    """Returns submitit's parameters. A job on the `gpu` platform asks for one unless told more."""
    parameters = {}
    for flag, text in flags.items():
        name = flag.replace("-", "_")
        try:
            parameters[name] = _READERS.get(name, _number_or_text)(text)
        except ValueError as error:
            raise UsageError(f"--slurm.{flag} is {text!r}. {error}") from None
    extra = parameters.get("additional_parameters", {})
    if "time" in extra:
        raise UsageError("Give the time as --slurm.time, since requeueing reads it there.")
    asked = [f"{k}={v}" if k == "gres" else k for k, v in (parameters | extra).items()]
    if platform == "gpu" and not any(re.match(r"(num_)?gpus|gres=.*gpu", each) for each in asked):
        parameters["gpus_per_node"] = 1
    return parameters


def _minutes(text: str) -> int:
    """Reads all of sbatch's forms. submitit must have minutes in order to requeue."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text.strip())):
        raise ValueError("Write minutes, or HOURS:MINUTES:SECONDS, or DAYS-HOURS.")
    parts = [*map(int, found[2].split(":"))]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return 24 * 60 * int(found[1] or 0) + math.ceil(seconds / 60)


def _memory(text: str) -> str:
    if not (found := re.fullmatch(r"(\d+)\s*(?:([KMGT])I?B?)?", text.strip().upper())):
        raise ValueError("Write a whole number and a unit, such as 16G.")
    amount, unit = int(found[1]), found[2]
    if not unit and 0 < amount < _LEAST_MEGABYTES:
        raise ValueError(f"Slurm would take that for megabytes. Write {amount}G, or {amount}M.")
    return f"{amount}{unit or ''}"


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0"):
        raise ValueError("It must be true or false.")
    return text.lower() in ("true", "1")


def _literal(text: str, kind: type) -> Any:
    """Returns a Python or JSON list or dictionary, or `None`. A shell's `[ -f x ]` is neither."""
    with contextlib.suppress(SyntaxError, ValueError):
        plain = re.sub(r"(?<=:)\s*(true|false)(?=\s*[,}])", lambda found: found[1].title(), text)
        return value if isinstance(value := ast.literal_eval(plain), kind) else None
    return None


def _commands(text: str) -> list[str]:
    return [*map(str, _literal(text, list) or [text])]


def _options(text: str) -> dict[str, Any]:
    if (given := _literal(text, dict)) is not None:
        return given
    pairs = [each.strip().partition("=") for each in re.split(r",(?=\s*[\w-]+=)", text)]
    if not all(re.fullmatch(r"[\w-]+", name) for name, _, _ in pairs):
        raise ValueError("Write NAME=VALUE,NAME=VALUE, or a JSON object.")
    return {name.lstrip("-"): value if equals else True for name, equals, value in pairs}


def _number_or_text(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


_READERS: dict[str, Callable[[str], Any]] = {
    "time": _minutes,
    "additional_parameters": _options,
    "srun_args": lambda text: [*map(str, _literal(text, list) or shlex.split(text))],
    "exclusive": lambda text: text if text in ("user", "mcs", "topo") else _boolean(text),
    **dict.fromkeys(("mem", "mem_per_cpu", "mem_per_gpu"), _memory),
    **dict.fromkeys(("setup", "teardown"), _commands),
    **dict.fromkeys(("use_srun", "stderr_to_stdout"), _boolean),
}
