"""One library doing one job, in a process of its own, so that it has its own memory and threads."""

from __future__ import annotations

import multiprocessing
import os
import statistics
import time
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from timing import wait_until_idle

OURS, COMPILED, THEIRS = "gradten", "gt.compile", "PyTorch"
TORCH_COMPILE, JAX, ONNX = "torch.compile", "jax.jit", "ONNX Runtime"
SIDES = {
    OURS: ("whole.in_gradten", False),
    COMPILED: ("whole.in_gradten", True),
    THEIRS: ("twins.in_torch", False),
    TORCH_COMPILE: ("twins.in_torch", True),
    JAX: ("twins.in_jax", True),
    ONNX: ("twins.in_onnx", False),
}
"""Each side's module, and whether it compiles."""

_TURN = 0.25


class Order(NamedTuple):
    side: str
    job: str
    runs: int
    threads: int
    scale: int = 1
    """The batch, as a multiple of the job's own."""
    cache: str | None = None
    """Where compiled kernels are kept, if not in the usual place."""
    primed: bool = False
    """Whether the libraries that the job would load only when it needs them are loaded first."""


@dataclass(frozen=True)
class Start:
    """What a worker's first runs gave. A training job's loss is right only if its updates were."""

    outputs: list[Any]
    first_step: float
    """Seconds from the import of the library to the end of the first run."""
    compiling: float
    """Seconds that the first runs took beyond as many ordinary ones."""


@dataclass(frozen=True)
class Turn:
    seconds: float
    """The median run."""
    peak: int
    """The most bytes that the process has had resident."""
    imported: int
    """The bytes that it had once the library was imported."""
    primed: int
    """The bytes that it had once the job's further libraries, such as Numba, were loaded too."""


def peak_bytes() -> int:
    # On Linux, `getrusage` counts what the parent had when it forked.
    status = Path("/proc/self/status")
    if status.exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    if os.name == "nt":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _timed(step: Any) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def _serve(pipe: Connection, order: Order) -> None:
    side, job, runs, threads, scale, cache, primed = order
    for name in "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        os.environ[name] = str(threads)
    if cache is not None:
        # Inductor keeps its compiled headers among the temporary files.
        for name in "GRADTEN_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR":
            os.environ[name] = cache
    start, (module, compiled) = time.perf_counter(), SIDES[side]
    library = import_module(module)
    imported = psutil.Process().memory_info().rss
    if primed and hasattr(library, "prime"):
        library.prime(job)
    libraries = psutil.Process().memory_info().rss
    library.set_threads(threads)
    step, outputs, times, first_step = getattr(library, job)(scale, compiled), [], [], 0.0
    for _ in range(runs):
        before = time.perf_counter()
        result = step()
        times.append(time.perf_counter() - before)
        first_step = first_step or time.perf_counter() - start
        parts = result if isinstance(result, tuple) else (result,)
        outputs += [
            x if isinstance(x, list) else library.to_numpy(x).ravel()[:65536].copy() for x in parts
        ]
        del result, parts
    wait_until_idle()
    pipe.send(Start(outputs, first_step, sum(times) - runs * min(times)))
    while pipe.recv():
        times = [_timed(step)]
        while sum(times) < _TURN or (len(times) < 3 and times[0] < _TURN):
            times += [_timed(step) for _ in times]
        wait_until_idle()
        pipe.send(Turn(statistics.median(times), peak_bytes(), imported, libraries))


class Worker:
    """It has made its first runs when it is entered."""

    def __init__(self, order: Order) -> None:
        context = multiprocessing.get_context("spawn")
        self._label = f"{order.job} in {order.side}"
        self._pipe, self._far = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._far, order))

    def __enter__(self) -> Worker:
        self._process.start()
        self._far.close()
        self.start: Start = self._receive()
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.is_alive():
            self._pipe.send(False)
        self._process.join()

    def turn(self) -> Turn:
        self._pipe.send(True)
        turn: Turn = self._receive()
        return turn

    def _receive(self) -> Any:
        try:
            return self._pipe.recv()
        except EOFError:
            raise SystemExit(f"{self._label} failed") from None
