"""Moving elements within other operations. These check nothing, and their results have no names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

from gradten._backend.protocol import Array
from gradten._backend.slicing import Window
from gradten._core.arguments import as_element
from gradten._core.batching import along, elementwise, first_operand
from gradten._core.dispatch import Derivative, Host, Op, Plan, apply, operation
from gradten._core.storage import Meta, meta_of, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._rules.common.operands import any_gradient
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec


def lower_reshape(result: Meta, x: Meta, *_: object) -> Plan:
    """The plan of any operation that keeps the elements and their order."""
    backend = x.backend
    return Plan(
        backend.reshaper(result.shape),
        Derivative(lambda gradient: to_shape(gradient, x.shape)),
        view=True,
        write_back=lambda whole, copy: backend.write(whole, backend.reshape(copy, x.shape)),
        batch=first_operand,
    )


def sized_spec(x: Spec, shape: Sequence[int]) -> Spec:
    """The rule of a step that gives `x` these sizes, without names."""
    return x.shaped(unnamed_axes(tuple(shape)))


TO_SHAPE = Op(Rule("reshape", sized_spec), lower_reshape)


def to_shape(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A reshape without names or checks."""
    return apply(TO_SHAPE, (x,), (shape,))


Ints = tuple[int, ...]


def sizes_of(x: Spec) -> Ints:
    return meta_of(x).shape


def plan_permutation(x: Meta, order: Sequence[int]) -> Plan:
    inverse = tuple(sorted(range(len(order)), key=order.__getitem__))
    return Plan(
        x.backend.permuter(tuple(order)),
        Derivative(lambda gradient: permute_axes(gradient, inverse)),
        view=True,
        batch=lambda call: permute_axes(call.whole(0), (0, *[axis + 1 for axis in order])),
    )


def lower_stretch(result: Meta, x: Meta, *_: object) -> Plan:
    padded = (1,) * (len(result.shape) - len(x.shape)) + x.shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != result.shape[axis])

    def derivative(gradient: Tensor) -> Tensor:
        return to_shape(gradient.sum(axes, True) if axes else gradient, x.shape)

    return Plan(
        x.backend.broadcaster(x.array_type, result.shape),
        Derivative(derivative),
        view=True,
        batch=elementwise,
    )


def plan_window(x: Meta, window: Window) -> Plan:
    return Plan(
        x.backend.slicing.view(window, x.shape),
        Derivative(lambda gradient: place_in_window(gradient, x.shape, window)),
        view=True,
        batch=lambda call: take_window(call.whole(0), (range(call.size), *window)),
    )


def window_along(shape: Ints, axis: int, item: int | range) -> Window:
    """The window that takes `item` from one axis, and everything from the other axes."""
    return tuple([item if i == axis else range(size) for i, size in enumerate(shape)])


def _window_shape(window: Window) -> Ints:
    return tuple(1 if w is None else len(w) for w in window if not isinstance(w, int))


PERMUTE_AXES = Op(
    Rule("permute", lambda x, order: sized_spec(x, [sizes_of(x)[axis] for axis in order])),
    lambda result, x, order: plan_permutation(x, order),
)
STRETCH = Op(Rule("expand", sized_spec), lower_stretch)
TAKE_WINDOW = Op(
    Rule("indexing", lambda x, window: sized_spec(x, _window_shape(window))),
    lambda result, x, window: plan_window(x, window),
)


def permute_axes(x: Tensor, order: Ints) -> Tensor:
    return apply(PERMUTE_AXES, (x,), (order,))


def stretch(x: Tensor, shape: Ints) -> Tensor:
    return x if x._meta.shape == shape else apply(STRETCH, (x,), (shape,))


def take_window(x: Tensor, window: Window) -> Tensor:
    return apply(TAKE_WINDOW, (x,), (window,))


def slice_axis(x: Tensor, axis: int, item: int | range) -> Tensor:
    """The part of `x` at one position, or in a range of positions, along `axis`."""
    return take_window(x, window_along(x._meta.shape, axis, item))


@operation(Rule("pad", lambda x, shape, window: sized_spec(x, shape)))
def _PLACE_IN_WINDOW(result: Meta, x: Meta, shape: Ints, window: Window) -> Plan:
    return Plan(
        x.backend.slicing.place(result.array_type, window),
        Derivative(lambda gradient: take_window(gradient, window)),
        batch=lambda call: call.run(call.operands, (shape, (range(call.size), *window))),
    )


def place_in_window(x: Tensor, shape: Ints, window: Window, fill: complex = 0) -> Tensor:
    """A tensor of `shape` that holds `x` in the window, and `fill` elsewhere."""
    return apply(_PLACE_IN_WINDOW, (x, Host(as_element(x._meta.dtype, fill))), (shape, window))


def _assembled_spec(*arguments: Any) -> Spec:
    specs = [x for x in arguments if isinstance(x, Spec)]
    return replace(sized_spec(specs[0], arguments[-2]), gradient=any_gradient(specs))


@operation(Rule("pad", _assembled_spec))
def _ASSEMBLE(result: Meta, *arguments: Any) -> Plan:
    (shape, windows), backend = arguments[-2:], result.backend
    place = backend.slicing.place(result.array_type, windows[0])
    parts = list(map(backend.slicing.view, windows[1:]))

    def kernel(first: Array, *others: Array) -> Array:
        out = place(first, others[-1])
        for part, array in zip(parts, others, strict=False):
            backend.write(part(out), array)
        return out

    return Plan(
        kernel,
        *[Derivative(partial(take_window, window=window)) for window in windows],
        batch=lambda call: call.run(
            [*map(call.whole, range(len(windows))), call.operands[-1]],
            ((call.size, *shape), tuple([(range(call.size), *window) for window in windows])),
        ),
    )


def assemble(
    tensors: Sequence[Tensor], shape: Ints, windows: Sequence[Window], fill: complex = 0
) -> Tensor:
    """`place_in_window` for several tensors of one dtype, whose windows do not overlap."""
    number = Host(as_element(tensors[0]._meta.dtype, fill))
    return apply(_ASSEMBLE, (*tensors, number), (shape, tuple(windows)))


def _joined_spec(*arguments: object) -> Spec:
    specs = [x for x in arguments if isinstance(x, Spec)]
    axis, shape = arguments[-1], list(sizes_of(specs[0]))
    assert isinstance(axis, int)
    shape[axis] = sum(sizes_of(x)[axis] for x in specs)
    return replace(sized_spec(specs[0], shape), gradient=any_gradient(specs))


@operation(Rule("cat", _joined_spec))
def _CONCATENATE(result: Meta, *arguments: Meta | int) -> Plan:
    axis = arguments[-1]
    assert isinstance(axis, int)
    sizes = [x.shape[axis] for x in arguments if isinstance(x, Meta)]
    derivatives = [
        Derivative(partial(slice_axis, axis=axis, item=range(end - size, end)))
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]
    return Plan(
        result.backend.slicing.concatenate(result.array_type, sizes, axis),
        *derivatives,
        batch=along(axis),
    )


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return apply(_CONCATENATE, tuple(tensors), (axis,))


def scan_by_doubling(
    combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, axis: int, reverse: bool = False
) -> Tensor:
    """The running result of `combine(earlier, later)` along `axis`, in about log2(size) steps.

    It is made of recorded operations alone, so its derivatives of any order hold at zeros too.
    """
    size, step = x.shape[axis], 1
    while step < size:
        pairs = combine(
            slice_axis(x, axis, range(size - step)), slice_axis(x, axis, range(step, size))
        )
        done = slice_axis(x, axis, range(size - step, size) if reverse else range(step))
        x = concatenate([pairs, done] if reverse else [done, pairs], axis)
        step *= 2
    return x
