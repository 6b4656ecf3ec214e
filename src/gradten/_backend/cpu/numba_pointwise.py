"""Generating and launching a kernel for each pointwise formula.

A kernel sees each operand as a flat sequence of elements, which `kernels/staging.py` supplies a
block at a time. So one compilation serves every shape and all strides. The generated source holds
only names that are made here, and never a name that a user chose.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.numpy_pointwise import store
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import retain
from gradten._formulas.expr import Call, Constant, Expr, Input, is_truth, walk
from gradten._formulas.formula import Formula

# The source of each primitive, in terms of `kernels/lanes.py` and `kernels/elementary.py`. A
# formula with a primitive that is not here, such as `power`, stays on NumPy.
_PRIMITIVES = {
    "negative": "-{}",
    "absolute": "{}.intrinsic('fabs')",
    **{name: f"{{}}.intrinsic('{name}')" for name in ("sqrt", "floor", "ceil", "rint", "trunc")},
    **{name: name + "({})" for name in ("exp", "expm1", "log", "log1p")},
    **{name: name + "({})" for name in ("sin", "cos", "tanh", "erf")},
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

# Slices of one shape can have ever new strides, so a kernel remembers only so many traversals.
_MOST_TRAVERSALS = 64

IMPORTS = """\
from .elementary import *
from .lanes import *
from .memory import *
from .records import *
"""
"""The start of every generated module."""

_TEMPLATE = """\
{imports}
BLOCK = SCRATCH_BYTES // ITEMSIZE

class FormulaJob(Job):
    stage: int
    result: Array
    {fields}

{element}

def kernel(job: FormulaJob, start: int, stop: int) -> None:
    stage, out = job.stage, data_of(job.result)
    {setup}
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        {staging}
        for i in range(0, count, LANES):
            store(out + (first + i) * ITEMSIZE, element({values}), count - i)
"""


def supports(formula: Formula) -> bool:
    """Whether the formula gives a number, from primitives that have a vector form."""
    calls = [node for node in walk(formula.body) if isinstance(node, Call)]
    return not is_truth(formula.body) and all(call.function in _PRIMITIVES for call in calls)


def _source_of(node: Call) -> tuple[str, tuple[Expr, ...]]:
    """A template that computes `node`, and its arguments. LLVM drops what a shortcut skips."""
    match node:
        case Call("add", (Constant(0.5), Call("multiply", (Constant(0.5), Call("erf", inner))))):
            return "erf_step({})", inner
    return _PRIMITIVES[node.function], node.arguments


def render_function(formula: Formula, name: str) -> str:
    """The source of a `lanes_function` that computes the formula."""
    names: dict[Expr, str] = {Input(each): f"a{i}" for i, each in enumerate(formula.inputs)}
    lines = [f"@lanes_function\ndef {name}({', '.join(names.values())}):"]
    for node in walk(formula.body):
        if isinstance(node, Constant):
            names[node] = f"a0.like(float('{float(node.value)}'))"
        elif isinstance(node, Call):
            names[node] = f"t{len(lines)}"
            template, arguments = _source_of(node)
            lines.append(f"{names[node]} = {template.format(*(names[a] for a in arguments))}")
    return "\n    ".join([*lines, f"return {names[formula.body]}"])


@lru_cache(maxsize=1024)
def render(formula: Formula, is_array: tuple[bool, ...]) -> str:
    """The kernel's source, for operands that are arrays or numbers.

    Its job has a field for each operand, and after those the layout of each array.
    """
    fields, layouts, setup, staging, values = [], [], [], [], []
    for i, array in enumerate(is_array):
        if array:
            fields.append(f"a{i}: Array")
            layouts.append(f"layout{i}: Array")
            setup.append(f"base{i}, buffer{i} = data_of(job.a{i}), scratch()")
            setup.append(f"sizes{i}, rank{i} = data_of(job.layout{i}), size_of(job.layout{i}, -1)")
            arguments = f"base{i}, sizes{i}, rank{i}, first, count, buffer{i}"
            staging.append(f"a{i} = call_address(stage, {arguments})")
            values.append(f"load(a{i} + i * ITEMSIZE, count - i)")
        else:
            fields.append(f"a{i}: float")
            setup.append(f"a{i} = repeat(job.a{i})")
            values.append(f"a{i}")
    return _TEMPLATE.format(
        imports=IMPORTS,
        fields="\n    ".join(fields + layouts),
        element=render_function(formula, "element"),
        setup="\n    ".join(setup),
        staging="\n        ".join(staging),
        values=", ".join(values),
    )


class _Traversal(NamedTuple):
    """The order in which a kernel visits the elements, for operands of certain strides."""

    order: tuple[int, ...] | None
    """The result's axes from outermost to innermost in memory, or `None` for row-major order."""
    layouts: list[Array]


def _layout(dims: Sequence[tuple[int, int]]) -> Array:
    """The sizes and strides `[2, rank]` for `stage`, from pairs with the outermost first."""
    merged: list[tuple[int, int]] = []
    for size, stride in reversed(dims):
        if merged and stride == merged[-1][0] * merged[-1][1]:
            merged[-1] = merged[-1][0] * size, merged[-1][1]
        elif size > 1:
            merged.append((size, stride))
    return np.array(merged or [(1, 0)], np.int64).T.copy()


def _plan_traversal(shape: tuple[int, ...], arrays: Sequence[Array]) -> _Traversal:
    """Follow the memory of the first array that is not broadcast, to read a transpose in order."""
    strides = [np.broadcast_to(array, shape).strides for array in arrays]
    axes = list(range(len(shape)))
    long = [axis for axis in axes if shape[axis] > 1]
    leader = next((s for s in strides if all(s[axis] for axis in long)), None)
    if leader:
        for place, axis in zip(long, sorted(long, key=lambda a: -abs(leader[a])), strict=True):
            axes[place] = axis
    layouts = [_layout([(shape[axis], steps[axis]) for axis in axes]) for steps in strides]
    return _Traversal(None if axes == sorted(axes) else tuple(axes), layouts)


def _with_shortcut(general: Kernel, run: Callable[..., None], result: ArrayType) -> Kernel:
    """A kernel that runs less Python for one row-major array and numbers, as in an activation."""
    shape, dtype = result.shape, numpy_dtype(result.dtype)
    strides = tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
    layout = retain(_layout([(math.prod(shape), dtype.itemsize)]))
    allocate = buffers.allocator(shape, dtype)

    def kernel(x: Array, *numbers: float, out: Array = None) -> Array:
        if out is not None or x.strides != strides:
            return general(x, *numbers, out=out)
        y = allocate()
        run(y, x, *numbers, layout)
        return y

    return kernel


def pointwise(
    formula: Formula, operands: Sequence[ArrayType | None], compute: str, result: ArrayType
) -> Kernel:
    """See `Backend.pointwise`. The result is not empty, and `compute` is float32 or float64."""
    is_array = tuple(operand is not None for operand in operands)
    shape, dtype = result.shape, numpy_dtype(compute)
    run = pool.launcher(
        compiler.load_source(render(formula, is_array), compute).kernel,
        items=math.prod(shape),
        grain=pool.grain(1),
        stage=compiler.address(compiler.load_module("staging", compute).stage),
    )
    arrays = [i for i, array in enumerate(is_array) if array]
    traversals: dict[tuple[int, ...], _Traversal] = {}
    allocate = buffers.allocator(shape, dtype)

    def kernel(*values: Array, out: Array = None) -> Array:
        key: tuple[int, ...] = ()
        for i in arrays:
            key += values[i].strides
        try:
            order, layouts = traversals[key]
        except KeyError:
            if len(traversals) >= _MOST_TRAVERSALS:
                traversals.clear()
            order, layouts = traversals[key] = _plan_traversal(shape, [values[i] for i in arrays])
        if out is not None and (out if order is None else out.transpose(order)).flags.c_contiguous:
            target = out
        elif order is None:
            target = allocate()
        else:
            target = buffers.empty(tuple(shape[axis] for axis in order), dtype)
            target = target.transpose(np.argsort(order))
        run(target, *values, *layouts)
        return target if out is None or out is target else store(target, out)

    differs = [operand is not None and operand.dtype != compute for operand in operands]
    if result.dtype == compute and not any(differs):
        return _with_shortcut(kernel, run, result) if arrays == [0] else kernel

    def with_conversions(*values: Array, out: Array = None) -> Array:
        wide = (buffers.copy(v, compute) if f else v for v, f in zip(values, differs, strict=True))
        if result.dtype == compute:
            return kernel(*wide, out=out)
        value = kernel(*wide)
        return (
            buffers.copy(value, result.dtype) if out is None else silence().run(store, value, out)
        )

    return with_conversions
