"""Formulas rendered as vectorised kernels.

A kernel sees its operands as flat runs of its own dtype, so one compilation serves every shape and
all strides. Its text holds only names made here, never a formula's own.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.numpy_pointwise import store
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.expr import Call, Constant, Expr, Input, is_truth, walk
from gradten._formulas.formula import Formula

# In terms of `kernels/lanes.py` and `kernels/elementary.py`. A formula with a primitive that is
# not here, such as `power`, stays on NumPy.
_RULES = {
    "negative": "-{}",
    "absolute": "{}.intrinsic('fabs')",
    "sqrt": "{}.intrinsic('sqrt')",
    "exp": "exp({})",
    "expm1": "expm1({})",
    "log": "log({})",
    "log1p": "log1p({})",
    "sin": "sin({})",
    "cos": "cos({})",
    **{name: f"{{}}.intrinsic('{name}')" for name in ("floor", "ceil", "rint", "trunc")},
    "tanh": "tanh({})",
    "erf": "erf({})",
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "maximum": "maximum({}, {})",
    "minimum": "minimum({}, {})",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{}.equals({})",
    "logical_and": "{} & {}",
    "logical_or": "{} | {}",
    "logical_not": "~{}",
    "where": "{}.select({}, {})",
}

# Slices of one shape can have ever new strides.
_MOST_WALKS = 64

# The job holds `stage`'s address, the result, the operands, and where each one's layout starts.
_TEMPLATE = """\
from gradten._backend.cpu.kernels.elementary import *
from gradten._backend.cpu.kernels.memory import *

BLOCK = SCRATCH_BYTES // ITEM


@lifted
def element({parameters}):
    {body}


def kernel(job, start, stop):
    stage, out, zero = argument(job, 0), data(argument(job, 1)), repeat(0.0)
    {setup}
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        {staging}
        for i in range(0, count, LANES):
            store(out + (first + i) * ITEM, count - i, element({values}))
    return 0
"""


def supports(formula: Formula) -> bool:
    """Whether the formula gives a number, from primitives that have a vector form."""
    calls = [node for node in walk(formula.body) if isinstance(node, Call)]
    return not is_truth(formula.body) and all(call.function in _RULES for call in calls)


def _rule(node: Call) -> tuple[str, tuple[Expr, ...]]:
    """How to compute `node`, and from what. LLVM drops the statements that this leaves unread."""
    match node:
        case Call("add", (Constant(0.5), Call("multiply", (Constant(0.5), Call("erf", inner))))):
            return "erf_step({})", inner
    return _RULES[node.function], node.arguments


def statements(formula: Formula) -> list[str]:
    """The body of a `lifted` function that computes the formula from `a0`, `a1` and so on."""
    names: dict[Expr, str] = {Input(name): f"a{i}" for i, name in enumerate(formula.inputs)}
    body: list[str] = []
    for node in walk(formula.body):
        if isinstance(node, Constant):
            names[node] = f"a0.like(float('{float(node.value)}'))"
        elif isinstance(node, Call):
            names[node] = f"t{len(body)}"
            rule, arguments = _rule(node)
            body.append(f"{names[node]} = {rule.format(*(names[a] for a in arguments))}")
    return [*body, f"return {names[formula.body]}"]


@lru_cache(maxsize=1024)
def render(formula: Formula, is_array: tuple[bool, ...]) -> str:
    """The kernel's source, for operands that are arrays or numbers."""
    setup, staging, values = [], [], []
    for i, array in enumerate(is_array):
        operand = f"argument(job, {2 + i})"
        if array:
            layout = f"job + argument(job, {2 + len(is_array) + i})"
            setup.append(f"base{i}, layout{i}, buffer{i} = data({operand}), {layout}, scratch()")
            staging.append(
                f"a{i} = call_address(stage, base{i}, layout{i}, first, count, buffer{i})"
            )
            values.append(f"load(a{i} + i * ITEM, count - i, zero)")
        else:
            setup.append(f"a{i} = repeat_bits({operand})")
            values.append(f"a{i}")
    return _TEMPLATE.format(
        parameters=", ".join(f"a{i}" for i in range(len(is_array))),
        body="\n    ".join(statements(formula)),
        setup="\n    ".join(setup),
        staging="\n        ".join(staging),
        values=", ".join(values),
    )


class _Walk(NamedTuple):
    """The order in which a kernel visits the elements, for operands of certain strides."""

    order: tuple[int, ...] | None
    """The result's axes from outermost to innermost in memory, unless that is their own order."""
    layouts: bytes


def _layout(dims: Sequence[tuple[int, int]]) -> list[int]:
    """The words that `stage` reads, for dims given as size and stride, outermost first."""
    merged: list[tuple[int, int]] = []
    for size, stride in reversed(dims):
        if merged and stride == merged[-1][0] * merged[-1][1]:
            merged[-1] = merged[-1][0] * size, merged[-1][1]
        elif size > 1:
            merged.append((size, stride))
    merged = merged or [(1, 0)]
    return [len(merged), *chain.from_iterable(merged)]


def _plan_walk(shape: tuple[int, ...], operands: Sequence[Array | None]) -> _Walk:
    """Follow the memory of the first full operand, so that a transpose is read in order."""
    strides = [None if a is None else np.broadcast_to(a, shape).strides for a in operands]
    axes = list(range(len(shape)))
    long = [axis for axis in axes if shape[axis] > 1]
    leader = next((s for s in strides if s and all(s[axis] for axis in long)), None)
    if leader:
        for place, axis in zip(long, sorted(long, key=lambda a: -abs(leader[a])), strict=True):
            axes[place] = axis
    # The layouts follow the header's three words, two more, and two for each operand.
    first = 5 + 2 * len(operands)
    starts: list[int] = []
    layouts: list[int] = []
    for steps in strides:
        starts.append(8 * (first + len(layouts)))
        if steps is not None:
            layouts += _layout([(shape[axis], steps[axis]) for axis in axes])
    return _Walk(None if axes == sorted(axes) else tuple(axes), pool.words(*starts, *layouts))


def _with_shortcut(general: Kernel, head: bytes, result: ArrayType, operands: int) -> Kernel:
    """One row-major array and numbers, as in an activation, need less Python to make their job."""
    shape, dtype = result.shape, numpy_dtype(result.dtype)
    strides = tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
    first = 8 * (5 + 2 * operands)
    layouts = pool.words(*[first] * operands, 1, math.prod(shape), dtype.itemsize)
    pack = struct.Struct(f"{len(head)}s2q{operands - 1}d{len(layouts)}s").pack
    allocate = buffers.allocator(shape, dtype)

    def kernel(x: Array, *numbers: float, out: Array = None) -> Array:
        if out is not None or x.strides != strides:
            return general(x, *numbers, out=out)
        y = allocate()
        pool.run(pack(head, id(y), id(x), *numbers, layouts))
        return y

    return kernel


def pointwise(
    formula: Formula, operands: Sequence[ArrayType | None], compute: str, result: ArrayType
) -> Kernel:
    """See `Backend.pointwise`. The result is not empty, and `compute` is float32 or float64."""
    is_array = tuple(operand is not None for operand in operands)
    shape, dtype = result.shape, numpy_dtype(compute)
    head = pool.header(
        compiler.address(render(formula, is_array), "kernel", compute), math.prod(shape), 1
    ) + pool.words(compiler.address(compiler.part("staging"), "stage", compute))
    pack = struct.Struct("q" + "".join("q" if array else "d" for array in is_array)).pack
    arrays = [i for i, array in enumerate(is_array) if array]
    walks: dict[tuple[int, ...], _Walk] = {}
    allocate = buffers.allocator(shape, dtype)

    def kernel(*values: Array, out: Array = None) -> Array:
        arguments = [*values]
        key: tuple[int, ...] = ()
        for i in arrays:
            arguments[i] = id(values[i])
            key += values[i].strides
        try:
            order, layouts = walks[key]
        except KeyError:
            given = [
                value if array else None for value, array in zip(values, is_array, strict=True)
            ]
            if len(walks) >= _MOST_WALKS:
                walks.clear()
            order, layouts = walks[key] = _plan_walk(shape, given)
        if out is not None and (out if order is None else out.transpose(order)).flags.c_contiguous:
            target = out
        elif order is None:
            target = allocate()
        else:
            target = buffers.empty(tuple(shape[axis] for axis in order), dtype)
            target = target.transpose(np.argsort(order))
        pool.run(head + pack(id(target), *arguments) + layouts)
        return target if out is None or out is target else store(target, out)

    foreign = [operand is not None and operand.dtype != compute for operand in operands]
    if result.dtype == compute and not any(foreign):
        return _with_shortcut(kernel, head, result, len(operands)) if arrays == [0] else kernel

    def converting(*values: Array, out: Array = None) -> Array:
        wide = (
            buffers.converted(v, compute) if f else v for v, f in zip(values, foreign, strict=True)
        )
        if result.dtype == compute:
            return kernel(*wide, out=out)
        value = kernel(*wide)
        return (
            buffers.converted(value, result.dtype)
            if out is None
            else silence().run(store, value, out)
        )

    return converting
