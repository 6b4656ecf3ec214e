"""Generating and launching a kernel for each pointwise formula.

Only the loop over one tile is compiled for a formula, and `traversal.py` supplies the tiles. So one
compilation serves every shape and all strides. The generated source holds only names that are made
here, and never a name that a user chose.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from gradten._backend.common import FLOATS, numpy_dtype
from gradten._backend.cpu import buffers, compiler, traversal
from gradten._backend.cpu.numpy_pointwise import store
from gradten._backend.cpu.quiet import silence
from gradten._backend.cpu.traversal import ArrayLayout, Tiling
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.expr import Call, Constant, Expr, Input, absolute, exp, number, walk
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise.activations import GELU_CUBIC, GELU_LINEAR, gelu_exponent

# The source of each primitive, in terms of the modules that the templates below import.
_SELECTIONS = {
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{}.equals({})",
    "logical_and": "{} & {}",
    "logical_or": "{} | {}",
    "logical_not": "~{}",
    "where": "{}.select({}, {})",
}
_ARITHMETIC = {"negative": "-{}", "add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}"}
_UNARY = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("erf", "erfc", "erfinv", "gammaln", "digamma"),
)
_BINARY = ("maximum", "minimum", "power", "arctan2", "fmod", "remainder", "floor_divide")

_ON_FLOATS = {
    **_SELECTIONS,
    **_ARITHMETIC,
    "divide": "{} / {}",
    "absolute": "abs({})",
    **{name: f"{{}}.intrinsic('{name}')" for name in ("sqrt", "floor", "ceil", "rint", "trunc")},
    **{name: name + "({})" for name in _UNARY},
    **{name: name + "({}, {})" for name in _BINARY},
}
# Integer division and powers stay on NumPy, since processors have no vector form of them.
_ON_INTEGERS = {
    **_SELECTIONS,
    **_ARITHMETIC,
    "absolute": "abs({})",
    "maximum": "({0} < {1}).select({1}, {0})",
    "minimum": "({0} < {1}).select({0}, {1})",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "bitwise_xor": "{} ^ {}",
}

# Slices of one shape can have ever new strides, so a kernel remembers only so many traversals.
_MOST_TRAVERSALS = 64
# Up to so many elements, choosing the tiles would take a good part of the kernel's own time.
_LONGEST_RUN = 1 << 18

IMPORTS = """\
from .elementary import *
from .lanes import *
from .memory import *
from .powers import *
from .records import *
from .special import *
from .trigonometry import *
"""
"""The start of every generated module."""

_TEMPLATE = """\
{imports}from .formula_loops import formula_loop

{element}

emit = formula_loop(element, {operands!r}, {compute!r}, {result!r})

def loop(table, fields, rows, columns, streams) -> None:
    emit(table, fields, rows, columns, streams)
"""


def _primitives(compute: str) -> dict[str, str]:
    return _ON_FLOATS if compute in FLOATS else _SELECTIONS if compute == "bool" else _ON_INTEGERS


@lru_cache(maxsize=1024)
def supports(formula: Formula, compute: str = "float32") -> bool:
    """Whether all the formula's primitives have a vector form in the dtype `compute`."""
    primitives = _primitives(compute)
    calls = [node for node in walk(formula.body) if isinstance(node, Call)]
    is_known = all(call.function in primitives for call in calls)
    return is_known and len(formula.inputs) < traversal.MOST_ARRAYS


def _source_of(node: Call, compute: str) -> tuple[str, tuple[Expr, ...]]:
    """A template that computes `node`, and its arguments. LLVM drops what a shortcut skips."""
    match node:
        case Call("add", (Constant(0.5), Call("multiply", (Constant(0.5), Call("erf", inner))))):
            return "erf_step({})", inner
        case Call("divide", (x, Call("subtract", (Constant(1), same)))) if same == x:
            return "odds({})", (x,)
        case Call("divide", (x, Call("multiply", (p, rest)))) if rest == 1 - p:
            return "over_variance({}, {})", (x, p)
        case Call("divide", (x, divisor)) if divisor == 1 + exp(-x):
            return "silu({})", (x,)
        case Call("divide", (x, divisor)) if divisor == 1 + absolute(x):
            return "softsign({})", (x,)
        case Call("divide", (x, divisor)) if divisor == 1 + exp(gelu_exponent(x)):
            return "gated_cubic({}, {}, {})", (x, GELU_LINEAR, GELU_CUBIC)
    return _primitives(compute)[node.function], node.arguments


def _render_element(formula: Formula, name: str, compute: str) -> str:
    names: dict[Expr, str] = {Input(each): f"a{i}" for i, each in enumerate(formula.inputs)}
    lines, body = [f"def {name}({', '.join(names.values())}):"], number(formula.body)
    for node in walk(body):
        if isinstance(node, Constant):
            value = f"float('{float(node.value)}')" if compute in FLOATS else int(node.value)
            names[node] = f"a0.like({value})"
        elif isinstance(node, Call):
            names[node] = f"t{len(lines)}"
            template, arguments = _source_of(node, compute)
            lines.append(f"{names[node]} = {template.format(*(names[a] for a in arguments))}")
    return "\n    ".join([*lines, f"return {names[body]}"])


def render_function(formula: Formula, name: str) -> str:
    """The source of a `lanes_function` that computes the formula."""
    return "@lanes_function\n" + _render_element(formula, name, "float32")


@lru_cache(maxsize=1024)
def render(formula: Formula, operands: tuple[str | None, ...], compute: str, result: str) -> str:
    """The source of the loop. An operand is an array's dtype, or `None` for a number."""
    compute = "uint8" if compute == "bool" else compute
    element = _render_element(formula, "element", compute)
    return _TEMPLATE.format(
        imports=IMPORTS, element=element, operands=operands, compute=compute, result=result
    )


class _Traversal(NamedTuple):
    """How a kernel visits operands of certain strides."""

    tiling: Tiling
    allocate: Callable[[], Array] | None
    """What makes the result, or `None` if the loop writes to the caller's `out`."""


def _plan_traversal(result: ArrayType, values: Sequence[Array], out: Array) -> _Traversal:
    """A new result lies in memory as the first array that is not broadcast."""
    shape, dtype = result.shape, numpy_dtype(result.dtype)
    size = math.prod(shape)
    if size <= _LONGEST_RUN and (itemsizes := _row_major_itemsizes(shape, values, out)):
        tiling = traversal.plan_run(size, (dtype.itemsize, *itemsizes))
        return _Traversal(tiling, buffers.allocator(shape, dtype) if out is None else None)
    layouts = [
        ArrayLayout(1 + i, x.itemsize, _stretched_strides(x, len(shape)))
        for i, x in enumerate(values)
        if isinstance(x, np.ndarray)
    ]
    if out is not None:
        target = ArrayLayout(0, dtype.itemsize, out.strides)
        if traversal.has_distinct_elements(shape, target):
            return _Traversal(traversal.plan_tiles(shape, [target, *layouts]), None)
    long = [axis for axis, size in enumerate(shape) if size > 1]
    leader = next((x.strides for x in layouts if all(x.strides[axis] for axis in long)), None)
    strides = buffers.dense_strides(shape, dtype.itemsize, leader)
    tiling = traversal.plan_tiles(shape, [ArrayLayout(0, dtype.itemsize, strides), *layouts])
    return _Traversal(tiling, buffers.allocator(shape, dtype, strides))


def _row_major_itemsizes(
    shape: tuple[int, ...], values: Sequence[Array], out: Array
) -> list[int] | None:
    """The size of each operand's elements, or 0 for a number, if all arrays are laid out alike."""
    for x in (*values, out):
        if x is not None and not (x.flags.c_contiguous and x.shape == shape):
            return None
    return [0 if x is None else x.itemsize for x in values]


def _stretched_strides(x: Array, rank: int) -> tuple[int, ...]:
    own = [stride if size > 1 else 0 for size, stride in zip(x.shape, x.strides, strict=True)]
    return (0,) * (rank - len(own)) + tuple(own)


@cache
def _kernel_maker(is_array: tuple[bool, ...], is_float: bool) -> Callable[..., Kernel]:
    """Write the kernel as source, since loops over the operands would slow down every call."""
    names = [f"a{i}" for i in range(len(is_array))]
    pairs = list(zip(names, is_array, strict=True))
    key = "".join(f"{name}.strides, " for name, array in pairs if array)
    operands = ", ".join(name if array or is_float else f"int({name})" for name, array in pairs)
    source = f"""\
def make(known, plan, run, store):
    def kernel({", ".join(names)}, out=None):
        key = {key}out is None or out.strides
        (items, grain, walk), allocate = known.get(key) or plan(key, out, {", ".join(names)})
        target = out if allocate is None else allocate()
        run(items, grain, walk, target, {operands})
        return target if out is None or out is target else store(target, out)
    return kernel
"""
    scope: dict[str, Callable[..., Kernel]] = {}
    exec(compile(source, "<gradten pointwise kernel>", "exec"), scope)
    return scope["make"]


@lru_cache(maxsize=1024)
def _loop_launcher(
    source: str, operands: tuple[str | None, ...], compute: str
) -> tuple[Callable[..., Kernel], Callable[..., None]]:
    """The parts of a kernel that serve all shapes: its `_kernel_maker`, and its launcher."""
    is_float = compute in FLOATS
    loop = compiler.load_source(source, compute if is_float else "float32").loop
    fields = [Array if dtype else float if is_float else int for dtype in operands]
    make = _kernel_maker(tuple(map(bool, operands)), is_float)
    return make, traversal.launcher(fields, compiler.address(loop))


def _launch(
    source: str, operands: tuple[str | None, ...], compute: str, result: ArrayType
) -> Kernel:
    known: dict[object, _Traversal] = {}

    def plan(key: object, out: Array, *values: Array) -> _Traversal:
        if len(known) >= _MOST_TRAVERSALS:
            known.clear()
        arrays = [value if dtype else None for value, dtype in zip(values, operands, strict=True)]
        found = known[key] = _plan_traversal(result, arrays, out)
        return found

    make, run = _loop_launcher(source, operands, compute)
    return make(known, plan, run, store)


def pointwise(
    formula: Formula, operands: Sequence[ArrayType | None], compute: str, result: ArrayType
) -> Kernel:
    """See `Backend.pointwise`. The result is not empty, and `compute` is not a 16-bit float."""
    return _from_source(partial(render, formula), operands, compute, result)


def _from_source(
    source: Callable[[tuple[str | None, ...], str, str], str],
    operands: Sequence[ArrayType | None],
    compute: str,
    result: ArrayType,
) -> Kernel:
    """The kernel whose loop is `source(operands' dtypes, compute, result's dtype)`."""
    dtypes = tuple([operand and operand.dtype for operand in operands])
    converts = compiler.stored_dtype("float16") == "float16" and compute != "float64"
    if converts or "float16" not in (*dtypes, result.dtype):
        return _launch(source(dtypes, compute, result.dtype), dtypes, compute, result)
    # The processor has no instruction for these conversions, so NumPy does them.
    wide = result._replace(dtype=compute) if result.dtype == "float16" else result
    given = tuple([compute if dtype == "float16" else dtype for dtype in dtypes])
    kernel = _launch(source(given, compute, wide.dtype), given, compute, wide)

    def with_conversions(*values: Array, out: Array = None) -> Array:
        pairs = zip(values, dtypes, strict=False)
        out = values[-1] if len(values) > len(dtypes) else out
        value = kernel(*[buffers.copy(x, compute) if d == "float16" else x for x, d in pairs])
        if out is None:
            return value if wide is result else buffers.copy(value, result.dtype)
        return silence().run(store, value, out)

    return with_conversions


def special(
    element: str, operands: Sequence[ArrayType | None], compute: str, result: ArrayType
) -> Kernel:
    """`pointwise`, for the source of a function of `kernels/special.py` or `kernels/series.py`."""

    def source(dtypes: tuple[str | None, ...], compute: str, result: str) -> str:
        return _TEMPLATE.format(
            imports=IMPORTS + "from .series import *\n",
            element=f"element = {element}",
            operands=dtypes,
            compute=compute,
            result=result,
        )

    return _from_source(source, operands, compute, result)
