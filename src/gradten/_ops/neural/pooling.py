"""Maximum, average and power pooling, over fixed windows or to a fixed size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, overload

from gradten._backend.windows import Track, Tracks
from gradten._core.arguments import freeze, number
from gradten._core.dispatch import check
from gradten._core.storage import Meta, meta_of
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish, prepare
from gradten._ops.neural.pooled_windows import (
    adapt,
    at_places,
    fused_adaptive_means,
    fused_maxima,
    fused_means,
    maxima,
    means,
    places_of_maxima,
    power_sum_roots,
)
from gradten._ops.neural.windows import Ints, as_images, per_dim_values, tracks_of, window_sums
from gradten._ops.recipes import pure
from gradten._rules.common.table import Rule
from gradten._rules.neural import pooling as rules
from gradten._spec.spec import Spec

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


def _tracks(x: Tensor, result: Meta, rank: int, kernel: object, *moves: object) -> Tracks:
    stride, *others = moves
    fields = (kernel, stride or kernel, *others)
    return tracks_of(
        x.shape[-rank:], *(per_dim_values(f, rank) for f in fields), result.shape[-rank:]
    )


def _metas(checked: Meta | tuple[Spec, Spec]) -> tuple[Meta, Meta | None]:
    """The types of the maxima and of their indices, if those are asked for."""
    if isinstance(checked, Meta):
        return checked, None
    return meta_of(checked[0]), meta_of(checked[1])


def _max_pool(
    rule: Rule[rules.Maxima], rank: int, x: Tensor, options: Any, *flags: bool
) -> Tensor | tuple[Tensor, Tensor]:
    result, indices = _metas(check(rule, (x,), *options, *map(number, flags)))
    tracks = _tracks(x, result, rank, *options)
    if found := fused_maxima(prepare(x), tracks[-rank:], indices is not None):
        return _finish_maxima(found, result, indices)
    images = as_images(x, rank)
    y = finish(maxima(images, tracks), result)
    return (y, finish(places_of_maxima(images, tracks), indices)) if indices else y


def _finish_maxima(
    found: list[Tensor], result: Meta, indices: Meta | None
) -> Tensor | tuple[Tensor, Tensor]:
    y = finish(found[0], result)
    return (y, finish(found[1], indices)) if indices else y


def _avg_pool(
    rule: Rule[Spec],
    rank: int,
    x: Tensor,
    options: Any,
    ceil_mode: bool,
    with_padding: bool,
    divisor: int | None,
) -> Tensor:
    result = check(rule, (x,), *options, number(ceil_mode), number(with_padding), freeze(divisor))
    tracks = _tracks(x, result, rank, *options, 1)
    if divisor is not None:
        return finish(window_sums(as_images(x, rank), tracks) / int(divisor), result)
    y = fused_means(prepare(x), tracks[-rank:], bool(with_padding))
    return finish(means(as_images(x, rank), tracks, bool(with_padding)) if y is None else y, result)


def _lp_pool(
    rule: Rule[Spec], rank: int, x: Tensor, order: float, options: Any, ceil_mode: bool
) -> Tensor:
    order = number(order)
    result = check(rule, (x,), order, *options, number(ceil_mode))
    tracks = _tracks(x, result, rank, *options, 0, 1)
    if math.isinf(order):
        sign = math.copysign(1, order)
        return finish(maxima(as_images(x, rank).abs() * sign, tracks) * sign, result)
    return finish(power_sum_roots(as_images(x, rank), tracks, order), result)


def _windows(result: Meta, rank: int) -> tuple[int, ...]:
    return (1,) * (rank == 1) + result.shape[-rank:]


def _adaptive_avg_pool(rule: Rule[Spec], rank: int, x: Tensor, output_size: object) -> Tensor:
    result = check(rule, (x,), freeze(output_size))
    dims = tuple(zip(x.shape[-rank:], result.shape[-rank:], strict=True))
    if x._meta.size and result.shape[-rank:] == (1,) * rank:
        return finish(prepare(x).mean(tuple(range(-rank, 0)), True), result)
    if any(size % count for size, count in dims if count):
        y = fused_adaptive_means(prepare(x), dims)
    else:
        y = fused_means(prepare(x), _even_tracks(dims), True) if result.size else None
    return finish(
        adapt(as_images(x, rank), _windows(result, rank), True) if y is None else y, result
    )


def _even_tracks(dims: Sequence[tuple[int, int]]) -> Tracks:
    """The windows of an adaptive pooling in which each count divides its size."""
    return tuple([Track(size, size // n, size // n, 0, 1, n) for size, n in dims])


def _adaptive_max_pool(
    rule: Rule[rules.Maxima], rank: int, x: Tensor, output_size: object, return_indices: bool
) -> Tensor | tuple[Tensor, Tensor]:
    result, indices = _metas(check(rule, (x,), freeze(output_size), number(return_indices)))
    dims = tuple(zip(x.shape[-rank:], result.shape[-rank:], strict=True))
    is_even = rank < 3 and result.size and not any(size % count for size, count in dims)
    if found := fused_maxima(prepare(x), _even_tracks(dims) if is_even else dims, bool(indices)):
        return _finish_maxima(found, result, indices)
    images, windows = as_images(x, rank), _windows(result, rank)
    if indices is None:
        return finish(adapt(images, windows, mean=False), result)
    places = places_of_maxima(images, tuple(zip(images.shape[2:], windows, strict=True)))
    return finish(at_places(images, places), result), finish(places, indices)


@overload
def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
@overload
def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any: ...
@pure
def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`max_pool2d` along the last dim of `[batch, channel, length]`.

    >>> gt.max_pool1d(gt.tensor([[1.0, 3.0, 2.0, 0.0]]), 2).tolist()
    [[3.0, 2.0]]
    """
    options = freeze((kernel_size, stride, padding, dilation))
    return _max_pool(rules.max_pool1d, 1, input, options, ceil_mode, return_indices)


@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any: ...
@pure
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """The maximum of each window of `[batch, channel, height, width]`; the batch may be absent.

    `stride` defaults to `kernel_size`. The gradient goes to a window's first maximum.
    `return_indices` adds the place of that in its flattened plane, as `max_unpool2d` takes it.

    >>> gt.max_pool2d(gt.ones(2, 3, 5, 5), 2, ceil_mode=True).shape
    (2, 3, 3, 3)
    """
    options = freeze((kernel_size, stride, padding, dilation))
    return _max_pool(rules.max_pool2d, 2, input, options, ceil_mode, return_indices)


@overload
def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
@overload
def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any: ...
@pure
def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`max_pool2d` along the last dims of `[batch, channel, depth, height, width]`.

    >>> gt.max_pool3d(gt.ones(2, 3, 4, 6, 6), (1, 2, 2)).shape
    (2, 3, 4, 3, 3)
    """
    options = freeze((kernel_size, stride, padding, dilation))
    return _max_pool(rules.max_pool3d, 3, input, options, ceil_mode, return_indices)


@pure
def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`avg_pool2d` along the last dim of `[batch, channel, length]`.

    >>> gt.avg_pool1d(gt.tensor([[1.0, 3.0, 2.0, 0.0]]), 2).tolist()
    [[2.0, 1.0]]
    """
    options = freeze((kernel_size, stride, padding))
    counting = ceil_mode, count_include_pad, divisor_override
    return _avg_pool(rules.avg_pool1d, 1, input, options, *counting)


@pure
def avg_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of `[batch, channel, height, width]`; the batch may be absent.

    `stride` defaults to `kernel_size`. The padding counts as zeros, or else not at all.
    `divisor_override` divides each sum in place of the count.

    >>> gt.avg_pool2d(gt.ones(1, 2, 2), 2, padding=1).tolist()
    [[[0.25, 0.25], [0.25, 0.25]]]
    """
    options = freeze((kernel_size, stride, padding))
    counting = ceil_mode, count_include_pad, divisor_override
    return _avg_pool(rules.avg_pool2d, 2, input, options, *counting)


@pure
def avg_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`avg_pool2d` along the last dims of `[batch, channel, depth, height, width]`.

    >>> gt.avg_pool3d(gt.ones(1, 2, 2, 2), 2, divisor_override=1).tolist()
    [[[[8.0]]]]
    """
    options = freeze((kernel_size, stride, padding))
    counting = ceil_mode, count_include_pad, divisor_override
    return _avg_pool(rules.avg_pool3d, 3, input, options, *counting)


@pure
def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`lp_pool2d` along the last dim of `[batch, channel, length]`.

    >>> gt.lp_pool1d(gt.tensor([[3.0, 4.0]]), 2, 2).tolist()
    [[5.0]]
    """
    return _lp_pool(rules.lp_pool1d, 1, input, norm_type, freeze((kernel_size, stride)), ceil_mode)


@pure
def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`sum(x ** norm_type) ** (1 / norm_type)` of each window, which is as in `avg_pool2d`.

    >>> gt.lp_pool2d(gt.ones(1, 2, 2), 2, 2).tolist()
    [[[2.0]]]
    """
    return _lp_pool(rules.lp_pool2d, 2, input, norm_type, freeze((kernel_size, stride)), ceil_mode)


@pure
def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`lp_pool2d` along the last dims of `[batch, channel, depth, height, width]`.

    >>> gt.lp_pool3d(gt.ones(1, 2, 2, 2), 1, 2).tolist()
    [[[[8.0]]]]
    """
    return _lp_pool(rules.lp_pool3d, 3, input, norm_type, freeze((kernel_size, stride)), ceil_mode)


@pure
def adaptive_avg_pool1d(input: Tensor, output_size: Ints) -> Tensor:
    """`avg_pool1d` with windows that give `output_size` results.

    >>> gt.adaptive_avg_pool1d(gt.tensor([[1.0, 3.0, 7.0]]), 2).tolist()
    [[2.0, 5.0]]
    """
    return _adaptive_avg_pool(rules.adaptive_avg_pool1d, 1, input, output_size)


@pure
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """`avg_pool2d` with windows that give `output_size`, in which `None` keeps a size.

    >>> gt.adaptive_avg_pool2d(gt.ones(2, 3, 7, 5), (1, None)).shape
    (2, 3, 1, 5)
    """
    return _adaptive_avg_pool(rules.adaptive_avg_pool2d, 2, input, output_size)


@pure
def adaptive_avg_pool3d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """`avg_pool3d` with windows that give `output_size`, in which `None` keeps a size.

    >>> gt.adaptive_avg_pool3d(gt.ones(2, 3, 4, 7, 5), 1).shape
    (2, 3, 1, 1, 1)
    """
    return _adaptive_avg_pool(rules.adaptive_avg_pool3d, 3, input, output_size)


@overload
def adaptive_max_pool1d(
    input: Tensor, output_size: Ints, return_indices: Literal[False] = False
) -> Tensor: ...
@overload
def adaptive_max_pool1d(
    input: Tensor, output_size: Ints, return_indices: Literal[True]
) -> tuple[Tensor, Tensor]: ...
@overload
def adaptive_max_pool1d(input: Tensor, output_size: Ints, return_indices: bool = False) -> Any: ...
@pure
def adaptive_max_pool1d(
    input: Tensor, output_size: Ints, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """`max_pool1d` with windows that give `output_size` results.

    >>> gt.adaptive_max_pool1d(gt.tensor([[1.0, 3.0, 7.0]]), 2).tolist()
    [[3.0, 7.0]]
    """
    return _adaptive_max_pool(rules.adaptive_max_pool1d, 1, input, output_size, return_indices)


@overload
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: Literal[False] = False
) -> Tensor: ...
@overload
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: Literal[True]
) -> tuple[Tensor, Tensor]: ...
@overload
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any: ...
@pure
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """`max_pool2d` with windows that give `output_size`, in which `None` keeps a size.

    >>> gt.adaptive_max_pool2d(gt.ones(2, 3, 7, 5), (1, None)).shape
    (2, 3, 1, 5)
    """
    return _adaptive_max_pool(rules.adaptive_max_pool2d, 2, input, output_size, return_indices)


@overload
def adaptive_max_pool3d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: Literal[False] = False
) -> Tensor: ...
@overload
def adaptive_max_pool3d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: Literal[True]
) -> tuple[Tensor, Tensor]: ...
@overload
def adaptive_max_pool3d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any: ...
@pure
def adaptive_max_pool3d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """`max_pool3d` with windows that give `output_size`, in which `None` keeps a size.

    >>> gt.adaptive_max_pool3d(gt.ones(2, 3, 4, 7, 5), 1).shape
    (2, 3, 1, 1, 1)
    """
    return _adaptive_max_pool(rules.adaptive_max_pool3d, 3, input, output_size, return_indices)
