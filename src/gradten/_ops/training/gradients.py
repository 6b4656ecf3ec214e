"""Asking for gradients and stopping them: `backward`, `grad`, `detach` and `parameter`."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from operator import attrgetter, itemgetter
from typing import Any, Literal, overload

from gradten._core.aliases import DETACH, counts_as_packed, snapshot
from gradten._core.autograd import Edge, Node, Recording, any_gradient_hook, backpropagate
from gradten._core.boundary import during, public
from gradten._core.direct_updates import combine_directly
from gradten._core.dispatch import (
    Op,
    Plan,
    apply,
    check,
    handle,
    has_data,
    require_tensor,
    stable_data,
)
from gradten._core.handles import handle_as
from gradten._core.interception import announce_change, announce_grad_read, any_interceptor
from gradten._core.places import locate
from gradten._core.plans import lower_alias
from gradten._core.storage import Handle, Meta, Value, is_tensor, meta_of
from gradten._core.type_aliases import Constant, Tensor
from gradten._core.writing import update
from gradten._ops.pointwise.arithmetic import ADD
from gradten._ops.training.second_order import in_graph, recorded_pass
from gradten._rules.common.table import Rule
from gradten._rules.common.values import Entries, as_flag
from gradten._rules.training import gradients as rules
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, GradientError, TensorError

__all__ = ["detach", "grad", "parameter", "vjp"]

# Held while a pass adds to `.grad`, which another thread's pass may do too.
_accumulating = threading.RLock()


def _unlock() -> None:
    """Give a forked child a new lock, since the thread that may hold the old one is not there."""
    global _accumulating
    _accumulating = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


def _new_leaf(input: Spec) -> Spec:
    rules.parameter.function(input)
    return replace(input, gradient=True)


_PARAMETER = Op(Rule("parameter", _new_leaf), lower_alias)
_VJP_INPUT = Op(Rule("vjp", _new_leaf), lower_alias)
_new = object.__new__
_has_gradient = attrgetter("_meta.requires_grad")


@public
def detach(x: Tensor, /) -> Constant:
    """The present values, without a gradient. A write to the result lands in `x`.

    >>> x = gt.ones(2)
    >>> before = x.detach()
    >>> x += 1
    >>> before.tolist(), before.mul_(3).tolist(), x.tolist()
    ([1.0, 1.0], [6.0, 6.0], [6.0, 6.0])
    """
    if not isinstance(x, Handle):
        with during("detach"):
            require_tensor(x, "input")
    return snapshot(x)


@public
def parameter(input: Tensor) -> Tensor:
    """A trainable tensor with the values of `input`. It stays one through `.to()`.

    >>> gt.parameter(0.1 * gt.randn(4, 2)).requires_grad
    True
    """
    result: Tensor = apply(_PARAMETER, (input,))
    result._value.is_parameter = True
    return result


def add_gradients(a: Any, b: Any) -> Any:
    """The sum of two gradients. Those of the pieces of a tensor are lists, which are joined."""
    if type(a) is list:
        a.extend(b)
        return a
    if a._meta.sparse != b._meta.sparse:
        a, b = a.to_dense(), b.to_dense()
    return apply(ADD, (a, b))


@lru_cache(4096)
def _gradient_meta(owner: Meta, sparse: bool, gradient: bool = False) -> Meta:
    return meta_of(replace(owner.spec, gradient=gradient, layout=Sparse if sparse else Dense))


def _independent(gradient: Tensor, meta: Meta | None = None) -> Tensor:
    """A gradient as a tensor of its own, so that a write to it changes no other gradient."""
    result = _new(Handle._concrete)
    result._meta = meta or gradient._meta.plain
    result._value = value = Value()
    value.data = stable_data(gradient)
    value.shared = value.counts_as_packed = True
    return result


def _named_like(owner: Tensor, gradient: Tensor) -> Tensor:
    meta = gradient._meta
    return handle_as(_gradient_meta(owner._meta, meta.sparse, meta.requires_grad), gradient)


def writable_alias(leaf: Tensor) -> Tensor:
    """A tensor with the values of `leaf` that a user's function may write to, as a leaf forbids."""
    return handle(leaf._meta, in_graph(leaf)._value) if leaf._value.node else leaf


def retains(retain_graph: bool | None, create_graph: bool) -> bool:
    if create_graph is not False:
        as_flag("create_graph", create_graph)
    return create_graph if retain_graph is None else bool(as_flag("retain_graph", retain_graph))


def _total(old: Tensor | None, new: Tensor, create: bool) -> Tensor:
    """The new `.grad`, or just `new` if `_accumulate` will add it in place.

    A `.grad` is in the graph only if the last pass that added to it was recorded.
    """
    if create:
        with Recording(True):
            return in_graph(new if old is None else add_gradients(old, new))
    if old is None:
        return _independent(new)
    if _adds_in_place(old, new):
        return new
    total: Tensor = add_gradients(_independent(old) if old._meta.requires_grad else old, new)
    return total


def _adds_in_place(old: Tensor | None, new: Tensor) -> bool:
    """Whether `new` is added to the `.grad` itself, so that whoever holds that sees the sum.

    A `.grad` from `create_graph` is replaced, since its graph would not cover the sum.
    """
    if old is None or old._meta.sparse > new._meta.sparse:
        return False
    return old._value.node is None or old._value.node.operation != "grad"


def _accumulate(node: Node, gradient: Tensor, create: bool) -> None:
    old = node.grad
    if not create and _adds_in_place(old, gradient):
        addend = gradient.to_dense() if gradient._meta.sparse > old._meta.sparse else gradient
        if not combine_directly(ADD, old, addend, "backward"):
            with Recording(False):
                update(locate(old, "backward"), add_gradients, addend)
        return
    if any_interceptor:
        announce_change(node, "grad")
    node.grad = gradient


def _constant_like(like: Tensor, value: float) -> Tensor:
    return apply(_FILLED, (), (_gradient_meta(like._meta, False).plain, value))


_FILLED = Op(
    Rule("full", lambda spec, value: spec),
    lambda result, _, value: Plan(partial(result.backend.filler(result.array_type), value)),
)


@public
def backward(
    output: Tensor,
    /,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Add this tensor's gradient to the `.grad` of each leaf that it was computed from.

    A tensor of more than one element needs the `gradient` to start from. What the operations
    saved is freed, unless `retain_graph` is set. With `create_graph`, which implies that by
    default, each `.grad` has a gradient itself. With `inputs`, only those tensors get a `.grad`.

    >>> w = gt.tensor([1.0, 2.0], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> w.grad.tolist()
    [2.0, 4.0]
    """
    check(rules.backward, (output, gradient))
    try:
        add_to_grads([(output, gradient)], retain_graph, create_graph, inputs)
    except TensorError as error:
        error.during("backward", [("tensor", output._describe())])
        raise


def add_to_grads(
    outputs: Sequence[tuple[Tensor, Tensor | None]],
    retain_graph: bool | None,
    create: bool,
    inputs: object = None,
) -> None:
    """Run one pass that starts at each output with its seed, and add to each `.grad`."""
    retain, targets = retains(retain_graph, create), None
    if inputs is not None:
        for x in (tensors := tensors_in(inputs)):
            x.retain_grad()
        targets = {node for x in tensors if (node := x._value.leaf or x._value.node)}
    run = recorded_pass if create else backpropagate
    root, seed = _start(outputs, create)
    found = run(root, seed, targets, add_gradients, retain)
    with _accumulating:
        for node in found if any_interceptor else ():
            announce_grad_read(node)
        totals = {node: _total(node.grad, g, create) for node, g in found.items()}
        # The gradients are stored last, so that a pass which fails changes none of them.
        for node, total in totals.items():
            if node.grad is None and not any_interceptor:  # The usual case spares two calls.
                node.grad = total
            else:
                _accumulate(node, total, create)
    for node in found if any_gradient_hook else ():
        for hook in list((node.hooks or {}).values()):
            hook.finish(create)


def _start(outputs: Sequence[tuple[Tensor, Tensor | None]], create: bool) -> tuple[Node, Any]:
    """The node at which a pass starts, and its gradient."""
    if len(outputs) != 1:
        starts = [_start([each], create) for each in outputs]
        edges = [Edge(node, itemgetter(index), ()) for index, (node, _) in enumerate(starts)]
        return Node("grad", edges, []), [gradient for _, gradient in starts]
    ((output, seed),) = outputs
    root = output._value.node
    if root is None:
        raise rules.missing_graph()
    if seed is None:
        return root, _constant_like(output, 1)
    return root, in_graph(seed) if create and seed._value.node else _independent(seed)


def get_grad(x: Tensor) -> Tensor | None:
    holder = x._value.leaf or x._value.retained
    if any_interceptor and holder is not None:
        announce_grad_read(holder)
    return None if holder is None or holder.grad is None else _named_like(x, holder.grad)


def set_grad(x: Tensor, gradient: Tensor | None) -> None:
    holder = x._value.leaf or x._value.retained
    if gradient is not None:
        check(rules.set_grad, (x, gradient))
        if holder is None:
            raise GradientError(
                "only a tensor that was created with requires_grad=True holds a gradient"
            ).during("grad", [("tensor", x._describe())])
    if holder is not None:
        if any_interceptor:
            announce_change(holder, "grad")
        holder.grad = None if gradient is None else _as_gradient(gradient, holder.grad)


def clear_grad(x: Tensor, set_to_none: bool) -> None:
    """Drop `.grad`, or else write zeros to the tensor that it is."""
    gradient = None if set_to_none else get_grad(x)
    if gradient is None:
        set_grad(x, None)
    elif gradient._meta.requires_grad:
        set_grad(x, gradient.detach().clone().zero_())
    else:
        gradient.zero_()


def _as_gradient(x: Tensor, old: Tensor | None) -> Tensor:
    """`x` as a `.grad`, which stays the same tensor, so that a write to either shows in both."""
    value = x._value
    if old is not None and value is old._value:
        return old  # `p.grad /= n` has written already.
    is_expanded = has_data(x) and not x._meta.sparse and 0 in value.data.strides
    if is_expanded or value.node or value.origin or (value.pin and value.pin.lent):
        separate = _independent(x)
        separate._value.counts_as_packed = counts_as_packed(value)
        return separate
    return handle_as(x._meta.plain, x)


def tensors_in(inputs: Any, name: str = "inputs") -> Sequence[Tensor]:
    """One tensor, or the tensors of a sequence or a mapping."""
    tensors: Sequence[Any]
    if type(inputs) is list or type(inputs) is tuple:
        tensors = inputs
    elif is_tensor(inputs):
        return (inputs,)
    elif isinstance(inputs, Mapping):
        tensors = list(inputs.values())
    else:
        tensors = list(inputs) if _is_several(inputs) else [inputs]
    for x in tensors:
        if not isinstance(x, Handle):
            require_tensor(x, label_of(x, inputs, tensors, name))
    return tensors


def _is_several(inputs: object) -> bool:
    return isinstance(inputs, Iterable) and not hasattr(inputs, "ndim")


def label_of(x: object, inputs: object, items: Sequence[object], name: str = "inputs") -> str:
    """What an error calls `x`, which is one of the `items` that `tensors_in` found in `inputs`."""
    index = [item is x for item in items].index(True)
    if isinstance(inputs, Mapping):
        return f"{name}[{list(inputs)[index]!r}]"
    return f"{name}[{index}]" if _is_several(inputs) else name


def _arrange_like(inputs: object, items: Sequence[object]) -> Any:
    """One item for each tensor, in the arrangement of `inputs`."""
    if is_tensor(inputs):
        return items[0]
    return dict(zip(inputs, items, strict=True)) if isinstance(inputs, Mapping) else tuple(items)


def with_zeros(
    inputs: Sequence[Tensor], gradients: Sequence[Tensor | None], create: bool
) -> list[Tensor]:
    """The `gradients` of the `inputs`, with zeros in place of each that is missing."""
    return [zero_gradient(inputs[i], create) if g is None else g for i, g in enumerate(gradients)]


def zero_gradient(x: Tensor, create: bool) -> Tensor:
    return _named_like(x, (in_graph if create else _independent)(_constant_like(x, 0)))


def require_reached(inputs: object, tensors: Sequence[Tensor], reached: Collection[Node]) -> None:
    """Refuse a pass that does not reach each of the `tensors` in `inputs`."""
    for x in tensors:
        if (x._value.leaf or x._value.node) not in reached:
            raise GradientError(
                f"outputs does not depend on {label_of(x, inputs, tensors)}",
                remedy="leave it out, or pass materialize_grads=True to get zeros",
            )


def gradients_of(
    outputs: Sequence[tuple[Tensor, Tensor | None]],
    inputs: Iterable[Tensor],
    retain: bool,
    create: bool,
    inspect: Callable[[Collection[Node]], None] | None = None,
) -> list[Tensor | None]:
    """The gradients from one pass that starts at each output with its seed. `None` if unused.

    Before the pass, `inspect` is shown the nodes that will get a gradient.
    """
    # These are loops because a comprehension would cost a function call.
    wanted, targets = [], set()
    for x in inputs:
        node = x._value.leaf or x._value.node
        wanted.append((x, node))
        if node is not None:
            targets.add(node)
    root, seed = _start(outputs, create)
    run = recorded_pass if create else backpropagate
    found = run(root, seed, targets, add_gradients, retain, inspect)
    gradients: list[Tensor | None] = []
    for x, node in wanted:
        if node is None or (gradient := found.get(node)) is None:
            gradients.append(None)
        elif create:
            gradients.append(_named_like(x, in_graph(gradient)))
        else:
            gradients.append(_independent(gradient, _gradient_meta(x._meta, gradient._meta.sparse)))
    return gradients


# A tensor is iterable too. mypy sees that or not, by the order in which it reads these modules.
@overload
def grad(  # type: ignore[overload-overlap, unused-ignore]
    outputs: Tensor,
    inputs: Tensor,
    grad_outputs: Tensor | None = ...,
    *,
    retain_graph: bool | None = ...,
    create_graph: Literal[False] = ...,
    materialize_grads: bool = ...,
) -> Constant: ...
@overload
def grad(
    outputs: Tensor,
    inputs: Mapping[str, Tensor],
    grad_outputs: Tensor | None = ...,
    *,
    retain_graph: bool | None = ...,
    create_graph: Literal[False] = ...,
    materialize_grads: bool = ...,
) -> dict[str, Constant]: ...
@overload
def grad(  # type: ignore[overload-overlap, unused-ignore]
    outputs: Tensor,
    inputs: Iterable[Tensor],
    grad_outputs: Tensor | None = ...,
    *,
    retain_graph: bool | None = ...,
    create_graph: Literal[False] = ...,
    materialize_grads: bool = ...,
) -> tuple[Constant, ...]: ...
@overload
def grad(  # type: ignore[overload-overlap, unused-ignore]
    outputs: Tensor,
    inputs: Tensor,
    grad_outputs: Tensor | None = ...,
    *,
    retain_graph: bool | None = ...,
    create_graph: bool,
    materialize_grads: bool = ...,
) -> Tensor: ...
@overload
def grad(
    outputs: Tensor,
    inputs: Mapping[str, Tensor],
    grad_outputs: Tensor | None = ...,
    *,
    retain_graph: bool | None = ...,
    create_graph: bool,
    materialize_grads: bool = ...,
) -> dict[str, Tensor]: ...
@overload
def grad(
    outputs: Tensor,
    inputs: Iterable[Tensor],
    grad_outputs: Tensor | None = ...,
    *,
    retain_graph: bool | None = ...,
    create_graph: bool,
    materialize_grads: bool = ...,
) -> tuple[Tensor, ...]: ...
@public
def grad(
    outputs: Tensor,
    inputs: Tensor | Iterable[Tensor] | Mapping[Any, Tensor],
    grad_outputs: Tensor | None = None,
    *,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    materialize_grads: bool = False,
) -> Tensor | tuple[Tensor, ...] | dict[Any, Tensor]:
    """The gradients of the scalar `outputs`, leaving every `.grad` alone.

    One tensor gives one gradient, a sequence a tuple, and a mapping a dict. `grad_outputs` is
    the gradient to start from, which `outputs` of more than one element need. An input that
    `outputs` does not depend on is an error, or gets zeros with `materialize_grads`.

    With `create_graph` the gradients have gradients, and the graph is retained by default.

    >>> w = gt.tensor([1.0, 2.0], requires_grad=True)
    >>> slope = gt.grad((w**3).sum(), w, create_graph=True)
    >>> slope.tolist(), gt.grad(slope.sum(), w).tolist()
    ([3.0, 12.0], [6.0, 12.0])
    """
    seed = getattr(grad_outputs, "_meta", None)
    check(rules.grad, (outputs,), None, seed)
    try:
        retain = retains(retain_graph, create_graph)
        as_flag("materialize_grads", materialize_grads)
        if grad_outputs is not None:
            require_tensor(grad_outputs, "grad_outputs")
        tensors = tensors_in(inputs)
        if not all(map(_has_gradient, tensors)):
            specs = _arrange_like(inputs, [x._meta.spec for x in tensors])
            described = Entries(tuple(specs.items())) if isinstance(specs, dict) else specs
            rules.grad(outputs._meta.spec, described, seed and seed.spec)
        refusal = None if materialize_grads else partial(require_reached, inputs, tensors)
        found = gradients_of([(outputs, grad_outputs)], tensors, retain, create_graph, refusal)
        gradients = with_zeros(tensors, found, create_graph)
    except TensorError as error:
        error.during("grad", [("outputs", outputs._describe())])
        raise
    result: Tensor | tuple[Tensor, ...] | dict[Any, Tensor] = _arrange_like(inputs, gradients)
    return result


@overload
def vjp(
    func: Callable[..., Tensor], inputs: Tensor, v: Tensor | None = ...
) -> tuple[Constant, Constant]: ...
@overload
def vjp(
    func: Callable[..., Tensor], inputs: Sequence[Tensor], v: Tensor | None = ...
) -> tuple[Constant, tuple[Constant, ...]]: ...
@public
def vjp(
    func: Callable[..., Tensor], inputs: Tensor | Sequence[Tensor], v: Tensor | None = None
) -> tuple[Tensor, Tensor | tuple[Tensor, ...]]:
    """The explicit backward pass: `func(*inputs)`, and the inputs' gradients if its own is `v`.

    The inputs need no gradient of their own, and nothing is recorded on them. A scalar result
    needs no `v`.

    >>> y, dx = gt.vjp(gt.relu, gt.tensor([-1.0, 2.0]), gt.tensor([5.0, 5.0]))
    >>> y.tolist(), dx.tolist()
    ([0.0, 2.0], [0.0, 5.0])
    """
    with during("vjp"):
        if not callable(func):
            raise ArgumentError(f"func must be a function, got {type(func).__name__}")
        leaves: list[Tensor] = [apply(_VJP_INPUT, (x,)) for x in tensors_in(inputs)]
        with Recording(True):
            output = func(*map(writable_alias, leaves))
        require_tensor(output, "the result of func")
    check(rules.vjp_seed, (output, v))
    try:
        if output._value.node is None:
            gradients = [_named_like(x, _constant_like(x, 0)) for x in leaves]
        else:
            # `func` may use tensors of an outer graph, which must stay whole.
            gradients = with_zeros(leaves, gradients_of([(output, v)], leaves, True, False), False)
    except TensorError as error:
        error.during("vjp", [("result", output._describe())])
        raise
    return apply(DETACH, (output,)), _arrange_like(inputs, gradients)


class Methods:
    __slots__ = ()

    backward = backward
    detach = detach
