"""`gradten check`: mypy, with the plugin and the settings that it needs."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TextIO, cast

from gradten._frontends.cli import notebooks, sources

_SETTINGS = Path(__file__).with_name("mypy.ini")
_PROJECT = "pyproject.toml"


def use_rules(modules: list[str]) -> None:
    """Hand the plugin the modules of rules: those given, and those of the project's settings."""
    from gradten._frontends.user_rules import SETTINGS_FILES, VARIABLE, list_user_rules

    names = [*modules, *list_user_rules(SETTINGS_FILES)]
    os.environ[VARIABLE] = " ".join(names)


def mypy_arguments(extra: list[str], folder: str = "gradten") -> list[str]:
    # A cache of its own: the project's own runs of mypy have other settings, and would clear it.
    cache = os.path.join(os.environ.get("MYPY_CACHE_DIR", ".mypy_cache"), folder)
    writable = os.access(next(p for p in Path(cache).absolute().parents if p.exists()), os.W_OK)
    return [
        f"--config-file={_SETTINGS}",
        f"--cache-dir={cache if writable else os.devnull}",
        *extra,
    ]


def check(paths: list[str], strict: bool, extra: list[str]) -> int:
    """1 if there is an error, and 2 if mypy could not start or a file cannot be checked."""
    flags = [*mypy_arguments(extra), *["--enable-error-code=tensor-unchecked"] * strict]
    excluded = [own.partition("=")[2] for own in extra if own.startswith("--exclude=")]
    found = sources.find(paths, excluded)
    paths, scripts = found.paths, found.scripts
    for problem in found.problems:
        print(f"gradten: {problem}", file=sys.stderr)
    broken = [
        message for script in scripts for message in script.syntax_errors("--output=json" in extra)
    ]
    for message in broken:
        print(message)
    status = 2 if found.problems else int(bool(broken))
    for file in found.passed_over:
        arguments = [*flags, "--no-error-summary", "--", file]
        status = max(status, _mypy(arguments, sys.stdout, sys.stderr, returns=True))
    # mypy's summary would not count those.
    flags += ["--no-error-summary"] * bool(status)
    if not scripts:
        arguments = [*flags, "--", *paths]
        last = _mypy(arguments, sys.stdout, sys.stderr, returns=bool(status)) if paths else 0
        return max(status, last)
    with notebooks.written(scripts) as files:
        out, err = (
            cast(TextIO, notebooks.Relabelling(own, files)) for own in (sys.stdout, sys.stderr)
        )
        return max(status, _mypy([*flags, "--", *paths, *map(str, files)], out, err, returns=True))


def _mypy(arguments: list[str], stdout: TextIO, stderr: TextIO, returns: bool) -> int:
    """Unless it has to return, mypy ends the process at once, which is quicker."""
    from mypy.main import main

    try:
        main(args=arguments, stdout=stdout, stderr=stderr, clean_exit=returns)
    except SystemExit as exit:
        return exit.code if isinstance(exit.code, int) else int(exit.code is not None)
    return 0
