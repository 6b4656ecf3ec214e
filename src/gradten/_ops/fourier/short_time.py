"""The short-time Fourier transform, and its inverse."""

from __future__ import annotations

from gradten._backend.fourier import FourierTransform
from gradten._core.arguments import freeze
from gradten._core.dispatch import apply, check
from gradten._core.interception import validate
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import conform, drop_names
from gradten._ops.create.primitives import repeat_number
from gradten._ops.fourier.primitives import FRAMES, OVERLAP_ADD, TRANSFORM, resize
from gradten._ops.pointwise.primitives import real_part, to_pairs
from gradten._ops.recipes import pure
from gradten._ops.shape.padding import pad
from gradten._ops.shape.primitives import permute_axes, slice_axis, stretch
from gradten._rules.fourier import short_time as rules
from gradten.errors import ArgumentError

__all__ = ["istft", "stft"]

_LEAST_COVER = 1e-11


def _taper(like: Tensor, window: Tensor | None, n_fft: int, win_length: int | None) -> Tensor:
    """The window in the middle of a frame. Without a window, it has ones of the dtype of `like`."""
    size = n_fft if win_length is None else win_length
    window = repeat_number(like, (size,), 1) if window is None else drop_names(window)
    before = (n_fft - size) // 2
    return window if size == n_fft else pad(window, (before, n_fft - size - before))


def _swap_last(x: Tensor) -> Tensor:
    return permute_axes(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


@pure
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """The spectra of frames of the last dim, as `[..., bins, frames]`.

    A frame has `n_fft` points, and one starts every `hop_length`, by default a quarter of that. It
    is multiplied by the `window`, of `win_length` points, in its middle. With `center`, the signal
    is first padded by half a frame at each end. A real signal gives `n_fft // 2 + 1` bins, unless
    `onesided` is false. With `return_complex=False`, the result is that of `view_as_real`.

    >>> gt.stft(gt.randn(16000), 400, 160, window=gt.hann_window(400)).shape
    (201, 101)
    """
    sizes = freeze(n_fft), freeze(hop_length), freeze(win_length)
    options = center, freeze(pad_mode), normalized, onesided, return_complex
    result: Meta = check(rules.stft, (input, window), *sizes, *options)
    width, hop = int(n_fft), int(n_fft // 4 if hop_length is None else hop_length)
    signal = pad(drop_names(input), (width // 2,) * 2, pad_mode) if center else input
    frames: Tensor = apply(FRAMES, (signal,), (width, hop))
    if window is not None or win_length not in (None, width):
        frames = frames * _taper(input, window, width, win_length)
    is_whole = frames.is_complex() or onesided is False
    how = FourierTransform("fft" if is_whole else "rfft", (-1,), (width,), 0.5 if normalized else 0)
    spectra = _swap_last(apply(TRANSFORM, (frames,), (how,)))
    return conform(spectra if result.dtype.is_complex else to_pairs(spectra), result)


@pure
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft`, with the same options, is closest to `input`.

    The result is cut, or padded with zeros, to `length`. The windows must together cover each of
    its samples, and checking that waits for a GPU.

    >>> signal, window = gt.randn(1000), gt.hann_window(64)
    >>> spectra = gt.stft(signal, 64, window=window)
    >>> gt.allclose(gt.istft(spectra, 64, window=window, length=1000), signal, atol=1e-5)
    True
    """
    sizes = freeze(n_fft), freeze(hop_length), freeze(win_length)
    options = center, normalized, onesided, freeze(length), return_complex
    result: Meta = check(rules.istft, (input, window), *sizes, *options)
    width, hop = int(n_fft), int(n_fft // 4 if hop_length is None else hop_length)
    spectra = _swap_last(input)
    if not return_complex:
        spectra = slice_axis(spectra, spectra.ndim - 1, range(width // 2 + 1))
    how = FourierTransform(
        "ifft" if return_complex else "irfft", (-1,), (width,), 0.5 if normalized else 1
    )
    frames: Tensor = apply(TRANSFORM, (spectra,), (how,))
    taper, count = _taper(real_part(frames), window, width, win_length), input.shape[-1]
    covered, start = width + hop * (count - 1), width // 2 if center else 0
    kept = range(start, min(start + result.shape[-1], covered))

    def overlapped(rows: Tensor) -> Tensor:
        return slice_axis(apply(OVERLAP_ADD, (rows,), (covered, hop)), rows.ndim - 2, kept)

    # The squares of a very large window would overflow.
    top = taper.detach().abs().amax().clamp(min=1)
    taper = taper / top
    cover = overlapped(stretch(taper * taper, (count, width)))
    validate(_require_cover, cover)
    return conform(resize(overlapped(frames * (taper / top)) / cover, result.shape), result)


def _require_cover(cover: Tensor) -> None:
    bare = cover.detach().abs() < _LEAST_COVER
    if bare.any():
        raise ArgumentError(
            f"no window covers sample {bare.nonzero()[0, 0].item()}, so it cannot be recovered",
            remedy="use a shorter hop_length, center=True, or a window that is nowhere 0",
        ).during("istft")


class Methods:
    __slots__ = ()

    istft = istft
    stft = stft
