"""Rules for `unchecked`, `unchecked_dim` and `checked`."""

from contextlib import suppress
from dataclasses import replace

from gradten._rules.common.selection import Undecided, position
from gradten._rules.common.table import rule
from gradten._rules.common.values import Repeated, Unknown, as_choice, as_device, as_dtype, as_flag
from gradten._rules.convert.names import loosen_names
from gradten._spec import dtypes
from gradten._spec.grammar import parse_shape
from gradten._spec.kinds import Dense, Layout, Sparse
from gradten._spec.matching import Bindings, align, narrow_kinds
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.signatures import Claim, verify
from gradten._spec.spec import ANY_AXIS, ANY_SHAPE, KINDS, UNCHECKED, Axis, Group, Item, Spec, split
from gradten._spec.unify import unify_sizes
from gradten.errors import ArgumentError, LayoutError, ShapeError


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
    """`bindings` holds the size variables of the `@gt.checked` function that makes the call."""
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
    # The bindings hold the caller's names, which no tensor in the function's body has.
    bindings.names.clear()
    verify("checked", [Claim("the tensor", Pattern(wanted, Scoping.LOCAL), input)], bindings)
    if isinstance(shape, Unknown):
        return narrow_kinds(input, wanted).shaped(loosen_names(input.shape))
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
        rest = loosen_names(bindings.groups.get(group.var, rest))
    return result.shaped((*axes[: len(head)], *rest, *axes[len(head) :]))
