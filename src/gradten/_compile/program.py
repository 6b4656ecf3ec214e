"""Steps as one straight-line Python function, which frees and reuses memory as soon as it can.

The function's text holds only names made here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any

from gradten._backend.protocol import Array, Defer
from gradten._compile.fusion import fused
from gradten._compile.steps import Step, Variables, pruned

Journal = dict[int, Any]
Runner = Callable[[list[Array], Sequence[bool], Journal], list[Array]]

_FOLD_UP_TO = 1 << 20
"""The most elements of a constant that is kept rather than computed at each replay."""

_REUSE_FROM = 1 << 14
"""Below this size, passing `out` costs more than new memory."""


class Program:
    """Computes `outputs` from `inputs`.

    `written` are the positions of the inputs whose memory it overwrites, if it is allowed to.
    Memory passes from one variable to another only at the last step that reads or replaces the
    first variable or a view of it.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        variables: Variables,
        inputs: Sequence[int],
        outputs: Sequence[int],
    ) -> None:
        self.variables, self.inputs, self.outputs = variables, inputs, outputs
        self.constants = dict(variables.constants)
        self.steps = fused(self._folded(pruned(steps, outputs)), variables, outputs)
        # Each variable's memory, by the variable that allocated or brought it.
        self._memory: dict[int, int] = {}
        self._last_use: dict[int, int] = {}
        # What the journal holds may yet be a tensor's data. A sparse result may hold its operands.
        self._held: set[int] = set()
        for index, step in enumerate(self.steps):
            for variable in step.operands:
                self._last_use[self.owner(variable)] = index
            if step.replaces is not None:
                self._last_use[self.owner(step.replaces)] = index
            if step.journal is not None or any(variables.meta(v).sparse for v in step.results):
                self._held.update(map(self.owner, step.operands))
            if step.view:
                self._memory[step.results[0]] = self.owner(step.operands[0])
        self._last_use.update(dict.fromkeys(map(self.owner, outputs), len(self.steps)))
        self._made = {v: step for step in self.steps if not step.view for v in step.results}
        self.written: list[int] = []
        self._outs = [self._out(index, step) for index, step in enumerate(self.steps)]

    def _folded(self, steps: Sequence[Step]) -> list[Step]:
        """The steps that are left, once those on constants alone have been run."""
        left = []
        for step in steps:
            known = not step.effect and step.replaces is None and len(step.results) == 1
            known = known and all(variable in self.constants for variable in step.operands)
            if known and (step.view or self.variables.meta(step.results[0]).size <= _FOLD_UP_TO):
                operands = [self.constants[variable] for variable in step.operands]
                self.constants[step.results[0]] = step.kernel(*operands)
            else:
                left.append(step)
        needed = {variable for step in left for variable in step.operands}.union(self.outputs)
        self.constants = {v: value for v, value in self.constants.items() if v in needed}
        return left

    def owner(self, variable: int) -> int:
        """The variable that this one is a view of, or else itself."""
        return self._memory.get(variable, variable)

    def is_own(self, variable: int) -> bool:
        """Whether a step made new memory for it. One on no tensor may hand out a cached array."""
        step = self._made.get(variable)
        return step is not None and (
            step.replaces is not None or any(self.variables.metas[v] for v in step.operands)
        )

    def _is_spent(self, variable: int, index: int) -> bool:
        """Whether step `index` may overwrite it: no later step reads it, and this one no view."""
        views = [v for v in self.steps[index].operands if v != variable]
        unread = self._last_use.get(variable, -1) <= index
        return unread and variable not in map(self.owner, views)

    def _out(self, index: int, step: Step) -> tuple[int | None, int | None]:
        """The variable whose memory takes the result, and the flag that must allow that, if any."""
        if (old := step.replaces) is not None:
            if step.keeps_old or not self._is_spent(old, index):
                return None, None
            if old in self._places:
                self.written.append(self._places[old])
                return old, len(self.written) - 1
            return old if self.is_own(old) else None, None
        if step.formula and step.packed:
            result = self.variables.meta(step.results[0])
            for variable in step.operands if result.size >= _REUSE_FROM else ():
                if (
                    self.is_own(variable)
                    and variable not in self._held
                    and self._made[variable].packed
                    and self.variables.meta(variable).array_type == result.array_type
                    and self._is_spent(variable, index)
                ):
                    return variable, None
        return None, None

    @cached_property
    def _places(self) -> dict[int, int]:
        return {variable: place for place, variable in enumerate(self.inputs)}

    def in_place(self) -> list[int]:
        """The positions of the outputs that lie in their inputs' memory, if that is writable."""
        written = {self.inputs[place] for place in self.written}
        for step, (out, _) in zip(self.steps, self._outs, strict=True):
            if step.replaces is not None and out in written:
                written.add(step.results[0])
        return [place for place, variable in enumerate(self.outputs) if variable in written]

    @cached_property
    def run(self) -> Runner:
        """Gives the outputs. `writable` has a flag for each of `written`. It empties `inputs`."""
        return self.function()

    def function(self, defer: Defer | None = None) -> Runner:
        """A new `run`, which hands the steps on the host to `defer`, if given."""
        scope: dict[str, Any] = {f"v{v}": value for v, value in self.constants.items()}
        last = dict.fromkeys(self.inputs, -1)
        for index, (step, (out, _)) in enumerate(zip(self.steps, self._outs, strict=True)):
            used = (*step.operands, *step.results, *(() if out is None else (out,)))
            last.update(dict.fromkeys(used, index))
        freed: dict[int, list[int]] = {}
        for variable in last.keys() - self.constants.keys() - set(self.outputs):
            freed.setdefault(last[variable], []).append(variable)

        def line(text: str, index: int) -> str:
            return text + (f"; del {_names(freed[index])}" if index in freed else "")

        # The list is emptied, or it would keep the inputs alive to the end.
        lines = [line(f"[{_names(self.inputs)}] = inputs; inputs.clear()", -1)]
        for index, step, (out, flag) in zip(count(), self.steps, self._outs):
            scope[f"k{index}"] = (
                partial(defer, step.kernel) if defer and step.on_host else step.kernel
            )
            arguments = [f"v{variable}" for variable in step.operands]
            if step.journal is not None:
                lines.append(line(f"journal[{step.journal}] = {''.join(arguments) or None}", index))
                continue
            if out is not None:
                allowed = "" if flag is None else f" if writable[{flag}] else None"
                arguments.append(f"out=v{out}{allowed}")
            elif step.replaces is not None:
                arguments.append("out=None")
            results = f"{_names(step.results)} = " if step.results else ""
            lines.append(line(f"{results}k{index}({', '.join(arguments)})", index))
        lines.append(f"return [{_names(self.outputs)}]")
        source = "\n    ".join(["def replay(inputs, writable, journal):", *lines])
        exec(compile(source, "<gradten replay>", "exec"), scope)
        function: Runner = scope.pop("replay")
        return function

    def stopped_at(self, error: BaseException) -> int | None:
        """The position of the step that `error` came from, if it came from this program."""
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != "<gradten replay>":
            frames = frames.tb_next
        index = frames.tb_lineno - 3 if frames else -1
        return index if 0 <= index < len(self.steps) else None


def _names(variables: Sequence[int]) -> str:
    return ", ".join(f"v{variable}" for variable in variables)
