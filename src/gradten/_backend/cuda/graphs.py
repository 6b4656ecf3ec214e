"""CUDA graphs: a function's launches, captured once and then launched as one."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gradten._backend.cuda.device import Gpu, NotCapturable
from gradten._backend.protocol import Array, Capturable
from gradten.errors import DeviceError

if TYPE_CHECKING:
    from cupy.cuda import MemoryPointer

    from gradten._backend.updates import UpdatesBackend

MAX_KEYS = 4096
"""The most random arrays in one graph."""


class _GraphPool:
    """A graph's pool, which nothing else allocates from.

    When memory runs short, CuPy returns a pool's free blocks to the driver, though the captured
    launches still use them. So this object holds a reference to each block. CuPy also leaks the
    free blocks of a pool that is dropped, so the pool of a dead graph is kept until it is empty.
    """

    def __init__(self, device: Gpu) -> None:
        cuda = device.cupy.cuda
        blocks: list[MemoryPointer] = []

        def allocate(size: int) -> MemoryPointer:
            blocks.append(cuda.MemoryPointer(cuda.Memory(size), 0))
            return blocks[-1]

        self._device, self._blocks = device, blocks
        self.pool = cuda.MemoryPool(allocate)

    def retire(self, results: list[Array]) -> None:
        """Give up the memory of a dead graph, except for results that are still in use."""
        results.clear()
        self._blocks.clear()
        self._device.retired_pools.append(self.pool)
        _free_retired_pools(self._device)


def _free_retired_pools(device: Gpu) -> None:
    """Return to the driver what is free in the pools of former graphs."""
    if device.capture.key is not None:
        return  # Freeing waits for the device.
    pools, device.retired_pools = device.retired_pools, []
    with device.context:
        for pool in pools:
            pool.free_all_blocks()
            if pool.total_bytes():
                device.retired_pools.append(pool)


class CudaGraph:
    """See `protocol.CapturedGraph`."""

    def __init__(self, device: Gpu, updates: UpdatesBackend, function: Capturable) -> None:
        cupy = device.cupy
        self._device, self._send = device, updates.send
        self._before: list[Callable[[], object]] = []
        self._drawn: list[np.uint64] = []
        self._count = 0
        # The runs before the capture have left as much memory in the common pool.
        cupy.get_default_memory_pool().free_all_blocks()
        self._keys = device.zeros((MAX_KEYS,), "float64")
        self.results: list[Array] = []
        memory = _GraphPool(device)
        weakref.finalize(self, memory.retire, self.results).atexit = False
        # The default stream cannot be captured.
        stream = cupy.cuda.Stream(non_blocking=True)
        with stream, cupy.cuda.using_allocator(memory.pool.malloc):
            stream.begin_capture()
            try:
                device.capture.key = self._key
                self.results += function(self._before.append)
            finally:
                device.capture.key = None
                self._graph = stream.end_capture()

    def _key(self, rng: np.random.Generator) -> Array:
        """The place where a random kernel will find the key that `rng` gives at each launch."""
        if self._count == MAX_KEYS:
            raise NotCapturable("too many random arrays for one graph")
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
        with self._device.context:
            self._graph.launch()
        self._device.expect_fault()


def capture(device: Gpu, updates: UpdatesBackend, function: Capturable) -> CudaGraph | None:
    with device.context:
        _free_retired_pools(device)
        # Nothing runs during a capture, so after a failure the kernels can be launched one by one.
        try:
            return CudaGraph(device, updates, function)
        except NotCapturable:
            reason = None
        except (RuntimeError, MemoryError, DeviceError) as error:
            # After a refused call, ending the capture fails too, with a message that says less.
            first = error.__context__ if isinstance(error.__context__, RuntimeError) else error
            reason = f"{type(first).__name__}: {first}"
            del first
        _free_retired_pools(device)  # The traceback held the attempt's arrays.
    if reason:
        message = f"a compiled function runs without a CUDA graph, whose capture gave {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return None
