"""Rules for repeating, padding and reordering the elements along dims."""

from contextlib import suppress

from gradten._rules.operands import require_dense
from gradten._rules.selection import Undecided, axis_at, or_unchecked, position, positions
from gradten._rules.structure.common import (
    as_count,
    as_int,
    as_items,
    exceeds,
    indexed,
    opened,
    replaced,
    spread,
    total_size,
)
from gradten._rules.table import rule
from gradten._rules.values import UNKNOWN, Repeated, Unknown, as_choice, check_fits, check_number
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import Size, add, agree, multiply
from gradten._spec.spec import ANY_AXIS, ANY_SHAPE, UNCHECKED, Axis, Dims, Spec, split
from gradten.errors import ArgumentError, ShapeError

PAD_MODES = ("constant", "reflect", "replicate", "circular")


@rule
def repeat(input: Spec, sizes: object = ()) -> Spec:
    require_dense(input)
    return input.shaped(_tiled(input.shape, sizes, every_dim=True))


@rule
def tile(input: Spec, dims: object = ()) -> Spec:
    require_dense(input)
    return input.shaped(_tiled(input.shape, dims, every_dim=False))


@or_unchecked
def _tiled(shape: Dims, counts: object, every_dim: bool) -> Dims:
    times = [as_count("a number of copies", value) for value in spread("sizes", counts)]
    head, group, tail = split(shape)
    if every_dim and len(times) < len(head) + len(tail):
        raise ShapeError(
            f"expected a number for each dim of {show_shape(shape)}, got {len(times)}",
            remedy="gt.tile leaves the first dims as they are",
        )
    if group and every_dim:
        shape = (*[ANY_AXIS] * (len(times) - len(tail)), *tail)
    elif group and len(times) > len(tail):
        raise Undecided
    shape = (*[Axis(None, 1)] * (len(times) - len(shape)), *shape)
    kept = len(shape) - len(times)
    axes = [axis_at(shape, kept + index) for index in range(len(times))]
    return (
        *shape[:kept],
        *(Axis(axis.name, multiply(axis.size, n)) for axis, n in zip(axes, times, strict=True)),
    )


@rule
def repeat_interleave(input: Spec, repeats: object, dim: object = None) -> Spec:
    require_dense(input)
    if isinstance(repeats, Spec) and repeats != UNCHECKED:
        input = indexed(input, repeats, "repeats")
    return input.shaped(_interleaved(input.shape, repeats, dim))


@or_unchecked
def _interleaved(shape: Dims, repeats: object, dim: object) -> Dims:
    times = None if isinstance(repeats, Spec) else as_count("repeats", repeats)
    if dim is None:
        shape, dim = (Axis(None, total_size(shape)),), 0
    place = position(shape, dim)
    axis = axis_at(shape, place)
    if isinstance(repeats, Spec) and repeats.rank:
        size = axis_at(repeats.shape, 0).size
        if repeats.rank > 1 or not (size == 1 or agree(size, axis.size)):
            raise ShapeError(
                f"repeats must hold one number, or one for each of {show_item(axis)}, "
                f"got {show_shape(repeats.shape)}"
            )
    return replaced(shape, place, Axis(axis.name, multiply(axis.size, times)))


@rule
def pad(input: Spec, pad: object, mode: object = "constant", value: object = None) -> Spec:
    require_dense(input)
    how = as_choice("mode", mode, PAD_MODES)
    if value is not None:
        check_number("value", value)
        if how not in ("constant", None) and value != 0 and not isinstance(value, Unknown):
            raise ArgumentError(f"mode={how!r} takes no value")
        check_fits(value, input.dtype)
    return input.shaped(_padded(input.shape, pad, how))


@or_unchecked
def _padded(shape: Dims, pad: object, mode: str | None) -> Dims:
    amounts = [as_int("an amount of padding", amount) for amount in as_items("pad", pad)]
    if len(amounts) % 2:
        raise ArgumentError(f"pad must hold two amounts for each dim, got {len(amounts)}")
    pairs = len(amounts) // 2
    if shape == ANY_SHAPE:
        return shape
    if split(shape)[1] is None and pairs > len(shape):
        raise ShapeError(f"pad covers {count(pairs, 'dim')}, but the input has {len(shape)}")
    shape = opened(shape, 0, pairs)
    for index in range(pairs):
        place = len(shape) - 1 - index
        axis, (before, after) = axis_at(shape, place), amounts[2 * index : 2 * index + 2]
        _check_padding(axis, before, after, mode)
        shape = replaced(shape, place, Axis(axis.name, add(axis.size, add(before, after))))
    return shape


def _check_padding(axis: Axis, before: Size, after: Size, mode: str | None) -> None:
    cut = -sum(min(amount, 0) for amount in (before, after) if isinstance(amount, int))
    if exceeds(cut, axis.size):
        raise ShapeError(f"{count(cut, 'element')} cannot be cut from {show_item(axis)}")
    if not isinstance(axis.size, int):
        return
    limits = {"reflect": max(axis.size - 1, 0), "circular": axis.size - cut}
    limit = limits.get(mode or "", 0 if mode == "replicate" and axis.size == 0 else None)
    for amount in (before, after):
        if exceeds(amount, limit):
            raise ShapeError(
                f"{mode} padding adds at most {limit} to a side of {show_item(axis)}, not {amount}"
            )


def _same(shape: Dims, dims: object) -> Dims:
    """`shape`, once the selectors are checked. Whichever dims they select, it stays."""
    with suppress(Undecided):
        positions(shape, dims)
    return shape


@rule
def flip(input: Spec, each: object = (), dims: object = None) -> Spec:
    require_dense(input)
    if each != () and dims is not None and dims != UNKNOWN and each != UNKNOWN:
        raise ArgumentError("the dims are given twice")
    dims = each if each not in ((), UNKNOWN) or dims is None else (dims,)
    if dims == ():
        raise ArgumentError("expected the dims to reverse")
    chosen = dims[0] if isinstance(dims, tuple) and len(dims) == 1 else dims
    return input.shaped(_same(input.shape, chosen))


@rule
def roll(input: Spec, shifts: object, dims: object = None) -> Spec:
    require_dense(input)
    amounts, chosen = (value if isinstance(value, tuple) else (value,) for value in (shifts, dims))
    open_ended = any(isinstance(item, Repeated) or item == UNKNOWN for item in (*amounts, *chosen))
    for amount in amounts:
        if not isinstance(amount, Repeated):
            as_int("a shift", amount)
    if not open_ended and len(amounts) != len(chosen):
        raise ArgumentError(f"got {count(len(amounts), 'shift')} for {count(len(chosen), 'dim')}")
    return input if dims is None else input.shaped(_same(input.shape, chosen))
