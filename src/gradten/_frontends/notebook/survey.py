"""What a cell may run, and so which variables and objects may change while it does."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from gradten._frontends.cells.magics import TIMED, Cell
from gradten._frontends.notebook.definitions import Definition, Definitions
from gradten._frontends.notebook.describing import (
    MISSING,
    Describer,
    class_of,
    has_class,
    modules_in,
)
from gradten._frontends.notebook.origins import Origins
from gradten._frontends.notebook.reading import CONSTRUCTORS, Effect, Reading, Use

_HIDING = {"exec", "globals", "get_ipython"}
_HARMLESS = ("gradten", "numpy", "math", "builtins", "matplotlib")


class Survey:
    """Tells `describer` what to leave out. A function counts as called once it is mentioned."""

    def __init__(
        self,
        cell: Cell,
        reading: Reading,
        namespace: Mapping[str, Any],
        definitions: Definitions,
        origins: Origins,
        describer: Describer,
    ) -> None:
        self._cell, self._namespace, self._describer = reading, namespace, describer
        self._definitions, self._origins = definitions, origins
        self._mentioned = {TIMED}
        self._passed: list[object] = []
        """The arguments of the notebook's own functions."""

        self._holders: dict[int, set[str]] = defaultdict(set)
        readings = self._reach()
        self.unsettled = {name for own in readings for name in own.assigned_globally}
        """The variables that some function assigns to."""

        self.is_blind = cell.hides_assignments or any(map(_imports_all, cell.tree.body))
        """Whether any variable at all may be assigned to."""

        self.is_blind |= any(use.node.id in _HIDING for own in readings for use in own.uses)
        describer.attributes.update(*(own.attributes for own in readings))
        describer.stored.update(*(own.stored_attributes for own in readings))
        if self._mentioned & {"setattr", "add_module"}:
            describer.stored |= describer.attributes
        may_change = any(own.changes_arguments for own in readings)
        for value in self._passed:
            if may_change:
                describer.changed.add(id(value))
            is_kept = type(value) in (list, dict) and not may_change
            (describer.opened if is_kept else describer.exposed).add(id(value))
        # The plugin follows a change only through the name by which it is made.
        describer.exposed |= {key for key in describer.changed if len(self._holders[key]) > 1}

    def is_run(self, use: Use, owner: Definition | None) -> bool:
        """Whether the cell may reach this line."""
        if use.function is None or use.function in self._mentioned:
            return True
        if owner and use.function == owner.name:
            return True
        is_implicit = use.function in ("forward", "__call__", *CONSTRUCTORS)
        return is_implicit and bool(owner or self._mentioned & self._cell.classes)

    def _reach(self) -> list[Reading]:
        readings: dict[Definition | None, Reading] = {None: self._cell}
        seen: set[Use] = set()
        searched: set[int] = set()
        while pending := [
            use
            for owner, reading in readings.items()
            for use in reading.uses
            if use not in seen and self.is_run(use, owner)
        ]:
            for use in pending:
                seen.add(use)
                self._mentioned.add(use.node.id)
                root = self._namespace.get(use.node.id, MISSING)
                path = self._describer.follow(root, use.steps, wary=False)
                self._note_effect(use, path)
                for value in [own for own in path if id(own) not in searched]:
                    searched.add(id(value))
                    kinds = {class_of(value), *map(class_of, modules_in(value))}
                    for maker in (value, *(cls for kind in kinds for cls in kind.__mro__)):
                        if definition := self._definitions.of(maker):
                            readings[definition] = definition.reading
            self._mentioned.update(*(own.attributes for own in readings.values()))
        return list(readings.values())

    def _note_effect(self, use: Use, path: list[object]) -> None:
        describer, last = self._describer, id(path[-1])
        for value in path:
            self._holders[id(value)].add(use.node.id)
        callee = use.call and use.call.func
        if use.effect is Effect.CHANGED:
            describer.changed.add(last)
            describer.exposed.update([last] if use.function or use.steps else [])
        elif use.effect is Effect.NONE or (callee and self._is_harmless(callee)):
            describer.opened.add(last)
        elif isinstance(callee, ast.Name) and (
            callee.id in self._cell.functions
            or self._definitions.of(self._namespace.get(callee.id))
        ):
            self._passed.append(path[-1])
        else:
            describer.exposed.add(last)

    def _is_harmless(self, callee: ast.expr) -> bool:
        """Whether a function leaves the containers that it is given alone."""
        names = []
        while isinstance(callee, ast.Attribute):
            names.append(callee.attr)
            callee = callee.value
        name = getattr(callee, "id", "")
        value = self._namespace.get(name, vars(builtins).get(name))
        if "shuffle" in (name, *names) or name in ("setattr", "delattr", "vars"):
            return False
        if has_class(value, ModuleType):
            return bool(value and value.__name__.startswith(_HARMLESS))
        origin = self._origins.find(value) if callable(value) else None
        return origin is not None and origin[0].startswith(_HARMLESS)


def _imports_all(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.ImportFrom)
        and statement.names[0].name == "*"
        and (statement.module or "").partition(".")[0] not in ("gradten", "typing")
    )
