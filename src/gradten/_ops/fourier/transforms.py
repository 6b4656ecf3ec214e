"""The transforms of `gt.fft`, over one dim, two or any number."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, TypeAlias

from gradten._backend.fourier import FourierTransform
from gradten._core.arguments import freeze
from gradten._core.dispatch import apply, check
from gradten._core.plans import PLANS_PER_OPERATION
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimLike, DimsLike, Tensor
from gradten._ops.compose import finish
from gradten._ops.fourier.primitives import TRANSFORM, resize
from gradten._ops.pointwise.primitives import conjugate
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import Ints
from gradten._rules.common.selection import find_axis
from gradten._rules.fourier import transforms as rules

__all__ = [
    "fft",
    "fft2",
    "fftn",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftn",
]

Norm: TypeAlias = str | None

# The Hermitian transforms are those of real numbers, with the spectrum conjugated.
_KINDS: dict[str, Literal["fft", "ifft", "rfft", "irfft"]] = {
    "fft": "fft",
    "ifft": "ifft",
    "rfft": "rfft",
    "irfft": "irfft",
    "hfft": "irfft",
    "ihfft": "rfft",
}


@lru_cache(PLANS_PER_OPERATION)
def _planned(
    name: str, x: Meta, sizes: object, dims: object, norm: object
) -> tuple[FourierTransform, Ints]:
    """The transform for arguments that have passed the rule, and the shape that it takes."""
    kind, shape, axes, lengths = _KINDS[name], list(x.shape), [], []
    pairs = rules.selected(x.spec.shape, sizes, dims)
    for index, (dim, size) in enumerate(pairs, 1):
        place, axis = find_axis(x.spec.shape, dim)
        is_half = kind == "irfft" and index == len(pairs)
        length = rules.points(axis, size, is_half)
        assert isinstance(length, int)
        shape[place] = length // 2 + 1 if is_half else length
        axes.append(place - len(shape))
        lengths.append(length)
    power = 0.5 if norm == "ortho" else float((norm == "forward") != name.startswith("i"))
    return FourierTransform(kind, tuple(axes), tuple(lengths), power), tuple(shape)


def _transform(
    name: str, ending: str, x: Tensor, sizes: object, dims: object, norm: object
) -> Tensor:
    result: Meta = check(rules.TRANSFORMS[name + ending], (x,), sizes, dims, norm)
    how, shape = _planned(name, x._meta, sizes, dims, norm)
    x = resize(x, shape)
    if how.kind == "irfft":
        x = conjugate(x) if name == "hfft" else x
        x = x if x._meta.dtype.is_complex else x.to(x.dtype.to_complex())
    y: Tensor = apply(TRANSFORM, (x,), (how,))
    return finish(conjugate(y) if name == "ihfft" else y, result)


@pure
def fft(input: Tensor, n: int | None = None, dim: DimLike = -1, norm: Norm = None) -> Tensor:
    """The discrete Fourier transform along `dim`, which keeps its name.

    The input is first cut, or padded with zeros, to `n` points. With the `norm` "backward" the
    inverse is divided by `n`, with "forward" this transform is, and with "ortho" both are
    by its root.

    >>> gt.fft.fft(gt.tensor([3.0, 1.0])).real.tolist()
    [4.0, 2.0]
    """
    return _transform("fft", "", input, freeze(n), freeze(dim), freeze(norm))


@pure
def ifft(input: Tensor, n: int | None = None, dim: DimLike = -1, norm: Norm = None) -> Tensor:
    """The inverse of `fft`.

    >>> gt.fft.ifft(gt.fft.fft(gt.tensor([1.0, 2.0]))).real.tolist()
    [1.0, 2.0]
    """
    return _transform("ifft", "", input, freeze(n), freeze(dim), freeze(norm))


@pure
def rfft(input: Tensor, n: int | None = None, dim: DimLike = -1, norm: Norm = None) -> Tensor:
    """The first `n // 2 + 1` bins of `fft` of real numbers. The others mirror those.

    >>> gt.fft.rfft(gt.ones(batch=2, time=8), dim="time").shape
    (2, 5)
    """
    return _transform("rfft", "", input, freeze(n), freeze(dim), freeze(norm))


@pure
def irfft(input: Tensor, n: int | None = None, dim: DimLike = -1, norm: Norm = None) -> Tensor:
    """The inverse of `rfft`: `n` real numbers. For an odd length, `n` must be given.

    >>> gt.fft.irfft(gt.fft.rfft(gt.ones(5)), n=5).shape
    (5,)
    """
    return _transform("irfft", "", input, freeze(n), freeze(dim), freeze(norm))


@pure
def hfft(input: Tensor, n: int | None = None, dim: DimLike = -1, norm: Norm = None) -> Tensor:
    """`fft` of a Hermitian signal of `n` points, from its first half. The result is real.

    >>> gt.fft.hfft(gt.tensor([1.0, 0.0])).tolist()
    [1.0, 1.0]
    """
    return _transform("hfft", "", input, freeze(n), freeze(dim), freeze(norm))


@pure
def ihfft(input: Tensor, n: int | None = None, dim: DimLike = -1, norm: Norm = None) -> Tensor:
    """The inverse of `hfft`: the first `n // 2 + 1` bins of `ifft` of real numbers.

    >>> gt.fft.ihfft(gt.ones(4)).real.tolist()
    [1.0, 0.0, 0.0]
    """
    return _transform("ihfft", "", input, freeze(n), freeze(dim), freeze(norm))


@pure
def fft2(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike = (-2, -1), norm: Norm = None
) -> Tensor:
    """`fft` over two dims, of `s` points.

    >>> gt.fft.fft2(gt.ones(4, 6)).shape
    (4, 6)
    """
    return _transform("fft", "2", input, freeze(s), freeze(dim), freeze(norm))


@pure
def ifft2(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike = (-2, -1), norm: Norm = None
) -> Tensor:
    """`ifft` over two dims, of `s` points.

    >>> gt.fft.ifft2(gt.ones(4, 6)).shape
    (4, 6)
    """
    return _transform("ifft", "2", input, freeze(s), freeze(dim), freeze(norm))


@pure
def rfft2(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike = (-2, -1), norm: Norm = None
) -> Tensor:
    """`rfft` over two dims, of `s` points. Only the last of them is halved.

    >>> gt.fft.rfft2(gt.ones(4, 6)).shape
    (4, 4)
    """
    return _transform("rfft", "2", input, freeze(s), freeze(dim), freeze(norm))


@pure
def irfft2(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike = (-2, -1), norm: Norm = None
) -> Tensor:
    """`irfft` over two dims, of `s` points. Only the last of them is halved.

    >>> gt.fft.irfft2(gt.ones(4, 6)).shape
    (4, 10)
    """
    return _transform("irfft", "2", input, freeze(s), freeze(dim), freeze(norm))


@pure
def hfft2(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike = (-2, -1), norm: Norm = None
) -> Tensor:
    """`hfft` over two dims, of `s` points. Only the last of them is halved.

    >>> gt.fft.hfft2(gt.ones(4, 6)).shape
    (4, 10)
    """
    return _transform("hfft", "2", input, freeze(s), freeze(dim), freeze(norm))


@pure
def ihfft2(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike = (-2, -1), norm: Norm = None
) -> Tensor:
    """`ihfft` over two dims, of `s` points. Only the last of them is halved.

    >>> gt.fft.ihfft2(gt.ones(4, 6)).shape
    (4, 4)
    """
    return _transform("ihfft", "2", input, freeze(s), freeze(dim), freeze(norm))


@pure
def fftn(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike | None = None, norm: Norm = None
) -> Tensor:
    """`fft2` over `dim`, or else over the last `len(s)` dims, or else over all.

    >>> gt.fft.fftn(gt.ones(4, 6)).shape
    (4, 6)
    """
    return _transform("fft", "n", input, freeze(s), freeze(dim), freeze(norm))


@pure
def ifftn(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike | None = None, norm: Norm = None
) -> Tensor:
    """`ifft2` over `dim`, or else over the last `len(s)` dims, or else over all.

    >>> gt.fft.ifftn(gt.ones(4, 6)).shape
    (4, 6)
    """
    return _transform("ifft", "n", input, freeze(s), freeze(dim), freeze(norm))


@pure
def rfftn(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike | None = None, norm: Norm = None
) -> Tensor:
    """`rfft2` over `dim`, or else over the last `len(s)` dims, or else over all.

    >>> gt.fft.rfftn(gt.ones(4, 6)).shape
    (4, 4)
    """
    return _transform("rfft", "n", input, freeze(s), freeze(dim), freeze(norm))


@pure
def irfftn(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike | None = None, norm: Norm = None
) -> Tensor:
    """`irfft2` over `dim`, or else over the last `len(s)` dims, or else over all.

    >>> gt.fft.irfftn(gt.ones(4, 6)).shape
    (4, 10)
    """
    return _transform("irfft", "n", input, freeze(s), freeze(dim), freeze(norm))


@pure
def hfftn(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike | None = None, norm: Norm = None
) -> Tensor:
    """`hfft2` over `dim`, or else over the last `len(s)` dims, or else over all.

    >>> gt.fft.hfftn(gt.ones(4, 6)).shape
    (4, 10)
    """
    return _transform("hfft", "n", input, freeze(s), freeze(dim), freeze(norm))


@pure
def ihfftn(
    input: Tensor, s: Sequence[int] | None = None, dim: DimsLike | None = None, norm: Norm = None
) -> Tensor:
    """`ihfft2` over `dim`, or else over the last `len(s)` dims, or else over all.

    >>> gt.fft.ihfftn(gt.ones(4, 6)).shape
    (4, 4)
    """
    return _transform("ihfft", "n", input, freeze(s), freeze(dim), freeze(norm))
