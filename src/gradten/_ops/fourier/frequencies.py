"""The frequencies of a transform's bins, and moving the frequency 0 to the middle."""

from __future__ import annotations

from functools import partial

import numpy as np

from gradten._core.arguments import freeze, number
from gradten._core.dispatch import Op, Plan, apply, check
from gradten._core.storage import Meta, pin_device
from gradten._core.type_aliases import DeviceLike, DimsLike, NewTensor, Tensor
from gradten._formulas.expr import where
from gradten._formulas.formula import formula
from gradten._ops.create.primitives import FORMULA_FROM, of_positions, upload_array
from gradten._ops.recipes import pure
from gradten._rules.common.selection import positions
from gradten._rules.common.table import Rule
from gradten._rules.fourier import frequencies as rules
from gradten._spec.dtypes import DType
from gradten._spec.spec import Spec

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]


_FREQUENCY = formula("fftfreq", lambda i, half, n, unit: where(i < half, i, i - n) * unit)


def _lower_frequencies(is_half: bool, result: Meta, n: int, d: float, *_: object) -> Plan:
    if result.size >= FORMULA_FROM and result.dtype.itemsize > 2:
        negative_from = n if is_half else (n + 1) // 2
        return Plan(
            of_positions(
                _FREQUENCY,
                result.backend,
                result.array_type,
                "float64",
                negative_from,
                n,
                1 / (n * d),
            )
        )
    function = np.fft.rfftfreq if is_half else np.fft.fftfreq
    return Plan(lambda: upload_array(result, function(n, d) if n else np.zeros(result.shape)))


_FFTFREQ = Op(rules.fftfreq, partial(_lower_frequencies, False))
_RFFTFREQ = Op(rules.rfftfreq, partial(_lower_frequencies, True))


@pure
def fftfreq(
    n: int,
    d: float = 1.0,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """The frequency of each bin of `fft` of `n` samples that lie `d` apart.

    >>> gt.fft.fftfreq(4).tolist()
    [0.0, 0.25, -0.5, -0.25]
    """
    options = freeze(name), dtype, pin_device(device), requires_grad
    return apply(_FFTFREQ, (), (freeze(n), number(d), *options))


@pure
def rfftfreq(
    n: int,
    d: float = 1.0,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """The frequency of each bin of `rfft` of `n` samples that lie `d` apart.

    >>> gt.fft.rfftfreq(4, d=1 / 16000).tolist()
    [0.0, 4000.0, 8000.0]
    """
    options = freeze(name), dtype, pin_device(device), requires_grad
    return apply(_RFFTFREQ, (), (freeze(n), number(d), *options))


def _shift(rule: Rule[Spec], x: Tensor, dim: object, sign: int) -> Tensor:
    check(rule, (x,), dim)
    axes = list(range(x.ndim)) if dim is None else positions(x._meta.spec.shape, dim)
    return x.roll([sign * (x.shape[axis] // 2) for axis in axes], axes) if axes else x.clone()


@pure
def fftshift(input: Tensor, dim: DimsLike | None = None) -> Tensor:
    """A spectrum with its frequencies in rising order along `dim`, or along every dim.

    >>> gt.fft.fftshift(gt.fft.fftfreq(4)).tolist()
    [-0.5, -0.25, 0.0, 0.25]
    """
    return _shift(rules.fftshift, input, freeze(dim), 1)


@pure
def ifftshift(input: Tensor, dim: DimsLike | None = None) -> Tensor:
    """The inverse of `fftshift`, from which it differs along a dim of odd size.

    >>> gt.fft.ifftshift(gt.tensor([-1, 0, 1])).tolist()
    [0, 1, -1]
    """
    return _shift(rules.ifftshift, input, freeze(dim), -1)
