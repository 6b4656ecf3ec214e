"""Turning steps into one Python function, which frees and reuses memory as early as it can.

The function is made with `exec`. Its text holds only names made here, never a user's text.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any

from gradten._backend.protocol import Array, Defer
from gradten._compile.fusion import fuse
from gradten._compile.steps import Step, Variables, prune

Journal = dict[int, Any]
Runner = Callable[[list[Array], Sequence[bool], Journal], list[Array]]

_FOLD_UP_TO = 1 << 20
"""A constant of up to this many elements is computed once and kept, and not at each replay."""

_REUSE_FROM = 1 << 14
"""Below this many elements, passing `out` costs more than allocating a new array."""


class ReplayProgram:
    """Optimised steps that compute the variables `outputs` from the variables `inputs`.

    `written` has the positions of the inputs that the program overwrites, if the caller allows it.
    A result takes a variable's memory only at the last step that uses the variable or a view of it.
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
        self.steps = fuse(self._fold_constants(prune(steps, outputs)), variables, outputs)
        # For each view, the variable that owns its memory.
        self._memory: dict[int, int] = {}
        self._last_use: dict[int, int] = {}
        # These variables' memory is not reused: the journal may have to give it to a tensor, or a
        # sparse result may refer to it.
        self._never_reused: set[int] = set()
        for index, step in enumerate(self.steps):
            for variable in step.operands:
                self._last_use[self.owner(variable)] = index
            if step.replaces is not None:
                self._last_use[self.owner(step.replaces)] = index
            if step.journal is not None or any(variables.meta(v).sparse for v in step.results):
                self._never_reused.update(map(self.owner, step.operands))
            if step.view:
                self._memory[step.results[0]] = self.owner(step.operands[0])
        self._last_use.update(dict.fromkeys(map(self.owner, outputs), len(self.steps)))
        self._made_by = {v: step for step in self.steps if not step.view for v in step.results}
        self.written: list[int] = []
        self._outs = [self._choose_out(index, step) for index, step in enumerate(self.steps)]

    def _fold_constants(self, steps: Sequence[Step]) -> list[Step]:
        """Run the steps whose operands are all constants, and return the other steps."""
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
        """The variable that owns the memory of `variable`, which is itself unless it is a view."""
        return self._memory.get(variable, variable)

    def is_fresh(self, variable: int) -> bool:
        """Whether the array is new memory that the program may overwrite.

        A kernel without tensor operands does not count, since it may return a cached array.
        """
        step = self._made_by.get(variable)
        return step is not None and (
            step.replaces is not None or any(self.variables.metas[v] for v in step.operands)
        )

    def _may_overwrite(self, variable: int, index: int) -> bool:
        """Whether step `index` may overwrite the memory of `variable`.

        It may if no later step reads that memory, and the step itself reads no view of it.
        """
        views = [v for v in self.steps[index].operands if v != variable]
        unread = self._last_use.get(variable, -1) <= index
        return unread and variable not in map(self.owner, views)

    def _choose_out(self, index: int, step: Step) -> tuple[int | None, int | None]:
        """The variable to pass as the step's `out`, and the index of its `writable` flag."""
        if (old := step.replaces) is not None:
            if step.keeps_old or not self._may_overwrite(old, index):
                return None, None
            if old in self._input_positions:
                self.written.append(self._input_positions[old])
                return old, len(self.written) - 1
            return old if self.is_fresh(old) else None, None
        if step.formula and step.packed:
            result = self.variables.meta(step.results[0])
            for variable in step.operands if result.size >= _REUSE_FROM else ():
                if (
                    self.is_fresh(variable)
                    and variable not in self._never_reused
                    and self._made_by[variable].packed
                    and self.variables.meta(variable).array_type == result.array_type
                    and self._may_overwrite(variable, index)
                ):
                    return variable, None
        return None, None

    @cached_property
    def _input_positions(self) -> dict[int, int]:
        return {variable: position for position, variable in enumerate(self.inputs)}

    def in_place(self) -> list[int]:
        """The positions of the outputs that use an input's memory, if all inputs are writable."""
        written = {self.inputs[position] for position in self.written}
        for step, (out, _) in zip(self.steps, self._outs, strict=True):
            if step.replaces is not None and out in written:
                written.add(step.results[0])
        return [position for position, variable in enumerate(self.outputs) if variable in written]

    @cached_property
    def run(self) -> Runner:
        """`run(inputs, writable, journal)`. `writable` has a flag for each of `written`."""
        return self.function()

    def function(self, defer: Defer | None = None) -> Runner:
        """Generate a new `run`. With `defer`, the steps that are `on_host` are handed to that."""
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

        # The function empties the caller's list, which would keep the inputs alive to the end.
        lines = [line(f"[{_names(self.inputs)}] = inputs; inputs.clear()", -1)]
        for index, step, (out, flag) in zip(count(), self.steps, self._outs):
            kernel = step.kernel
            scope[f"k{index}"] = partial(defer, kernel) if defer and step.on_host else kernel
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
        """The index of the step that raised `error`, or `None` if no step of this program did."""
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != "<gradten replay>":
            frames = frames.tb_next
        # Each step has one line, and the first is on line 3.
        index = frames.tb_lineno - 3 if frames else -1
        return index if 0 <= index < len(self.steps) else None


def _names(variables: Sequence[int]) -> str:
    return ", ".join(f"v{variable}" for variable in variables)
