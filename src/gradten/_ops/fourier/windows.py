"""The windows that taper a frame before it is transformed."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from gradten._backend.protocol import ArrayType
from gradten._core.arguments import freeze, number
from gradten._core.dispatch import Op, Plan, apply, operation
from gradten._core.storage import Meta, pin_device
from gradten._core.type_aliases import DeviceLike, NewTensor
from gradten._formulas.formula import Formula
from gradten._formulas.fourier import windows as formulas
from gradten._formulas.pointwise.arithmetic import DIV
from gradten._ops.create.primitives import FORMULA_FROM, of_positions, upload_array
from gradten._ops.recipes import pure
from gradten._rules.fourier import windows as rules
from gradten._spec.dtypes import DType

__all__ = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window"]


def _lower_window(
    symmetric: Formula, result: Meta, length: int, periodic: bool, *options: Any
) -> Plan:
    """A periodic window is the start of a symmetric one that is longer by 1."""
    backend, positions = result.backend, ArrayType((length,), "float64")
    if length < 2:
        return Plan(partial(backend.full, result.array_type, 1))
    # The last four options are the name, the dtype, the device and `requires_grad`.
    numbers = length + periodic - 1, *options[:-4]
    if length >= FORMULA_FROM:
        return Plan(of_positions(symmetric, backend, result.array_type, "float64", *numbers))
    operands = [positions, *[None] * len(numbers)]
    window = backend.pointwise(symmetric, operands, "float64", result.array_type)
    return Plan(lambda: window(backend.from_host(np.arange(float(length))), *numbers))


_HANN = Op(rules.hann_window, partial(_lower_window, formulas.HANN))
_HAMMING = Op(rules.hamming_window, partial(_lower_window, formulas.HAMMING))
_BLACKMAN = Op(rules.blackman_window, partial(_lower_window, formulas.BLACKMAN))
_BARTLETT = Op(rules.bartlett_window, partial(_lower_window, formulas.BARTLETT))


@operation(rules.kaiser_window)
def _KAISER(result: Meta, length: int, periodic: bool, beta: float, *_: object) -> Plan:
    points = length + periodic if length > 1 else length
    if length < FORMULA_FROM:
        return Plan(lambda: upload_array(result, np.kaiser(points, beta)[:length]))
    backend, wide = result.backend, ArrayType((length,), "float64")
    heights = of_positions(formulas.KAISER_ARGUMENT, backend, wide, "float64", points - 1, beta)
    bessel, peak = backend.special("i0", [wide], wide), float(np.i0(beta))
    divide = backend.pointwise(DIV, [wide, None], "float64", result.array_type)
    return Plan(lambda: divide(bessel(heights()), peak))


@pure
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """One period of a raised cosine, along a dim `name`.

    A `periodic` window, which suits `stft`, leaves out the last point of a symmetric one.

    >>> [round(x, 3) for x in gt.hann_window(4).tolist()]
    [0.0, 0.5, 1.0, 0.5]
    """
    options = freeze(name), dtype, pin_device(device), requires_grad
    return apply(_HANN, (), (freeze(window_length), periodic, *options))


@pure
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """`alpha - beta * cos(angle)` over one period. The other options are those of `hann_window`.

    >>> [round(x, 3) for x in gt.hamming_window(4).tolist()]
    [0.08, 0.54, 1.0, 0.54]
    """
    options = freeze(name), dtype, pin_device(device), requires_grad
    return apply(
        _HAMMING, (), (freeze(window_length), periodic, number(alpha), number(beta), *options)
    )


@pure
def blackman_window(
    window_length: int,
    periodic: bool = True,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """A sum of two cosines, with low side lobes. The options are those of `hann_window`.

    >>> [round(x, 3) for x in gt.blackman_window(4).tolist()[1:]]
    [0.34, 1.0, 0.34]
    """
    options = freeze(name), dtype, pin_device(device), requires_grad
    return apply(_BLACKMAN, (), (freeze(window_length), periodic, *options))


@pure
def bartlett_window(
    window_length: int,
    periodic: bool = True,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """A triangle. The options are those of `hann_window`.

    >>> [round(x, 3) for x in gt.bartlett_window(4).tolist()]
    [0.0, 0.5, 1.0, 0.5]
    """
    options = freeze(name), dtype, pin_device(device), requires_grad
    return apply(_BARTLETT, (), (freeze(window_length), periodic, *options))


@pure
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """A window that narrows as `beta` grows. The other options are those of `hann_window`.

    >>> [round(x, 3) for x in gt.kaiser_window(4).tolist()]
    [0.0, 0.216, 1.0, 0.216]
    """
    options = freeze(name), dtype, pin_device(device), requires_grad
    return apply(_KAISER, (), (freeze(window_length), periodic, number(beta), *options))
