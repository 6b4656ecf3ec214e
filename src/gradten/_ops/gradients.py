"""Asking for gradients, and stopping them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, overload

from gradten._autograd import Node, backpropagate, leaf, recording, set_recording
from gradten._ops.arithmetic import ADD
from gradten._ops.dispatch import Op, Plan, apply, check, handle, require_tensor, wrap
from gradten._public import public
from gradten._rules import gradients as rules
from gradten._rules.table import Rule
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.spec import Spec
from gradten._storage import Meta, meta_of
from gradten._tensor import Constant, Tensor
from gradten.errors import ArgumentError, GradientError, TensorError

if TYPE_CHECKING:
    from contextlib import _GeneratorContextManager

_Key = TypeVar("_Key")


def _lower_alias(result: Meta, x: Meta) -> Plan:
    return Plan(lambda data: data, view=True)


_DETACH = Op(rules.detach, _lower_alias)


def _new_leaf(input: Spec) -> Spec:
    rules.parameter.function(input)
    return replace(input, gradient=True)


_PARAMETER = Op(Rule("parameter", _new_leaf), _lower_alias)
_VJP_INPUT = Op(Rule("vjp", _new_leaf), _lower_alias)


def detach(x: Tensor) -> Tensor:
    return apply(_DETACH, (x,))


@public
def parameter(input: Tensor) -> Tensor:
    """A trainable tensor with the values of `input`. It stays one through `.to()`.

    >>> gt.parameter(0.1 * gt.randn(4, 2)).requires_grad
    True
    """
    result: Tensor = apply(_PARAMETER, (input,))
    result._value.is_parameter = True
    return result


def no_grad() -> _GeneratorContextManager[None]:
    """Stop recording in this thread, as a `with` block or a decorator.

    Results keep their gradient kind, so that their types stay true, but they are constants.

    >>> with gt.no_grad():
    ...     y = gt.ones(2, requires_grad=True) * 2
    """
    return set_recording(False)


def is_grad_enabled() -> bool:
    """Whether operations are being recorded."""
    return recording.get()


def _add(a: Tensor, b: Tensor) -> Tensor:
    if a._meta.sparse != b._meta.sparse:
        a, b = a.to_dense(), b.to_dense()
    return apply(ADD, (a, b))


@lru_cache(4096)
def _gradient_meta(owner: Meta, sparse: bool) -> Meta:
    return meta_of(replace(owner.spec, gradient=False, layout=Sparse if sparse else Dense))


def _own(gradient: Tensor) -> Tensor:
    """A gradient that may share memory with others, as a value of its own."""
    result = wrap(gradient._meta.plain, gradient._value.data)
    result._value.shared = gradient._value.shared = True
    return result


def _named_like(owner: Tensor, gradient: Tensor) -> Tensor:
    return handle(_gradient_meta(owner._meta, gradient._meta.sparse), gradient._value)


@contextmanager
def _during(operation: str, label: str, x: Tensor) -> Iterator[None]:
    try:
        yield
    except TensorError as error:
        error.during(operation, [(label, x._describe())])
        raise


def _run(
    output: Tensor, seed: Tensor | None, targets: Collection[Node] | None, retain: bool
) -> dict[Node, Tensor]:
    root, meta = output._value.node, output._meta
    if root is None:
        raise GradientError(
            "there is no graph: the tensor was computed under no_grad(), or only from such results",
            remedy="compute it outside gt.no_grad()",
        )
    first = wrap(meta.plain, meta.backend.full(meta.array_type, 1)) if seed is None else _own(seed)
    return backpropagate(root, first, targets, _add, retain)


def backward(output: Tensor, gradient: Tensor | None, retain_graph: bool) -> None:
    check(rules.backward, (output, gradient))
    with _during("backward", "tensor", output):
        found = _run(output, gradient, None, retain_graph)
        totals = {n: _own(g) if n.grad is None else _add(n.grad, g) for n, g in found.items()}
    # Only now, so that a pass which fails changes no gradient.
    for node, total in totals.items():
        node.grad = total


def get_grad(x: Tensor) -> Tensor | None:
    holder = x._value.leaf
    return None if holder is None or holder.grad is None else _named_like(x, holder.grad)


def set_grad(x: Tensor, gradient: Tensor | None) -> None:
    holder = x._value.leaf
    if gradient is not None:
        check(rules.set_grad, (x, gradient))
        if holder is None:
            raise GradientError(
                "only a tensor that was created with requires_grad=True holds a gradient"
            ).during("grad", [("tensor", x._describe())])
    if holder is not None:
        holder.grad = None if gradient is None else _own(gradient)


def _gradients(
    output: Tensor, inputs: Sequence[Tensor], seed: Tensor | None, retain: bool
) -> list[Tensor | None]:
    """For each input its gradient, or `None` if `output` does not depend on it."""
    nodes = [x._value.leaf or x._value.node for x in inputs]
    found = _run(output, seed, {node for node in nodes if node}, retain)
    return [
        _named_like(x, _own(found[node])) if node in found else None
        for x, node in zip(inputs, nodes, strict=True)
    ]


@overload
def grad(
    outputs: Tensor, inputs: Tensor, grad_outputs: Tensor | None = ..., *, retain_graph: bool = ...
) -> Constant: ...
@overload
def grad(
    outputs: Tensor,
    inputs: Sequence[Tensor],
    grad_outputs: Tensor | None = ...,
    *,
    retain_graph: bool = ...,
) -> tuple[Constant, ...]: ...
@overload
def grad(
    outputs: Tensor,
    inputs: Mapping[_Key, Tensor],
    grad_outputs: Tensor | None = ...,
    *,
    retain_graph: bool = ...,
) -> dict[_Key, Constant]: ...
@public
def grad(
    outputs: Tensor,
    inputs: Tensor | Sequence[Tensor] | Mapping[Any, Tensor],
    grad_outputs: Tensor | None = None,
    *,
    retain_graph: bool = False,
) -> Tensor | tuple[Tensor, ...] | dict[Any, Tensor]:
    """The gradients of the scalar `outputs`, leaving every `.grad` alone.

    One tensor gives one gradient, a sequence a tuple, and a mapping a dict. `grad_outputs` is
    the gradient to start from, which `outputs` of more than one element need.

    >>> w = gt.tensor([1.0, 2.0], requires_grad=True)
    >>> gt.grad((w * w).sum(), w).tolist()
    [2.0, 4.0]
    """
    if isinstance(inputs, Mapping):
        labelled = {f"inputs[{key!r}]": x for key, x in inputs.items()}
    elif isinstance(inputs, Tensor) or not hasattr(inputs, "__iter__"):
        labelled = {"inputs": inputs}
    else:
        labelled = {f"inputs[{index}]": x for index, x in enumerate(inputs)}
    tensors = _require_all(labelled, "grad")
    check(rules.grad_seed, (outputs, grad_outputs))
    for label, x in zip(labelled, tensors, strict=True):
        if not x.requires_grad:
            rules.grad_input(x._meta.spec, label)
    with _during("grad", "outputs", outputs):
        _require_reached(outputs, labelled, tensors)
        results = [g for g in _gradients(outputs, tensors, grad_outputs, retain_graph) if g is not None]
    if isinstance(inputs, Mapping):
        return dict(zip(inputs, results, strict=True))
    return results[0] if isinstance(inputs, Tensor) else tuple(results)
