"""The modules in which a project keeps the rules of its own operations.

These modules are the only code of the user's that a check imports.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from importlib import import_module

VARIABLE = "GRADTEN_RULES"

SETTINGS_FILES = ("pyproject.toml", "mypy.ini")
"""The files in the current folder in which the command and the notebook look for rules."""


class RulesError(Exception):
    """The settings cannot be read, or a module of rules cannot be imported."""


def list_user_rules(config_files: Iterable[str]) -> list[str]:
    """The modules that the environment and those of `config_files` that exist list."""
    names = [name for file in config_files for name in _listed_in(file)]
    return names + os.environ.get(VARIABLE, "").replace(",", " ").split()


def load_user_rules(
    config_files: Iterable[str] = SETTINGS_FILES, given: Iterable[str] = ()
) -> list[str]:
    """Import the `given` modules and the listed ones, and return the paths of their files."""
    config_files = list(config_files)
    folders = [*(os.path.dirname(os.path.abspath(file)) for file in config_files), os.getcwd()]
    files = []
    for name in [*given, *list_user_rules(config_files)]:
        sys.path[:0] = folders
        try:
            files.append(import_module(name).__file__ or "")
        except (Exception, SystemExit) as error:
            reason = f"{type(error).__name__}: {error}"
            raise RulesError(f"the rules in {name!r} cannot be imported: {reason}") from None
        finally:
            del sys.path[: len(folders)]
    return files


def _listed_in(config_file: str) -> list[str]:
    if not os.path.isfile(config_file):
        return []
    try:
        with open(config_file, encoding="utf-8-sig") as file:
            text = file.read()
        if "rules" not in text:  # Loading a parser would slow down every check.
            return []
        listed = _read_toml(text) if config_file.endswith(".toml") else _read_ini(text)
    except (OSError, ValueError, AttributeError) as error:
        reason = str(error).partition("\n")[0]
        raise RulesError(f"cannot read {config_file}: {reason}") from None
    names = listed.replace(",", " ").split() if isinstance(listed, str) else listed
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise RulesError(f"in {config_file}, rules must be a list of module names")
    return names


def _read_toml(text: str) -> object:
    import tomllib

    return tomllib.loads(text).get("tool", {}).get("gradten", {}).get("rules", [])


def _read_ini(text: str) -> str:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError(str(error)) from None
    return parser.get("gradten", "rules", fallback="")
