"""Timing functions against each other on a machine that is never quite quiet."""

import gc
import math
import time
from collections.abc import Callable, Sequence
from itertools import repeat

Job = Callable[[], object]


def _per_call(job: Job, calls: int) -> float:
    start = time.perf_counter()
    for _ in repeat(None, calls):
        job()
    return (time.perf_counter() - start) / calls


def wait_until_idle(limit: float = 0.5) -> None:
    """Wait until no thread of this process is running.

    A thread pool spins for a while after its last job, and would take a core from the next library.
    """
    deadline, nap = time.perf_counter() + limit, 0.005
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 5:
            return


def best_times(
    jobs: Sequence[Job], *, rounds: int = 3, turn: float = 0.04, batch: float = 0.002
) -> list[float]:
    """Each job's seconds per call, in its fastest batch of calls.

    The jobs take `rounds` turns each, so that a drifting load meets them all. A turn starts from an
    idle process, and its first call is not counted: that wakes the job's threads and fills the
    caches. Batches of about `batch` seconds follow for `turn` seconds, and there is at least one.
    """
    best = [math.inf] * len(jobs)
    collecting = gc.isenabled()
    gc.disable()
    try:
        for _ in range(rounds):
            for i, job in enumerate(jobs):
                wait_until_idle()
                latest = _per_call(job, 1)
                deadline = time.perf_counter() + turn
                while True:
                    latest = _per_call(job, math.ceil(batch / latest))
                    best[i] = min(best[i], latest)
                    if time.perf_counter() > deadline:
                        break
    finally:
        if collecting:
            gc.enable()
    return best
