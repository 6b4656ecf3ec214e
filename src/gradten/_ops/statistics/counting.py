"""Searching, counting and drawing values."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Literal, overload

from gradten._core.arguments import number
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Plan, apply, check, operation, reveal
from gradten._core.interception import validate
from gradten._core.storage import Meta, is_tensor, unnamed_axes
from gradten._ops.arithmetic import where
from gradten._ops.creation import arange, full, ones
from gradten._ops.movement import nameless, relabel, stretch, view_as
from gradten._ops.sampling import Generator, rand, stream
from gradten._ops.statistics.extremes import amax, amin
from gradten._ops.statistics.reducing import shaped_as
from gradten._ops.statistics.running import cumsum
from gradten._ops.statistics.sorting import ranked, take
from gradten._rules import ordering as rules
from gradten._rules.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, OutOfRangeError

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


@operation(rules.searchsorted)
def _SEARCH(result: Meta, rows: Meta, values: Meta, right: bool, side: str | None) -> Plan:
    after = right or side == "right"
    return Plan(rows.backend.ordering.searchsorted(rows.array_type, values.array_type, after))


@public
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | float,
    *,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
) -> Tensor:
    """Where each value of `input` would go in the ascending last dim of `sorted_sequence`.

    That is before its equals, or with `right` after them. If there are several rows to search,
    `input` has a row of values for each.

    >>> gt.searchsorted(gt.tensor([1, 3, 5]), gt.tensor([3, 6])).tolist()
    [1, 3]
    """
    if not is_tensor(input):
        check(rules.searchsorted, (sorted_sequence,), number(input), right, side)
        input = full((), input, dtype=sorted_sequence.dtype, device=sorted_sequence.device)
    return apply(_SEARCH, (sorted_sequence, input), (right, side))


def _bins(weights: Spec, input: Spec, length: int) -> Spec:
    return weights.shaped(unnamed_axes((length,)))


@operation(Rule("bincount", _bins))
def _BINS(result: Meta, weights: Meta, indices: Meta, length: int) -> Plan:
    return Plan(
        result.backend.scatter_add(result.array_type, indices.array_type, 0),
        Derivative(lambda gradient, places: take(gradient, places, 0), (1,)),
    )


def _tally(indices: Tensor, length: int, weights: Tensor | None = None) -> Tensor:
    if weights is None:
        weights = stretch(ones(1, dtype=dtypes.int64, device=indices.device), indices.shape)
    return apply(_BINS, (weights, indices), (length,))


@public
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector, or the sum of its `weights`.

    The result's size depends on the values, so it is unchecked and waits for a GPU.

    >>> gt.bincount(gt.tensor([1, 3, 1]), minlength=5).tolist()
    [0, 2, 0, 1, 0]
    """
    check(_CHECK_BINCOUNT, (input, weights), number(minlength))
    indices, length = input.to(dtypes.int64), int(minlength)
    if input._meta.size:
        reveal(input, "bincount", sizing=True)
        if (lowest := amin(indices).item()) < 0:
            raise OutOfRangeError(f"values cannot be negative, got {lowest}").during("bincount")
        length = max(length, int(amax(indices).item()) + 1)
    return _tally(indices, length, weights)


def _refusals_of(rule: Rule[object]) -> Rule[object]:
    """A rule whose result has an unchecked size, which no run-time type can hold."""
    only = Rule(rule.name, lambda *arguments: rule(*arguments) and None)
    only.parameters = rule.parameters
    return only


_CHECK_BINCOUNT = _refusals_of(rules.bincount)
_CHECK_UNIQUE = _refusals_of(rules.unique)


@overload
def unique(
    input: Tensor,
    sorted: bool = True,
    *,
    return_inverse: Literal[False] = False,
    return_counts: Literal[False] = False,
) -> Tensor: ...
@overload
def unique(
    input: Tensor,
    sorted: bool = True,
    *,
    return_inverse: Literal[True],
    return_counts: Literal[False] = False,
) -> tuple[Tensor, Tensor]: ...
@overload
def unique(
    input: Tensor,
    sorted: bool = True,
    *,
    return_inverse: Literal[False] = False,
    return_counts: Literal[True],
) -> tuple[Tensor, Tensor]: ...
@overload
def unique(
    input: Tensor,
    sorted: bool = True,
    *,
    return_inverse: Literal[True],
    return_counts: Literal[True],
) -> tuple[Tensor, Tensor, Tensor]: ...
@overload
def unique(
    input: Tensor, sorted: bool = True, *, return_inverse: bool = False, return_counts: bool = False
) -> Tensor | tuple[Tensor, ...]: ...
@public
def unique(
    input: Tensor, sorted: bool = True, *, return_inverse: bool = False, return_counts: bool = False
) -> Tensor | tuple[Tensor, ...]:
    """The distinct values in ascending order, without a gradient. No NaN equals another.

    On request they are followed by each element's index among them, and by their counts. Their
    number is unchecked, and waits for a GPU.

    >>> [x.tolist() for x in gt.unique(gt.tensor([7, 2, 7]), return_counts=True)]
    [[2, 7], [1, 2]]
    """
    check(_CHECK_UNIQUE, (input,), sorted, return_inverse, return_counts)
    reveal(input, "unique", sizing=True)
    size = input._meta.size
    flat = view_as(input.detach(), (size,))
    order = ranked(flat, 0, False)
    ascending, places = take(flat, order, 0), arange(size, device=input.device)
    later = places > 0
    previous = take(ascending, where(later, places - 1, 0), 0)
    groups = cumsum(ascending.ne(previous) * later, 0)
    counts = _tally(groups, int(amax(groups).item()) + 1 if size else 0)
    values = take(ascending, cumsum(counts, 0) - counts, 0)
    extras = [shaped_as(_tally(order, size, groups), input._meta)] if return_inverse else []
    if return_counts:
        extras.append(counts)
    return (values, *extras) if extras else values


@public
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Indices into the last dim, drawn in proportion to the weights there.

    Weights need not sum to 1, but must be finite and not negative; checking that waits for a GPU.
    A category of weight 0 is never drawn.

    >>> gt.multinomial(gt.tensor([[0.0, 3.0, 0.0]]), 2, replacement=True).tolist()
    [[1, 1]]
    """
    result: Meta = check(rules.multinomial, (input,), number(num_samples), replacement)
    stream(generator, "multinomial")
    weights = nameless(input.detach()).to(dtypes.float64)
    samples, last = result.shape[-1], len(result.shape) - 1
    validate(partial(_check_weights, 1 if replacement else max(samples, 1)), weights)

    def uniform(shape: tuple[int, ...]) -> Tensor:
        return rand(shape, dtype=dtypes.float64, device=input.device, generator=generator)

    if replacement or samples == 1:
        # Scaled first, so that the sum cannot overflow. Each row then ends in exactly 1.
        totals = cumsum(weights / amax(weights, last, True), last)
        drawn = searchsorted(totals / amax(totals, last, True), uniform(result.shape), right=True)
    else:
        # The largest of the logarithms plus Gumbel noise are a draw without replacement.
        keys = weights.log() - (-(1 - uniform(weights.shape)).log()).log()
        drawn = ranked(where(weights > 0, keys, -math.inf), last, True, stop=samples)
    return relabel(drawn, result.names)


def _check_weights(needed: int, weights: Tensor) -> None:
    if not weights._meta.size:
        return
    lowest, highest, positive = amin(weights), amax(weights), amin((weights > 0).sum(-1))
    if ((lowest >= 0) * (highest < math.inf) * (positive >= needed)).item():
        return
    remedy = None
    if math.isnan(lowest.item()):
        reason = "a weight is NaN"
    elif lowest.item() < 0:
        reason = f"a weight is negative: {lowest.item():g}"
        remedy = "if these are logits, apply softmax first"
    elif highest.item() == math.inf:
        reason = "a weight is infinite"
    elif positive.item() == 0:
        reason = "all weights of a row are 0"
    else:
        reason = f"cannot draw {needed} samples where only {positive.item()} can be drawn"
        remedy = "a weight of 0 is never drawn: pass replacement=True, or draw fewer"
    raise ArgumentError(reason, remedy=remedy).during("multinomial")
