"""The installed packages that the checker reads: those whose distributions depend on gradten.

All is learnt from the files that installers leave, since importing a package would run its code.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

_REQUIRES_GRADTEN = r"(?im)^requires-dist:\s*gradten(?![\w.-])"
_IS_EDITABLE = r'"editable"\s*:\s*true'
_METADATA = ".dist-info"


class Distribution:
    """What one `pip install` has put into the folder `site`."""

    def __init__(self, site: str, entry: str) -> None:
        self._site = site
        self._folder = os.path.join(site, entry)
        self.name = entry.partition("-")[0].lower()

    @cached_property
    def uses_gradten(self) -> bool:
        headers = self._read("METADATA").partition("\n\n")[0]
        return bool(re.search(_REQUIRES_GRADTEN, headers))

    @cached_property
    def is_editable(self) -> bool:
        return bool(re.search(_IS_EDITABLE, self._read("direct_url.json")))

    @cached_property
    def entries(self) -> set[str]:
        """The files and folders that lie directly in the site folder."""
        return {re.split("[/,]", line)[0] for line in self._read("RECORD").splitlines()}

    @cached_property
    def added_folders(self) -> set[str]:
        """The folders that an editable distribution puts on `sys.path`."""
        files = (os.path.join(self._site, own) for own in self.entries if own.endswith(".pth"))
        lines = (line.rstrip() for file in files for line in _read_text(file).splitlines())
        return {os.path.abspath(os.path.join(self._site, line)) for line in lines if line}

    @cached_property
    def mapped_modules(self) -> dict[str, str]:
        """The modules that an editable distribution serves by an import hook, with their paths."""
        hooks = (own for own in self.entries if own.startswith("_") and own.endswith(".py"))
        return {
            name: path
            for hook in hooks
            for name, path in _string_pairs(_read_text(os.path.join(self._site, hook)))
            if name.isidentifier() and os.path.isabs(path)
        }

    def _read(self, name: str) -> str:
        return _read_text(os.path.join(self._folder, name))


class Environment:
    """The folders on `sys.path`, but for those of Python itself."""

    def __init__(self) -> None:
        library = os.path.dirname(os.__file__)
        own = (library, os.path.join(library, "lib-dynload"), os.path.dirname(sys.executable))
        folders = dict.fromkeys(os.path.abspath(folder) for folder in sys.path if folder)
        self.folders = [folder for folder in folders if folder not in own]

    def is_followed(self, path: str) -> bool:
        """Whether to read the module or package at `path`, which lies in one of the `folders`.

        A folder that no installer has filled or added, as by `PYTHONPATH`, holds the user's code.
        """
        folder, entry = os.path.split(path)
        if not (distributions := self._distributions[folder]):
            owners = [own for own in self._editable if folder in own.added_folders]
            is_users = not owners and not folder.endswith("-packages")
            return is_users or any(own.uses_gradten for own in owners)
        # Most packages bear the name of their distribution, which spares reading all the others.
        name = entry.removesuffix(".py").lower()
        if namesakes := [own for own in distributions if own.name == name]:
            return any(own.uses_gradten for own in namesakes)
        return any(own.uses_gradten and entry in own.entries for own in distributions)

    def find_mapped(self, name: str) -> str | None:
        """The path, without `.py`, of a module that is read but lies in none of the `folders`."""
        for own in self._editable:
            if own.uses_gradten and (path := own.mapped_modules.get(name)):
                return path.removesuffix(f"{os.sep}__init__.py").removesuffix(".py")
        return None

    @cached_property
    def _distributions(self) -> dict[str, list[Distribution]]:
        found: dict[str, list[Distribution]] = {folder: [] for folder in self.folders}
        for folder in self.folders:
            with suppress(OSError):
                entries = (entry for entry in os.listdir(folder) if entry.endswith(_METADATA))
                found[folder] = [Distribution(folder, entry) for entry in entries]
        return found

    @cached_property
    def _editable(self) -> list[Distribution]:
        return [own for found in self._distributions.values() for own in found if own.is_editable]


def _read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _string_pairs(code: str) -> Iterator[tuple[str, str]]:
    """setuptools writes its hook's table as a dict, and hatchling and PDM as calls."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(code)):
            pairs: list[list[ast.expr | None]] = []
            if isinstance(node, ast.Dict):
                pairs = [[key, value] for key, value in zip(node.keys, node.values, strict=True)]
            elif isinstance(node, ast.Call):
                pairs = [[*node.args]]
            for pair in pairs:
                match pair:
                    case [ast.Constant(value=str(name)), ast.Constant(value=str(path))]:
                        yield name, path
