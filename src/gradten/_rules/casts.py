"""Rules that change only what is known of a tensor: names, the escape hatch, the way back."""

from contextlib import suppress
from dataclasses import replace

from gradten._rules.selection import Undecided, axis_at, position
from gradten._rules.shape_arguments import Pairs, as_name
from gradten._rules.table import rule
from gradten._rules.values import (
    Repeated,
    Unknown,
    as_choice,
    as_device,
    as_dtype,
    as_flag,
)
from gradten._spec import dtypes
from gradten._spec.grammar import parse_shape
from gradten._spec.kinds import Dense, Layout, Sparse
from gradten._spec.matching import Bindings, align, narrow_kinds
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.printing import count
from gradten._spec.signatures import Claim, verify
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    ANY_SHAPE,
    KINDS,
    UNCHECKED,
    Axis,
    Dims,
    Group,
    Item,
    Spec,
    split,
)
from gradten._spec.unify import unify_sizes
from gradten.errors import ArgumentError, LayoutError, ShapeError


def _loosely_named(shape: Dims) -> Dims:
    return tuple(Axis(ANY_NAME, i.size) if isinstance(i, Axis) else Group(i.var) for i in shape)


def with_names(x: Spec, names: object) -> Spec:
    """`x` with one name, or `None`, for each dim."""
    if isinstance(names, Unknown | Repeated):
        return x.shaped(_loosely_named(x.shape))
    if not isinstance(names, tuple):
        raise ArgumentError(f"names must be a tuple with an entry for each dim, got {names!r}")
    if any(isinstance(name, Repeated) for name in names):
        return x.shaped(_loosely_named(x.shape))
    wanted = tuple(Axis(as_name(name), None) for name in names)
    try:
        pairs, _ = align(wanted, x.shape)
    except ShapeError:
        known = sum(isinstance(item, Axis) for item in x.shape)
        raise ShapeError(f"got {count(len(names), 'name')} for {count(known, 'dim')}") from None
    return x.shaped(Axis(new.name, old.size) for new, old in pairs)


@rule
def named(input: Spec, names: tuple[object, ...] = ()) -> Spec:
    return with_names(input, names)


@rule
def rename(input: Spec, names: Pairs = ()) -> Spec:
    shape = list(input.shape)
    decided = True
    for old, new in names:
        name = None if isinstance(new, Repeated) else as_name(new)
        try:
            index = position(input.shape, old)
            shape[index] = Axis(name, axis_at(input.shape, index).size)
        except Undecided:
            decided = False
    return input.shaped(shape if decided else _loosely_named(input.shape))


@rule
def unnamed(input: Spec) -> Spec:
    if input.shape == ANY_SHAPE:
        return input
    return input.shaped(
        Axis(None, item.size) if isinstance(item, Axis) else Group(item.var, nameless=True)
        for item in input.shape
    )


@rule
def unchecked(input: Spec, kinds: tuple[object, ...] = ()) -> Spec:
    chosen = [None if isinstance(k, Repeated) else as_choice("a kind", k, KINDS) for k in kinds]
    if not chosen or None in chosen:
        return UNCHECKED
    return replace(input, **{kind: getattr(UNCHECKED, kind) for kind in chosen if kind})


@rule
def unchecked_dim(input: Spec, dim: object) -> Spec:
    with suppress(Undecided):
        index = position(input.shape, dim)
        return input.shaped((*input.shape[:index], ANY_AXIS, *input.shape[index + 1 :]))
    return input.shaped(ANY_AXIS if isinstance(item, Axis) else Group() for item in input.shape)


@rule
def checked(
    input: Spec,
    shape: object = None,
    dtype: object = None,
    device: object = None,
    layout: object = None,
    requires_grad: object = None,
    bindings: Bindings | None = None,
) -> Spec:
    """`bindings` holds the variables of the function that the call stands in."""
    if not isinstance(shape, str | Unknown | None):
        raise ArgumentError(f"shape must be a string such as 'batch=32 d', got {shape!r}")
    if isinstance(shape, str) and "{" in shape:
        raise ShapeError(
            f"only a signature can fill in the braces of {shape!r}", remedy="write an f-string"
        )
    wanted = Spec(
        None if requires_grad is None else as_flag("requires_grad", requires_grad),
        _as_layout(layout),
        as_device(device, None),
        as_dtype(dtype, dtypes.ALL),
        parse_shape(shape) if isinstance(shape, str) else ANY_SHAPE,
    )
    bindings = bindings.copy() if bindings else Bindings()
    verify("checked", [Claim("the tensor", Pattern(wanted, Scoping.LOCAL), input)], bindings)
    if isinstance(shape, Unknown):
        return narrow_kinds(input, wanted).shaped(_loosely_named(input.shape))
    return narrowed(input, wanted, bindings, naming=True)


def _as_layout(layout: object) -> Layout | None:
    if layout is None or isinstance(layout, Unknown):
        return None
    if layout is Dense or layout is Sparse:
        return Dense if layout is Dense else Sparse
    raise LayoutError(f"{layout!r} is no layout", remedy="use gt.Dense or gt.Sparse")


def narrowed(actual: Spec, wanted: Spec, bindings: Bindings, naming: bool) -> Spec:
    """What is known of a tensor that has been found to fit `wanted`.

    With `naming`, `name=size` names its dim. Every other dim keeps the name that it has.
    """
    result = narrow_kinds(actual, wanted)
    if wanted.shape == ANY_SHAPE:
        return result
    pairs, rest = align(wanted.shape, actual.shape)
    axes: list[Item] = [
        Axis(
            new.name if naming and isinstance(new.name, str) else old.name,
            old.size if new.or_one else unify_sizes(old.size, bindings.size(new.size)),
        )
        for new, old in pairs
    ]
    head, group, _ = split(wanted.shape)
    if group and group.var and rest == ANY_SHAPE:
        rest = _loosely_named(bindings.groups.get(group.var, rest))
    return result.shaped((*axes[: len(head)], *rest, *axes[len(head) :]))


@rule
def size(input: Spec, dim: object = None) -> None:
    if dim is not None:
        with suppress(Undecided):
            position(input.shape, dim)
