"""The processes that `mpiexec` started. No rank is left waiting for one that has gone.

Before each exchange, the ranks compare a description of the *step* that each is about to take.
Ending the process counts as a step, so a rank that ends early is reported to the others.
"""

from __future__ import annotations

import atexit
import os
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import TracebackType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gradten._backend import membership
from gradten.errors import DistributedError

_T = TypeVar("_T")

# What launchers put in the environment of a rank.
_RANKS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PALS_RANKID", "ALPS_APP_PE")
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")

_STEP_BYTES = 128
_ENDING = "has ended"
_MOST_ELEMENTS = 1 << 30  # Before MPI 4, a count is a C int.


class RankGroup:
    """The ranks of a job. This base class is a process that runs alone."""

    rank = local_rank = 0
    size = local_size = 1

    draws_alike = True
    """Whether the ranks' default generators were in one state when they were last compared."""

    def agree(self, step: str) -> None:
        """Wait for all ranks, and raise on each unless all are at the same `step`."""

    def end(self) -> None:
        """Wait until all ranks end, and tell any that waits for this one."""

    def gather(self, item: _T) -> list[_T]:
        """Each rank's `item`."""
        return [item]

    def reduce(self, array: NDArray[Any], how: str) -> NDArray[Any]:
        """The "sum", "max" or "min" of each rank's `array`, in new memory.

        Neither MPI nor NCCL orders NaN, so an array for "max" or "min" must have none.
        """
        return np.array(array)

    def broadcast(self, array: NDArray[Any], root: int) -> NDArray[Any]:
        """The `array` of rank `root`, in new memory."""
        return np.array(array)


class _MpiRankGroup(RankGroup):
    def __init__(self) -> None:
        from mpi4py import MPI

        self._mpi, self._process = MPI, os.getpid()
        self.rank, self.size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
        if self.size == 1:
            return
        self._report, sys.excepthook = sys.excepthook, self._abort
        # A communicator of our own keeps these messages apart from the user's.
        self._world = MPI.COMM_WORLD.Dup()
        machine = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank, self.local_size = machine.rank, machine.size
        machine.Free()

    def _abort(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        try:
            self._report(kind, error, trace)
            print(f"gradten: rank {self.rank} has failed, which ends the job", file=sys.stderr)
        finally:
            if os.getpid() == self._process:
                for stream in (sys.stdout, sys.stderr):
                    with suppress(Exception):
                        stream.flush()
                time.sleep(0.2)  # A launcher drops the output that it has yet to pass on.
                self._mpi.COMM_WORLD.Abort(1)

    def end(self) -> None:
        if os.getpid() == self._process and not self._mpi.Is_finalized():
            while set(self._steps(_ENDING, pause=0.01)) != {_ENDING}:
                pass

    def _steps(self, step: str, pause: float = 0) -> list[str]:
        text = step.encode()
        if len(text) > _STEP_BYTES:
            text = text[: _STEP_BYTES - 12] + b"... %08x" % zlib.crc32(text)
        mine, steps = text.ljust(_STEP_BYTES), bytearray(_STEP_BYTES * self.size)
        request = self._world.Iallgather(mine, steps)
        # This polls, since Ctrl-C cannot interrupt `Wait`.
        while not request.Test():
            time.sleep(pause)
        if steps == mine * self.size:
            return [step]
        starts = range(0, len(steps), _STEP_BYTES)
        return [steps[i : i + _STEP_BYTES].decode(errors="replace").rstrip() for i in starts]

    def agree(self, step: str) -> None:
        steps = self._steps(step)
        if len(steps) > 1:
            kinds = [(f"rank {steps.index(kind)}", kind) for kind in dict.fromkeys(steps)]
            raise DistributedError(
                "the ranks are not at the same step",
                remedy="every rank must make the same calls, on tensors of the same type",
            ).during(step.partition(" ")[0], kinds)

    def gather(self, item: _T) -> list[_T]:
        return self._world.allgather(item)

    def reduce(self, array: NDArray[Any], how: str) -> NDArray[Any]:
        source, result = np.asarray(array, order="C"), np.empty(array.shape, array.dtype)
        for part, target in zip(_parts(source), _parts(result), strict=True):
            self._world.Allreduce(part, target, getattr(self._mpi, how.upper()))
        return result

    def broadcast(self, array: NDArray[Any], root: int) -> NDArray[Any]:
        result = np.array(array, order="C")
        for part in _parts(result.reshape(-1).view(np.uint8)):
            self._world.Bcast(part, root)
        return result


def _parts(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    flat = array.reshape(-1)
    return (flat[i : i + _MOST_ELEMENTS] for i in range(0, flat.size, _MOST_ELEMENTS))


@cache
def current() -> RankGroup:
    """This process's job. MPI is loaded only under a launcher, or if the program has loaded it."""
    if "mpi4py.MPI" not in sys.modules and not any(name in os.environ for name in _RANKS):
        return RankGroup()
    try:
        job = _MpiRankGroup()
    except (ImportError, RuntimeError) as error:
        raise DistributedError(
            f"this process is a rank of a job, but mpi4py cannot be loaded: {error}",
            remedy='install an MPI, and in a clone of gradten run pip install ".[distributed]"',
        ) from None
    started = next((os.environ[name] for name in _SIZES if name in os.environ), str(job.size))
    if started != str(job.size):
        raise DistributedError(
            f"the launcher started {started} ranks, but MPI sees {job.size}",
            remedy="use the mpiexec of the MPI library that mpi4py loads",
        )
    if job.size == 1:
        return RankGroup()
    membership.rank = job.rank
    return job


@atexit.register
def _end() -> None:
    """End the job. A rank that never joined does so now, or the others would wait in `MPI_Init`."""
    # A helper process inherits the environment of its rank.
    children = sys.modules.get("multiprocessing")
    is_rank = any(name in os.environ for name in _RANKS) and not (
        children and children.parent_process()
    )
    if is_rank or current.cache_info().currsize:
        with suppress(DistributedError):
            current().end()
