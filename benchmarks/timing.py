"""Timing functions against each other on a machine that is never quite quiet."""

import gc
import math
import time
from collections.abc import Callable, Sequence
from itertools import repeat

Job = Callable[[], object]


def processor() -> str:
    """The processor's name, and the widest vector instructions that Numba finds on it."""
    from llvmlite import binding

    features = binding.get_host_cpu_features()
    widest = next((name for name in ("avx512f", "avx2") if features.get(name)), "no AVX2")
    return f"{binding.get_host_cpu_name()} ({widest})"


def _per_call(job: Job, calls: int, clock: Callable[[], float]) -> float:
    start = clock()
    for _ in repeat(None, calls):
        job()
    return max(clock() - start, 1e-9) / calls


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
    jobs: Sequence[Job],
    *,
    rounds: int = 3,
    turn: float = 0.04,
    batch: float = 0.002,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """Each job's seconds per call, in its fastest batch of calls.

    The jobs take `rounds` turns each, so that a drifting load meets them all. A turn starts from an
    idle process, and its first call is not counted: that wakes the job's threads and fills the
    caches. Batches of about `batch` seconds follow for `turn` seconds, and there is at least one.
    On a busy machine, `time.process_time` as the `clock` gives fair times for one thread.
    """
    best = [math.inf] * len(jobs)
    collecting = gc.isenabled()
    gc.disable()
    try:
        for _ in range(rounds):
            for i, job in enumerate(jobs):
                wait_until_idle()
                latest = _per_call(job, 1, clock)
                deadline = time.perf_counter() + turn
                while True:
                    latest = _per_call(job, math.ceil(batch / latest), clock)
                    best[i] = min(best[i], latest)
                    if time.perf_counter() > deadline:
                        break
    finally:
        if collecting:
            gc.enable()
    return best
