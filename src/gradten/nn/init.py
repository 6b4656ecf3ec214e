"""Initialisers. Each overwrites a tensor through `assign`, outside the graph, and returns it.

A weight is `[out, in, *kernel]`. Its fan-in and fan-out are `in` and `out` times the kernel's size.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

import gradten as gt
from gradten._core.arguments import number
from gradten._core.boundary import during, public
from gradten._core.dispatch import require_tensor
from gradten._core.interception import is_computing
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import TensorT
from gradten._rules.common.fitting import check_positive, exact_axes, last_axes
from gradten._rules.common.operands import float_function, inexact_function
from gradten._rules.common.shapes import as_count
from gradten._rules.common.values import as_choice, check_number
from gradten._rules.layers.parts import check_multiple
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, TensorError
from gradten.nn._skip_init import is_skipped

__all__ = [
    "calculate_gain",
    "constant",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal",
    "kaiming_normal_",
    "kaiming_uniform",
    "kaiming_uniform_",
    "normal",
    "normal_",
    "ones_",
    "orthogonal",
    "orthogonal_",
    "trunc_normal_",
    "uniform",
    "uniform_",
    "xavier_normal",
    "xavier_normal_",
    "xavier_uniform",
    "xavier_uniform_",
    "zeros_",
]

_LINEAR = ["linear", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3))]
_GAINS = dict.fromkeys([*_LINEAR, "sigmoid"], 1.0) | {"tanh": 5 / 3, "relu": 2**0.5, "selu": 0.75}


@contextmanager
def _report_as(name: str, tensor: Tensor, **numbers: float) -> Iterator[None]:
    """Check the arguments, and give every error raised in the block the initialiser's name."""
    try:
        require_tensor(tensor, "tensor")
        for label, value in numbers.items():
            check_number(label, number(value))
        yield
    except TensorError as error:
        error.operation = None
        error.during(f"nn.init.{name}", tensor._as_operand() if is_tensor(tensor) else ())
        raise


def _dtype_of_draws(tensor: Tensor) -> gt.DType:
    inexact_function(tensor._meta.spec)
    return tensor.dtype if tensor.dtype.itemsize > 2 else gt.float32


def _in_each_part(tensor: Tensor, shift: float) -> complex:
    """As in PyTorch, both parts of a complex draw are shifted."""
    return complex(shift, shift) if tensor.dtype.is_complex else shift


def _write(tensor: TensorT, values: Tensor) -> TensorT:
    tensor.assign(values.to(tensor.dtype))
    return tensor


def _uniform(tensor: TensorT, a: float, b: float, generator: gt.Generator | None) -> TensorT:
    if not -math.inf < a <= b < math.inf:
        raise ArgumentError(f"the bounds must be finite and in order, got {a} and {b}")
    dtype = _dtype_of_draws(tensor)
    if is_skipped(tensor):
        return tensor
    draws = gt.rand(tensor.shape, dtype=dtype, device=tensor.device, generator=generator)
    return _write(tensor, draws * (b - a) + _in_each_part(tensor, a))


def _normal(tensor: TensorT, mean: float, std: float, generator: gt.Generator | None) -> TensorT:
    check_positive("std", number(std), or_zero=True)
    dtype = _dtype_of_draws(tensor)
    if is_skipped(tensor):
        return tensor
    draws = gt.randn(tensor.shape, dtype=dtype, device=tensor.device, generator=generator)
    return _write(tensor, draws * std + _in_each_part(tensor, mean))


def _fill(name: str, tensor: TensorT, value: float) -> TensorT:
    with _report_as(name, tensor, val=value):
        return tensor if is_skipped(tensor) else _write(tensor, gt.full_like(tensor, value))


@public
def constant_(tensor: TensorT, val: float) -> TensorT:
    """Fill with `val`.

    >>> gt.nn.init.constant_(gt.nn.Linear(3, 2).bias, 0.5).tolist()
    [0.5, 0.5]
    """
    return _fill("constant_", tensor, val)


@public
def eye_(tensor: TensorT) -> TensorT:
    """Fill a matrix with the identity, so that a linear layer passes on what inputs it can.

    >>> gt.nn.init.eye_(gt.nn.Linear(3, 2).weight).tolist()
    [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    with _report_as("eye_", tensor):
        exact_axes(tensor._meta.spec, 2, "tensor")
        return _write(tensor, gt.eye(*tensor.shape, device=tensor.device))


@public
def dirac_(tensor: TensorT, groups: int = 1) -> TensorT:
    """Fill a convolution's weight so that each group passes on what channels it can.

    >>> gt.nn.init.dirac_(gt.nn.Conv1d(1, 1, 3).weight).tolist()
    [[[0.0, 1.0, 0.0]]]
    """
    with _report_as("dirac_", tensor):
        last_axes(tensor._meta.spec, 3, "tensor")
        outputs, inputs, *kernel = tensor.shape
        check_multiple("the number of outputs", outputs, "groups", as_count("groups", groups, 1))
        values = gt.zeros(tensor.shape, device=tensor.device)
        passing = gt.eye(outputs // groups, inputs, device=tensor.device).repeat(groups, 1)
        values[:, :, *(size // 2 for size in kernel)] = passing
        return _write(tensor, values)


@public
def zeros_(tensor: TensorT) -> TensorT:
    """Fill with zeros."""
    return _fill("zeros_", tensor, 0)


@public
def ones_(tensor: TensorT) -> TensorT:
    """Fill with ones."""
    return _fill("ones_", tensor, 1)


@public
def uniform_(
    tensor: TensorT, a: float = 0.0, b: float = 1.0, generator: gt.Generator | None = None
) -> TensorT:
    """Draw uniformly between `a` and `b`."""
    with _report_as("uniform_", tensor, a=a, b=b):
        return _uniform(tensor, a, b, generator)


@public
def normal_(
    tensor: TensorT, mean: float = 0.0, std: float = 1.0, generator: gt.Generator | None = None
) -> TensorT:
    """Draw from a normal distribution."""
    with _report_as("normal_", tensor, mean=mean, std=std):
        return _normal(tensor, mean, std, generator)


@public
def trunc_normal_(
    tensor: TensorT,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: gt.Generator | None = None,
) -> TensorT:
    """Draw from the part of a normal distribution between the values `a` and `b`.

    As in PyTorch, the bounds are values, not multiples of `std`.
    """
    with _report_as("trunc_normal_", tensor, mean=mean, std=std, a=a, b=b):
        float_function(tensor._meta.spec)
        check_positive("std", number(std))
        scale = std * math.sqrt(2)
        low, high = (math.erf((bound - mean) / scale) for bound in (a, b))
        if not high - low > 1e-12:
            raise ArgumentError(f"the distribution has next to no mass from a={a} to b={b}")
        if is_skipped(tensor):
            return tensor
        draws = gt.rand(tensor.shape, dtype=gt.float64, device=tensor.device, generator=generator)
        inside = math.nextafter(1, 0)
        quantiles = gt.erfinv(gt.clamp(draws * (high - low) + low, -inside, inside))
        return _write(tensor, gt.clamp(quantiles * scale + mean, a, b))


def _gain(nonlinearity: str, param: float | None) -> float:
    if as_choice("nonlinearity", nonlinearity, [*_GAINS, "leaky_relu"]) != "leaky_relu":
        return _GAINS[nonlinearity]
    slope = 0.01 if param is None else number(param)
    check_number("the slope", slope)
    return math.sqrt(2 / (1 + slope * slope))


@public
def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's standard deviation that makes up for the activation after it.

    `param` is the negative slope of "leaky_relu".

    >>> round(gt.nn.init.calculate_gain("relu"), 4)
    1.4142
    """
    with during("nn.init.calculate_gain"):
        return _gain(nonlinearity, param)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """The fan-in and fan-out. Each is at least 1, to avoid a division by 0 for no elements.

    This private name is PyTorch's, by which many hand-written layers call the function.
    """
    last_axes(tensor._meta.spec, 2, "tensor")
    outputs, inputs, *kernel = tensor.shape
    return max(inputs * math.prod(kernel), 1), max(outputs * math.prod(kernel), 1)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    check_positive("gain", number(gain), or_zero=True)
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    by_fan_out = as_choice("mode", mode, ("fan_in", "fan_out")) == "fan_out"
    return _gain(nonlinearity, a) / math.sqrt(_calculate_fan_in_and_fan_out(tensor)[by_fan_out])


def _uniform_with_std(tensor: TensorT, std: float, generator: gt.Generator | None) -> TensorT:
    return _uniform(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator)


@public
def xavier_uniform_(
    tensor: TensorT, gain: float = 1.0, generator: gt.Generator | None = None
) -> TensorT:
    """Draw uniformly, with the variance `2 * gain**2 / (fan_in + fan_out)`."""
    with _report_as("xavier_uniform_", tensor):
        return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


@public
def xavier_normal_(
    tensor: TensorT, gain: float = 1.0, generator: gt.Generator | None = None
) -> TensorT:
    """Draw normally, with the variance `2 * gain**2 / (fan_in + fan_out)`."""
    with _report_as("xavier_normal_", tensor):
        return _normal(tensor, 0, _xavier_std(tensor, gain), generator)


@public
def kaiming_uniform_(
    tensor: TensorT,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: gt.Generator | None = None,
) -> TensorT:
    """Draw uniformly, with the variance `calculate_gain(nonlinearity, a)**2 / fan`."""
    with _report_as("kaiming_uniform_", tensor):
        return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@public
def kaiming_normal_(
    tensor: TensorT,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: gt.Generator | None = None,
) -> TensorT:
    """Draw normally, with the variance `calculate_gain(nonlinearity, a)**2 / fan`."""
    with _report_as("kaiming_normal_", tensor):
        return _normal(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@public
def orthogonal_(
    tensor: TensorT, gain: float = 1.0, generator: gt.Generator | None = None
) -> TensorT:
    """Draw a matrix `[out, the other dims]` with orthogonal rows or columns of length `gain`.

    It is computed on the host.

    >>> w = gt.nn.init.orthogonal_(gt.zeros(2, 5))
    >>> gt.allclose(w @ w.mT, gt.eye(2), atol=1e-6)
    True
    """
    with _report_as("orthogonal_", tensor, gain=gain):
        last_axes(float_function(tensor._meta.spec), 2, "tensor")
        if is_skipped(tensor):
            return tensor
        if not is_computing():
            return _write(tensor, gt.zeros_like(tensor))
        rows, columns = len(tensor), math.prod(tensor.shape[1:])
        tall = sorted((rows, columns), reverse=True)
        q, r = np.linalg.qr(gt.randn(tall, dtype=gt.float64, generator=generator).numpy())
        # With a positive diagonal the factors are unique, and `q` is uniformly distributed.
        q = q * np.copysign(gain, np.diagonal(r) * gain)
        matrix = (q if rows >= columns else q.T).reshape(tensor.shape)
        return _write(tensor, gt.from_numpy(matrix, device=tensor.device))


# PyTorch still takes these older names, and model code still uses them.
constant = constant_
kaiming_normal = kaiming_normal_
kaiming_uniform = kaiming_uniform_
normal = normal_
orthogonal = orthogonal_
uniform = uniform_
xavier_normal = xavier_normal_
xavier_uniform = xavier_uniform_
