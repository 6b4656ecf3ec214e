"""Moving elements within other operations. These check nothing, and their results have no names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

from gradten._backend.slicing import Window
from gradten._core.arguments import as_float
from gradten._core.dispatch import Derivative, Host, Op, Plan, apply, operation
from gradten._core.storage import Meta, meta_of, unnamed_axes
from gradten._rules.common.operands import any_gradient
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


def reshaping(result: Meta, x: Meta, *_: object) -> Plan:
    """The plan of any operation that keeps the elements and their order."""
    backend = x.backend
    return Plan(
        backend.reshaper(result.shape),
        Derivative(lambda gradient: view_as(gradient, x.shape)),
        view=True,
        write_back=lambda whole, copy: backend.write(whole, backend.reshape(copy, x.shape)),
    )


def sized_spec(x: Spec, shape: Sequence[int]) -> Spec:
    return x.shaped(unnamed_axes(tuple(shape)))


VIEW_AS = Op(Rule("reshape", sized_spec), reshaping)


def view_as(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A reshape without names or checks."""
    return apply(VIEW_AS, (x,), (shape,))


def stretch(gradient: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A gradient broadcast to `shape`."""
    return apply(STRETCHED, (gradient,), (shape,))


Ints = tuple[int, ...]


def sizes_of(x: Spec) -> Ints:
    return meta_of(x).shape


def as_element(like: Tensor, value: float) -> float:
    return as_float(value) if like._meta.dtype.is_floating_point else int(value)


def permuting(x: Meta, order: Sequence[int]) -> Plan:
    inverse = tuple(sorted(range(len(order)), key=order.__getitem__))
    return Plan(
        x.backend.permuter(tuple(order)),
        Derivative(lambda gradient: permuted(gradient, inverse)),
        view=True,
    )


def stretching(result: Meta, x: Meta, *_: object) -> Plan:
    padded = (1,) * (len(result.shape) - len(x.shape)) + x.shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != result.shape[axis])

    def derivative(gradient: Tensor) -> Tensor:
        return view_as(gradient.sum(axes, True) if axes else gradient, x.shape)

    return Plan(
        partial(x.backend.broadcast, shape=result.shape),
        Derivative(derivative),
        view=True,
    )


def windowing(x: Meta, window: Window) -> Plan:
    return Plan(
        x.backend.slicing.view(window),
        Derivative(lambda gradient: placed(gradient, x.shape, window)),
        view=True,
    )


def along(shape: Ints, axis: int, item: int | range) -> Window:
    """The window that is `item` on one axis, and whole on the others."""
    return tuple([item if i == axis else range(size) for i, size in enumerate(shape)])


def _window_shape(window: Window) -> Ints:
    return tuple(1 if w is None else len(w) for w in window if not isinstance(w, int))


PERMUTED = Op(
    Rule("permute", lambda x, order: sized_spec(x, [sizes_of(x)[axis] for axis in order])),
    lambda result, x, order: permuting(x, order),
)
STRETCHED = Op(Rule("expand", sized_spec), stretching)
WINDOWED = Op(
    Rule("indexing", lambda x, window: sized_spec(x, _window_shape(window))),
    lambda result, x, window: windowing(x, window),
)


def permuted(x: Tensor, order: Ints) -> Tensor:
    return apply(PERMUTED, (x,), (order,))


def stretched(x: Tensor, shape: Ints) -> Tensor:
    return x if x._meta.shape == shape else apply(STRETCHED, (x,), (shape,))


def windowed(x: Tensor, window: Window) -> Tensor:
    return apply(WINDOWED, (x,), (window,))


def part(x: Tensor, axis: int, item: int | range) -> Tensor:
    """One position, or a range of them, along `axis`."""
    return windowed(x, along(x._meta.shape, axis, item))


@operation(Rule("pad", lambda x, shape, window: sized_spec(x, shape)))
def _PLACED(result: Meta, x: Meta, shape: Ints, window: Window) -> Plan:
    return Plan(
        x.backend.slicing.place(result.array_type, window),
        Derivative(lambda gradient: windowed(gradient, window)),
    )


def placed(x: Tensor, shape: Ints, window: Window, fill: float = 0) -> Tensor:
    """A tensor of `shape` that holds `x` in the window, and `fill` elsewhere."""
    return apply(_PLACED, (x, Host(as_element(x, fill))), (shape, window))


def _joined_spec(*arguments: object) -> Spec:
    specs = [x for x in arguments if isinstance(x, Spec)]
    axis, shape = arguments[-1], list(sizes_of(specs[0]))
    assert isinstance(axis, int)
    shape[axis] = sum(sizes_of(x)[axis] for x in specs)
    return replace(sized_spec(specs[0], shape), gradient=any_gradient(specs))


@operation(Rule("cat", _joined_spec))
def _JOINED(result: Meta, *arguments: Meta | int) -> Plan:
    axis = arguments[-1]
    assert isinstance(axis, int)
    sizes = [x.shape[axis] for x in arguments if isinstance(x, Meta)]
    derivatives = [
        Derivative(partial(part, axis=axis, item=range(end - size, end)))
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]
    return Plan(result.backend.slicing.concatenate(result.array_type, sizes, axis), *derivatives)


def joined(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return apply(_JOINED, tuple(tensors), (axis,))
