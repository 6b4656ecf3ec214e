"""Steps as one straight-line Python function, which frees and reuses memory as soon as it can.

The function's text holds only names made here.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any

from gradten._compile.fusion import fused
from gradten._compile.steps import Step, Variables, pruned
from gradten._ops.dispatch import out_of_memory
from gradten._spec.printing import show
from gradten.backend.protocol import Array, Defer
from gradten.errors import TensorError

Runner = Callable[[list[Array], Sequence[bool]], list[Array]]

_FOLD_UP_TO = 1 << 20
"""The most elements of a constant that is kept rather than computed at each replay."""

_REUSE_FROM = 1 << 14
"""Below this size, passing `out` costs more than new memory."""


class Program:
    """Computes `outputs` from `inputs`.

    `written` are the positions of the inputs whose memory it overwrites, if it is allowed to.
    An output is `exclusive` if nothing else uses its memory, but the input that it has replaced.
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
        for index, step in enumerate(self.steps):
            for variable in step.operands:
                self._last_use[self._owner(variable)] = index
            if step.view:
                self._memory[step.results[0]] = self._owner(step.operands[0])
        users = Counter(map(self._owner, outputs))
        self._last_use.update(dict.fromkeys(users, len(self.steps)))
        self._made = {v: step for step in self.steps if not step.view for v in step.results}
        self.exclusive = [v in self._made and users[v] == 1 and self._is_own(v) for v in outputs]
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

    def lent(self, outputs: Sequence[int]) -> list[int]:
        """The positions of the inputs whose memory these outputs may use."""
        return [self._places[v] for v in map(self._owner, outputs) if v in self._places]

    def _owner(self, variable: int) -> int:
        return self._memory.get(variable, variable)

    def _is_own(self, variable: int) -> bool:
        """Whether a step made new memory for it. One on no tensor may hand out a cached array."""
        step = self._made.get(variable)
        return step is not None and (
            step.replaces is not None or any(self.variables.metas[v] for v in step.operands)
        )

    def _is_spent(self, variable: int, index: int) -> bool:
        """Whether step `index` may overwrite it: no later step reads it, and this one no view."""
        views = [v for v in self.steps[index].operands if v != variable]
        unread = self._last_use.get(variable, -1) <= index
        return unread and variable not in map(self._owner, views)

    def _out(self, index: int, step: Step) -> tuple[int | None, int | None]:
        """The variable whose memory takes the result, and the flag that must allow that, if any."""
        if (old := step.replaces) is not None:
            if not self._is_spent(old, index):
                return None, None
            if old in self._places:
                self.written.append(self._places[old])
                return old, len(self.written) - 1
            return old if self._is_own(old) else None, None
        if step.formula and step.packed:
            result = self.variables.meta(step.results[0])
            for variable in step.operands if result.size >= _REUSE_FROM else ():
                if (
                    self._is_own(variable)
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
    def _function(self) -> Runner:
        return self.function()

    def function(self, defer: Defer | None = None) -> Runner:
        """`run`, without its messages. It hands the steps on the host to `defer`, if given."""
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
            if out is not None:
                allowed = "" if flag is None else f" if writable[{flag}] else None"
                arguments.append(f"out=v{out}{allowed}")
            elif step.replaces is not None:
                arguments.append("out=None")
            results = f"{_names(step.results)} = " if step.results else ""
            lines.append(line(f"{results}k{index}({', '.join(arguments)})", index))
        lines.append(f"return [{_names(self.outputs)}]")
        source = "\n    ".join(["def replay(inputs, writable):", *lines])
        exec(compile(source, "<gradten replay>", "exec"), scope)
        function: Runner = scope.pop("replay")
        return function

    def run(self, inputs: list[Array], writable: Sequence[bool]) -> list[Array]:
        """The outputs. `writable` has a flag for each of `written`, and `inputs` is emptied."""
        try:
            return self._function(inputs, writable)
        except (TensorError, MemoryError) as error:
            raise self._explained(error) from None

    def _explained(self, error: TensorError | MemoryError) -> Exception:
        """The error as the operation itself would raise it, with the line that was traced."""
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != "<gradten replay>":
            frames = frames.tb_next
        if frames is None:
            return error
        step = self.steps[frames.tb_lineno - 3]
        if not isinstance(error, TensorError):
            if not step.results:
                return error
            error = out_of_memory(self.variables.meta(step.results[0]).spec)
        metas = filter(None, map(self.variables.metas.__getitem__, step.operands))
        if not step.on_host:
            error.during(step.operation, [("operand", show(meta.spec)) for meta in metas])
            error.add_note(f"in a replay of {step.line}")
        return error


def _names(variables: Sequence[int]) -> str:
    return ", ".join(f"v{variable}" for variable in variables)
