"""Rules for `pad_sequence` and `pad`."""

from gradten._rules.common.fitting import around
from gradten._rules.common.selection import axis_at
from gradten._rules.common.shapes import (
    as_int,
    as_items,
    exceeds,
    members,
    open_group,
    replace_item,
)
from gradten._rules.common.table import rule, shape_rule
from gradten._rules.common.values import Unknown, as_choice, as_flag, check_fits, check_scalar
from gradten._rules.shape.joining import cat
from gradten._spec.printing import count, show_item
from gradten._spec.sizes import Size, add
from gradten._spec.spec import ANY_NAME, ANY_SHAPE, Axis, Dims, Spec, split
from gradten.errors import ArgumentError, ShapeError


def _longest(sizes: list[Size], counted: bool) -> Size:
    if len(set(sizes)) == 1:
        return sizes[0]
    numbers = [size for size in sizes if isinstance(size, int)]
    return max(numbers) if counted and numbers == sizes else None


@rule
def pad_sequence(
    sequences: object,
    batch_first: object = False,
    padding_value: object = 0,
    padding_side: object = "right",
) -> Spec:
    specs, counted = members(sequences)
    first = as_flag("batch_first", batch_first)
    as_choice("padding_side", padding_side, ("left", "right"))
    lengths = [around(x.shape, 1, 0, "a sequence")[0][0].size for x in specs]
    joined = cat.function(sequences, 0)
    check_scalar("padding_value", padding_value)
    check_fits(padding_value, joined.dtype)
    (steps,), rest, _ = around(joined.shape, 1, 0, "a sequence")
    time = Axis(steps.name, _longest(lengths, counted))
    batch = Axis(None, len(specs) if counted else None)
    if first is None:
        time = batch = Axis(ANY_NAME, None)
    return joined.shaped((batch, time, *rest) if first else (time, batch, *rest))


PAD_MODES = ("constant", "reflect", "replicate", "circular")


@shape_rule
def pad(input: Spec, pad: object, mode: object = "constant", value: object = None) -> Dims:
    shape = input.shape
    how = as_choice("mode", mode, PAD_MODES)
    if value is not None:
        check_scalar("value", value)
        if how not in ("constant", None) and value != 0 and not isinstance(value, Unknown):
            raise ArgumentError(f"mode={how!r} takes no value")
        check_fits(value, input.dtype)
    amounts = [as_int("an amount of padding", amount) for amount in as_items("pad", pad)]
    if len(amounts) % 2:
        raise ArgumentError(f"pad must hold two amounts for each dim, got {len(amounts)}")
    pairs = len(amounts) // 2
    if shape == ANY_SHAPE:
        return shape
    if split(shape)[1] is None and pairs > len(shape):
        raise ShapeError(f"pad covers {count(pairs, 'dim')}, but the input has {len(shape)}")
    shape = open_group(shape, 0, pairs)
    for index in range(pairs):
        place = len(shape) - 1 - index
        axis, (before, after) = axis_at(shape, place), amounts[2 * index : 2 * index + 2]
        _check_padding(axis, before, after, how)
        shape = replace_item(shape, place, Axis(axis.name, add(axis.size, add(before, after))))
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
