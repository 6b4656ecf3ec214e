"""A cell as a program for mypy: a prelude gives each variable that it reads its live value.

Each earlier definition that the cell reaches is a module, named by its text, so that the checker
reads it once. A function sees the notebook's data only if the cell may call it: otherwise, the
data may well change first.
"""

from __future__ import annotations

import ast
import hashlib
import json
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

from gradten._annotations.sizes import is_size
from gradten._frontends.cells.magics import Cell
from gradten._frontends.cells.renaming import without_redefinitions
from gradten._frontends.cells.scopes import Edit, edited
from gradten._frontends.notebook.definitions import Definition, Definitions, is_type
from gradten._frontends.notebook.describing import (
    MISSING,
    UNKNOWN,
    Describer,
    has_class,
    modules_in,
)
from gradten._frontends.notebook.origins import Origins
from gradten._frontends.notebook.reading import Effect, Reading, Use
from gradten._frontends.notebook.survey import Survey

CELL = "__gradten_cell__"
_HEADER = "from gradten._frontends.cells import live as _live"


class Module(NamedTuple):
    text: str
    offset: int
    """The number of lines in the prelude."""

    definition: Definition | None
    has_data: bool


class Program:
    def __init__(
        self, cell: Cell, namespace: Mapping[str, Any], definitions: Definitions, origins: Origins
    ) -> None:
        self._namespace, self._definitions, self._origins = namespace, definitions, origins
        self._describer = Describer(self._class_name)
        self._names: dict[tuple[Definition, bool], str | None] = {}
        self.modules: dict[str, Module] = {}
        """Each comes after those that it imports."""

        self.imports: set[str] = set()
        self.has_tensors = False
        self._cell = Reading(cell.tree)
        self._survey = Survey(cell, self._cell, namespace, definitions, origins, self._describer)
        self.modules[CELL] = self._module(cell.code, self._cell, None, True)

    def module_of(self, definition: Definition, with_data: bool) -> str | None:
        """`None` for one that is being written, in a cycle."""
        key = definition, with_data
        if key not in self._names:
            self._names[key] = None
            module = self._module(definition.code, definition.reading, definition, with_data)
            name = f"__gradten_{hashlib.sha256(module.text.encode()).hexdigest()[:16]}__"
            self.modules.setdefault(name, module)
            self._names[key] = name
        return self._names[key]

    def _module(
        self, code: str, reading: Reading, owner: Definition | None, with_data: bool
    ) -> Module:
        hidden = self._survey.unsettled | (self._cell.bound if owner else set())
        uses = [
            use
            for use in reading.uses
            if with_data and not self._survey.is_blind and self._survey.is_run(use, owner)
            if use.node.id not in hidden
        ]
        visible = {use.node.id for use in uses}
        self.imports |= reading.imports
        prelude: dict[str, str] = {}
        edits = []
        for use in uses:
            if use.node.id not in reading.bound and (path := self._path(use)):
                node, description = path
                name = prelude.setdefault(self._call(description), f"_live{len(prelude)}")
                edits.append(Edit(node.lineno, node.col_offset, node.end_col_offset or 0, name))
        lines = [_HEADER, *(f"{name} = {call}" for call, name in prelude.items())]
        has_data = bool(prelude)
        annotations = self._namespace.get("__annotations__", {})
        sizes = {word for word in reading.words if is_size(annotations.get(word))} - reading.bound
        for name in sorted(reading.needed | sizes):
            value = self._namespace.get(name, MISSING)
            if owner and name in owner.early:
                lines.append(self._import(name, owner.early[name], with_data) or _anything(name))
            elif value is MISSING:
                continue
            elif name in hidden or (self._survey.is_blind and not has_class(value, ModuleType)):
                lines.append(self._library_import(name, value) or _anything(name))
            elif (name in visible or (name in sizes and not owner)) and (
                (description := self._describer.describe(value)) != UNKNOWN
                and not has_class(value, type)
            ):
                has_data = True
                if name in sizes:
                    lines.append("import gradten as _gradten")
                lines.append(
                    f"{name}{': _gradten.Size' * (name in sizes)} = {self._call(description)}"
                )
            else:
                lines.append(self._import(name, value, name in visible) or _anything(name))
        text = without_redefinitions("\n".join([*lines, edited(code, edits), ""]))
        return Module(text, len(lines), owner, has_data)

    def _call(self, description: object) -> str:
        text = json.dumps(description, separators=(",", ":"))
        self.has_tensors = self.has_tensors or '"tensor"' in text or '"object"' in text
        return f"_live({text!r})"

    def _path(self, use: Use) -> tuple[ast.expr, object] | None:
        """The longest part of `batch["x"].mean` that is a known value, and stays so."""
        root = self._namespace.get(use.node.id, MISSING)
        if has_class(root, ModuleType) and not self._origins.is_own(root):
            return None
        values = self._describer.follow(root, use.steps, wary=True)
        if use.effect is Effect.CHANGED:
            return None
        nodes: list[ast.expr] = [step.node for step in use.steps]
        options = list(zip(nodes, values[1:], strict=False))
        if use.call and len(values) > len(nodes) and self._has_fixed_length(use.call, values[-1]):
            options.append((use.call, len(values[-1])))
        for node, value in reversed(options):
            description = self._describer.describe(value)
            if description != UNKNOWN and node.lineno == node.end_lineno and not use.in_f_string:
                return node, description
        return None

    def _has_fixed_length(self, call: ast.Call, value: object) -> bool:
        is_len = getattr(call.func, "id", "") == "len" and "len" not in self._namespace
        moving = self._describer.changed | self._describer.exposed
        is_fixed = type(value) in (list, dict) and id(value) not in moving
        return is_len and (
            is_fixed or (type(value).__name__ == "ndarray" and bool(getattr(value, "shape", ())))
        )

    def _library_import(self, name: str, value: object) -> str | None:
        """Such names stay what they are, whatever else is in doubt."""
        is_ours = not self._definitions.of(value) and name not in self._survey.unsettled
        return self._import(name, value, False) if is_ours else None

    def _import(self, name: str, value: object, with_data: bool) -> str | None:
        if has_class(value, ModuleType):
            module = str(vars(value).get("__name__"))
            if not all(map(str.isidentifier, module.split("."))):
                return None
            self.imports.add(module)
            return f"import {module} as {name}"
        if definition := self._definitions.of(value):
            home = self.module_of(definition, with_data)
            return home and f"from {home} import {definition.name} as {name}"
        is_code = (callable(value) and not any(modules_in(value))) or is_type(value)
        origin = self._origins.find(value, name) if is_code else None
        if origin is None:
            return None
        self.imports.add(origin[0])
        return f"from {origin[0]} import {origin[1]} as {name}"

    def _class_name(self, cls: type) -> str | None:
        """An instance's class is read without the data, which may have changed since."""
        if definition := self._definitions.of(cls):
            home = self.module_of(definition, False)
            return home and f"{home}.{definition.name}"
        origin = self._origins.find(cls)
        if origin is None:
            return None
        self.imports.add(origin[0])
        return ".".join(origin)


def _anything(name: str) -> str:
    return f"{name} = _live('{{}}')"
