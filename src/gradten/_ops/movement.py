"""Operations that rearrange dims. Their results are views."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from gradten._core.aliases import view
from gradten._core.arguments import frozen, pairs
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Op, Plan, apply, check, handle, operation
from gradten._core.namesakes import renamed
from gradten._core.storage import Meta, unnamed_axes
from gradten._rules import casts
from gradten._rules import movement as rules
from gradten._rules.selection import position
from gradten._rules.table import Rule
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, SizesLike, Tensor

__all__ = ["flatten", "reshape", "transpose"]


def reshaping(result: Meta, x: Meta, *_: object) -> Plan:
    """The plan of any operation that keeps the elements and their order."""
    backend = x.backend
    return Plan(
        backend.reshaper(result.shape),
        Derivative(lambda gradient: view_as(gradient, x.shape)),
        view=True,
        write_back=lambda whole, copy: backend.write(whole, backend.reshape(copy, x.shape)),
    )


def _sized(x: Spec, shape: tuple[int, ...]) -> Spec:
    return x.shaped(unnamed_axes(shape))


_RESHAPE = Op(rules.reshape, reshaping)
_FLATTEN = Op(rules.flatten, reshaping)
VIEW_AS = Op(Rule("reshape", _sized), reshaping)


def view_as(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A reshape without names or checks."""
    return apply(VIEW_AS, (x,), (shape,))


@operation(Rule("expand", _sized))
def _STRETCH(result: Meta, x: Meta, shape: tuple[int, ...]) -> Plan:
    def derivative(gradient: Tensor) -> Tensor:
        padded = (1,) * (len(shape) - len(x.shape)) + x.shape
        axes = tuple(axis for axis, size in enumerate(padded) if size != shape[axis])
        return view_as(gradient.sum(axes, True) if axes else gradient, x.shape)

    return Plan(partial(x.backend.broadcast, shape=shape), Derivative(derivative), view=True)


def stretch(gradient: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A gradient broadcast to `shape`."""
    return apply(_STRETCH, (gradient,), (shape,))


def relabel(x: Tensor, names: tuple[str | None, ...]) -> Tensor:
    """The same tensor under other names."""
    return x if x._meta.names == names else handle(check(casts.named, (x,), names), x._value)


def nameless(x: Tensor) -> Tensor:
    """`x` as an operand within a composed operation, whose own rule has checked the names."""
    return relabel(x, (None,) * len(x._meta.shape))


@public
def reshape(input: Tensor, /, *shape: SizesLike, **named: int) -> Tensor:
    """The same elements in the same order, under new dims. One size may be -1.

    Sizes by position have no name; keywords name theirs.

    >>> gt.reshape(gt.zeros(batch=2, feature=6), batch=2, head=3, channel=-1).shape
    (2, 3, 2)
    """
    sizes = (frozen(shape[0]),) if len(shape) == 1 else frozen(shape)
    return view(_RESHAPE, (input,), (sizes, pairs(named) if named else ()))


@public
def flatten(input: Tensor, start_dim: DimLike = 0, end_dim: DimLike = -1) -> Tensor:
    """Merge the dims from `start_dim` to `end_dim` into one, which has no name.

    >>> gt.flatten(gt.zeros(batch=2, row=3, column=4), "row").names
    ('batch', None)
    """
    if type(start_dim) is int is type(end_dim):  # Spares two calls.
        result = view(_FLATTEN, (input,), (start_dim, end_dim))
    else:
        result = view(_FLATTEN, (input,), (frozen(start_dim), frozen(end_dim)))
    # With nothing to merge, a leaf stays that leaf, as in PyTorch.
    return renamed(result._meta, input) if result._meta.shape == input._meta.shape else result


def _lower_transpose(result: Meta, x: Meta, dim0: object = -2, dim1: object = -1) -> Plan:
    first, second = (position(x.spec.shape, dim, scalar_ok=True) for dim in (dim0, dim1))
    axes = tuple({first: second, second: first}.get(i, i) for i in range(len(x.shape)))
    derivative = Derivative(lambda gradient: apply(_TRANSPOSE, (gradient,), (first, second)))
    if x.sparse:
        return Plan(x.backend.sparse.transpose if first != second else lambda x: x, derivative)
    return Plan(x.backend.permuter(axes), derivative, view=True)


_TRANSPOSE = Op(rules.transpose, _lower_transpose)
MATRIX_TRANSPOSE = Op(rules.mT, _lower_transpose)
REVERSE_DIMS = Op(rules.T, _lower_transpose)


@public
def transpose(input: Tensor, dim0: DimLike, dim1: DimLike) -> Tensor:
    """Swap two dims, which keep their names.

    >>> gt.transpose(gt.zeros(batch=2, seq=3), "batch", "seq").names
    ('seq', 'batch')
    """
    if type(dim0) is int is type(dim1):  # Spares two calls.
        return view(_TRANSPOSE, (input,), (dim0, dim1))
    return view(_TRANSPOSE, (input,), (frozen(dim0), frozen(dim1)))


class Methods:
    __slots__ = ()

    flatten = flatten
    reshape = reshape
    transpose = transpose
