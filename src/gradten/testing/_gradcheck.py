"""Comparing gradients with differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gradten as gt
from gradten._core.boundary import public


@public
def gradcheck(
    func: Callable[..., gt.Tensor],
    inputs: gt.Tensor | Sequence[object],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compare the gradients of `func(*inputs)` with central differences.

    The inputs with `requires_grad` are checked, and must be float64 or complex128. The result is
    projected on one random direction, so `func` runs twice for each real number that they hold. A
    mismatch raises `GradientError`, or gives `False` without `raise_exception`.

    >>> gt.testing.gradcheck(gt.tanh, gt.randn(3, dtype=gt.float64, requires_grad=True))
    True
    """
    arguments, varied = _read_inputs(inputs, "gradcheck")

    def call(replaced: dict[int, gt.Tensor]) -> gt.Tensor:
        return func(*(replaced.get(i, x) for i, x in enumerate(arguments))).to_dense()

    output = call({})
    direction = _random_direction(output, 0)
    seed = gt.tensor(direction, dtype=output.dtype, device=output.device)
    _, gradients = gt.vjp(
        lambda *leaves: call(dict(zip(varied, leaves, strict=True))), list(varied.values()), seed
    )
    for (index, x), gradient in zip(varied.items(), gradients, strict=True):

        def evaluate(values: NDArray[Any], index: int = index, x: gt.Tensor = x) -> NDArray[Any]:
            moved = gt.tensor(values, names=x.names, device=x.device, requires_grad=True)
            result = call({index: moved.to_sparse() if x.layout is gt.Sparse else moved})
            return result.numpy()

        numerical = _central_differences(evaluate, x, direction, eps)
        analytical = gradient.to_dense().numpy()
        wrong = ~np.isclose(analytical, numerical, rtol=rtol, atol=atol)
        if x.layout is gt.Sparse:
            wrong &= x.to_dense().numpy() != 0
        if wrong.any():
            if not raise_exception:
                return False
            place = tuple(int(i) for i in np.argwhere(wrong)[0])
            raise gt.GradientError(
                f"the gradient of input {index} at {list(place)} is {analytical[place]:.6g}, "
                f"but differences give {numerical[place]:.6g}"
            ).during("gradcheck", [("input", x._describe())])
    return True


@public
def gradgradcheck(
    func: Callable[..., gt.Tensor],
    inputs: gt.Tensor | Sequence[object],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """`gradcheck` of the gradients of `func(*inputs)`, so of its second derivatives.

    The gradient that arrives at the result is varied too. In a message it is the last input.

    >>> gt.testing.gradgradcheck(gt.tanh, gt.randn(3, dtype=gt.float64, requires_grad=True))
    True
    """
    arguments, varied = _read_inputs(inputs, "gradgradcheck")
    output = func(*arguments).to_dense()
    output_gradient = gt.tensor(
        _random_direction(output, 2), device=output.device, requires_grad=True
    )

    def gradients(*values: Any) -> gt.Tensor:
        result = func(*values[:-1]).to_dense()
        found = gt.grad(
            result,
            [values[index] for index in varied],
            values[-1].to(result.dtype),
            create_graph=True,
            materialize_grads=True,
        )
        parts = [gt.view_as_real(g) if g.is_complex() else g.to_dense() for g in found]
        return gt.cat([g.unnamed().reshape(g.numel()).to("cpu") for g in parts], 0)

    try:
        return gradcheck(
            gradients,
            [*arguments, output_gradient],
            eps=eps,
            atol=atol,
            rtol=rtol,
            raise_exception=raise_exception,
        )
    except gt.GradientError as error:
        if error.operation == "gradcheck":
            error.operation = "gradgradcheck"
        raise


def _random_direction(output: gt.Tensor, seed: int) -> NDArray[Any]:
    sizes = np.random.default_rng(seed).uniform(0.5, 1.5, output.shape)
    signs = np.random.default_rng(seed + 1)
    if output.is_complex():
        return np.asarray(sizes * np.exp(2j * np.pi * signs.random(output.shape)))
    return np.asarray(sizes * signs.choice([-1, 1], output.shape))


def _read_inputs(
    inputs: gt.Tensor | Sequence[object], operation: str
) -> tuple[list[object], dict[int, gt.Tensor]]:
    """The arguments as a list, and the tensors with `requires_grad` by their positions."""
    arguments: list[object] = [inputs] if isinstance(inputs, gt.Tensor) else list(inputs)
    varied = {i: x for i, x in enumerate(arguments) if isinstance(x, gt.Tensor) and x.requires_grad}
    if not varied:
        raise gt.GradientError(
            "no input has a gradient", remedy="create one with requires_grad=True"
        ).during(operation)
    for index, x in varied.items():
        if x.dtype.to_real() is not gt.float64:
            raise gt.DTypeError(
                f"input {index} must be float64 or complex128, or rounding drowns the differences"
            ).during(operation, [("input", x._describe())])
    return arguments, varied


def _central_differences(
    function: Callable[[NDArray[Any]], NDArray[Any]],
    x: gt.Tensor,
    direction: NDArray[Any],
    eps: float,
) -> NDArray[Any]:
    """The slope of `real(sum(function(x) * conj(direction)))` at each element that `x` stores.

    At a complex element, the slope along the imaginary axis is the imaginary part.
    """
    values = x.to_dense().numpy().copy()
    result = np.zeros_like(values)
    for place in np.ndindex(x.shape):
        original = values[place]
        if original == 0 and x.layout is gt.Sparse:
            continue
        for axis in (1, 1j) if x.is_complex() else (1,):
            values[place] = original + eps * axis
            above = function(values)
            values[place] = original - eps * axis
            below = function(values)
            # An infinity that stays, as in a mask, is a constant.
            moved = above != below
            change = np.vdot(direction[moved], above[moved] - below[moved]).real
            result[place] += axis * change / (2 * eps)
        values[place] = original
    return result
