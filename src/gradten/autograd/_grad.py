"""`torch.autograd.grad`, under its name and with its arguments and result."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, overload

from gradten._core.boundary import during, public
from gradten._core.dispatch import check
from gradten._ops.training.gradients import gradients_of, labelled_inputs, retains, zero_gradient
from gradten._rules.common.values import as_flag
from gradten._rules.training import gradients as rules
from gradten._tensor import Tensor
from gradten.errors import ArgumentError

_Seeds = Tensor | Sequence[Tensor | None] | None


@overload
def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: _Seeds = ...,
    retain_graph: bool | None = ...,
    create_graph: bool = ...,
    only_inputs: Literal[True] = ...,
    allow_unused: Literal[False] | None = ...,
    *,
    materialize_grads: bool = ...,
) -> tuple[Tensor, ...]: ...
# The `Any` stands for `None`, so that a type checker demands no test before each use.
@overload
def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: _Seeds = ...,
    retain_graph: bool | None = ...,
    create_graph: bool = ...,
    only_inputs: Literal[True] = ...,
    allow_unused: bool | None = ...,
    *,
    materialize_grads: bool = ...,
) -> tuple[Tensor | Any, ...]: ...
@public
def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: Literal[True] = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Tensor | None, ...]:
    """A tuple with a gradient for each input, summed over the `outputs`. No `.grad` changes.

    Each output of more than one element needs its entry of `grad_outputs`. An input that no output
    depends on is an error; it gets `None` with `allow_unused`, and zeros with `materialize_grads`.

    >>> w = gt.tensor([1.0, 2.0], requires_grad=True)
    >>> (slope,) = gt.autograd.grad((w**3).sum(), w)
    >>> slope.tolist()
    [3.0, 12.0]
    """
    with during("autograd.grad"):
        if only_inputs is not True:
            raise ArgumentError("only_inputs must be True", remedy="use backward() to fill .grad")
        retain = retains(retain_graph, create_graph)
        fill_zeros = bool(as_flag("materialize_grads", materialize_grads))
        unused = fill_zeros or bool(as_flag("allow_unused", allow_unused or False))
        roots = list(labelled_inputs(outputs, "outputs").values())
        seeds: Any = [None] * len(roots) if grad_outputs is None else grad_outputs
        seeds = list(seeds) if isinstance(seeds, list | tuple) else [seeds]
        if not roots or len(seeds) != len(roots):
            raise ArgumentError(f"there are {len(roots)} outputs and {len(seeds)} grad_outputs")
        for root, seed in zip(roots, seeds, strict=True):
            check(rules.start, (root, seed))
        labelled = labelled_inputs(inputs)
        for label, x in labelled.items():
            rules.require_gradient(x._meta.spec, label)
        starts = list(zip(roots, seeds, strict=True))
        found = gradients_of(starts, labelled, retain, create_graph, unused)
    return tuple(
        zero_gradient(x, create_graph) if gradient is None and fill_zeros else gradient
        for x, gradient in zip(labelled.values(), found, strict=True)
    )
