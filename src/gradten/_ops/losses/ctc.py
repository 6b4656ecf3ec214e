"""`ctc_loss`, the loss of connectionist temporal classification."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gradten._core.arguments import freeze, number
from gradten._core.dispatch import Joint, Plan, apply, check, operation
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import drop_names, prepare, require_range
from gradten._ops.create.ranges import arange
from gradten._ops.losses.common import finish_losses
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._ops.shape.joining import stack
from gradten._ops.shape.padding import pad
from gradten._ops.shape.primitives import to_shape
from gradten._rules.common.table import Rule
from gradten._rules.losses import ctc as rules

if TYPE_CHECKING:
    from gradten._transforms.calls import BatchedCall

__all__ = ["ctc_loss"]

# The log probability of a state that no path reaches.
_NEVER = -math.inf


@pure
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log probability of all paths that give `targets` once repeats and blanks go.

    `log_probs` is `[time, batch, class]`, and `targets` is padded to `[batch, length]`. "mean"
    first divides each loss by its target's length. A target too long for its input has a loss of
    infinity, or with `zero_infinity` of 0, and no gradient. Checking the ranges waits for a GPU.

    >>> even, one = gt.full((2, 1, 2), 0.5).log(), gt.tensor([1])
    >>> round((-gt.ctc_loss(even, one[None], 2 * one, one)).exp().item(), 4)
    0.75
    """
    integers = (targets, input_lengths, target_lengths)
    options = number(blank), freeze(reduction), zero_infinity
    result = check(rules.ctc_loss, (log_probs, *integers), *options)
    labels, frames, lengths = (drop_names(x).long() for x in integers)
    steps, _, classes = log_probs.shape
    require_range("ctc_loss", "input_lengths", frames, steps)
    require_range("ctc_loss", "target_lengths", lengths, labels.shape[1])
    labels = where(arange(labels.shape[1], device=labels.device) < lengths[:, None], labels, blank)
    require_range("ctc_loss", "targets", labels, classes - 1)

    total = _log_likelihood(prepare(log_probs), labels, frames, lengths, blank)
    losses = where(total.eq(_NEVER), 0.0 if zero_infinity else math.inf, -total)
    if reduction == "mean":
        losses = losses / lengths.clamp(min=1)
    return finish_losses(losses, reduction, result)


def _log_likelihood(
    log_probs: Tensor, labels: Tensor, frames: Tensor, lengths: Tensor, blank: int
) -> Tensor:
    """The forward algorithm, whose states are the labels with a blank around each."""
    states = pad(pad(labels[..., None], (1, 0), value=blank).flatten(1), (0, 1), value=blank)
    count = states.shape[1]
    # A path may leave out the blank between two labels that differ.
    differs = states.ne(pad(states, (2, 0), value=blank)[:, :count]) & states.ne(blank)
    skips = where(differs, log_probs.new_zeros(()), _NEVER)
    operands = log_probs.gather(2, states.expand(len(log_probs), -1, -1)), skips, frames, lengths
    if is_offered(_SUM_PATHS, operands, ()):
        return apply(_SUM_PATHS, operands)
    return _sum_paths(*operands)


def _sum_paths(emitted: Tensor, skips: Tensor, frames: Tensor, lengths: Tensor) -> Tensor:
    """`FusedBackend.sum_paths`, by other operations."""
    batch, count = skips.shape
    alpha = pad(emitted.new_zeros(batch, 1), (0, count - 1), value=_NEVER)
    for time, scores in enumerate(emitted.unbind(0)):
        shifted = pad(alpha, (2, 0), value=_NEVER)
        jumps = where(skips.eq(0), shifted[:, :count], _NEVER)
        ways = stack([alpha, shifted[:, 1:-1], jumps])
        alpha = where((frames > time)[:, None], ways.logsumexp(0) + scores, alpha)
    # A path ends in the last label or in the blank after it.
    ends = stack([2 * lengths, 2 * lengths + 1], 1)
    return pad(alpha, (1, 0), value=_NEVER).gather(1, ends).logsumexp(1)


def _fold_examples(call: BatchedCall) -> Tensor:
    """Under `vmap`, the examples' batches are one batch."""
    emitted, *others = (call.whole(i) for i in range(len(call.operands)))
    examples, times, batch, states = emitted.shape
    folded = emitted.transpose(0, 1).flatten(1, 2), *[x.flatten(0, 1) for x in others]
    if len(folded) == 4:
        return to_shape(apply(_SUM_PATHS, folded), (examples, batch))
    shares = apply(_SUM_PATHS_BACKWARD, folded)
    return to_shape(shares, (times, examples, batch, states)).transpose(0, 1)


@operation(Rule("ctc_loss", lambda emitted, *_: emitted.shaped(emitted.shape[1:2])))
def _SUM_PATHS(result: Meta, emitted: Meta, *_: Meta) -> Plan:
    kernel = emitted.backend.fused.sum_paths(emitted.array_type)
    if kernel is None:
        return declined_plan()

    def backward(gradient: Tensor, wanted: object, *operands: Tensor) -> list[Tensor | None]:
        return [apply(_SUM_PATHS_BACKWARD, (*operands, gradient)), None, None, None]

    return Plan(kernel, joint=Joint(backward, (0, 1, 2, 3), _sum_paths), batch=_fold_examples)


@operation(Rule("backward", lambda emitted, *_: emitted))
def _SUM_PATHS_BACKWARD(result: Meta, emitted: Meta, *_: Meta) -> Plan:
    kernel = emitted.backend.fused.sum_paths(emitted.array_type)
    return declined_plan() if kernel is None else Plan(kernel, batch=_fold_examples)
