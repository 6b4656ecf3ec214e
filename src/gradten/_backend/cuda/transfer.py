"""Copying to the device. Small arrays travel as a kernel's arguments, so the host need not wait."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._backend.common import ceil_div
from gradten._backend.cuda.device import Gpu, NotCapturable, type_of
from gradten._backend.cuda.geometry import THREADS, flat_launch
from gradten._backend.cuda.source import KernelSource, entry_point
from gradten._backend.protocol import Array

SENT_WORDS = 496
"""How many int64s fit in the 4 KB of a launch's arguments."""

_MOST_SENT = 64 << 10
"""A larger number of bytes is copied in the usual way, which waits for the queued work."""


@cache
def send_source() -> KernelSource:
    words = f"const IN_PLACE Words<{SENT_WORDS}> words"
    body = [
        "const i64 first = 8 * global_x();",
        "if (first >= size) return;",
        "u8* const to = static_cast<u8*>(target) + start + first;",
        "const i64 word = words.at[global_x()];",
        "if (first + 8 <= size) *reinterpret_cast<i64*>(to) = word;",
        "else for (int k = 0; k < size - first; ++k) to[k] = u8(word >> 8 * k);",
    ]
    return entry_point("send", "", ["void* target", words, "i64 start", "i64 size"], body, THREADS)


def send(device: Gpu, target: Array, array: NDArray[Any]) -> None:
    """Write the array's bytes to contiguous memory, aligned to 8. A graph can capture this."""
    data, most = array.tobytes(), 8 * SENT_WORDS
    for start in range(0, len(data), most):
        piece = data[start : start + most]
        words = np.frombuffer(piece.ljust(most, b"\0"), [("words", np.int64, (SENT_WORDS,))])
        launch = device.bind(send_source(), flat_launch(ceil_div(len(piece), 8)))
        launch((target, words.copy(), start, len(piece)))


def upload(device: Gpu, array: NDArray[Any]) -> Array:
    copy = device.empty(*type_of(array))
    if device.capture.key is not None:
        raise NotCapturable("each launch of the graph would repeat what the host holds now")
    if array.nbytes <= _MOST_SENT:
        send(device, copy, array)
    else:
        # `set` only queues the copy. If the array is in pinned memory, the device reads it later,
        # by when the caller may have reused it.
        copy.set(array)
        device.cupy.cuda.get_current_stream().synchronize()
    return copy
