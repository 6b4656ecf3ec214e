"""The sparse layout: conversions, and the little arithmetic that keeps a tensor sparse.

The gradient of a sparse tensor is sparse too.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from gradten._backend.protocol import ArrayType, SparseArray
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Plan, apply, operation
from gradten._core.storage import Meta
from gradten._formulas.arithmetic import NEG
from gradten._formulas.formula import Formula
from gradten._rules import conversions as rules
from gradten._rules.table import Rule
from gradten._spec.kinds import Sparse

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


@operation(rules.to_sparse)
def _TO_SPARSE(result: Meta, x: Meta) -> Plan:
    return Plan(x.backend.sparse.from_dense, Derivative(to_dense))


@operation(rules.to_dense)
def _TO_DENSE(result: Meta, x: Meta) -> Plan:
    # As in PyTorch, only the stored entries receive a gradient.
    return Plan(x.backend.sparse.to_dense, Derivative(sample, (0,)))


def sample(x: Tensor, pattern: Tensor) -> Tensor:
    """The values of `x` at the places that `pattern` stores, as a sparse tensor."""
    return apply(_SAMPLE, (to_dense(x), pattern.detach()))


@operation(Rule("backward", lambda gradient, pattern: replace(gradient, layout=Sparse)))
def _SAMPLE(result: Meta, gradient: Meta, pattern: Meta) -> Plan:
    derivative = Derivative(lambda upstream, pattern: to_dense(sample(upstream, pattern)), (1,))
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


def on_values(
    formula: Formula, result: Meta, operands: tuple[object, ...], derivative: Derivative
) -> Plan:
    """Apply a formula that is linear in its one sparse operand; the others are numbers."""
    backend, dtype = result.backend, result.array_type.dtype
    index = [isinstance(x, Meta) for x in operands].index(True)

    def kernel(*arguments: object) -> SparseArray:
        coordinates, values = backend.sparse.entries(arguments[index])
        stored = ArrayType(values.shape, dtype)
        types = [stored if i == index else None for i in range(len(arguments))]
        values = backend.pointwise(formula, types, dtype, stored)(
            *arguments[:index], values, *arguments[index + 1 :]
        )
        return backend.sparse.from_entries(coordinates, values, result.shape)

    return Plan(kernel, *[derivative if i == index else None for i in range(len(operands))])


def add(result: Meta, subtract: bool) -> Plan:
    """The sum or difference of two sparse tensors."""
    same, negated = Derivative(lambda gradient: gradient), Derivative(lambda gradient: -gradient)
    plus = result.backend.sparse.add
    if not subtract:
        return Plan(plus, same, same)
    negate = on_values(NEG, result, (result,), negated).kernel
    return Plan(lambda a, b: plus(a, negate(b)), same, negated)


class Methods:
    __slots__ = ()

    to_dense = to_dense
    to_sparse = to_sparse
