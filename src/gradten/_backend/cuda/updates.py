"""The optimisers' kernels. One launch passes over all parameters, through a table of addresses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache

import numpy as np

from gradten._backend.common import HALF_FLOATS, ceil_div
from gradten._backend.cuda import pointwise, reduce
from gradten._backend.cuda.device import Gpu
from gradten._backend.cuda.geometry import THREADS, Launch, flat_launch
from gradten._backend.cuda.render import render
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, entry_point, wrap_template
from gradten._backend.cuda.transfer import send
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.sparse import Coo
from gradten._backend.updates import (
    Updater,
    UpdateRow,
    for_sparse_gradients,
    stored_values,
    writable_sparse,
)
from gradten._formulas.formula import Formula
from gradten._formulas.training.updates import Update

CHUNK = 16 * THREADS
"""The elements that one block takes."""

# The formulas call the functions of pointwise.cuh.
_HEADERS = "pointwise updates"

# The device's record of a deferred index error, as `launch_checked` passes it. A lookup that
# failed has read zeros, so no step may use the gradients before the error has been raised.
_FAULT = ["const i64* fault", "i64 operation"]
_UNLESS_FAULT = "if (fault[0] != 0) return;"


def _render_assignment(target: str, formula: Formula, variables: Sequence[str]) -> Iterator[str]:
    """A block that sets `target` to the formula's value, for `variables` in the array `x`."""
    arguments = ", ".join(f"x[{variables.index(name)}]" for name in formula.inputs)
    yield "  {"
    yield from (f"    {line}" for line in render(formula))
    yield f"    {target} = formula({arguments});"
    yield "  }"


@cache
def count_source(update: Update, dtype: str) -> KernelSource:
    out = ctype(ELEMENTS[dtype].compute)
    columns = 5 + len(update.moments) + (dtype in HALF_FLOATS)
    body = [_UNLESS_FAULT, "typedef double T;"]
    body.append(f"const auto compute = [](const T* x, {out}* out) {{")
    for position, coefficient in enumerate(update.coefficients):
        body += _render_assignment(f"out[{position}]", coefficient, update.scalars)
    sizes = f"{len(update.settings)}, {len(update.coefficients)}, {columns}"
    body += ["};", f"count_step<{sizes}>(compute, table, rows, coefficients, factor, settings);"]
    parameters = ["const Address* table", "i64 rows", f"{out}* coefficients"]
    parameters += ["const float* factor", "const double* settings", *_FAULT]
    return entry_point(f"{update.name} count", _HEADERS, parameters, body, THREADS)


@cache
def update_source(update: Update, dtype: str) -> KernelSource:
    compute = ctype(ELEMENTS[dtype].compute)
    body = [_UNLESS_FAULT, f"typedef {compute} T;", "const auto stages = [](T* x) {"]
    for stage in update.stages:
        body += _render_assignment(
            f"x[{update.variables.index(stage.name)}]", stage, update.variables
        )
    sizes = f"{len(update.moments)}, {len(update.coefficients)}, {CHUNK}"
    body += [
        "};",
        f"update<T, {ctype(dtype)}, {sizes}>(stages, table, rows, coefficients, factor);",
    ]
    parameters = ["const Address* table", "i64 rows", f"const {compute}* coefficients"]
    parameters += ["const float* factor", *_FAULT]
    return entry_point(update.name, _HEADERS, parameters, body, THREADS)


@cache
def squares_source(dtype: str) -> KernelSource:
    compute = ctype(ELEMENTS[dtype].compute)
    call = f"squares<{compute}, {ctype(dtype)}, {CHUNK}, {THREADS}>"
    parameters = f"{compute}* sums, const Address* table, i64 rows"
    return wrap_template("squares", _HEADERS, call, parameters, THREADS)


@lru_cache(maxsize=256)
def _summer(device: Gpu, count: int, dtype: str) -> Kernel:
    return reduce.reduce(device, "sum", ArrayType((count,), dtype), (0,), ArrayType((), dtype))


class CudaUpdates:
    """See `UpdatesBackend`."""

    def __init__(self, device: Gpu) -> None:
        self._device = device

    def writable(self, array: Array, shared: bool) -> Array:
        if isinstance(array, Coo):
            return writable_sparse(array)
        if not shared and array.flags.c_contiguous:
            return array
        with self._device.context:
            return pointwise.copy(self._device, array)

    def send(self, target: Array, numbers: Sequence[float]) -> None:
        with self._device.context:
            send(self._device, target, np.array(numbers, np.float64))

    def _table(self, rows: Iterable[UpdateRow]) -> tuple[Array, Launch]:
        """The table of updates.cuh, for contiguous arrays, and the launch that covers it."""
        words, blocks = [], 0
        for row in rows:
            words += [blocks, row[-1].size, *[array.data.ptr for array in row]]
            blocks += ceil_div(row[-1].size, CHUNK)
        table = self._device.empty((len(words),), "int64")
        send(self._device, table, np.array(words, np.int64))
        return table, Launch(blocks, (THREADS, 1))

    def updater(self, update: Update, dtype: str, often: bool = False) -> Updater:
        device, compute = self._device, ELEMENTS[dtype].compute
        counting, updating = count_source(update, dtype), update_source(update, dtype)

        def kernel(settings: Array, factor: Array | None, rows: Sequence[UpdateRow]) -> None:
            # The table holds only addresses, so this list keeps the gradients' copies alive.
            rows = [(step, pointwise.contiguous(device, g), *rest) for step, g, *rest in rows]
            table, launch = self._table(rows)
            coefficients = device.empty((len(rows), len(update.coefficients)), compute)
            arguments = table, len(rows), coefficients, factor
            device.launch_checked("step", counting, flat_launch(len(rows)), *arguments, settings)
            device.launch_checked("step", updating, launch, *arguments)

        return device.pin(kernel)

    def sparse_updater(self, update: Update, dtype: str) -> Updater:
        kernel = for_sparse_gradients(self._device.cupy, update, self.updater(update, dtype))
        return self._device.pin(kernel)

    def sum_of_squares(self, arrays: Sequence[Array], dtype: str) -> Array:
        device, compute = self._device, ELEMENTS[dtype].compute
        with device.context:
            rows = [(pointwise.contiguous(device, stored_values(array)),) for array in arrays]
            table, launch = self._table(rows)
            sums = device.empty((launch.blocks,), compute)
            device.bind(squares_source(dtype), launch)((sums, table, len(rows)))
            return _summer(device, launch.blocks, compute)(sums)
