"""The modules in which a project keeps the rules of its own operations."""

from __future__ import annotations

import os
import sys
import tomllib
from configparser import ConfigParser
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
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise CompileError(
                [f"gradten: the rules in {name!r} cannot be imported: {reason}"]
            ) from None
        finally:
            del sys.path[: len(folders)]
    return files


def configured(config_file: str | None) -> list[str]:
    if not config_file or not os.path.isfile(config_file):
        return []
    if config_file.endswith(".toml"):
        with open(config_file, "rb") as file:
            listed = tomllib.load(file).get("tool", {}).get("gradten", {}).get("rules", [])
        return [listed] if isinstance(listed, str) else list(map(str, listed))
    parser = ConfigParser(interpolation=None)
    parser.read(config_file)
    return parser.get("gradten", "rules", fallback="").replace(",", " ").split()
