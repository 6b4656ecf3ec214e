"""The `gradten` command."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

from gradten import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="gradten", description="Check tensor code without running it."
    )
    parser.add_argument("--version", action="version", version=f"gradten {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser(
        "check",
        allow_abbrev=False,
        help="report the mistakes in some files or folders",
        epilog="Other options go to mypy, written as --name or --name=value.",
    )
    check.add_argument("paths", nargs="+", metavar="PATH")
    check.add_argument(
        "--strict", action="store_true", help="also report where a shape becomes unchecked"
    )
    show = commands.add_parser(
        "show", allow_abbrev=False, help="print a file with each tensor's type beside it"
    )
    show.add_argument("file", metavar="FILE")
    for command in (check, show):
        command.add_argument(
            "--rules",
            action="append",
            default=[],
            metavar="MODULE",
            help="import the rules of your own operations",
        )
    options, rest = parser.parse_known_args(arguments)

    if stray := [word for word in rest if not word.startswith("-")]:
        parser.error(f"unexpected {stray[0]!r}; write an option for mypy as --name=value")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(options, rest)
    except BrokenPipeError:
        # Or Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2


def _run(options: argparse.Namespace, rest: list[str]) -> int:
    from mypy.errors import CompileError

    from gradten._frontends.cli import checking

    try:
        checking.use_rules(options.rules)
        if options.command == "check":
            return checking.check(options.paths, options.strict, rest)
        from gradten._frontends.cli.showing import show_file

        return show_file(options.file, rest)
    except CompileError as error:
        print(*error.messages, sep="\n", file=sys.stderr)
        return 2
