"""The windows that taper a frame before it is transformed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._core.arguments import freeze, number
from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, apply
from gradten._core.storage import Meta, pin_device
from gradten._core.type_aliases import DeviceLike, NewTensor
from gradten._ops.create.primitives import upload_array
from gradten._rules.common.table import Rule
from gradten._rules.fourier import windows as rules
from gradten._spec.dtypes import DType
from gradten._spec.spec import Spec

__all__ = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window"]


def _window_op(rule: Rule[Spec], symmetric: Callable[..., NDArray[Any]]) -> Op:
    """`symmetric(length, *parameters)` gives the window whose two ends are equal."""

    def lower(result: Meta, length: int, periodic: bool, *options: object) -> Plan:
        def kernel() -> NDArray[Any]:
            # The last four options are the name, the dtype, the device and `requires_grad`.
            values = symmetric(length + periodic, *options[:-4]) if length > 1 else np.ones(1)
            return values[:length]

        return Plan(lambda: upload_array(result, kernel()))

    return Op(rule, lower)


def _raised_cosine(length: int, alpha: float, beta: float) -> NDArray[Any]:
    return alpha - beta * np.cos(np.linspace(0, 2 * np.pi, length))


_HANN = _window_op(rules.hann_window, np.hanning)
_HAMMING = _window_op(rules.hamming_window, _raised_cosine)
_BLACKMAN = _window_op(rules.blackman_window, np.blackman)
_BARTLETT = _window_op(rules.bartlett_window, np.bartlett)
_KAISER = _window_op(rules.kaiser_window, np.kaiser)


@public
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


@public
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


@public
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

    >>> [round(x, 3) for x in gt.blackman_window(4).tolist()]
    [-0.0, 0.34, 1.0, 0.34]
    """
    options = freeze(name), dtype, pin_device(device), requires_grad
    return apply(_BLACKMAN, (), (freeze(window_length), periodic, *options))


@public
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


@public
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
