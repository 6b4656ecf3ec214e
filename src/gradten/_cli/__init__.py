"""The `gradten` command."""

from __future__ import annotations

import argparse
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

    from gradten._cli import checking

    checking.use_rules(options.rules)
    if options.command == "check":
        return checking.check(options.paths, options.strict, rest)
    from gradten._cli.showing import show_file

    return show_file(options.file, rest)
