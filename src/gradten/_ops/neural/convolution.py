"""Convolutions and transposed convolutions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from gradten._backend.windows import ConvSizes
from gradten._core.arguments import freeze
from gradten._core.dispatch import apply, check
from gradten._core.fusing import is_offered
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import ensure_shape, finish, prepare
from gradten._ops.neural.windows import (
    TO_IMAGES,
    TO_RESPONSES,
    WITH_BIAS,
    Ints,
    as_images,
    per_dim_values,
    tracks_of,
)
from gradten._ops.pointwise import complex_numbers
from gradten._ops.recipes import pure
from gradten._rules.common.table import Rule
from gradten._rules.neural import convolution as rules
from gradten._spec.spec import Spec

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def _convolve(
    rule: Rule[Spec], rank: int, x: Tensor, weight: Tensor, bias: Tensor | None, options: Any
) -> Tensor:
    result = check(rule, (x, weight, bias), *options)
    if result.dtype.is_complex:
        return _by_parts(partial(_convolve, rule, rank, options=options), x, weight, bias)
    stride, padding, dilation, groups = options
    taps, dilations = weight.shape[2:], per_dim_values(dilation, rank)
    if padding == "same":
        # If the total is odd, the end gets more.
        padding = tuple(step * (size - 1) // 2 for size, step in zip(taps, dilations, strict=True))
    paddings = per_dim_values(0 if padding == "valid" else padding, rank)
    sizes, windows = x.shape[-rank:], result.shape[-rank:]
    tracks = tracks_of(sizes, taps, per_dim_values(stride, rank), paddings, dilations, windows)
    images = as_images(x, rank)
    convolution = ConvSizes(len(images), images.shape[1], len(weight), groups, tracks)
    return finish(_run(convolution, False, images, as_images(weight, rank), bias), result)


def _convolve_transposed(
    rule: Rule[Spec], rank: int, x: Tensor, weight: Tensor, bias: Tensor | None, options: Any
) -> Tensor:
    result = check(rule, (x, weight, bias), *options)
    if result.dtype.is_complex:
        convolve = partial(_convolve_transposed, rule, rank, options=options)
        return _by_parts(convolve, x, weight, bias)
    stride, padding, _, groups, dilation = options
    moves = [per_dim_values(value, rank) for value in (stride, padding, dilation)]
    tracks = tracks_of(result.shape[-rank:], weight.shape[2:], *moves, x.shape[-rank:])
    responses = as_images(x, rank)
    convolution = ConvSizes(len(responses), weight.shape[1] * groups, len(weight), groups, tracks)
    return finish(_run(convolution, True, responses, as_images(weight, rank), bias), result)


def _by_parts(
    convolve: Callable[..., Tensor], x: Tensor, weight: Tensor, bias: Tensor | None
) -> Tensor:
    """A convolution of complex operands, as four of real ones."""
    real_bias, imaginary_bias = (None, None) if bias is None else (bias.real, bias.imag)
    return complex_numbers.complex(
        convolve(x.real, weight.real, real_bias) - convolve(x.imag, weight.imag, None),
        convolve(x.real, weight.imag, imaginary_bias) + convolve(x.imag, weight.real, None),
    )


def _run(
    sizes: ConvSizes, adjoint: bool, x: Tensor, filters: Tensor, bias: Tensor | None
) -> Tensor:
    y: Tensor
    if bias is not None:
        bias = prepare(bias)
        if is_offered(WITH_BIAS, (x, filters, bias), (sizes, adjoint)):
            y = apply(WITH_BIAS, (x, filters, bias), (sizes, adjoint))
            return y
    y = apply(TO_IMAGES if adjoint else TO_RESPONSES, (x, filters), (sizes,))
    return y if bias is None else y + ensure_shape(bias, (len(bias), *[1] * (y.ndim - 2)))


@pure
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """`conv2d` along one dim: of `[batch, in, length]`, with `[out, in // groups, kernel]`.

    >>> gt.conv1d(gt.tensor([[1.0, 2.0, 4.0]]), gt.tensor([[[-1.0, 1.0]]])).tolist()
    [[1.0, 2.0]]
    """
    options = freeze((stride, padding, dilation, groups))
    return _convolve(rules.conv1d, 1, input, weight, bias, options)


@pure
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """The cross-correlation of `[batch, in, height, width]` with `[out, in // groups, *kernel]`.

    The batch dim may be absent. `padding` adds zeros, and may be "same" or "valid". The weight's
    first dim replaces the channels; the other dims keep their names.

    >>> y = gt.conv2d(gt.ones(rgb=3, row=8, column=8), gt.ones(5, 3, 3, 3), stride=2, padding=1)
    >>> y.shape, y.names
    ((5, 4, 4), (None, 'row', 'column'))
    """
    options = freeze((stride, padding, dilation, groups))
    return _convolve(rules.conv2d, 2, input, weight, bias, options)


@pure
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """`conv2d` along three dims: of `[batch, in, depth, height, width]`.

    >>> gt.conv3d(gt.ones(2, 3, 4, 8, 8), gt.ones(5, 3, 3, 3, 3), stride=(1, 2, 2), padding=1).shape
    (2, 5, 4, 4, 4)
    """
    options = freeze((stride, padding, dilation, groups))
    return _convolve(rules.conv3d, 3, input, weight, bias, options)


@pure
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The adjoint of `conv1d`, with a weight `[in, out // groups, kernel]`.

    >>> gt.conv_transpose1d(gt.tensor([[1.0, 2.0]]), gt.ones(1, 1, 3), stride=2).tolist()
    [[1.0, 1.0, 3.0, 2.0, 2.0]]
    """
    options = freeze((stride, padding, output_padding, groups, dilation))
    return _convolve_transposed(rules.conv_transpose1d, 1, input, weight, bias, options)


@pure
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The adjoint of `conv2d`, with a weight `[in, out // groups, *kernel]`.

    Several sizes convolve to the input's; `output_padding` picks a larger one than the least.

    >>> gt.conv_transpose2d(gt.ones(1, 5, 4, 4), gt.ones(5, 3, 2, 2), stride=2).shape
    (1, 3, 8, 8)
    """
    options = freeze((stride, padding, output_padding, groups, dilation))
    return _convolve_transposed(rules.conv_transpose2d, 2, input, weight, bias, options)


@pure
def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The adjoint of `conv3d`, with a weight `[in, out // groups, *kernel]`.

    >>> gt.conv_transpose3d(gt.ones(1, 5, 2, 4, 4), gt.ones(5, 3, 2, 2, 2), stride=2).shape
    (1, 3, 4, 8, 8)
    """
    options = freeze((stride, padding, output_padding, groups, dilation))
    return _convolve_transposed(rules.conv_transpose3d, 3, input, weight, bias, options)
