"""Rules for `to_sparse`, `to_dense`, `sparse_coo_tensor`, `indices` and `values`."""

from dataclasses import replace

from gradten._rules.common.operands import SPARSE_DTYPES, require_dtype
from gradten._rules.common.selection import axis_at, or_unchecked
from gradten._rules.common.shape_arguments import requested_dims
from gradten._rules.common.shapes import index_kinds, of_rank
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_size
from gradten._spec import dtypes
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.printing import count, show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import LayoutError, ShapeError


@rule
def to_sparse(input: Spec) -> Spec:
    require_dtype(input, SPARSE_DTYPES, "a sparse tensor")
    return replace(input, layout=Sparse)


@rule
def to_dense(input: Spec) -> Spec:
    return replace(input, layout=Dense)


@rule
def sparse_coo_tensor(indices: Spec, values: Spec, size: object) -> Spec:
    require_dtype(values, SPARSE_DTYPES, "values")
    result = replace(
        index_kinds(values, indices, "indices"), layout=Sparse, shape=_requested_shape(size)
    )
    pairs, stored = of_rank(indices.shape, 2), of_rank(values.shape, 1)
    if len(pairs) != 2 or len(stored) != 1:
        raise ShapeError(
            f"expected indices [dims, entries] and values [entries], "
            f"got {show_shape(indices.shape)} and {show_shape(values.shape)}"
        )
    rows, entries = (axis_at(pairs, index).size for index in (0, 1))
    if result.rank is not None and isinstance(rows, int) and rows != result.rank:
        raise ShapeError(
            f"indices must have a row for each of {count(result.rank, 'dim')}, got {rows}",
            remedy="transpose a list of pairs" if entries == result.rank else None,
        )
    if not agree(entries, axis_at(stored, 0).size):
        raise ShapeError(f"indices has {entries} entries, but values has {show_shape(stored)}")
    return result


@or_unchecked
def _requested_shape(size: object) -> Dims:
    return tuple(Axis(name, as_size(value)) for name, value in requested_dims((size,), ()))


def _require_sparse(input: Spec) -> None:
    if input.layout is Dense:
        raise LayoutError(
            "expected a sparse tensor, got a dense one", remedy="convert it with .to_sparse()"
        )


@rule
def indices(input: Spec) -> Spec:
    _require_sparse(input)
    shape = (Axis(None, input.rank), Axis(None, None))
    return Spec(False, Dense, input.device, dtypes.only(dtypes.int64), shape)


@rule
def values(input: Spec) -> Spec:
    _require_sparse(input)
    return replace(input, layout=Dense, shape=(Axis(None, None),))
