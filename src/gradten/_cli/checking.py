"""`gradten check`: mypy, with the plugin and the settings that it needs."""

from __future__ import annotations

import os
import sys
from pathlib import Path

_SETTINGS = Path(__file__).with_name("mypy.ini")
_PROJECT = "pyproject.toml"


def use_rules(modules: list[str]) -> None:
    """Hand the plugin the modules of rules: those given, and those of the project's settings."""
    from gradten.mypy._user_rules import VARIABLE, configured

    names = [*modules, *configured(_PROJECT), *configured("mypy.ini"), os.environ.get(VARIABLE, "")]
    os.environ[VARIABLE] = " ".join(names)


def mypy_arguments(extra: list[str]) -> list[str]:
    # A cache of its own: the project's own runs of mypy have other settings, and would clear it.
    cache = os.path.join(os.environ.get("MYPY_CACHE_DIR", ".mypy_cache"), "gradten")
    writable = os.access(next(p for p in Path(cache).absolute().parents if p.exists()), os.W_OK)
    return [
        f"--config-file={_SETTINGS}",
        f"--cache-dir={cache if writable else os.devnull}",
        *extra,
    ]


def check(paths: list[str], strict: bool, extra: list[str]) -> int:
    """1 if there is an error, and 2 if mypy could not start."""
    from mypy.main import main

    flags = ["--enable-error-code=tensor-unchecked"] if strict else []
    try:
        main(
            args=[*mypy_arguments(extra), *flags, "--", *paths],
            stdout=sys.stdout,
            stderr=sys.stderr,
        )
    except SystemExit as exit:
        return exit.code if isinstance(exit.code, int) else int(exit.code is not None)
    return 0
