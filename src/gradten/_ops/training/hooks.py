"""Hooks on a tensor's gradient: `register_hook` and `register_post_accumulate_grad_hook`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gradten._core.autograd import GradientHook, Node, Recording, any_gradient_hook
from gradten._core.boundary import public
from gradten._core.dispatch import require_tensor, stable_data, wrap
from gradten._core.hooks import RemovableHandle
from gradten._core.interception import announce_change
from gradten._core.storage import Meta, is_tensor, meta_of
from gradten._core.type_aliases import Tensor
from gradten._ops.training.second_order import is_recorded_pass
from gradten._rules.training import hooks as rules
from gradten._spec.printing import show
from gradten.errors import ArgumentError, GradientError, TensorError


def for_user(x: Tensor, like: Meta) -> Tensor:
    """A tensor of a backward pass as a user's function gets it: named, and safe to write to."""
    meta = x._meta
    names = like.spec.shape if like.shape == meta.shape else meta.spec.shape
    result = wrap(meta_of(replace(meta.spec, shape=names)), stable_data(x))
    result._value.shared = result._value.counts_as_packed = True
    if meta.requires_grad:  # That happens only under `create_graph`.
        result._value.node = x._value.node
    return result


def from_user(gradient: Tensor) -> Tensor:
    """A gradient from a user's function, as the backward pass carries one."""
    result = wrap(gradient._meta.plain, stable_data(gradient))
    result._value.shared = True
    if gradient._value.node is not None and is_recorded_pass():
        result._meta, result._value.node = result._meta.with_gradient, gradient._value.node
    return result


def require_callable(hook: object, operation: str) -> None:
    if not callable(hook):
        raise ArgumentError(f"hook must be a function, got {type(hook).__name__}").during(operation)


class _OnGradient(GradientHook):
    def __init__(self, function: Callable[[Tensor], object], meta: Meta) -> None:
        self.function, self._meta = function, meta

    def replace(self, gradient: Tensor) -> Tensor:
        given = for_user(gradient, self._meta)
        with Recording(is_recorded_pass()):
            result = self.function(given)
        if result is None:
            return from_user(given)
        try:
            require_tensor(result, "the result of the hook")
            assert is_tensor(result)
            rules.require_like(given._meta.spec, result._meta.spec, "the hook returned")
        except TensorError as error:
            returned = [("returned", result._describe())] if is_tensor(result) else []
            error.during("register_hook", [("gradient", show(given._meta.spec)), *returned])
            raise
        return from_user(result)


class _OnAccumulated(GradientHook):
    def __init__(self, function: Callable[[Tensor], object], tensor: Tensor) -> None:
        self.function, self.tensor = function, tensor

    def finish(self, create_graph: bool) -> None:
        with Recording(create_graph):
            result = self.function(self.tensor)
        if result is not None:
            raise ArgumentError(
                f"the hook must return None, got {type(result).__name__}",
                remedy="write to .grad within the hook",
            ).during("register_post_accumulate_grad_hook")


def _add(node: Node, hook: GradientHook) -> RemovableHandle:
    announce_change(node, "hooks")
    if node.hooks is None:
        node.hooks = {}
    any_gradient_hook[:] = [None]
    handle = RemovableHandle(node.hooks)
    node.hooks[handle.id] = hook
    return handle


@public
def register_hook(x: Tensor, /, hook: Callable[[Tensor], object]) -> RemovableHandle:
    """Call `hook(gradient)` in each backward pass. A tensor that it returns replaces the gradient.

    >>> w = gt.ones(2, requires_grad=True)
    >>> handle = w.register_hook(lambda gradient: gradient.clamp(max=1.0))
    >>> (3 * w).sum().backward()
    >>> w.grad.tolist()
    [1.0, 1.0]
    """
    require_callable(hook, "register_hook")
    if (node := x._value.node) is None:
        raise rules.no_gradient().during("register_hook", x._as_operand())
    return _add(node, _OnGradient(hook, x._meta))


@public
def register_post_accumulate_grad_hook(
    x: Tensor, /, hook: Callable[[Tensor], object]
) -> RemovableHandle:
    """Call `hook(x)` whenever `backward()` has added to the `.grad` of this leaf.

    The hooks run when the whole pass has succeeded, so a hook may update the tensor.

    >>> w = gt.ones(2, requires_grad=True)
    >>> handle = w.register_post_accumulate_grad_hook(lambda x: print(x.grad.tolist()))
    >>> (3 * w).sum().backward()
    [3.0, 3.0]
    """
    operation = "register_post_accumulate_grad_hook"
    require_callable(hook, operation)
    if x._value.node is None:
        raise rules.no_gradient().during(operation, x._as_operand())
    if (leaf := x._value.leaf) is None:
        raise GradientError(
            "the tensor is no leaf, so it has no .grad", remedy="use register_hook"
        ).during(operation, x._as_operand())
    return _add(leaf, _OnAccumulated(hook, x))


class Methods:
    __slots__ = ()

    register_hook = register_hook
    register_post_accumulate_grad_hook = register_post_accumulate_grad_hook
