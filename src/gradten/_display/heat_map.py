"""A tensor's last two dims as a small picture."""

from __future__ import annotations

import base64
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradten._core.type_aliases import Tensor
from gradten._display import reading

# Each colour stands out on both white and near-black. Smaller values are more transparent.
POSITIVE, NEGATIVE, NAN, INFINITE = "#f08c00", "#339af0", "#c2255c", "#23803a"

_ROWS, _COLUMNS = 64, 96
_STRIP = 192


class HeatMap(NamedTuple):
    """The `cells` of the `axes`: columns, or rows and columns. A cell may stand for a block."""

    axes: tuple[int, ...]
    cells: NDArray[np.float64]
    sampled: bool


def from_tensor(x: Tensor) -> HeatMap:
    """The heat map of the last two dims that are longer than 1. `x` has several elements.

    Other dims are taken at position 0. For a sparse tensor, all their positions are overlaid.
    """
    axes = tuple(axis for axis, size in enumerate(x.shape) if size > 1)[-2:]
    sizes = [x.shape[axis] for axis in axes]
    limits = (_ROWS, _COLUMNS) if len(axes) == 2 else (_STRIP,)
    cells = np.minimum(sizes, limits)
    if x._meta.sparse:
        (which,) = reading.grid([reading.entry_count(x)], reading.SAMPLE)
        coordinates, values = reading.entries(x, which)
        where = tuple(
            np.minimum(coordinates[axis] * float(count) / size, count - 1).astype(np.intp)
            for axis, count, size in zip(axes, cells, sizes, strict=True)
        )
        highs, lows = np.zeros(cells), np.zeros(cells)
        np.maximum.at(highs, where, values.astype(np.float64))
        np.minimum.at(lows, where, values.astype(np.float64))
        sampled = which.step > 1
    else:
        ranges = dict(zip(axes, reading.grid(sizes), strict=True))
        values = reading.part(x, tuple(ranges.get(axis, 0) for axis in range(x.ndim)))
        highs = lows = reading.real_numbers(values).astype(np.float64)
        for axis, count in reversed(list(enumerate(cells))):
            starts = np.arange(count) * values.shape[axis] // count
            highs = np.maximum.reduceat(highs, starts, axis)
            lows = np.minimum.reduceat(lows, starts, axis)
        sampled = list(values.shape) != sizes
    # The value furthest from zero stands for its block, so that one outlier or NaN shows.
    return HeatMap(axes, np.atleast_2d(np.where(-lows > highs, lows, highs)), sampled)


def scale(cells: NDArray[np.float64]) -> tuple[float, float]:
    """The values at the ends of the colours: symmetric about zero, if there are both signs."""
    finite = cells[np.isfinite(cells)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if low < 0 < high:
        return -max(-low, high), max(-low, high)
    return (low, high) if low < high else (min(low, 0.0), max(high, 0.0))


def picture(cells: NDArray[np.float64]) -> str:
    """A `data:` URL of a PNG with one pixel per cell."""
    low, high = scale(cells)
    clear = min(max(0.0, low), high)
    strength = np.abs(cells - clear) / (max(high - clear, clear - low) or 1)
    pixels = np.empty((*cells.shape, 4), np.uint8)
    kinds = np.select([np.isnan(cells), np.isinf(cells), cells < 0], [0, 1, 2], 3)
    colours = [list(bytes.fromhex(colour[1:])) for colour in (NAN, INFINITE, NEGATIVE, POSITIVE)]
    pixels[..., :3] = np.array(colours)[kinds]
    pixels[..., 3] = np.where(np.isfinite(cells), np.rint(255 * strength), 255)
    return "data:image/png;base64," + base64.b64encode(_png(pixels)).decode()


def _png(pixels: NDArray[Any]) -> bytes:
    height, width, _ = pixels.shape
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0),  # 8 bits each of RGBA.
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
