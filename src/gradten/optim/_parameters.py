"""Checking the parameters that users pass, and reading and writing their gradients."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import gradten as gt
from gradten._core.interception import announce_grad_read, any_interceptor
from gradten._core.places import locate
from gradten._core.storage import is_tensor
from gradten._core.writing import store
from gradten._ops.training import state
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, GradientError, WriteError

Parameters: TypeAlias = Iterable[Any]
"""Tensors, pairs of name and tensor, or groups. A narrower type would refuse correct code: mypy
infers `object` for groups with different options, and refuses `filter(lambda ...)` where an
`Iterable[object]` is expected."""

Group: TypeAlias = dict[str, Any]


def as_list(items: object, name: str) -> list[Any]:
    """Require an ordered collection, and return its items."""
    if hasattr(items, "named_parameters"):
        raise ArgumentError(f"{name} is a module", remedy="pass model.parameters()")
    if is_tensor(items) or isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise ArgumentError(
            f"{name} must be an iterable of tensors, got {type(items).__name__}",
            remedy="pass model.parameters(), or a list",
        )
    if isinstance(items, set | frozenset):
        raise ArgumentError(
            f"{name} is a set, whose order differs between runs", remedy="use a list"
        )
    return list(items)


def require_nonempty(items: list[Any], name: str) -> None:
    if not items:
        raise ArgumentError(
            f"{name} is empty", remedy="an iterator such as model.parameters() serves only once"
        )


def read_parameter(item: object, place: str) -> tuple[str | None, Tensor]:
    """Require a trainable tensor, or a pair of a name and one. Return the name and the tensor."""
    name = None
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str):
        name, item = item
    if not is_tensor(item):
        raise ArgumentError(f"{name or place} must be a tensor, got {type(item).__name__}")
    if not state.is_trainable(item):
        kind = "is computed from other tensors" if item.requires_grad else "has no gradient"
        raise GradientError(
            f"{name or place} {kind}, so it cannot be trained: {item._describe()}",
            remedy="make it with gt.parameter(...) or requires_grad=True",
        )
    return name, item


def gradient_of(parameter: Tensor) -> Tensor | None:
    """`.grad` without dim names, so that all gradients of one shape share their cached plans."""
    holder = parameter._value.leaf
    if any_interceptor and holder is not None:
        announce_grad_read(holder)
    return None if holder is None else holder.grad


def map_values(gradient: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """A gradient of the same layout, with `change` applied to the values that it stores."""
    if not gradient._meta.sparse:
        return change(gradient)
    return gt.sparse_coo_tensor(gradient.indices(), change(gradient.values()), gradient.shape)


def write_gradient(parameter: Tensor, values: Tensor) -> None:
    """Make `values`, which the caller has no more use for, the gradient of `parameter`.

    The values are written into the existing `.grad`, so that whoever holds it sees them. That
    tensor is replaced instead if it has a graph or another layout, or its elements share memory.
    """
    old = gradient_of(parameter)
    if old is not None and not old._meta.requires_grad and old._meta.sparse == values._meta.sparse:
        with suppress(WriteError):
            store(locate(old, "grad"), values, recorded=False, spent=True)
            return
    parameter.grad = values.detach()
