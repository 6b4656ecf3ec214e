"""`from_torch_function`: each result of a PyTorch function is a node of gradten's graph.

Arguments, results and gradients are copied between the libraries, because PyTorch writes in place,
even to gradients, and neither library would notice the other's writes. A write to an argument is
copied back.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import gradten as gt
from gradten._annotations.checked.decorator import wrap_checked
from gradten._core.boundary import public
from gradten._core.dispatch import RESULT, Host, Joint, Op, Plan, apply
from gradten._core.storage import Meta
from gradten._extending.graph import bind
from gradten._ops.convert.other_libraries import require_torch
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError
from gradten.interop._nested import find_nested, map_nested

_Function = TypeVar("_Function", bound=Callable[..., Any])


@public
def from_torch_function(function: Callable[..., object], /) -> Callable[[_Function], _Function]:
    """Make the decorated signature a call of a PyTorch function or module, with gradients.

    The signature is verified as by `@gt.checked`, and its body never runs. `function` gets the
    arguments in order, defaults included, and keyword-only ones by keyword. `backward()` adds to
    the `.grad` of PyTorch's own parameters too.

    >>> import torch
    >>> @gt.interop.from_torch_function(torch.linalg.det)
    ... def det(x: gt.Float[gt.Tensor, "n n"]) -> gt.Float[gt.Tensor, ""]: ...
    >>> gt.vjp(det, 2 * gt.eye(2))[1].tolist()
    [[2.0, 0.0], [0.0, 2.0]]
    """
    if not callable(function):
        raise ArgumentError(
            f"expected a PyTorch function or module, got {type(function).__name__}"
        ).during("from_torch_function")

    @public
    def decorate(declared: _Function) -> _Function:
        if not inspect.isfunction(declared):
            raise ArgumentError(
                f"expected a signature, got {type(declared).__name__}",
                remedy="write @from_torch_function(f) above a def with annotations and no body",
            ).during("from_torch_function")
        signature = inspect.signature(declared)
        op = Op(Rule(declared.__name__, _with_gradient), _lower)

        @wraps(declared)
        def call(*arguments: object, **keywords: object) -> object:
            bound = bind(signature, arguments, keywords)
            bound.apply_defaults()
            return _call(op, function, bound.args, bound.kwargs)

        # Two frames up is the caller of this function's wrapper.
        return cast(_Function, wrap_checked(call, sys._getframe(2).f_locals))

    return decorate


def _call(
    op: Op, function: Callable[..., object], arguments: Sequence[object], keywords: dict[str, Any]
) -> object:
    torch, records = require_torch(), gt.is_grad_enabled()
    inputs: list[gt.Tensor] = []
    leaves: list[Any] = []
    given: list[tuple[gt.Tensor, Any, int]] = []

    def convert_argument(x: gt.Tensor) -> Any:
        theirs = gt.to_torch(x)
        if x._meta.requires_grad:
            inputs.append(x)
            leaves.append(theirs.requires_grad_() if records and x._value.node else None)
        # PyTorch refuses to write to a leaf in place.
        theirs = theirs.clone() if theirs.requires_grad else theirs
        given.append((x, theirs, theirs._version))
        return theirs

    def convert_result(theirs: Any) -> gt.Tensor:
        y = gt.from_torch(theirs)
        # As under `no_grad`, the result keeps the type of a tensor with a gradient, but no graph.
        unrecorded = any(leaf is None for leaf in leaves)
        if not y.dtype.is_inexact or not (theirs.requires_grad or unrecorded):
            return y
        if not (theirs.requires_grad and records):
            with gt.no_grad():
                return apply(op, (y, Host(None)))
        backward = _Backward(theirs, leaves)
        # The anchor is a leaf that stands for PyTorch's own parameters. `backward()` asks for its
        # gradient and so fills their `.grad`, while `gt.grad` leaves them alone.
        anchor = [gt.zeros((), requires_grad=True)] if backward.parameters else []
        return apply(op, (y, *inputs, *anchor, Host(backward)))

    with torch.set_grad_enabled(records):
        arguments, keywords = map_nested((arguments, keywords), gt.Tensor, convert_argument)
        result = function(*arguments, **keywords)
    if not find_nested(result, torch.Tensor):
        raise ArgumentError(f"PyTorch's function returned no tensor, but {type(result).__name__}")
    result = map_nested(result, torch.Tensor, convert_result)
    written = [(x, convert_result(copy)) for x, copy, old in given if _was_written(x, copy, old)]
    for x, values in written:
        x.copy_(values)
    return result


def _was_written(x: gt.Tensor, theirs: Any, version: int) -> bool:
    """PyTorch's count of writes misses some, such as those to a batch norm's running statistics."""
    if theirs._version != version:
        return True
    if theirs.requires_grad or x.layout is gt.Sparse:
        return False
    before = gt.to_torch(x)
    return not ((theirs == before) | (theirs.isnan() & before.isnan())).all()


def _with_gradient(result: Spec, *inputs: Spec) -> Spec:
    return replace(result, gradient=True)


def _lower(result: Meta, computed: Meta, *inputs: Meta) -> Plan:
    """The operands are PyTorch's result, the inputs, perhaps an anchor, and a `_Backward`."""
    # Saving the result makes a backward pass free the node, and PyTorch's graph with it.
    joint = Joint(_input_gradients, (len(inputs) + 1, RESULT, *range(1, len(inputs) + 1)))
    return Plan(lambda data, *_: data, joint=joint, view=True)


def _input_gradients(
    gradient: gt.Tensor, wanted: tuple[bool, ...], record: Host, _: gt.Tensor, *inputs: gt.Tensor
) -> list[gt.Tensor | None]:
    backward: _Backward = record._value.data
    gradients = backward.run(gradient, wanted[1:])
    for index, x in enumerate(inputs):
        if wanted[index + 1]:
            found = gradients[index]
            found = gt.zeros(x.shape, dtype=x.dtype, device=x.device) if found is None else found
            gradients[index] = found.to_sparse() if x.layout is gt.Sparse else found
    return [None, *gradients]


class _Backward:
    """PyTorch's graph for one result.

    `leaves` are PyTorch's copies of the inputs, with `None` for an input that is not recorded.
    `parameters` are the graph's other leaves, such as the weights of a PyTorch module.
    """

    def __init__(self, result: Any, leaves: list[Any]) -> None:
        self.result, self.leaves = result, leaves
        known = set(map(id, leaves))
        self.parameters = [leaf for leaf in _leaves_of(result) if id(leaf) not in known]

    def run(self, gradient: gt.Tensor, wanted: Sequence[bool]) -> list[gt.Tensor | None]:
        """A gradient or `None` for each leaf, and `None` for the anchor."""
        torch = require_torch()
        places = [index for index in range(len(self.leaves)) if wanted[index]]
        parameters = self.parameters if self.parameters and wanted[len(self.leaves)] else []
        targets = [*(self.leaves[index] for index in places), *parameters]
        seed = gt.to_torch(gradient)
        torch.autograd.backward(self.result, seed, retain_graph=True, inputs=targets)
        gradients: list[gt.Tensor | None] = [None] * (len(self.leaves) + 1)
        for index in places:
            leaf = self.leaves[index]
            gradients[index] = None if leaf.grad is None else gt.from_torch(leaf.grad)
            leaf.grad = None
        return gradients


def _leaves_of(tensor: Any) -> list[Any]:
    if tensor.grad_fn is None:
        return [tensor]
    seen, stack = {tensor.grad_fn}, [tensor.grad_fn]
    while stack:
        fresh = {node for node, _ in stack.pop().next_functions if node is not None} - seen
        seen |= fresh
        stack += fresh
    return [node.variable for node in seen if hasattr(node, "variable")]
