"""Losses with a margin: those for ranking, for embeddings, for triplets and for classes."""

from __future__ import annotations

from gradten._core.arguments import freeze, number, operand
from gradten._core.dispatch import check
from gradten._core.type_aliases import DimLike, Tensor
from gradten._formulas import expr
from gradten._formulas.expr import Expr
from gradten._formulas.formula import formula
from gradten._ops.compose import fuse, prepare
from gradten._ops.create.primitives import positions_along
from gradten._ops.index.primitives import Lookup
from gradten._ops.losses.common import finish_losses
from gradten._ops.pointwise.activations import logsigmoid
from gradten._ops.pointwise.clamping import clamp_min, minimum
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._ops.reduce.distances import shifted_gap
from gradten._ops.reduce.norms import norm
from gradten._rules.common.selection import position
from gradten._rules.losses import margins as rules

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
]

_LABELS = Lookup("multi_margin_loss")


# PyTorch adds 1e-12 to a squared length. Above 1000 that changes nothing, and squares may overflow.
def _padded_length(x: Expr) -> Expr:
    return expr.where(x > 1e3, x, expr.sqrt(x * x + 1e-12))


def _cosine_loss(along: Expr, length: Expr, label: Expr, margin: Expr) -> Expr:
    """`along` is the part of a vector of this `length` that points along the other vector."""
    cosine = along / _padded_length(length)
    apart = expr.where(expr.equal(label, -1) & ~(cosine < margin), cosine - margin, 0)
    return expr.where(expr.equal(label, 1), 1 - cosine, apart)


_inverse_length = fuse(formula("length", lambda x: 1 / _padded_length(x)))
_scaled_product = fuse(formula("cosine", lambda a, b, c: (a * c) * b))
_cosine_losses = fuse(formula("cosine_embedding_loss", _cosine_loss))


def _hinge(x: Tensor) -> Tensor:
    return clamp_min(x, 0)


@pure
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, *, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`, for a target of 1 and -1.

    >>> gt.margin_ranking_loss(gt.tensor([1.0]), gt.tensor([3.0]), gt.tensor([1])).item()
    2.0
    """
    result = check(rules.margin_ranking_loss, (input1, input2, target), number(margin), reduction)
    lead = (prepare(input1) - prepare(input2)) * prepare(target)
    return finish_losses(_hinge(number(margin) - lead), reduction, result)


@pure
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    dim: DimLike,
    *,
    margin: float = 0.0,
    reduction: str = "mean",
) -> Tensor:
    """By the cosine along `dim`: `1 - cos` for a target of 1, and `max(0, cos - margin)` for -1.

    Any other target gives 0.

    >>> a, b = gt.tensor([[1.0, 0.0]]), gt.tensor([[0.0, 1.0]])
    >>> gt.cosine_embedding_loss(a, b, gt.tensor([1]), 1).item()
    1.0
    """
    operands, selector = (input1, input2, target), freeze(dim)
    result = check(rules.cosine_embedding_loss, operands, selector, number(margin), reduction)
    axis = _axis_of(selector, input1, input2)
    a, b, label = map(prepare, operands)
    along = _scaled_product(a, b, _inverse_length(norm(a, 2, axis, True))).sum(axis)
    losses = _cosine_losses(along, norm(b, 2, axis), label.detach(), operand(margin, along))
    return finish_losses(losses, reduction, result)


def _axis_of(selector: object, *operands: Tensor) -> int:
    """Where a dim stands in operands of one shape, of which only some may have its name."""
    named = next((x for x in operands if selector in x.names), operands[0])
    return position(named._meta.spec.shape, selector)


@pure
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    dim: DimLike,
    *,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, d(anchor, positive) - d(anchor, negative) + margin)`.

    `d(a, b)` is the `p`-norm of `a - b + eps` along `dim`. With `swap`, the negative's distance is
    to the nearer of the other two.

    >>> x = gt.tensor([[0.0], [2.0], [1.0]])
    >>> gt.triplet_margin_loss(x[0], x[1], x[2], 0, eps=0).item()
    2.0
    """
    operands, selector = (anchor, positive, negative), freeze(dim)
    margin, p, eps, swap = map(number, (margin, p, eps, swap))
    result = check(rules.triplet_margin_loss, operands, selector, margin, p, eps, swap, reduction)
    axis = _axis_of(selector, *operands)

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return norm(shifted_gap(prepare(a), prepare(b), eps), p, axis)

    far = distance(anchor, negative)
    if swap:
        far = minimum(far, distance(positive, negative))
    return finish_losses(_hinge(distance(anchor, positive) - far + margin), reduction, result)


@pure
def soft_margin_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """`log(1 + exp(-target * input))`, for a target of 1 and -1.

    >>> round(gt.soft_margin_loss(gt.zeros(1), gt.tensor([-1])).item(), 4)
    0.6931
    """
    result = check(rules.soft_margin_loss, (input, target), reduction)
    return finish_losses(-logsigmoid(prepare(input) * prepare(target)), reduction, result)


@pure
def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    """For distances `input`: the distance for a target of 1, and `max(0, margin - input)` for -1.

    As in PyTorch, any other target gives the sum of the two.

    >>> gt.hinge_embedding_loss(gt.tensor([0.25]), gt.tensor([-1])).item()
    0.75
    """
    result = check(rules.hinge_embedding_loss, (input, target), number(margin), reduction)
    x, label = prepare(input), prepare(target)
    losses = where(label != -1, x, 0) + where(label != 1, _hinge(number(margin) - x), 0)
    return finish_losses(losses, reduction, result)


@pure
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    """The loss of a support vector machine, for scores `[batch, class]` or `[class]` and labels.

    It sums `max(0, margin - x[label] + x[other]) ** p` over the other classes, and divides by the
    number of classes. `weight` has a factor for each label.

    >>> gt.multi_margin_loss(gt.tensor([[2.0, 3.0]]), gt.tensor([0])).item()
    1.0
    """
    options = number(p), number(margin), reduction
    result = check(rules.multi_margin_loss, (input, target, weight), *options)
    x, labels = prepare(input), prepare(target).unsqueeze(-1)
    terms = (number(margin) - _LABELS.take_along(x, labels, x.ndim - 1) + x).relu() ** number(p)
    if weight is not None:
        terms = terms * _LABELS.take(prepare(weight), [labels], 0)
    is_label = positions_along(x._meta, x.shape, x.ndim - 1) == labels.long()
    return finish_losses(terms.masked_fill(is_label, 0).mean(-1), reduction, result)


@pure
def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """The mean over the classes of the binary cross entropy, for logits `[batch, class]`.

    The batch dim may be absent. `weight` broadcasts to the input.

    >>> round(gt.multilabel_soft_margin_loss(gt.zeros(1, 2), gt.tensor([[1.0, 0.0]])).item(), 4)
    0.6931
    """
    result = check(rules.multilabel_soft_margin_loss, (input, target, weight), reduction)
    x = prepare(input)
    gold = prepare(target).to(x.dtype)
    terms = -(gold * logsigmoid(x) + (1 - gold) * logsigmoid(-x))
    terms = terms if weight is None else terms * prepare(weight)
    return finish_losses(terms.mean(-1), reduction, result)
