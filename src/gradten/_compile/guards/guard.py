"""One generated function that tests whether a list of facts still holds.

The function is made with `exec`, from this package's templates and names, never a user's text.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any

from gradten._compile.guards.allowed import is_scalar
from gradten._compile.guards.facts import ABSENT, ANCHOR, SCOPE, FactLog, Scalars


class Guard:
    """Tests the facts of a `FactLog` much faster than `FactLog.first_change` does.

    A guard keeps no object alive except the log's constants. When another object is freed,
    `on_death` is called, and the guard must not be used again. `test` returns the `wanted` objects.
    """

    def __init__(
        self, log: FactLog, wanted: Sequence[object], on_death: Callable[[Any], object]
    ) -> None:
        roots, facts, replaceable = log.roots, [*log.facts.values()], log.replaceable
        self._scope = scope = dict(SCOPE)
        self._names = ["an argument", *(fact.name for fact in facts)]
        variables: dict[int, str] = {}

        def constant(value: object) -> str:
            scope[name := f"c{len(scope)}"] = value
            return name

        def refer_to(value: object) -> str | None:
            """An expression that gives the object, if the guard can hold or weakly refer to it."""
            if id(value) in log.constants:
                return constant(value)
            if id(value) not in replaceable and type(value).__weakrefoffset__:
                return f"{constant(weakref.ref(value, on_death))}()"
            return None

        # An anchor needs a variable only if a later fact mentions its object.
        later = [fact for fact in facts if fact.template != ANCHOR]
        holders = {id(each) for fact in later for each in (fact.holder, fact.value)}
        holders.update(map(id, wanted))
        for index, root in enumerate(roots):
            variables.setdefault(id(root), f"r{index}")
            refer_to(root)
        lines = [f"[{', '.join(f'r{index}' for index in range(len(roots)))}] = roots"]
        for number, (template, holder, key, value, _) in enumerate(facts, 1):
            # A holder that no earlier fact has given is an anchor's weak reference.
            source = variables.get(id(holder)) or constant(holder)
            read = template.format(o=source, k=constant(key) if "{k}" in template else "")
            if type(value) is Scalars:
                test = f"not same_scalars({read}, {constant(value)})"
            elif type(value) is bool and " is " in template:
                test = f"not ({read})" if value else read
            elif value is None or value is ABSENT or type(value) is bool:
                test = f"{read} is not {constant(value) if value is ABSENT else value}"
            elif template.startswith("len("):
                test = f"{read} != {constant(value)}"
            elif is_scalar(value):
                test = f"(v := {read}) is not {(name := constant(value))} and not same(v, {name})"
            elif id(value) in variables:
                test = f"{read} is not {variables[id(value)]}"
            else:
                name = variables[id(value)] = f"o{number}"
                if template == ANCHOR:
                    refer_to(value)
                    if id(value) in holders:
                        lines.append(f"{name} = {read}")
                    continue
                if id(value) in replaceable:
                    lines.append(f"{name} = {read}")
                    continue
                if known := refer_to(value):
                    test = f"({name} := {read}) is not {known}"
                else:
                    test = f"id({name} := {read}) != {constant(id(value))}"
            lines.append(f"if {test}: return {number}")
        lines.append(f"return [{', '.join(variables[id(each)] for each in wanted)}]")
        self._source = "\n    ".join(["def guard(roots):", *lines])

    @cached_property
    def _function(self) -> Callable[[Sequence[object]], int | list[object]]:
        """The function is compiled at the first test, since many guards are never tested."""
        exec(_compile_source(self._source), self._scope)
        function: Callable[[Sequence[object]], int | list[object]] = self._scope.pop("guard")
        return function

    def test(self, roots: Sequence[object]) -> str | list[object]:
        """The name of something that has changed, or else the present `wanted` objects."""
        try:
            outcome = self._function(roots)
        except Exception:
            # Another thread is changing an object, or an optimiser has a bad option.
            outcome = 0
        return self._names[outcome] if isinstance(outcome, int) else outcome


@lru_cache(64)
def _compile_source(source: str) -> CodeType:
    return compile(source, "<gradten guard>", "exec")
