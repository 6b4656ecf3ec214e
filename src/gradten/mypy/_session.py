"""A finished build, in which more modules are checked one by one, each in milliseconds.

Like `_private.py`, this uses what mypy does not offer to others. Unlike the daemon, it starts
from mypy's ordinary cache, and follows no import of the modules that are added.
"""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import NamedTuple

from mypy import build
from mypy.errors import CompileError
from mypy.modulefinder import BuildSource
from mypy.options import Options
from mypy.semanal_main import semantic_analysis_for_scc
from mypy.typestate import type_state


class Finding(NamedTuple):
    line: int
    code: str
    message: str


class Session:
    def __init__(self, options: Options, imports: Iterable[str]) -> None:
        """Raises `CompileError` if one of the modules cannot be read."""
        options.raise_exceptions = True
        text = "".join(f"import {name}\n" for name in imports)
        quiet = io.StringIO()
        source = BuildSource(None, "__gradten_imports__", text)
        result = build.build([source], options, stdout=quiet, stderr=quiet)
        self._manager, self._graph = result.manager, result.graph

    def __contains__(self, name: str) -> bool:
        """Whether it is a module that was read, or a member of one."""
        modules, (parent, _, member) = self._manager.modules, name.rpartition(".")
        return name in modules or (parent in modules and member in modules[parent].names)

    def files(self) -> dict[str, str]:
        """The modules that were read, with their paths."""
        return {name: state.abspath for name, state in self._graph.items() if state.abspath}

    def add(self, name: str, text: str) -> list[Finding]:
        """Check a module. Whatever it imports that is not here yet is `Any`."""
        manager = self._manager
        manager.errors.reset()
        try:
            state = self._graph[name] = build.State.new_state(name, None, text, manager)
            state.parse_file()
            assert state.tree is not None
            for _, imported, _ in manager.all_imported_modules_in_file(state.tree):
                if imported not in manager.modules:
                    manager.missing_modules[imported] = build.SuppressionReason.SKIPPED
            semantic_analysis_for_scc(self._graph, [name], manager.errors)
            state.type_check_first_pass()
            while state.type_check_second_pass():
                pass
        except CompileError:
            self.remove(name)
            raise
        findings: list[Finding] = []
        places: dict[int, int] = {}
        for info in manager.errors.error_info_map.get(state.xpath, ()):
            if info.severity == "error" and info.code:
                places[id(info)] = len(findings)
                findings.append(Finding(info.line, info.code.code, info.message))
            elif (place := places.get(id(info.parent_error))) is not None:
                own = findings[place]
                findings[place] = own._replace(message=f"{own.message}\n{info.message}")
        state.free_state()
        return sorted(set(findings))

    def remove(self, name: str) -> None:
        """Forget a module that no other imports."""
        for table in (self._graph, self._manager.modules, self._manager.ast_cache):
            table.pop(name, None)
        type_state.reset_all_subtype_caches()
