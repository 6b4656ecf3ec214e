"""Views with the dims in another order: `transpose`, `t`, `swapaxes`, `permute` and `movedim`."""

from __future__ import annotations

from gradten._core import aliases
from gradten._core.aliases import view
from gradten._core.arguments import freeze
from gradten._core.dispatch import Derivative, Op, Plan, apply, operation
from gradten._core.storage import Handle, Meta
from gradten._core.type_aliases import DimLike, DimsLike, Tensor
from gradten._core.view_shortcuts import public_view
from gradten._ops.shape.primitives import plan_permutation
from gradten._rules.common.selection import position, positions
from gradten._rules.common.shapes import spread
from gradten._rules.shape import transpose as rules

__all__ = ["adjoint", "movedim", "permute", "swapaxes", "t", "transpose"]


def _lower_transpose(result: Meta, x: Meta, dim0: object = -2, dim1: object = -1) -> Plan:
    first, second = (position(x.spec.shape, dim, scalar_ok=True) for dim in (dim0, dim1))
    axes = tuple({first: second, second: first}.get(i, i) for i in range(len(x.shape)))
    derivative = Derivative(lambda gradient: apply(_TRANSPOSE, (gradient,), (first, second)))
    if x.sparse:
        return Plan(x.backend.sparse.transpose if first != second else lambda x: x, derivative)
    plan = plan_permutation(x, axes)
    plan.derivatives = (derivative,)
    return plan


_TRANSPOSE = Op(rules.transpose, _lower_transpose)
_SWAPAXES = Op(rules.swapaxes, _lower_transpose)
_ADJOINT = Op(rules.adjoint, _lower_transpose)
MATRIX_TRANSPOSE = Op(rules.mT, _lower_transpose)
REVERSE_DIMS = Op(rules.T, _lower_transpose)


@public_view
def transpose(input: Tensor, dim0: DimLike, dim1: DimLike) -> Tensor:
    """Swap two dims, which keep their names.

    >>> gt.transpose(gt.zeros(batch=2, seq=3), "batch", "seq").names
    ('seq', 'batch')
    """
    return view(_TRANSPOSE, (input,), (freeze(dim0), freeze(dim1)))


@public_view
def swapaxes(input: Tensor, axis0: DimLike, axis1: DimLike) -> Tensor:
    """The same as `transpose`.

    >>> gt.swapaxes(gt.zeros(batch=2, seq=3), 0, 1).names
    ('seq', 'batch')
    """
    return view(_SWAPAXES, (input,), (freeze(axis0), freeze(axis1)))


@operation(rules.permute)
def _PERMUTE(result: Meta, x: Meta, dims: object) -> Plan:
    return plan_permutation(x, positions(x.spec.shape, spread("dims", dims)))


@public_view
def permute(input: Tensor, *dims: DimsLike) -> Tensor:
    """All dims in a new order, given one by one or as a sequence. They keep their names.

    >>> gt.permute(gt.zeros(row=4, column=5, channel=3), "channel", "row", "column").shape
    (3, 4, 5)
    """
    return aliases.view(_PERMUTE, (input,), (freeze(dims),))


@operation(rules.movedim)
def _MOVEDIM(result: Meta, x: Meta, source: object, destination: object) -> Plan:
    return plan_permutation(x, rules.moved_order(x.spec.shape, source, destination))


@public_view
def movedim(input: Tensor, source: DimsLike, destination: DimsLike) -> Tensor:
    """Move dims to other places; the rest keep their order. A name stands for that dim's place.

    >>> gt.movedim(gt.zeros(batch=2, channel=3, seq=4), "channel", -1).names
    ('batch', 'seq', 'channel')
    """
    return aliases.view(_MOVEDIM, (input,), (freeze(source), freeze(destination)))


@operation(rules.t)
def _T(result: Meta, x: Meta) -> Plan:
    return plan_permutation(x, range(len(x.shape))[::-1])


@public_view
def t(x: Tensor, /) -> Tensor:
    """The transpose of a matrix. A vector or a 0-d tensor stays as it is.

    >>> gt.zeros(row=2, column=3).t().names
    ('column', 'row')
    """
    return x.T if isinstance(x, Handle) and x._meta.sparse and x.ndim == 2 else view(_T, (x,))


@public_view
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of the last two dims, as a view. `input.mH` gives it too.

    >>> gt.adjoint(gt.tensor([[1j, 2]])).tolist()
    [[-1j], [(2-0j)]]
    """
    swapped = view(_ADJOINT, (input,))
    return swapped.conj() if swapped._meta.dtype.is_complex else swapped


class Methods:
    __slots__ = ()

    adjoint = adjoint
    movedim = movedim
    permute = permute
    swapaxes = swapaxes
    t = t
    transpose = transpose
