"""Evenly spaced numbers and grids of them, such as `arange`, `linspace` and `meshgrid`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from gradten._backend import retention
from gradten._backend.protocol import Array
from gradten._core.arguments import as_float, freeze, number
from gradten._core.batching import composed
from gradten._core.boundary import public
from gradten._core.checks import SeveralResults, members_of
from gradten._core.dispatch import Derivative, Op, Plan, apply, check, operation
from gradten._core.storage import Meta, pin_device
from gradten._core.type_aliases import DeviceLike, NewTensor, Tensor
from gradten._formulas.expr import Expr, equal, power, where
from gradten._formulas.formula import formula
from gradten._ops.create.primitives import FORMULA_FROM, of_positions, upload_array
from gradten._ops.recipes import pure
from gradten._ops.reduce.primitives import sum_to
from gradten._ops.shape.primitives import stretch, to_shape
from gradten._rules.common.table import Rule
from gradten._rules.create import ranges as rules
from gradten._spec.dtypes import DType

__all__ = ["arange", "linspace", "logspace", "meshgrid", "tril_indices", "triu_indices"]


def _spaced(i: Expr, start: Expr, end: Expr, step: Expr, last: Expr) -> Expr:
    return where(equal(i, last), end, i * step + start)


_STEPS = formula("arange", lambda i, first, step: i * step + first)
_SPACED = formula("linspace", _spaced)
_POWERS = formula(
    "logspace",
    lambda i, start, end, step, last, base: power(base, _spaced(i, start, end, step, last)),
)


def _is_long(result: Meta) -> bool:
    # A formula would round twice on its way to 16 bits.
    return result.size >= FORMULA_FROM and result.dtype.itemsize > 2 and not result.dtype.is_complex


@operation(rules.arange)
def _ARANGE(result: Meta, start: float, end: float | None, step: float, *_: object) -> Plan:
    first = 0 if end is None else start
    if result.dtype.is_floating_point:
        first, step = as_float(first), as_float(step)
    elif result.size < 2:
        # The rule has checked only the values in the result, so an unused one may overflow.
        first, step = first * result.size, 0
    wide = np.result_type(np.int64, first, step)
    if _is_long(result) and wide.name in ("int64", "float64"):
        return Plan(
            of_positions(_STEPS, result.backend, result.array_type, wide.name, first + 0, step)
        )

    def kernel() -> Array:
        values = np.arange(result.size, dtype=wide)
        if step != 1:
            values *= step
        if first or step < 0:  # The sum turns -0 into 0.
            values += first
        return upload_array(result, values)

    return Plan(kernel)


@pure
def arange(
    start: float,
    end: float | None = None,
    step: float = 1,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """The numbers of `range(start, end, step)`, floats too, along one dim called `name`.

    >>> gt.arange(3, name="seq").tolist()
    [0, 1, 2]
    """
    bounds = (number(start), number(end), number(step))
    return apply(_ARANGE, (), (*bounds, freeze(name), dtype, pin_device(device), requires_grad))


@operation(rules.linspace)
def _LINSPACE(result: Meta, start: float, end: float, steps: int, *_: object) -> Plan:
    backend, dtype = result.backend, result.array_type.dtype
    ends = float(start), float(end)
    if _is_long(result) and 0 < abs(step := (ends[1] - ends[0]) / (steps - 1)) < math.inf:
        return Plan(
            of_positions(
                _SPACED, result.backend, result.array_type, "float64", *ends, step, steps - 1
            )
        )
    return Plan(lambda: backend.astype(backend.from_host(np.linspace(*ends, steps)), dtype))


@pure
def linspace(
    start: float,
    end: float,
    steps: int,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """`steps` evenly spaced floats from `start` to `end`, both included, along a dim `name`.

    >>> gt.linspace(0, 1, 3).tolist()
    [0.0, 0.5, 1.0]
    """
    bounds = (number(start), number(end), freeze(steps))
    return apply(_LINSPACE, (), (*bounds, freeze(name), dtype, pin_device(device), requires_grad))


_MESHGRID = SeveralResults(rules.meshgrid)


@operation(Rule("meshgrid", lambda x, axis, result: x.shaped(result.shape)))
def _GRID(result: Meta, x: Meta, axis: int, _: Meta) -> Plan:
    """The vector `x` along `axis`, stretched over the other axes."""
    column = (x.size, *(1,) * (len(result.shape) - 1 - axis))
    to_column = x.backend.reshaper(column)
    spread = x.backend.broadcaster(x.array_type._replace(shape=column), result.shape)
    return Plan(
        lambda data: spread(to_column(data)),
        Derivative(lambda gradient: to_shape(sum_to(gradient, column), x.shape)),
        view=True,
        batch=composed(lambda line: stretch(to_shape(line, column), result.shape)),
    )


@public
def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: str = "ij") -> tuple[Tensor, ...]:
    """Each vector, stretched over the grid that all span. "xy" swaps the first two dims.

    >>> rows, columns = gt.meshgrid(gt.arange(2, name="row"), gt.arange(3, name="column"))
    >>> rows.names, columns.tolist()
    (('row', 'column'), [[0, 1, 2], [0, 1, 2]])
    """
    listed = len(tensors) == 1 and isinstance(tensors[0], list | tuple)
    items, key = members_of(tensors[0] if listed else tensors)
    results = check(_MESHGRID, (), key, freeze(indexing))
    axes = list(range(len(items)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids: list[Tensor] = []
    for index, x in enumerate(items):
        grids.append(apply(_GRID, (x,), (axes[index], results[index])))
    return tuple(grids)


@operation(rules.logspace)
def _LOGSPACE(result: Meta, start: float, end: float, steps: int, base: float, *_: object) -> Plan:
    ends = float(start), float(end)
    if _is_long(result) and 0 < abs(step := (ends[1] - ends[0]) / (steps - 1)) < math.inf:
        return Plan(
            of_positions(
                _POWERS,
                result.backend,
                result.array_type,
                "float64",
                *ends,
                step,
                steps - 1,
                float(base),
            )
        )

    def kernel() -> Array:
        with np.errstate(all="ignore"):
            powers = np.logspace(*ends, steps, base=float(base))
        return result.backend.astype(result.backend.from_host(powers), result.array_type.dtype)

    return Plan(kernel)


@pure
def logspace(
    start: float,
    end: float,
    steps: int,
    base: float = 10.0,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """`base` to the powers `linspace(start, end, steps)`.

    >>> gt.logspace(0, 2, 3).tolist()
    [1.0, 10.0, 100.0]
    """
    bounds = (number(start), number(end), freeze(steps), number(base))
    return apply(_LOGSPACE, (), (*bounds, freeze(name), dtype, pin_device(device), requires_grad))


def _lower_triangle(
    is_upper: bool, result: Meta, row: int, col: int, offset: int, *_: object
) -> Plan:
    def make() -> Array:
        rows = np.arange(row)
        edges = np.clip(rows + max(-row - 1, min(offset, col)) + (not is_upper), 0, col)
        firsts, counts = (edges, col - edges) if is_upper else (0, edges)
        # Each run of one row takes the row's number, and what turns a position into a column.
        indices = np.stack([rows, firsts - (counts.cumsum() - counts)]).repeat(counts, 1)
        indices[1] += np.arange(indices.shape[1])
        return upload_array(result, indices)

    if (size := result.size * result.dtype.itemsize) > retention.LARGEST_CONSTANT:
        return Plan(make)
    kept = retention.constant(make, size)
    return Plan(lambda: result.backend.astype(kept(), result.array_type.dtype))


_TRIL_INDICES = Op(rules.tril_indices, partial(_lower_triangle, False))
_TRIU_INDICES = Op(rules.triu_indices, partial(_lower_triangle, True))


@pure
def tril_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> NewTensor:
    """The rows and the columns of the elements that `tril` keeps of a `row` by `col` matrix.

    >>> gt.tril_indices(2, 2).tolist()
    [[0, 1, 1], [0, 0, 1]]
    """
    sizes = (freeze(row), freeze(col), freeze(offset))
    return apply(_TRIL_INDICES, (), (*sizes, dtype, pin_device(device)))


@pure
def triu_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> NewTensor:
    """The rows and the columns of the elements that `triu` keeps of a `row` by `col` matrix.

    >>> gt.triu_indices(3, 3, 1).tolist()
    [[0, 0, 1], [1, 2, 2]]
    """
    sizes = (freeze(row), freeze(col), freeze(offset))
    return apply(_TRIU_INDICES, (), (*sizes, dtype, pin_device(device)))
