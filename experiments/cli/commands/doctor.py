"""`groundlab doctor`."""

import argparse
import json

from experiments.errors import RunError
from experiments.tools.doctor import examine


def run(args: argparse.Namespace) -> None:
    """Prints a line for each check as it ends, or all as JSON. Any failure is the command's."""
    checks = []
    for check in examine(args.runtime):
        checks.append(check)
        if not args.json:
            verdict, remedy = ("pass", "") if check["ok"] else ("FAIL", f" {check['remedy']}")
            print(f"{verdict}  {check['name']:<19} {check['detail']}{remedy}", flush=True)
    failed = [check["name"] for check in checks if not check["ok"]]
    if args.json:
        print(json.dumps({"ok": not failed, "checks": checks}))
    if failed:
        raise RunError(f"These checks failed: {', '.join(failed)}.")
