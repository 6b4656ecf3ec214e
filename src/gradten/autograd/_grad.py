"""`grad` and `backward`, with the arguments and results that they have in `torch.autograd`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal, overload

from gradten._core.boundary import during, public
from gradten._core.dispatch import check
from gradten._ops.training.gradients import (
    add_to_grads,
    gradients_of,
    label_of,
    require_reached,
    retains,
    tensors_in,
    with_zeros,
)
from gradten._rules.common.values import as_flag
from gradten._rules.training import gradients as rules
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, TensorError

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
    is_grads_batched: bool = ...,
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
    is_grads_batched: bool = ...,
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
    is_grads_batched: bool = False,
    *,
    materialize_grads: bool = False,
) -> tuple[Tensor | None, ...]:
    """A tuple with a gradient for each input, summed over the `outputs`. No `.grad` changes.

    Each output of more than one element needs its entry of `grad_outputs`. An input that no output
    depends on is an error; it gets `None` with `allow_unused`, and zeros with `materialize_grads`.
    With `is_grads_batched`, the `grad_outputs` and the results have a further first dim.

    >>> w = gt.tensor([1.0, 2.0], requires_grad=True)
    >>> (slope,) = gt.autograd.grad((w**3).sum(), w)
    >>> slope.tolist()
    [3.0, 12.0]
    """
    # A `with during(...)` block would cost a tenth of a short pass.
    try:
        if only_inputs is not True:
            raise ArgumentError("only_inputs must be True", remedy="use backward() to fill .grad")
        retain = retains(retain_graph, create_graph)
        fill_zeros = materialize_grads is not False and as_flag(
            "materialize_grads", materialize_grads
        )
        unused = fill_zeros or (allow_unused and as_flag("allow_unused", allow_unused))
        is_batched = is_grads_batched is not False and as_flag("is_grads_batched", is_grads_batched)
        tensors = tensors_in(inputs)
    except TensorError as error:
        error.during("autograd.grad")
        raise

    def pull_back(seeds: _Seeds) -> tuple[Tensor | None, ...]:
        try:
            starts = _with_seeds(outputs, seeds, "outputs", "grad_outputs")
            for x in tensors:
                if not x._meta.requires_grad:
                    rules.require_gradient(x._meta.spec, label_of(x, inputs, tensors))
            refusal = None if unused else partial(require_reached, inputs, tensors)
            found = gradients_of(starts, tensors, retain, create_graph, refusal)
        except TensorError as error:
            error.during("autograd.grad")
            raise
        return tuple(with_zeros(tensors, found, create_graph) if fill_zeros else found)

    if not is_batched:
        return pull_back(grad_outputs)
    from gradten._transforms.vmap import vmap

    return vmap(pull_back)(grad_outputs)


@public
def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """`backward()` of several tensors in one pass, each from its entry of `grad_tensors`.

    >>> w = gt.tensor(3.0, requires_grad=True)
    >>> gt.autograd.backward([w * w, 2 * w])
    >>> w.grad.item()
    8.0
    """
    with during("autograd.backward"):
        starts = _with_seeds(tensors, grad_tensors, "tensors", "grad_tensors")
        add_to_grads(starts, retain_graph, create_graph, inputs)


def _with_seeds(
    outputs: object, given: _Seeds, name: str, seeds_name: str
) -> list[tuple[Tensor, Tensor | None]]:
    roots = tensors_in(outputs, name)
    seeds: Any = [None] * len(roots) if given is None else given
    if not isinstance(seeds, (list, tuple)):
        seeds = [seeds]
    if not roots or len(seeds) != len(roots):
        raise ArgumentError(f"there are {len(roots)} {name} and {len(seeds)} {seeds_name}")
    starts = [(roots[0], seeds[0])] if len(roots) == 1 else list(zip(roots, seeds, strict=True))
    for start in starts:
        check(rules.start, start)
    return starts
