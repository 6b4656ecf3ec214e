"""The list of native calls, and the arrays that they work on."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from gradten._backend.cpu import compiler, pool
from gradten._backend.protocol import Array, Kernel

MOST_BYTES = 1 << 16
"""An array on a tape spans less memory than this, so that copying it in or out costs little."""

# A tape that has stopped early so many times more than it has run through is not tried again.
_PATIENCE = 64

Player = Callable[..., list[Array] | None]
"""Takes a tape's inputs, and gives its outputs, or `None` if the tape stopped early."""


class Untapeable(Exception):
    """A kernel does something that a tape cannot repeat."""


def span(array: Array) -> int:
    """The bytes from the first element to the end of the last."""
    steps = zip(array.shape, array.strides, strict=True)
    return int(array.itemsize + sum((size - 1) * stride for size, stride in steps))


def fits(array: object) -> bool:
    """Whether a tape can hold a copy of this."""
    if type(array) is not np.ndarray or not array.size or array.dtype.char not in "fd?lq":
        return False
    is_regular = all(stride >= 0 and not stride % array.itemsize for stride in array.strides)
    return is_regular and span(array) < MOST_BYTES and array.nbytes < MOST_BYTES


def duplicate(array: Array, values: Array = None) -> Array:
    """An array with the same strides, from a cache line on. It holds `values`, or else a copy."""
    memory = pool.aligned_zeros(span(array))
    twin = np.ndarray(array.shape, array.dtype, memory, 0, array.strides)
    twin[...] = array if values is None else values
    return twin


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


@cache
def _play() -> Callable[[int, object], int]:
    """The function keeps the GIL, so no two threads can be on a tape, or in the workspace."""
    kind = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object)
    return kind(compiler.address(compiler.load_module("playing").play))


@cache
def _workspace() -> Array:
    return pool.aligned_zeros(pool.WORKSPACE_BYTES)


class NativeTape:
    """A tape that is being written. `kinds` is the module that names the kinds of entry."""

    def __init__(self) -> None:
        self.kinds = compiler.load_module("playing")
        self.calls = 0
        """How many calls from Python the tape stands for."""

        self._entries: list[tuple[int, ...]] = []
        self._held: list[object] = []
        self._inputs = 0

    def add(self, kind: int, *numbers: int) -> None:
        self._entries.append((kind, *numbers, *[0] * (self.kinds.WORDS - 1 - len(numbers))))

    def hold(self, array: Array) -> int:
        """Keep the array alive for as long as the tape, and give its address."""
        self._held.append(array)
        return address_of(array)

    def take(self, sample: Array) -> Array:
        """Add an input that lies in memory as `sample` does, and give the tape's copy of it."""
        own = duplicate(sample)
        self.hold(own)
        self.add(self.kinds.COPY_IN, self._inputs, id(own), span(own))
        self._inputs += 1
        return own

    def launch(self, kernel: Kernel, operands: Sequence[Array]) -> Array:
        """Add the jobs of a kernel that does nothing but allocate its result and launch them."""

        def add_job(job: bytes, fields: object) -> None:
            self._held.append(fields)
            function, items = struct.unpack_from("qq", job)
            record = self.hold(np.frombuffer(job, np.uint8).copy())
            self.add(self.kinds.CALL, function, record, 0, items, address_of(_workspace()))
            # A launch costs about as much as three calls of NumPy.
            self.calls += 3

        with pool.watching(add_job):
            return kernel(*operands)

    def finish(self, outputs: Sequence[Array]) -> Player:
        """End the tape. Its player gives new arrays with the contents of these."""
        for position, array in enumerate(outputs, self._inputs):
            if not fits(array) or not span(array) == span(np.empty_like(array)) == array.nbytes:
                raise Untapeable
            self.hold(array)
            self.add(self.kinds.COPY_OUT, position, id(array), array.nbytes)
        self.add(self.kinds.END)
        allocators = [
            partial(np.empty, x.shape, x.dtype)
            if x.flags.c_contiguous
            else partial(np.empty_like, x)
            for x in outputs
        ]
        return _Playback(np.array(self._entries, np.int64), self._held, allocators).run


class _Playback:
    def __init__(
        self, entries: Array, held: list[object], allocators: Sequence[Callable[[], Array]]
    ) -> None:
        self._held, self._allocators = (entries, held), allocators
        self._play, self._address = _play(), address_of(entries)
        self._credit = _PATIENCE

    def run(self, *inputs: Array) -> list[Array] | None:
        if self._credit > 0:
            outputs = [allocate() for allocate in self._allocators]
            if self._play(self._address, (*inputs, *outputs)):
                self._credit += 1
                return outputs
            self._credit = min(self._credit, _PATIENCE) - 1
        return None
