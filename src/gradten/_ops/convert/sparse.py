"""The sparse layout: making sparse tensors, reading their entries, and converting them.

The little arithmetic that keeps a tensor sparse is here too. A sparse tensor has a sparse gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gradten._backend.protocol import Array, ArrayType, SparseArray
from gradten._core.aliases import mark_as_copy
from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.checks import SizedByValues
from gradten._core.dispatch import Derivative, Host, Plan, apply, check, operation, reveal
from gradten._core.storage import Meta, unnamed_axes
from gradten._core.type_aliases import Constant, NewTensor, Tensor
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise.arithmetic import NEG
from gradten._ops.create.primitives import wrap_array
from gradten._rules.common.table import Rule
from gradten._rules.convert import sparse as rules
from gradten._spec import dtypes
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.spec import Spec

__all__ = ["sparse_coo_tensor"]


@operation(rules.to_sparse)
def _TO_SPARSE(result: Meta, x: Meta) -> Plan:
    return Plan(x.backend.sparse.from_dense, Derivative(to_dense))


@operation(rules.to_dense)
def _TO_DENSE(result: Meta, x: Meta) -> Plan:
    # As in PyTorch, only the stored entries receive a gradient.
    return Plan(x.backend.sparse.to_dense, Derivative(at_entries, (0,)))


def at_entries(x: Tensor, pattern: Tensor) -> Tensor:
    """The values of `x` at the places that `pattern` stores, as a sparse tensor."""
    return apply(_SAMPLE, (to_dense(x), pattern.detach()))


@operation(Rule("backward", lambda gradient, pattern: replace(gradient, layout=Sparse)))
def _SAMPLE(result: Meta, gradient: Meta, pattern: Meta) -> Plan:
    derivative = Derivative(lambda upstream, pattern: to_dense(at_entries(upstream, pattern)), (1,))
    return Plan(gradient.backend.sparse.sample, derivative)


@public
def to_sparse(input: Tensor) -> Tensor:
    """The entries that are not zero, as a sparse tensor.

    >>> gt.eye(2).to_sparse().layout is gt.Sparse
    True
    """
    return input if input._meta.sparse else apply(_TO_SPARSE, (input,))


@public
def to_dense(input: Tensor) -> Tensor:
    """Every element of a sparse tensor, or a dense one as it is."""
    return apply(_TO_DENSE, (input,)) if input._meta.sparse else input


def plan_on_values(
    formula: Formula, result: Meta, operands: tuple[object, ...], derivative: Derivative
) -> Plan:
    """Apply a formula that is linear in its one sparse operand; the others are numbers."""
    backend, dtype = result.backend, result.array_type.dtype
    index = [isinstance(x, Meta) for x in operands].index(True)

    def kernel(*arguments: Array) -> SparseArray:
        coordinates, values = backend.sparse.entries(arguments[index])
        stored = ArrayType(values.shape, dtype)
        types = [stored if i == index else None for i in range(len(arguments))]
        values = backend.pointwise(formula, types, dtype, stored)(
            *arguments[:index], values, *arguments[index + 1 :]
        )
        return backend.sparse.from_entries(coordinates, values, result.shape)

    return Plan(kernel, *[derivative if i == index else None for i in range(len(operands))])


def plan_sparse_sum(result: Meta, subtract: bool) -> Plan:
    """The sum or difference of two sparse tensors."""
    same, negated = Derivative(lambda gradient: gradient), Derivative(lambda gradient: -gradient)
    plus = result.backend.sparse.add
    if not subtract:
        return Plan(plus, same, same)
    negate = plan_on_values(NEG, result, (result,), negated).kernel
    return Plan(lambda a, b: plus(a, negate(b)), same, negated)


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
    return apply(_FROM_ENTRIES, (indices, values), (freeze(size),))


def without_entries(x: Tensor) -> Tensor:
    """Sparse zeros with the sizes, dtype and device of `x`."""
    coordinates = x.new_zeros((x.ndim, 0), dtype=dtypes.int64)
    return sparse_coo_tensor(coordinates, x.new_zeros((0,)), x.shape)


@public
def indices(x: Tensor, /) -> Constant:
    """The coordinates `[dims, entries]` of a sparse tensor's entries: each once, row by row.

    >>> gt.eye(2).to_sparse().indices().tolist()
    [[0, 1], [0, 1]]
    """
    check(_CHECK_INDICES, (x,))
    data = reveal(x, "indices", sizing=True)
    found = wrap_array(x._meta, x._meta.backend.sparse.entries(data)[0], dtypes.int64)
    return _part_of(x, found, indices)


def _part_of(x: Tensor, part: Tensor, reader: Callable[[Tensor], Tensor]) -> Tensor:
    """`part`, marked as a copy, since a write to it could not reach the sparse tensor `x`."""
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


class Methods:
    __slots__ = ()

    indices = indices
    to_dense = to_dense
    to_sparse = to_sparse
    values = values
