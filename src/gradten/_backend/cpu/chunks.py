"""Sharing a call of NumPy or SciPy out over threads, where no compiled kernel does the work.

The chunks depend only on the result's shape and strides, so the bits are the same on any number of
threads. The threads are Python's, and live for one call: the libraries' loops release the GIL.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gradten._backend.common import ceil_div
from gradten._backend.cpu import threads
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array

CHEAP, COSTLY = 1 << 16, 1 << 12
"""The elements in a chunk, for arithmetic and for a special function."""

# Starting a thread takes as long as a few chunks do.
_CHUNKS_PER_THREAD = 4


def is_shared(size: int, chunk: int) -> bool:
    """Whether so many elements are enough for two threads."""
    return size >= 2 * _CHUNKS_PER_THREAD * chunk


def in_chunks(function: Callable[..., object], chunk: int, out: Array, *operands: Array) -> Array:
    """Call `function(*operands, out)` on matching parts of about `chunk` elements. Gives `out`.

    The operands are numbers, or arrays that broadcast to `out`.
    """
    count = ceil_div(out.size, chunk)
    axis = max(range(out.ndim), key=lambda i: (min(out.shape[i], count), abs(out.strides[i])))
    length, later = out.shape[axis], (slice(None),) * (out.ndim - 1 - axis)
    step = ceil_div(length, count)
    is_cut = [np.ndim(x) > len(later) and x.shape[axis - out.ndim] > 1 for x in operands]

    def compute(start: int) -> None:
        key = (..., slice(start, start + step), *later)
        function(*[x[key] if cut else x for x, cut in zip(operands, is_cut, strict=True)], out[key])

    share_out(compute, range(0, length, step), count // _CHUNKS_PER_THREAD)
    return out


def share_out(task: Callable[[int], object], items: range, most_threads: int) -> None:
    """Call `task` on each item, with NumPy's warnings off."""
    remaining, errors = iter(items), list[BaseException]()

    def work() -> None:
        try:
            for item in remaining:
                silence().run(task, item)
                if errors:
                    return
        except BaseException as error:
            errors.append(error)

    workers = []
    try:
        # If the system has no more threads, the others take over.
        with suppress(RuntimeError):
            for _ in range(1, min(threads.get_num_threads(), most_threads)):
                worker = threading.Thread(target=work, name="gradten-chunks")
                worker.start()
                workers.append(worker)
        work()
    finally:
        for worker in workers:
            worker.join()
    if errors:
        raise errors.pop(0)
