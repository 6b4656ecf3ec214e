"""Timing and memory on a device that both libraries share."""

from __future__ import annotations

import gc
import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

Job = Callable[[], Any]

TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 5e-3, "bfloat16": 4e-2}


@dataclass(frozen=True)
class Machine:
    """The tests put PyTorch on the CPU, beside an emulated GPU."""

    peer_device: str = "cuda"
    peer_compiler: Callable[[Any], Any] = torch.compile
    rounds: int = 7
    turn: float = 0.02

    def wait(self) -> None:
        """For all of the device's work, whichever library queued it."""
        if self.peer_device == "cuda":
            torch.cuda.synchronize()

    def _seconds(self, job: Job, calls: int) -> float:
        self.wait()
        start = time.perf_counter()
        for _ in range(calls):
            job()
        self.wait()
        return (time.perf_counter() - start) / calls

    def milliseconds(self, jobs: Sequence[Job]) -> list[float]:
        """Each job's median time. The jobs take turns, so that a drifting clock affects all."""
        calls = [math.ceil(self.turn / self._seconds(job, 1)) for job in jobs]
        rounds = [list(map(self._seconds, jobs, calls)) for _ in range(self.rounds)]
        return [1e3 * statistics.median(times) for times in zip(*rounds, strict=True)]

    def used_memory(self) -> int:
        """In bytes, as the driver counts it, so with all that either library has cached."""
        if self.peer_device != "cuda":
            return 0
        self.wait()
        free, total = torch.cuda.mem_get_info()
        return total - free

    def release_memory(self) -> None:
        gc.collect()
        sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()


def require_agreement(ours: Any, theirs: Any, dtype: str) -> None:
    """Nothing is timed unless its error is small against the largest value."""
    error = np.abs(np.subtract(ours, theirs)).max() / np.abs(theirs).max()
    if not error <= TOLERANCES[dtype]:
        raise ArithmeticError(f"the results differ by {error:.2g}")
