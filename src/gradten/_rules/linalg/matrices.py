"""What the rules of `gt.linalg` share: taking a batch of matrices apart, and its dtypes."""

from dataclasses import replace
from typing import NamedTuple

from gradten._rules.common.fitting import around
from gradten._rules.common.operands import combine, require_dtype
from gradten._spec import dtypes
from gradten._spec.printing import show_shape
from gradten._spec.sizes import agree, minimum
from gradten._spec.spec import Axis, Dims, Spec
from gradten._spec.unify import unify_sizes
from gradten.errors import ShapeError

SOLVABLE: dtypes.DTypes = dtypes.WIDE_FLOATS | dtypes.COMPLEX
"""The dtypes that LAPACK takes."""


class MatrixDims(NamedTuple):
    """The dims of a batch of matrices."""

    batch: Dims
    rows: Axis
    columns: Axis

    @property
    def shape(self) -> Dims:
        return (*self.batch, self.rows, self.columns)

    @property
    def transposed(self) -> Dims:
        """The shape of an inverse, which maps back from the rows to the columns."""
        return (*self.batch, self.columns, self.rows)

    @property
    def inner(self) -> Axis:
        """The new dim between two factors. It has the smaller size, and no name."""
        return Axis(None, minimum(self.rows.size, self.columns.size))


def matrices(x: Spec, role: str = "A") -> MatrixDims:
    _, batch, (rows, columns) = around(x.shape, 0, 2, role)
    return MatrixDims(batch, rows, columns)


def square(x: Spec, role: str = "A", remedy: str | None = None) -> MatrixDims:
    """The dims of square matrices. The rows and the columns may have different names."""
    batch, rows, columns = matrices(x, role)
    if not agree(rows.size, columns.size):
        raise ShapeError(f"{role} must be square, got {show_shape((rows, columns))}", remedy=remedy)
    size = unify_sizes(rows.size, columns.size)
    return MatrixDims(batch, Axis(rows.name, size), Axis(columns.name, size))


def solvable(*operands: Spec) -> Spec:
    """The kinds of a result of operands that LAPACK takes."""
    result = combine(*operands)
    require_dtype(result, SOLVABLE, "the matrix" if len(operands) == 1 else "the operands")
    return result


def counts(x: Spec, shape: Dims, dtype: dtypes.DType = dtypes.int32) -> Spec:
    """Integers on the device of `x`, such as pivots, ranks or the `info` of a factorisation."""
    return replace(x, gradient=False, dtype=dtypes.only(dtype), shape=shape)


def unnamed(axis: Axis) -> Axis:
    return Axis(None, axis.size)
