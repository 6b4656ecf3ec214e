"""The `gradten` command.

This module only reads the command line, so that `--help` and `--version` answer at once.
"""

from __future__ import annotations

import argparse
import gc
import io
import os
import re
import sys
from collections.abc import Sequence

from gradten import __version__

_INTERRUPTED = 130
_STRICT_CODE = "tensor-unchecked"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. The default arguments are the process's own."""
    options = _read_options(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    collects = gc.isenabled()
    gc.disable()  # Loading the checker makes many objects, and next to no garbage.
    try:
        status = _run(options)
        if not sys.stdout.closed:  # The language server closes it when the editor says to exit.
            sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        print("gradten: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # Or Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    finally:
        if arguments is None:
            gc.freeze()  # The process ends next, and need not free its objects one by one.
        if collects:
            gc.enable()


def _run(options: argparse.Namespace) -> int:
    if options.command == "lsp":
        return _serve(options.rules)
    from gradten._frontends import user_rules

    given = [own.partition("=")[2] for own in options.for_mypy if own.startswith("--config-file=")]
    try:
        user_rules.load_user_rules([*user_rules.SETTINGS_FILES, *given], options.rules)
    except user_rules.RulesError as error:
        print(f"gradten: {error}", file=sys.stderr)
        return 2
    if options.command == "show":
        from gradten._frontends.cli.showing import show_file

        return show_file(options.file)
    if options.command == "annotate":
        from gradten._frontends.cli.annotating import annotate

        return annotate(options)
    if options.watch:
        from gradten._frontends.cli.watching import watch

        watch(options)
    from gradten._frontends.cli.checking import check

    return check(options)


def _serve(rules: list[str]) -> int:
    try:
        from gradten._frontends.lsp.server import serve
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("pygls", "lsprotocol"):
            raise
        print("gradten: the language server needs pygls; install gradten[lsp]", file=sys.stderr)
        return 2
    return serve(rules)


def _read_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    """The options, of which `for_mypy` holds those that the command itself does not know."""
    parser = _make_parser()
    options, rest = parser.parse_known_args(arguments)
    if options.command == "show" and rest:
        parser.error(f"unexpected {rest[0]!r}; show takes one file, and no options for mypy")
    if options.command == "lsp" and rest:
        parser.error(f"unexpected {rest[0]!r}; lsp takes no paths, and no options for mypy")
    if options.command == "annotate" and rest:
        parser.error(f"{rest[0]} is no option of gradten annotate")
    if options.command == "check":
        options.strict |= _STRICT_CODE in options.enable_error_code
        others = [code for code in options.enable_error_code if code != _STRICT_CODE]
        rest += [f"--enable-error-code={code}" for code in others]
        if stray := [word for word in rest if not word.startswith("-")]:
            parser.error(f"unexpected {stray[0]!r}; write an option for mypy as --name=value")
        if rest and not options.mypy:
            parser.error(
                f"{rest[0]} is no option of gradten check. "
                "If it is one of mypy's, add --mypy: mypy runs only then"
            )
    options.for_mypy = rest
    return options


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gradten", description="Check tensor code without running it."
    )
    parser.add_argument("--version", action="version", version=f"gradten {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser(
        "check",
        allow_abbrev=False,
        help="report the mistakes in some files or folders",
        epilog="With --mypy, other options go to mypy, written as --name or --name=value.",
    )
    add = check.add_argument
    add("paths", nargs="+", metavar="PATH")
    add("--strict", action="store_true", help="also report where a shape becomes unchecked")
    add("--mypy", action="store_true", help="also report mypy's own errors")
    add("-O", "--output", choices=["json", "github"], help="print for a program, or for GitHub CI")
    add("--watch", action="store_true", help="check again whenever a file changes")
    add("--no-error-summary", action="store_true", help="leave out the last line")
    _add_list(check, "--exclude", "REGEX", "skip the matching paths within folders")
    _add_list(check, "--disable-error-code", "CODE", "do not report the errors with this code")
    # Scripts that were written for mypy pass these two. A missing import is never an error here.
    _add_list(check, "--enable-error-code", "CODE", argparse.SUPPRESS)
    add("--ignore-missing-imports", action="store_true", help=argparse.SUPPRESS)
    show = commands.add_parser(
        "show", allow_abbrev=False, help="print a file with each tensor's type beside it"
    )
    show.add_argument("file", metavar="FILE")
    lsp = commands.add_parser("lsp", allow_abbrev=False, help="serve an editor, over stdio")
    # Many editors pass this option to every language server.
    lsp.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)
    annotate = commands.add_parser(
        "annotate", allow_abbrev=False, help="infer shape strings for signatures, as a diff"
    )
    annotate.add_argument("paths", nargs="+", metavar="PATH")
    annotate.add_argument("--write", action="store_true", help="change the files")
    _add_list(annotate, "--exclude", "REGEX", "skip the matching paths within folders")
    for command in (check, annotate, show, lsp):
        _add_list(command, "--rules", "MODULE", "import the rules of your own operations")
    return parser


def _add_list(command: argparse.ArgumentParser, option: str, kind: str, help: str) -> None:
    """Add an option that may be given several times."""
    read = _valid_pattern if kind == "REGEX" else str
    command.add_argument(option, action="append", default=[], type=read, metavar=kind, help=help)


def _valid_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{pattern!r} is no regular expression: {error}") from None
    return pattern
