"""Derivatives of a function at given inputs, as in `torch.autograd.functional`.

`inputs` is a tensor or a tuple of tensors, which `func` gets by position. The results are constants
unless `create_graph` is set. With `strict`, a result that does not depend on the inputs is an
error. These are other spellings of the transforms in `gt.func`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from gradten._core.autograd import Recording
from gradten._core.boundary import during, public
from gradten._core.storage import is_tensor
from gradten._rules import transforms as rules
from gradten._rules.common.values import as_flag
from gradten._tensor import Tensor
from gradten._transforms.derivatives import Recorded, directions_for, push_forward
from gradten._transforms.jacobians import jacobian_of
from gradten._transforms.nests import with_leaves
from gradten.errors import ArgumentError

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Tensors: TypeAlias = Tensor | Sequence[Tensor]
Strategy: TypeAlias = Literal["reverse-mode", "forward-mode"]


def _recording(name: str, create_graph: bool) -> Recording:
    with during(name):
        return Recording(bool(as_flag("create_graph", create_graph)))


def _call(name: str, func: Callable[..., object], inputs: Any, strict: bool) -> Recorded:
    is_several = isinstance(inputs, tuple | list)
    given = tuple(inputs) if is_several else (inputs,)
    run = Recorded(
        name, func, given, tuple(range(len(given))) if is_several else 0, False, "inputs"
    )
    if strict:
        with during(name):
            run.require_dependence()
    return run


def _directions(name: str, owners: dict[str, Tensor], label: str, v: Any) -> list[Tensor]:
    """`v` as a list with one tensor for each of the `owners`. One number needs no `v`."""
    tensors = list(owners.values())
    with during(name):
        if v is not None:
            labelled = {f"{label}[{index}]": x for index, x in enumerate(tensors)}
            return directions_for(labelled, tensors, label, [v] if is_tensor(v) else v, "v")
        if len(tensors) > 1 or tensors[0].numel() != 1:
            raise rules.missing_direction(label)
    return [tensors[0].detach().new_ones(tensors[0].shape)]


def _gradient_of(
    name: str, func: Callable[..., object], inputs: Any, strict: bool, values: list[Tensor]
) -> Callable[..., Any]:
    """The gradient of `func`, whose result has one element and is added to `values`."""

    def gradient(*given: Tensor) -> Any:
        run = _call(name, func, given if isinstance(inputs, tuple | list) else given[0], strict)
        with during(name):
            if not is_tensor(run.result):
                raise rules.no_tensor("the result", type(run.result).__name__)
            rules.check_loss(run.result._meta.spec, any_rank=True)
        values.append(run.result)
        return with_leaves(run.arguments, run.gradients([(run.result, None)], True))

    return gradient


def _check_strategy(name: str, strategy: object) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        reason = f"the strategy must be 'reverse-mode' or 'forward-mode', got {strategy!r}"
        raise ArgumentError(reason).during(name)


@public
def jacobian(
    func: Callable[..., object],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: Strategy = "reverse-mode",
) -> Any:
    """The Jacobian of each result of `func` for each input, with the result's dims first.

    The rows are batched wherever `vmap` can do that, whatever `vectorize` and `strategy` say.

    >>> gt.autograd.functional.jacobian(lambda x: x * x, gt.tensor([1.0, 2.0])).tolist()
    [[2.0, 0.0], [0.0, 4.0]]
    """
    _check_strategy("jacobian", strategy)
    with _recording("jacobian", create_graph):
        return jacobian_of(_call("jacobian", func, inputs, strict), None, may_loop=True)


@public
def hessian(
    func: Callable[..., object],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: Strategy = "reverse-mode",
) -> Any:
    """The second derivatives of the scalar `func`. Several inputs give a tuple of tuples.

    >>> gt.autograd.functional.hessian(lambda x: x.prod(), gt.tensor([2.0, 3.0])).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    _check_strategy("hessian", outer_jacobian_strategy)
    with _recording("hessian", create_graph):
        run = _call("hessian", _gradient_of("hessian", func, inputs, strict, []), inputs, strict)
        return jacobian_of(run, None, may_loop=True)


@public
def vjp(
    func: Callable[..., object],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The result of `func`, and the inputs' gradients if the result's own is `v`.

    >>> x = gt.tensor([1.0, 2.0])
    >>> gt.autograd.functional.vjp(lambda x: x * x, x, gt.ones(2))[1].tolist()
    [2.0, 4.0]
    """
    with _recording("vjp", create_graph):
        run = _call("vjp", func, inputs, strict)
        outputs = run.outputs()
        seeds = list(zip(outputs.values(), _directions("vjp", outputs, "result", v), strict=True))
        gradients = run.gradients(seeds, create_graph)
        return run.released(run.result), with_leaves(run.arguments, gradients)


@public
def jvp(
    func: Callable[..., object],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The result of `func`, and its derivative in the direction `v`.

    >>> x = gt.tensor([1.0, 2.0])
    >>> gt.autograd.functional.jvp(lambda x: x @ x, x, gt.ones(2))[1].item()
    6.0
    """
    with _recording("jvp", create_graph):
        run = _call("jvp", func, inputs, strict)
        tangents = push_forward(run, _directions("jvp", run.inputs, "inputs", v), "jvp")
        return run.released(run.result), with_leaves(run.result, tangents)


def _hessian_product(
    name: str, func: Callable[..., object], inputs: Any, v: Any, create_graph: bool, strict: bool
) -> tuple[Any, Any]:
    values: list[Tensor] = []
    with _recording(name, create_graph):
        run = _call(name, _gradient_of(name, func, inputs, strict, values), inputs, strict)
        directions = _directions(name, run.inputs, "inputs", v)
        seeds = list(zip(run.outputs().values(), directions, strict=True))
        products = run.gradients(seeds, create_graph)
        return run.released(values[0]), with_leaves(run.arguments, products)


@public
def vhp(
    func: Callable[..., object],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The result of the scalar `func`, and the product of `v` with its Hessian.

    >>> x = gt.tensor([1.0, 2.0])
    >>> gt.autograd.functional.vhp(lambda x: (x**3).sum(), x, gt.ones(2))[1].tolist()
    [6.0, 12.0]
    """
    return _hessian_product("vhp", func, inputs, v, create_graph, strict)


@public
def hvp(
    func: Callable[..., object],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`vhp`, which is the same since a Hessian is symmetric.

    >>> x = gt.tensor([1.0, 2.0])
    >>> gt.autograd.functional.hvp(lambda x: (x**3).sum(), x, gt.ones(2))[1].tolist()
    [6.0, 12.0]
    """
    return _hessian_product("hvp", func, inputs, v, create_graph, strict)
