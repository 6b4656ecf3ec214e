"""Rules for `stft` and `istft`. The frames keep the name of the signal's dim."""

from dataclasses import replace

from gradten._rules.common.fitting import around, exactly
from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.pointwise import arithmetic_dtype
from gradten._rules.common.shapes import as_count, exceeds
from gradten._rules.common.table import rule
from gradten._rules.common.values import UNKNOWN, as_choice, as_flag
from gradten._rules.fourier.transforms import TRANSFORMED, half_spectrum
from gradten._rules.pointwise.complex_numbers import view_as_real
from gradten._rules.shape.padding import PAD_MODES, pad
from gradten._spec import dtypes
from gradten._spec.printing import show_item
from gradten._spec.sizes import Size, add, agree, floor_divide, multiply, subtract
from gradten._spec.spec import ANY_SHAPE, Axis, Spec
from gradten.errors import ArgumentError, DTypeError, ShapeError


def _framing(
    input: Spec, window: Spec | None, n_fft: object, hop_length: object, win_length: object
) -> tuple[Spec, Size, Size, Size]:
    """The kinds of `input` times the window, the frame's size, the hop and the window's size."""
    width = as_count("n_fft", n_fft, 1)
    hop = floor_divide(width, 4) if hop_length is None else as_count("hop_length", hop_length, 1)
    if hop == 0:
        raise ArgumentError(f"n_fft is {width}, so hop_length would be 0", remedy="give one")
    taper = width if win_length is None else as_count("win_length", win_length, 1)
    if exceeds(taper, width):
        raise ArgumentError(f"win_length is {taper}, more than the {width} of n_fft")
    if window is None:
        return combine(input), width, hop, taper
    require_dtype(window, TRANSFORMED, "window")
    (axis,) = exactly(window.shape, 1, "window")
    if not agree(axis.size, taper):
        raise ShapeError(
            f"window must have {taper} points, got {show_item(axis)}",
            remedy="pass its length as win_length" if win_length is None else None,
        )
    return combine(input, window, dtype=arithmetic_dtype(input, window)), width, hop, taper


def _margin(width: Size, center: object) -> Size:
    """How far the signal is padded at each end."""
    centred = as_flag("center", center)
    return None if centred is None else floor_divide(width, 2) if centred else 0


@rule
def stft(
    input: Spec,
    window: Spec | None = None,
    n_fft: object = UNKNOWN,
    hop_length: object = None,
    win_length: object = None,
    center: object = True,
    pad_mode: object = "reflect",
    normalized: object = False,
    onesided: object = None,
    return_complex: object = None,
) -> Spec:
    require_dtype(input, TRANSFORMED)
    kinds, width, hop, _ = _framing(input, window, n_fft, hop_length, win_length)
    as_choice("pad_mode", pad_mode, PAD_MODES)
    as_flag("normalized", normalized)
    _, batch, (signal,) = around(input.shape, 0, 1, "input")
    margin = _margin(width, center)
    if isinstance(margin, int):
        pad.function(input.shaped((signal,)), (margin, margin), pad_mode)
    padded = add(signal.size, multiply(2, margin))
    if exceeds(width, padded):
        raise ShapeError(f"n_fft is {width}, but the signal holds only {show_item(signal)}")
    is_complex = kinds.dtype <= dtypes.COMPLEX
    # A window counts as real unless it is known to be complex, as nearly none is.
    halved = None if input.dtype & dtypes.COMPLEX else True
    halved = as_flag("onesided", onesided) if onesided is not None else not is_complex and halved
    if halved and is_complex:
        raise DTypeError("a complex signal or window has no one-sided spectrum")
    bins = None if halved is None else half_spectrum(width) if halved else width
    frames = Axis(signal.name, add(floor_divide(subtract(padded, width), hop), 1))
    shape = (*batch, Axis(None, bins), frames)
    result = replace(kinds, dtype=dtypes.complex_of(kinds.dtype), shape=shape)
    stays_complex = return_complex is None or as_flag("return_complex", return_complex)
    if stays_complex is None:
        return replace(result, dtype=TRANSFORMED, shape=ANY_SHAPE)
    return result if stays_complex else view_as_real.function(result)


@rule
def istft(
    input: Spec,
    window: Spec | None = None,
    n_fft: object = UNKNOWN,
    hop_length: object = None,
    win_length: object = None,
    center: object = True,
    normalized: object = False,
    onesided: object = None,
    length: object = None,
    return_complex: object = False,
) -> Spec:
    require_dtype(input, dtypes.COMPLEX, remedy="for pairs of reals, use gt.view_as_complex first")
    kinds, width, hop, taper = _framing(input, window, n_fft, hop_length, win_length)
    if exceeds(hop, taper):
        raise ArgumentError(f"hop_length is {hop}, so frames of {taper} points would leave gaps")
    as_flag("normalized", normalized)
    _, batch, (bins, frames) = around(input.shape, 0, 2, "input")
    if frames.size == 0:
        raise ShapeError("there are no frames")
    halved = None if onesided is None else as_flag("onesided", onesided)
    stays_complex = as_flag("return_complex", return_complex)
    if stays_complex and halved:
        raise ArgumentError("a one-sided spectrum gives a real signal, but return_complex is True")
    if stays_complex is False and window is not None:
        require_dtype(window, dtypes.WIDE_FLOATS, "window", remedy="pass return_complex=True")
    whole, half = [width], [half_spectrum(width)]
    wanted = half if halved else whole if stays_complex or halved is False else half + whole
    if not any(agree(bins.size, size) for size in wanted):
        raise ShapeError(
            f"with n_fft={width}, input must have {' or '.join(map(str, wanted))} bins "
            f"before its frames, got {show_item(bins)}"
        )
    covered = add(width, multiply(hop, subtract(frames.size, 1)))
    size = subtract(covered, multiply(2, _margin(width, center)))
    size = size if length is None else as_count("length", length, 1)
    dtype = dtypes.complex_of(kinds.dtype)
    if not stays_complex:
        dtype = dtypes.real_of(dtype) | (dtype if stays_complex is None else frozenset())
    return replace(kinds, dtype=dtype, shape=(*batch, Axis(frames.name, size)))
