"""Carrying objects between a loader and its workers.

A small batch goes through a pipe. A large one goes through a *slot*: a file in memory that has no
name, and so vanishes with the two processes, however they end. A worker has one slot for each batch
that it may be ahead by. Slots are reused, since fresh shared memory costs more than a copy does.
"""

from __future__ import annotations

import copyreg
import io
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from functools import lru_cache
from multiprocessing import reduction
from multiprocessing.connection import Connection
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from gradten._backend.common import numpy_dtype
from gradten._core.dispatch import reveal, wrap
from gradten._core.storage import Meta, meta_of
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, Dense
from gradten._spec.spec import Axis, Spec
from gradten._tensor import Tensor
from gradten.errors import GradientError
from gradten.utils.data._utils.collate import is_plain

Allocator = Callable[[int], NDArray[np.uint8]]

# On Windows a file cannot be passed on by its descriptor, so there everything takes the pipe.
_MOST_PIPED = sys.maxsize if os.name == "nt" else 1 << 15


def _reduce_tensor(x: Tensor) -> Any:
    meta = x._meta
    if x.requires_grad and x._value.leaf is None:
        raise GradientError(
            "a batch has a gradient, which cannot flow back into a worker process",
            remedy="detach() the item, or use num_workers=0",
        )
    if not is_plain(meta) or not meta.size:
        return x.__reduce__()
    memory = np.ascontiguousarray(reveal(x, "pickle")).reshape(-1).view(np.uint8)
    described = meta.array_type.dtype, meta.shape, meta.names
    return _rebuild_tensor, (described, pickle.PickleBuffer(memory.data))


@lru_cache(1024)
def _meta_for(dtype: str, shape: tuple[int, ...], names: tuple[str | None, ...]) -> Meta:
    axes = tuple(map(Axis, names, shape))
    return meta_of(Spec(False, Dense, CPU(), dtypes.only(dtypes.BY_NAME[dtype]), axes))


def _rebuild_tensor(described: tuple[Any, ...], memory: Any) -> Tensor:
    array: NDArray[Any] = np.ndarray(described[1], numpy_dtype(described[0]), memory)
    is_usable = array.flags.writeable and array.flags.aligned
    return wrap(_meta_for(*described), array if is_usable else array.copy())


class _CodePickler(cloudpickle.Pickler):
    """Also pickles what a new interpreter cannot import, such as a lambda or a notebook's class."""

    def reducer_override(self, value: Any) -> Any:
        main = sys.modules["__main__"]
        is_imported = (
            isinstance(value, type | FunctionType)
            and getattr(main, value.__qualname__, None) is value
            # A spawned worker runs the script again, but no notebook.
            and hasattr(main, "__file__")
            and not hasattr(main, "get_ipython")
        )
        return NotImplemented if is_imported else super().reducer_override(value)


def _dump(
    value: object,
    with_code: bool,
    reducers: dict[type, Any],
    keep: Callable[[pickle.PickleBuffer], bool] | None = None,
) -> bytes:
    file = io.BytesIO()
    pickler = (_CodePickler if with_code else pickle.Pickler)(file, 5, buffer_callback=keep)
    pickler.dispatch_table = {**_CodePickler.dispatch_table, **reducers} if with_code else reducers
    if with_code:
        # This pickler has read the table of its class, and reads another only when initialised.
        pickle.Pickler.__init__(pickler, file, 5, buffer_callback=keep)
    pickler.dump(value)
    return file.getvalue()


def dump_for_spawning(value: object) -> bytes:
    """What a new interpreter can load. It may hold the shared objects of `multiprocessing`."""
    return _dump(value, True, dict(reduction.ForkingPickler(io.BytesIO()).dispatch_table))


class Channel:
    """One end of the way by which a worker's results reach the loader."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.with_code = connection, False
        self._slots: dict[int, io.FileIO] = {}
        self._reducers = {**copyreg.dispatch_table, Tensor: _reduce_tensor}

    def pack(self, value: object) -> list[bytes | memoryview]:
        """The pickle of `value`, followed by the memory of its large arrays."""
        large: list[memoryview] = []

        def keep(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes > _MOST_PIPED // 2:
                large.append(buffer.raw())
            return not is_large

        return [_dump(value, self.with_code, self._reducers, keep), *large]

    def send(self, parts: list[bytes | memoryview], slot: int) -> None:
        if len(parts) == 1 and len(parts[0]) <= _MOST_PIPED:
            self.connection.send(parts[0])
            return
        if is_new := slot not in self._slots:
            self._slots[slot] = _new_slot()
        file = self._slots[slot]
        file.seek(0)
        for part in parts:
            _move_all(file.write, part)
        self.connection.send((slot, is_new, [len(part) for part in parts]))
        if is_new:
            reduction.send_handle(self.connection, file.fileno(), os.getppid())

    def receive(self, allocate: Allocator) -> list[Any]:
        """What the other end's `pack` gave. An `EOFError` says that its process has ended."""
        message = self.connection.recv()
        if isinstance(message, bytes):
            return [message]
        slot, is_new, sizes = message
        if is_new:
            self._slots[slot] = io.FileIO(reduction.recv_handle(self.connection), "r+")
        file = self._slots[slot]
        file.seek(0)
        parts = [bytearray(sizes[0]), *map(allocate, sizes[1:])]
        for part in parts:
            _move_all(file.readinto, part)
        return parts

    def close(self) -> None:
        self.connection.close()
        while self._slots:
            with self._slots.popitem()[1] as file:
                # A process that was forked meanwhile has the file open too.
                file.truncate(0)


def unpack(parts: list[Any]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def _new_slot() -> io.FileIO:
    if hasattr(os, "memfd_create"):
        return io.FileIO(os.memfd_create("gradten batch"), "r+")
    with tempfile.TemporaryFile() as file:
        return io.FileIO(os.dup(file.fileno()), "r+")


def _move_all(move: Callable[[memoryview], int | None], memory: Any) -> None:
    """Read or write all of `memory`. One call moves at most 2 GB."""
    rest = memoryview(memory)
    while rest.nbytes:
        if not (moved := move(rest)):
            raise EOFError
        rest = rest[moved:]
