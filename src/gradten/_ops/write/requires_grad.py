"""Switching whether a gradient is recorded and kept: `requires_grad_`, `detach_`, `retain_grad`."""

from __future__ import annotations

from gradten._core.aliases import Copy, View
from gradten._core.autograd import leaf
from gradten._core.boundary import public
from gradten._core.dispatch import announce_write, stop_borrowing
from gradten._core.handles import gain_gradient
from gradten._core.interception import announce_change
from gradten._core.type_aliases import Tensor, TensorT
from gradten._rules.common.values import as_flag
from gradten._rules.training import gradients as rules
from gradten.errors import GradientError, TensorError


@public
def requires_grad_(x: TensorT, /, requires_grad: bool = True) -> TensorT:
    """Start or stop recording gradients for this tensor, and return it. `.grad` stays as it is.

    >>> x = gt.tensor([1.0, 2.0]).requires_grad_()
    >>> (x * x).sum().backward()
    >>> x.grad.tolist(), x.requires_grad_(False).requires_grad
    ([2.0, 4.0], False)
    """
    value = x._value
    try:
        as_flag("requires_grad", requires_grad)
        if value.node is not None and value.leaf is None and not requires_grad:
            raise GradientError(
                f"the tensor is a result of {value.node.operation}, and no leaf",
                remedy="use x.detach() for its values without a gradient",
            )
        if requires_grad:
            rules.parameter.function(x._meta.spec)
    except TensorError as error:
        raise error.during("requires_grad_", x._as_operand()) from None
    if (value.node is not None) != requires_grad:
        _set_recording(x, requires_grad)
    elif requires_grad:
        gain_gradient(x, value)
    return x


def _set_recording(x: Tensor, records: bool) -> None:
    """Make `x` a leaf of the graph, or a constant."""
    value = x._value
    if isinstance(value, Copy):
        value.stop_comparing()
        x._value.origin = None
    root = value.root or value
    announce_write(root)
    announce_change(value, "node", "leaf")
    if isinstance(value, View):
        announce_change(value, "has_own_node")
        value.has_own_node = True
    elif value.borrowed and records:
        stop_borrowing(value)
    if records:
        value.leaf = value.leaf or leaf()
        gain_gradient(x, value)
    if value.leaf is not None:
        # A graph that was recorded earlier then leaves `.grad` alone too.
        announce_change(value.leaf, "keeps_grad")
        value.leaf.keeps_grad = records
    value.node = value.leaf if records else None
    root.note_change()


@public
def detach_(x: TensorT, /) -> TensorT:
    """Take this tensor out of the graph, and return it."""
    if x._value.node is not None:
        _set_recording(x, False)
    return x


@public
def retain_grad(x: Tensor, /) -> None:
    """Let `backward()` fill `.grad` of this tensor, although it is the result of an operation.

    >>> y = 2 * gt.ones(2, requires_grad=True)
    >>> y.retain_grad()
    >>> (y * y).sum().backward()
    >>> y.grad.tolist()
    [4.0, 4.0]
    """
    value = x._value
    if (node := value.node) is None:
        raise GradientError(
            "the tensor has no gradient", remedy="compute it from a tensor that has one"
        ).during("retain_grad", x._as_operand())
    if value.leaf is None:
        announce_change(value, "retained")
        announce_change(node, "keeps_grad")
        value.retained, node.keeps_grad = node, True


class Methods:
    __slots__ = ()

    detach_ = detach_
    requires_grad_ = requires_grad_
    retain_grad = retain_grad
