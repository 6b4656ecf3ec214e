"""Turning steps into one Python function, which frees and reuses memory as early as it can.

The function is made with `exec`. Its text holds only names made here, never a user's text.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from gradten._backend.protocol import Array, Defer, Kernel
from gradten._compile.fusion import fuse
from gradten._compile.steps import Step, Variables, prune

Journal = dict[int, Any]
Runner = Callable[[list[Array], Sequence[bool], Journal], list[Array]]

_FOLD_UP_TO = 1 << 20
"""A constant of up to this many elements is computed once and kept, and not at each replay."""

_REUSE_FROM = 1 << 14
"""Below this many elements, passing `out` costs more than allocating a new array."""


class Stretch(NamedTuple):
    """Consecutive steps for which one native call can stand in."""

    start: int
    stop: int
    play: Callable[..., list[Array] | None]
    """Computes the variables `outputs` from `inputs`, or gives `None` if the steps must run."""

    inputs: Sequence[int]
    outputs: Sequence[int]
    followers: Sequence[int]
    """The indices of the steps that run after `play` too: views, and entries of the journal."""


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

    def function(
        self,
        defer: Defer | None = None,
        kernels: Sequence[Kernel] = (),
        stretches: Sequence[Stretch] = (),
    ) -> Runner:
        """Generate a new `run`. With `defer`, the steps that are `on_host` are handed to that.

        `kernels` may give each step another kernel than its own.
        """
        scope: dict[str, Any] = {f"v{v}": value for v, value in self.constants.items()}
        for index, step in enumerate(self.steps):
            kernel = kernels[index] if kernels else step.kernel
            scope[f"k{index}"] = partial(defer, kernel) if defer and step.on_host else kernel
        freed = self._find_freed()
        # Each line comes with the index of its step. The function empties the caller's list, which
        # would keep the inputs alive to the end.
        start = f"[{_names(self.inputs)}] = inputs; inputs.clear()"
        lines: list[tuple[str, int | None]] = [(start + _deletion(freed[-1]), None)]
        starts, stop = {stretch.start: stretch for stretch in stretches}, 0
        for index in range(len(self.steps)):
            if stretch := starts.get(index):
                scope[f"tape{index}"], stop = stretch.play, stretch.stop
                lines += self._stretch_lines(stretch, freed)
            indent = "    " * (index < stop)
            lines.append((indent + self._statement(index) + _deletion(freed[index]), index))
        lines.append((f"return [{_names(self.outputs)}]", None))
        # Lines are numbered from 1, and the first is the `def`.
        scope["steps_by_line"] = {number: index for number, (_, index) in enumerate(lines, 2)}
        texts = [text for text, _ in lines]
        source = "\n    ".join(["def replay(inputs, writable, journal):", *texts])
        exec(compile(source, "<gradten replay>", "exec"), scope)
        function: Runner = scope.pop("replay")
        return function

    def _find_freed(self) -> defaultdict[int, list[int]]:
        """The variables that are last used at each step, with the unused inputs at step -1."""
        last = dict.fromkeys(self.inputs, -1)
        for index, (step, (out, _)) in enumerate(zip(self.steps, self._outs, strict=True)):
            used = (*step.operands, *step.results, *(() if out is None else (out,)))
            last.update(dict.fromkeys(used, index))
        freed: defaultdict[int, list[int]] = defaultdict(list)
        for variable in last.keys() - self.constants.keys() - set(self.outputs):
            freed[last[variable]].append(variable)
        return freed

    def _statement(self, index: int) -> str:
        step, (out, flag) = self.steps[index], self._outs[index]
        arguments = [f"v{variable}" for variable in step.operands]
        if step.journal is not None:
            return f"journal[{step.journal}] = {''.join(arguments) or None}"
        if out is not None:
            allowed = "" if flag is None else f" if writable[{flag}] else None"
            arguments.append(f"out=v{out}{allowed}")
        elif step.replaces is not None:
            arguments.append("out=None")
        call = f"k{index}({', '.join(arguments)})"
        if step.prepares and out is not None:
            # An optimiser has several such steps for each parameter, so the call is spared.
            is_ready = f"v{out}.flags.c_contiguous" + f" and writable[{flag}]" * (flag is not None)
            call = f"v{out} if {is_ready} else {call}"
        return f"{_names(step.results)} = {call}" if step.results else call

    def _stretch_lines(
        self, stretch: Stretch, freed: Mapping[int, list[int]]
    ) -> list[tuple[str, int | None]]:
        """The lines that play the tape. They end with an `else`, for the steps to follow."""
        indices = range(stretch.start, stretch.stop)
        skipped = {v for i in indices if i not in stretch.followers for v in self.steps[i].results}
        skipped.difference_update(stretch.outputs)
        dead = [
            variable for index in indices for variable in freed[index] if variable not in skipped
        ]
        play = f"tape{stretch.start}({_names(stretch.inputs)})"
        return [
            (f"if (played := {play}) is not None:", None),
            (f"    [{_names(stretch.outputs)}] = played", None),
            *[(f"    {self._statement(index)}", index) for index in stretch.followers],
            (f"    del played{_deletion(dead)}", None),
            ("else:", None),
        ]

    def stopped_at(self, error: BaseException) -> int | None:
        """The index of the step that raised `error`, or `None` if no step of this program did."""
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != "<gradten replay>":
            frames = frames.tb_next
        if frames is None:
            return None
        index: int | None = frames.tb_frame.f_globals["steps_by_line"].get(frames.tb_lineno)
        return index


def _deletion(variables: Sequence[int]) -> str:
    return f"; del {_names(variables)}" if variables else ""


def _names(variables: Sequence[int]) -> str:
    return ", ".join(f"v{variable}" for variable in variables)
