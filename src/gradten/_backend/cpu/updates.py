"""The optimisers' kernels: one compiled pass over the parameters, or NumPy if all are small."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np

from gradten._backend.common import HALF_FLOATS, compute_dtype, numpy_dtype
from gradten._backend.cpu import buffers, numpy_pointwise
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType
from gradten._backend.sparse import Coo
from gradten._backend.updates import (
    Updater,
    UpdateRow,
    for_sparse_gradients,
    stored_values,
    writable_sparse,
)
from gradten._formulas.expr import Call, Constant, Expr, Input
from gradten._formulas.training.updates import Update

# BLAS adds a dot product's terms in a row, so a long one is taken in pieces.
_DOT_PIECE = 1 << 16
# BLAS would share over 10,000 terms of float64 out, and round by the number of its threads.
_DOUBLE_DOT_PIECE = 1 << 13

# The most parameters that one job updates. Each task has to search them for its elements.
_MOST_ROWS = 64
_size_of = operator.attrgetter("size")

_ON_NUMBERS = {
    "negative": "(-{})",
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "power": "math.pow({}, {})",
    "sqrt": "math.sqrt({})",
    "less": "({} < {})",
    "equal": "({} == {})",
    "logical_not": "(not {})",
    "where": "({1} if {0} else {2})",
}

_UpdateFunction = Callable[[Sequence[Array], Sequence[float]], None]
"""Updates a parameter, given the arrays and coefficients in the order of `Update.variables`.

A compiled function also takes the arrays of several parameters, one parameter after another.
"""

_TEMPLATE = """\
{imports}
class UpdateJob(Job):
    '''An item is an element. The parameters' elements are numbered one after another.'''

    arrays: int
    '''The address of the handles of row-major arrays, {width} for each parameter.'''
    {fields}

{stages}

def kernel(job: UpdateJob, start: int, stop: int) -> None:
    {setup}
    row, first = job.arrays, 0
    while first < stop:
        size = 1
        for dim in range(rank_of(load_int(row, 0))):
            size *= size_of(load_int(row, 0), -1 - dim)
        {bases}
        end = min(size, stop - first)
        for i in range(max(0, start - first), end, LANES):
            at, count = i * ITEMSIZE, min(LANES, end - i)
            {body}
        row, first = row + 8 * {width}, first + size
"""


class CpuUpdates:
    """See `UpdatesBackend`."""

    def __init__(self, is_large: Callable[[tuple[int, ...]], bool]) -> None:
        self._is_large = is_large

    def writable(self, array: Array, shared: bool) -> Array:
        if isinstance(array, Coo):
            return writable_sparse(array)
        return array.copy() if shared or not array.flags.c_contiguous else array

    def send(self, target: Array, numbers: Sequence[float]) -> None:
        target[:] = numbers

    def updater(self, update: Update, dtype: str, often: bool = False) -> Updater:
        compute, half, is_large = compute_dtype(dtype), dtype in HALF_FLOATS, self._is_large
        from_scalars = _compile_coefficients(update)
        with_numpy = _numpy_update(update, compute)
        # The NumPy kernels skip converting a number if it is the same object as last time. So equal
        # coefficients are replaced by the earlier tuple.
        canonical = lru_cache(1)(lambda coefficients: coefficients)
        most_waiting = _MOST_ROWS * (2 + len(update.moments) + half)

        def kernel(settings: Array, factor: Array | None, rows: Sequence[UpdateRow]) -> None:
            gain = 1.0 if factor is None else factor.item()
            if gain < 0:
                return
            # Both ways give the same bits. The compiled one is quicker, once Numba is loaded.
            compiles = often or is_large((max([row[2].size for row in rows]),))
            joint = (_half_update if half else _numba_update)(update, dtype) if compiles else None
            numbers, last = settings.tolist(), -1
            coefficients: tuple[float, ...] = ()
            waiting: list[Array] = []
            for count, gradient, p, *state in rows:
                count[()] = step = count.item() + 1
                if joint and waiting and (step != last or len(waiting) >= most_waiting):
                    joint(waiting, coefficients)
                    waiting = []
                if step != last:
                    last, scalars = step, (*numbers, step, gain)
                    coefficients = from_scalars(scalars)
                    coefficients = coefficients if compiles else canonical(coefficients)
                if joint and gradient.dtype == p.dtype:
                    if not gradient.flags.c_contiguous:
                        # The job is run at once, so that the copies do not pile up.
                        gradient, last = buffers.copy(gradient, dtype), -1
                    waiting += (state.pop(), gradient, *state, p) if half else (p, gradient, *state)
                    continue
                run = _numba_update(update, compute) if compiles else with_numpy
                if not half:
                    gradient = buffers.row_major(gradient, compute) if compiles else gradient
                    run((p, gradient, *state), coefficients)
                else:
                    master = state.pop()
                    silence().run(_refresh_master, master, p)
                    run((master, buffers.row_major(gradient, compute), *state), coefficients)
                    silence().run(np.copyto, p, master, "unsafe")
            if joint and waiting:
                joint(waiting, coefficients)

        return kernel

    def sparse_updater(self, update: Update, dtype: str) -> Updater:
        return for_sparse_gradients(np, update, self.updater(update, dtype))

    def sum_of_squares(self, arrays: Sequence[Array], dtype: str) -> Array:
        wide = numpy_dtype(compute_dtype(dtype))
        length = _DOUBLE_DOT_PIECE if wide.itemsize > 4 else _DOT_PIECE

        def total() -> Array:
            sums = []
            for array in arrays:
                flat = stored_values(array).ravel("K")
                for start in range(0, flat.size, length):
                    piece = flat[start : start + length].astype(wide, copy=False)
                    sums.append(float(piece.dot(piece)))
            return np.array(sum(sums), wide)

        return silence().run(total)


def _refresh_master(master: Array, p: Array) -> None:
    """Copy into `master` the elements of `p` that other code has changed since the last step."""
    np.copyto(master, p, "unsafe", master.astype(p.dtype).view(np.uint16) != p.view(np.uint16))


@cache
def _compile_coefficients(update: Update) -> Callable[[Sequence[float]], tuple[float, ...]]:
    """The update's coefficients as plain Python, which is ten times as fast as NumPy on numbers."""

    def text(node: Expr) -> str:
        if isinstance(node, Input):
            return f"numbers[{update.scalars.index(node.name)}]"
        if isinstance(node, Constant):
            return repr(node.value)
        assert isinstance(node, Call)
        return _ON_NUMBERS[node.function].format(*map(text, node.arguments))

    items = "".join(f"{text(each.body)}, " for each in update.coefficients)
    source = f"lambda numbers: ({items})"
    function: Callable[[Sequence[float]], tuple[float, ...]] = eval(source, {"math": math})
    return function


@cache
def _numpy_update(update: Update, dtype: str) -> _UpdateFunction:
    # Any shape will do, since a kernel depends only on which operands have the result's shape.
    vector, arrays, stages = ArrayType((2,), dtype), 2 + len(update.moments), []
    for stage in update.stages:
        reads = [update.variables.index(name) for name in stage.inputs]
        types = [vector if index < arrays else None for index in reads]
        kernel = numpy_pointwise.pointwise(stage, types, dtype, vector)
        target, in_place = update.variables.index(stage.name), stage.name != "g"
        stages.append((kernel, operator.itemgetter(*reads), target, in_place))

    def run(elements: Sequence[Array], coefficients: Sequence[float]) -> None:
        values = [*(elements if elements[0].ndim else [x[None] for x in elements]), *coefficients]
        for kernel, read, target, in_place in stages:
            values[target] = kernel(*read(values), values[target] if in_place else None)

    return run


def render(update: Update, half: bool = False) -> str:
    """The source of the compiled pass. Its job has a field for each coefficient.

    If `half`, the first array is the master copy, and the 16-bit parameter follows the moments.
    """
    from gradten._backend.cpu.numba_pointwise import IMPORTS, render_function

    index = update.variables.index
    arrays = range(2 + len(update.moments))
    numbers = range(len(arrays), len(update.variables))
    fields = [f"x{i}: float" for i in numbers]
    bases = [f"base{i} = data_of(load_int(row, {i}))" for i in arrays]
    setup = [f"x{i} = repeat(job.x{i})" for i in numbers]
    stages, body = [], [f"x{i} = load(base{i} + at, count)" for i in arrays]
    if half:
        bases.append(f"parameter = data_of(load_int(row, {len(arrays)}))")
        body[1] = "x1 = load_stored(base1 + 2 * i, count)"
        body.append("x0 = refresh_master(x0, load_stored(parameter + 2 * i, count))")
    for n, stage in enumerate(update.stages):
        stages.append(render_function(stage, f"stage{n}"))
        reads = ", ".join(f"x{index(name)}" for name in stage.inputs)
        body.append(f"x{index(stage.name)} = stage{n}({reads})")
    body += [f"store(base{i} + at, x{i}, count)" for i in arrays if i != index("g")]
    if half:
        body.append("store_stored(parameter + 2 * i, x0, count)")
    return _TEMPLATE.format(
        imports=IMPORTS + ("from .stored import *\n" if half else ""),
        fields="\n    ".join(fields),
        stages="\n\n".join(stages),
        setup="\n    ".join(setup),
        width=len(bases),
        bases="\n        ".join(bases),
        body="\n            ".join(body),
    )


@lru_cache(maxsize=256)
def _numba_update(update: Update, dtype: str) -> _UpdateFunction:
    from gradten._backend.cpu import compiler, pool

    kernel = compiler.load_source(render(update, dtype in HALF_FLOATS), dtype).kernel
    launch = pool.launcher(kernel, grain=pool.grain(1))
    width = 2 + len(update.moments) + (dtype in HALF_FLOATS)

    def run(elements: Sequence[Array], coefficients: Sequence[float]) -> None:
        # The items of a tuple are the handles of its arrays.
        arrays = tuple(elements)
        launch(sum(map(_size_of, arrays[::width])), id(arrays) + tuple.__basicsize__, *coefficients)

    return run


@lru_cache(maxsize=256)
def _half_update(update: Update, dtype: str) -> _UpdateFunction | None:
    """The compiled pass that also converts, if the processor can convert `dtype`."""
    from gradten._backend.cpu import compiler

    return _numba_update(update, dtype) if compiler.stored_dtype(dtype) == dtype else None
