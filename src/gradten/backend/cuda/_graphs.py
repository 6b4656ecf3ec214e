"""CUDA graphs: a function's launches, captured once and then launched as one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gradten.backend.cuda._device import Device
from gradten.backend.protocol import Array, Capturable

if TYPE_CHECKING:
    from gradten.backend.updates import UpdatesBackend

MAX_KEYS = 4096
"""The most random arrays in one graph."""


class CudaGraph:
    """See `protocol.Graph`. Its temporaries lie in a pool that nothing else allocates from."""

    def __init__(self, device: Device, updates: UpdatesBackend, function: Capturable) -> None:
        cupy = device.cupy
        self._device, self._send = device, updates.send
        self._before: list[Callable[[], object]] = []
        self._drawn: list[np.uint64] = []
        self._count = 0
        # The runs before the capture have left as much memory in the common pool.
        cupy.get_default_memory_pool().free_all_blocks()
        self._keys = device.zeros((MAX_KEYS,), "float64")
        self._pool = cupy.cuda.MemoryPool()
        # The default stream cannot be captured.
        stream = cupy.cuda.Stream(non_blocking=True)
        with stream, cupy.cuda.using_allocator(self._pool.malloc):
            stream.begin_capture()
            try:
                device.capture.key = self._key
                self.results = function(self._before.append)
            finally:
                device.capture.key = None
                self._graph = stream.end_capture()

    def _key(self, rng: np.random.Generator) -> Array:
        """The place where a random kernel will find the key that `rng` gives at each launch."""
        if self._count == MAX_KEYS:
            raise RuntimeError("too many random arrays for one graph")
        drawn = self._drawn
        self._before.append(lambda: drawn.append(rng.integers(2**64, dtype=np.uint64)))
        self._count += 1
        return self._keys[self._count - 1 :]

    def launch(self) -> None:
        self._drawn.clear()
        for action in self._before:
            action()
        if self._drawn:
            self._send(self._keys, np.array(self._drawn).view(np.float64))
        with self._device.entered:
            self._graph.launch()
        self._device.expect_fault()


def capture(device: Device, updates: UpdatesBackend, function: Capturable) -> CudaGraph | None:
    with device.entered:
        try:
            return CudaGraph(device, updates, function)
        except (RuntimeError, MemoryError):
            # CUDA refuses to wait during a capture, as CuPy's sorting does. Nothing has run.
            return None
