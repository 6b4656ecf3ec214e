"""Putting the small steps of a program that is replayed often on tapes: see `_backend/cpu/tapes`.

One replay is watched, to get a sample of each small operand. Each run of steps that a tape can
repeat then becomes a `Stretch`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gradten._backend.cpu.tapes import trials
from gradten._backend.cpu.tapes.tape import NativeTape, duplicate, fits
from gradten._backend.protocol import Array, Kernel
from gradten._compile.program import ReplayProgram, Runner, Stretch
from gradten._compile.steps import Step

_MOST_BYTES = 1 << 22
"""The samples take at most this much memory, which bounds the memory of the tapes too."""

_MOST_ELEMENTS = 1 << 14
"""A larger result is worth its own launch, on all threads."""

_FEWEST_CALLS = 3
"""Playing a tape costs about as much as so many calls of NumPy."""


class Taper:
    """`watching` runs the program and takes the samples. After that, `taped` makes the tapes."""

    def __init__(self, program: ReplayProgram) -> None:
        self._program, self._room = program, _MOST_BYTES
        self._samples: dict[int, Array] = {}
        self._writers: dict[object, trials.Writer | None] = {}

    def watching(self) -> Runner:
        steps = self._program.steps
        kernels = [partial(self._watch, s) if self._is_eligible(s) else s.kernel for s in steps]
        return self._program.function(kernels=kernels)

    def _is_eligible(self, step: Step) -> bool:
        is_plain = step.is_pure and not step.effect and step.replaces is None
        metas = [self._program.variables.meta(variable) for variable in step.results]
        return is_plain and all(meta.device == "cpu" and not meta.sparse for meta in metas)

    def _watch(self, step: Step, *operands: Array, **out: Array) -> Any:
        for variable, x in zip(step.operands, operands, strict=True):
            if variable not in self._samples and self._room > 0 and fits(x):
                self._samples[variable] = sample = duplicate(x)
                self._room -= sample.base.nbytes
        return step.kernel(*operands, **out)

    def taped(self) -> Runner:
        steps, stretches = self._program.steps, []
        writers: dict[int, trials.Writer | None] = {}
        for index, step in enumerate([*steps, None]):
            if step and (step.journal is not None or self._only_views(step)):
                writers[index] = None
            elif step and (writer := self._writer_for(step)):
                writers[index] = writer
            else:
                if any(writers.values()) and (stretch := self._stretch(writers)):
                    stretches.append(stretch)
                writers = {}
        return self._program.function(stretches=stretches)

    def _operands(self, step: Step) -> list[Array] | None:
        """A sample or the constant for each operand, if the step is small enough to have them."""
        constants, variables = self._program.constants, self._program.variables
        is_known = all(v in constants or v in self._samples for v in step.operands)
        is_small = self._is_eligible(step) and is_known
        if not is_small or any(variables.meta(v).size >= _MOST_ELEMENTS for v in step.results):
            return None
        return [constants[v] if v in constants else self._samples[v] for v in step.operands]

    def _only_views(self, step: Step) -> bool:
        """Whether the step moves no element. A tape's own arrays then need the view only once."""
        if not step.view or (operands := self._operands(step)) is None:
            return False
        is_fixed = all(variable in self._program.constants for variable in step.operands[1:])
        return is_fixed and np.may_share_memory(step.kernel(*operands), operands[0])

    def _writer_for(self, step: Step) -> trials.Writer | None:
        varies = [variable not in self._program.constants for variable in step.operands]
        if not any(varies) or (operands := self._operands(step)) is None:
            return None
        # The layers of a model repeat their steps, and one trial serves them all. Integers may
        # choose a kernel's branch, so those need a trial of their own.
        pairs = zip(operands, varies, strict=True)
        layouts = [
            (x.shape, x.strides, x.dtype) if each and x.dtype.kind != "i" else id(x)
            for x, each in pairs
        ]
        if (key := (step.kernel, *layouts)) not in self._writers:
            compiled = self._compiled(step)
            self._writers[key] = trials.choose_writer(step.kernel, compiled, operands, varies)
        return self._writers[key]

    def _compiled(self, step: Step) -> Kernel | None:
        variables = self._program.variables
        types = [meta.array_type if (meta := variables.metas[v]) else None for v in step.operands]
        result = variables.meta(step.results[0]).array_type
        if step.formula:
            return trials.compiled_formula(step.formula, step.compute, types, result)
        if step.operation in ("linear", "matmul") and len(types) > 1 and all(types):
            return trials.compiled_product(
                step.operation == "linear", [*filter(None, types)], result
            )
        return None

    def _stretch(self, writers: dict[int, trials.Writer | None]) -> Stretch | None:
        """Write the tape for these steps. One without a writer is a view, or is for the journal."""
        program, tape, start, stop = self._program, NativeTape(), min(writers), max(writers) + 1
        views = {
            s.results[0]: s for i in writers if not writers[i] and (s := program.steps[i]).view
        }
        arrays: dict[int, Array] = dict(program.constants)
        inputs: list[int] = []

        def array_of(variable: int) -> Array:
            if variable in arrays:
                return arrays[variable]
            if view := views.get(variable):
                arrays[variable] = view.kernel(*map(array_of, view.operands))
            else:
                inputs.append(variable)
                arrays[variable] = tape.take(self._samples[variable])
            return arrays[variable]

        outputs, followers = self._find_needed(writers, program.steps[stop:])
        try:
            for index, writer in writers.items():
                if writer is not None:
                    step = program.steps[index]
                    result = writer(tape, [*map(array_of, step.operands)])
                    results = result if len(step.results) > 1 else (result,)
                    arrays.update(zip(step.results, results, strict=True))
            player = tape.finish([arrays[variable] for variable in outputs])
        except Exception:
            # A kernel that passed its trial may take another branch on this step's sample.
            return None
        if tape.calls < _FEWEST_CALLS:
            return None
        return Stretch(start, stop, player, inputs, outputs, followers)

    def _find_needed(
        self, writers: dict[int, trials.Writer | None], later: Sequence[Step]
    ) -> tuple[list[int], list[int]]:
        """The variables that a tape must give, and the steps that must still run after it."""
        needed = {v for step in later for v in (*step.operands, step.replaces)}
        needed.update(self._program.outputs)
        outputs: list[int] = []
        followers: list[int] = []
        for index in reversed(writers):
            step = self._program.steps[index]
            if writers[index]:
                outputs += [variable for variable in step.results if variable in needed]
            elif step.journal is not None or step.results[0] in needed:
                followers.insert(0, index)
                needed.update(step.operands)
        return outputs, followers
