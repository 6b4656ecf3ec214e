"""Building a sparse tensor from its entries, and reading them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gradten._backend.protocol import Array, SparseArray
from gradten._core.aliases import mark_as_copy
from gradten._core.arguments import frozen
from gradten._core.boundary import public
from gradten._core.checks import SizedByValues
from gradten._core.dispatch import Derivative, Host, Plan, apply, check, operation, reveal
from gradten._core.storage import Meta, unnamed_axes
from gradten._ops.structure.primitives import constant
from gradten._rules.structure import entries as rules
from gradten._rules.table import Rule
from gradten._spec import dtypes
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Constant, NewTensor, Tensor

_CHECK_INDICES, _CHECK_VALUES = SizedByValues(rules.indices), SizedByValues(rules.values)


def _vector(x: Spec, size: int) -> Spec:
    return replace(x, layout=Dense, shape=unnamed_axes((size,)))


@operation(rules.sparse_coo_tensor)
def _FROM_ENTRIES(result: Meta, indices: Meta, values: Meta, size: object) -> Plan:
    backend = result.backend

    def kernel(coordinates: Array, stored: Array) -> SparseArray:
        backend.slicing.check_coordinates(coordinates, result.shape)
        return backend.sparse.from_entries(coordinates, stored, result.shape)

    def derivative(gradient: Tensor, indices: Tensor) -> Tensor:
        return apply(_AT, (gradient, indices), values.shape)

    return Plan(kernel, None, Derivative(derivative, (0,)))


@operation(Rule("backward", lambda gradient, indices, count: _vector(gradient, count)))
def _AT(result: Meta, gradient: Meta, indices: Meta, count: int) -> Plan:
    slicing = gradient.backend.slicing

    def derivative(upstream: Tensor, indices: Tensor) -> Tensor:
        placed = sparse_coo_tensor(indices, upstream, gradient.shape)
        return placed if gradient.sparse else placed.to_dense()

    kernel = slicing.entries_at if gradient.sparse else slicing.elements_at
    return Plan(kernel, Derivative(derivative, (1,)))


@public
def sparse_coo_tensor(
    indices: Tensor, values: Tensor, size: Sequence[int] | Mapping[str, int]
) -> Tensor[Any, Sparse]:
    """A sparse tensor with `values[k]` at the coordinates `indices[:, k]`. Duplicates add up.

    >>> edges = gt.tensor([[0, 1], [1, 0]])
    >>> gt.sparse_coo_tensor(edges, gt.tensor([2.0, 3.0]), (2, 2)).to_dense().tolist()
    [[0.0, 2.0], [3.0, 0.0]]
    """
    return apply(_FROM_ENTRIES, (indices, values), (frozen(size),))


@public
def indices(x: Tensor, /) -> Constant:
    """The coordinates `[dims, entries]` of a sparse tensor's entries: each once, row by row.

    >>> gt.eye(2).to_sparse().indices().tolist()
    [[0, 1], [0, 1]]
    """
    check(_CHECK_INDICES, (x,))
    data = reveal(x, "indices", sizing=True)
    found = constant(x._meta, x._meta.backend.sparse.entries(data)[0], dtypes.int64)
    return _part_of(x, found, indices)


def _part_of(x: Tensor, part: Tensor, reader: Callable[[Tensor], Tensor]) -> Tensor:
    """A sparse tensor's own arrays never change, so a write to `part` could not reach `x`."""
    part._value.share()
    return mark_as_copy(part, x, reader.__name__, reader)


@operation(Rule("values", _vector))
def _VALUES(result: Meta, x: Meta, count: int) -> Plan:
    def derivative(gradient: Tensor, x: Tensor) -> Tensor:
        return sparse_coo_tensor(indices(x), gradient, x._meta.shape)

    return Plan(lambda x, stored: stored, Derivative(derivative, (0,)))


@public
def values(x: Tensor, /) -> NewTensor:
    """The values of a sparse tensor's entries, in the order of `indices()`.

    >>> gt.tensor([0.0, 5.0]).to_sparse().values().tolist()
    [5.0]
    """
    check(_CHECK_VALUES, (x,))
    data = reveal(x, "values", sizing=True)
    stored = x._meta.backend.sparse.entries(data)[1]
    return _part_of(x, apply(_VALUES, (x, Host(stored)), (stored.shape[0],)), values)
