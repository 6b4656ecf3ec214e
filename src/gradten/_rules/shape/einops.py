"""Rules for `rearrange`, `replicate` and `reduce`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

from gradten._rules.common.notation import (
    ELLIPSIS,
    EinopsPattern,
    Factor,
    Place,
    factors_of,
    parse_pattern,
    quote,
    suggest,
)
from gradten._rules.common.operands import require_dense
from gradten._rules.common.placing import as_text, lay_over, within_limits
from gradten._rules.common.shape_arguments import Pairs
from gradten._rules.common.shapes import total_size
from gradten._rules.common.table import Rule, rule, shape_rule
from gradten._rules.common.values import as_choice, as_size
from gradten._rules.reduce import any_all, min_max, prod, sum_mean
from gradten._spec import dtypes
from gradten._spec.printing import show_item
from gradten._spec.sizes import Size, agree, floor_divide, product
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Item, Spec
from gradten._spec.unify import unify_sizes
from gradten.errors import ShapeError

Kind: TypeAlias = Literal["rearrange", "reduce", "replicate"]

REDUCTIONS: dict[str, Rule[Spec]] = {
    "sum": sum_mean.sum_,
    "mean": sum_mean.mean,
    "max": min_max.amax,
    "min": min_max.amin,
    "prod": prod.prod,
    "any": any_all.any_,
    "all": any_all.all_,
}


class Resolution(NamedTuple):
    """The input is split into `axes`, which are then merged into `shape` in another order.

    `order` lists the result's axes: one of `axes` by its index, or a new one.
    """

    axes: Dims
    order: tuple[int | Axis, ...]
    shape: Dims

    @property
    def dropped(self) -> tuple[int, ...]:
        kept = set(self.order)
        return tuple(index for index in range(len(self.axes)) if index not in kept)


def resolve_pattern(kind: Kind, input: Spec, text: str, lengths: Pairs) -> Resolution:
    pattern = parse_pattern(text)
    _check_sides(kind, pattern)
    given = _given_lengths(pattern, lengths)
    words = [place and [f for f in place.factors if isinstance(f, str)] for place in pattern.left]
    dims, rest = lay_over(input.shape, words, f"for {quote(text)}, the input")
    axes: list[Item] = []
    where: dict[Factor, range] = {}
    remaining = iter(dims)
    for place in pattern.left:
        if place is None:
            where[ELLIPSIS] = range(len(axes), len(axes) + len(rest))
            axes += rest
            continue
        for factor, axis in zip(place.factors, _split(next(remaining), place, given), strict=True):
            if isinstance(factor, str):
                where[factor] = range(len(axes), len(axes) + 1)
            axes.append(axis)

    order: list[int | Axis] = []
    shape: list[Item] = []
    for place in pattern.right:
        parts: list[int | Axis] = []
        for factor in factors_of([place]):
            parts += where[factor] if factor in where else [_new_axis(factor, given)]
        order += parts
        items = [axes[part] if isinstance(part, int) else part for part in parts]
        if place is None or (len(place.factors) == 1 and ELLIPSIS not in place.factors):
            shape += items
        else:
            shape.append(Axis(None, total_size(items)))
    literal = all(isinstance(size, int) for size in given.values())
    return Resolution(
        tuple(axes), tuple(order), within_limits(tuple(shape), [input], all_given=literal)
    )


def _check_sides(kind: Kind, pattern: EinopsPattern) -> None:
    left, right = factors_of(pattern.left), factors_of(pattern.right)
    for side, present, others, allowed, remedy in (
        ("right", right, left, "replicate", "gt.replicate adds axes"),
        ("left", left, right, "reduce", "gt.reduce drops axes"),
    ):
        # Equal lengths on the two sides are still two axes.
        shared = {factor for factor in others if isinstance(factor, str)}
        alone = [factor for factor in present if factor not in shared]
        if alone and kind != allowed:
            if isinstance(alone[0], int):
                raise ShapeError(
                    f"an axis of length {alone[0]} is on the {side} only",
                    remedy="give it a word on both sides, and its length by keyword",
                )
            raise ShapeError(
                f"{quote(alone[0])} is on the {side} only",
                remedy=suggest(alone[0], shared.difference(present)) or remedy,
            )


def _given_lengths(pattern: EinopsPattern, lengths: Pairs) -> dict[Factor, Size]:
    factors = factors_of(pattern.left + pattern.right)
    given: dict[Factor, Size] = {factor: factor for factor in factors if isinstance(factor, int)}
    words = {factor for factor in factors if isinstance(factor, str) and factor != ELLIPSIS}
    for word, length in lengths:
        if not isinstance(word, str):
            # A mapping whose keys are not known may hold any length.
            given |= dict.fromkeys(words.difference(given))
        elif word in words:
            given[word] = as_size(length)
        else:
            raise ShapeError(
                f"a length is given for {quote(word)}, which is not in the pattern",
                remedy=suggest(word, words),
            )
    return given


def _split(dim: Axis, place: Place, given: Mapping[Factor, Size]) -> list[Axis]:
    """The axes that `dim` is made of."""
    free = [str(factor) for factor in place.factors if factor not in given]
    if len(free) > 1:
        raise ShapeError(
            f"neither {quote(free[0])} nor {quote(free[1])} has a length",
            remedy="give the lengths of all but one axis in parentheses, by keyword",
        )
    known = product(given[factor] for factor in place.factors if factor in given)
    if known is None and all(isinstance(given.get(factor, 1), int) for factor in place.factors):
        raise ShapeError(f"the length of {_spelt(place)} is too large")
    if not free and not agree(dim.size, known):
        raise ShapeError(f"{_spelt(place)} has length {known}, but the dim is {show_item(dim)}")
    if len(place.factors) == 1:
        return [dim if free else Axis(dim.name, unify_sizes(dim.size, known))]
    if free and known == 0:
        raise ShapeError(f"{quote(free[0])} could be any length, since another is 0")
    if free and isinstance(dim.size, int) and isinstance(known, int) and dim.size % known:
        raise ShapeError(
            f"{_spelt(place)} cannot split {show_item(dim)}: {known} does not divide it"
        )
    return [
        Axis(
            factor if isinstance(factor, str) and len(factor) > 1 else None,
            given[factor] if factor in given else floor_divide(dim.size, known),
        )
        for factor in place.factors
    ]


def _spelt(place: Place) -> str:
    text = " ".join(map(str, place.factors))
    return quote(text if len(place.factors) == 1 else f"({text})")


def _new_axis(factor: Factor, given: Mapping[Factor, Size]) -> Axis:
    if factor not in given:
        raise ShapeError(
            f"the new axis {quote(str(factor))} has no length", remedy="give it by keyword"
        )
    return Axis(None, given[factor])


@shape_rule
def rearrange(input: Spec, pattern: object, lengths: Pairs = ()) -> Dims:
    text = as_text("pattern", pattern)
    return ANY_SHAPE if text is None else resolve_pattern("rearrange", input, text, lengths).shape


@shape_rule
def replicate(input: Spec, pattern: object, lengths: Pairs = ()) -> Dims:
    text = as_text("pattern", pattern)
    return ANY_SHAPE if text is None else resolve_pattern("replicate", input, text, lengths).shape


@rule
def reduce(input: Spec, pattern: object, reduction: object, lengths: Pairs = ()) -> Spec:
    require_dense(input)
    text, how = as_text("pattern", pattern), as_choice("reduction", reduction, REDUCTIONS)
    steps = None if text is None else resolve_pattern("reduce", input, text, lengths)
    if how is None:
        kinds = replace(
            input, gradient=None if input.gradient else input.gradient, dtype=dtypes.ALL
        )
    else:
        dropped = [steps.axes[index] for index in steps.dropped] if steps else ANY_SHAPE
        kinds = REDUCTIONS[how].function(input.shaped(dropped))
    return kinds.shaped(steps.shape if steps else ANY_SHAPE)
