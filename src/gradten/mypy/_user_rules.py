"""The modules in which a project keeps the rules of its own operations."""

from __future__ import annotations

import configparser
import os
import sys
import tomllib
from importlib import import_module
from pathlib import Path

from mypy.errors import CompileError

VARIABLE = "GRADTEN_RULES"


def load_user_rules(config_file: str | None) -> list[Path]:
    """Import the modules that the configuration or the environment lists; give their files."""
    names = [*configured(config_file), *os.environ.get(VARIABLE, "").replace(",", " ").split()]
    folders = [str(Path(config_file or "_").absolute().parent), os.getcwd()]
    files = []
    for name in names:
        sys.path[:0] = folders
        try:
            files.append(Path(import_module(name).__file__ or ""))
        except (Exception, SystemExit) as error:
            reason = f"{type(error).__name__}: {error}"
            raise CompileError(
                [f"gradten: the rules in {name!r} cannot be imported: {reason}"]
            ) from None
        finally:
            del sys.path[: len(folders)]
    return files


def configured(config_file: str | None) -> list[str]:
    """The modules that a `pyproject.toml` or an INI file lists, if it exists."""
    if not config_file or not os.path.isfile(config_file):
        return []
    try:
        listed = _setting(config_file)
    except (OSError, ValueError, AttributeError, configparser.Error) as error:
        reason = str(error).partition("\n")[0]
        raise CompileError([f"gradten: cannot read {config_file}: {reason}"]) from None
    names = listed.replace(",", " ").split() if isinstance(listed, str) else listed
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise CompileError([f"gradten: in {config_file}, rules must be a list of module names"])
    return names


def _setting(config_file: str) -> object:
    with open(config_file, encoding="utf-8-sig") as file:
        text = file.read()
    if config_file.endswith(".toml"):
        return tomllib.loads(text).get("tool", {}).get("gradten", {}).get("rules", [])
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return parser.get("gradten", "rules", fallback="")
