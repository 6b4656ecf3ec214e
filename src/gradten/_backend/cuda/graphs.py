"""CUDA graphs: a function's launches, captured once and then launched as one."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from gradten._backend.cuda.device import Device, NotCapturable
from gradten._backend.protocol import Array, Capturable
from gradten.errors import DeviceError

if TYPE_CHECKING:
    from cupy.cuda import MemoryPointer

    from gradten._backend.updates import UpdatesBackend

MAX_KEYS = 4096
"""The most random arrays in one graph."""


class _Memory:
    """A graph's pool, which nothing else allocates from.

    When memory runs short, CuPy's pool returns its free blocks to the driver, though captured
    launches use them: so they are held here. And a pool that is dropped never returns its free
    blocks: so it is kept until it has.
    """

    def __init__(self, device: Device) -> None:
        cuda = device.cupy.cuda
        blocks: list[MemoryPointer] = []

        def allocate(size: int) -> MemoryPointer:
            blocks.append(cuda.MemoryPointer(cuda.Memory(size), 0))
            return blocks[-1]

        self._device, self._blocks = device, blocks
        self.pool = cuda.MemoryPool(allocate)

    def retire(self, results: list[Array]) -> None:
        """The graph is gone. Arrays that it has lent may live on."""
        results.clear()
        self._blocks.clear()
        self._device.retired_pools.append(self.pool)
        _sweep(self._device)


def _sweep(device: Device) -> None:
    """Return to the driver what is free in the pools of former graphs."""
    if device.capture.key is not None:
        return  # Freeing waits for the device.
    pools, device.retired_pools = device.retired_pools, []
    with device.entered:
        for pool in pools:
            pool.free_all_blocks()
            if pool.total_bytes():
                device.retired_pools.append(pool)


class CudaGraph:
    """See `protocol.CapturedGraph`."""

    def __init__(self, device: Device, updates: UpdatesBackend, function: Capturable) -> None:
        cupy = device.cupy
        self._device, self._send = device, updates.send
        self._before: list[Callable[[], object]] = []
        self._drawn: list[np.uint64] = []
        self._count = 0
        # The runs before the capture have left as much memory in the common pool.
        cupy.get_default_memory_pool().free_all_blocks()
        self._keys = device.zeros((MAX_KEYS,), "float64")
        self.results: list[Array] = []
        memory = _Memory(device)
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
        with self._device.entered:
            self._graph.launch()
        self._device.expect_fault()


def capture(device: Device, updates: UpdatesBackend, function: Capturable) -> CudaGraph | None:
    with device.entered:
        _sweep(device)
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
        _sweep(device)  # The traceback held the attempt's arrays.
    if reason:
        message = f"a compiled function runs without a CUDA graph, whose capture gave {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return None
