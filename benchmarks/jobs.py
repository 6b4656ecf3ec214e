"""Whole jobs in gradten, beside eager PyTorch, `torch.compile`, JAX's `jit` and ONNX Runtime.

    python benchmarks/jobs.py [--jobs gpt mlp] [--sides gradten jax.jit] [--threads 1]

Outputs are compared before anything is timed. The exit status is 1 if they differ or a target is
missed. The pretrained models are downloaded on the first run.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from timing import processor
from whole.worker import (
    COMPILED,
    JAX,
    ONNX,
    OURS,
    SIDES,
    THEIRS,
    TORCH_COMPILE,
    Order,
    Start,
    Turn,
    Worker,
)

TOLERANCE = 1e-4
MEMORY_TARGET, GROWTH_TARGET, START_TARGET, COMPILING_TARGET = 1.0, 11.0, 1.0, 1 / 3
MEMORIES: dict[str, Callable[[Turn], int]] = {
    "peak MB": lambda turn: turn.peak,
    "past import": lambda turn: turn.peak - turn.imported,
    "past libraries": lambda turn: turn.peak - turn.primed,
}
JUDGED_MEMORIES = {
    "peak MB": "peak memory",
    "past import": "peak memory beyond the import",
    "past libraries": "peak memory beyond all libraries",
}


@dataclass(frozen=True)
class Job:
    """`name` is a function in each side's module. `eager` is a limit on the ratio to PyTorch."""

    name: str
    title: str
    others: tuple[str, ...]
    """The sides that do the job, beside eager gradten and eager PyTorch."""
    eager: float | None = None
    compiled: tuple[float, str] | None = None
    """The limit on the compiled time, as a multiple of the time of the named side."""
    batched: bool = True
    small: bool = False
    """Whether, without `gt.compile`, only ten times the batch needs compiled kernels."""

    @property
    def first_runs(self) -> int:
        """Enough to test the optimiser, and for every side to finish compiling."""
        return 4 if COMPILED in self.others else 1


def list_jobs(has_avx512: bool) -> list[Job]:
    compilers, runtimes = (COMPILED, TORCH_COMPILE, JAX), (COMPILED, ONNX)
    return [
        Job("gpt", "GPT training step", compilers, 0.9, (0.45 if has_avx512 else 0.65, THEIRS)),
        Job("mlp", "MLP training step", compilers, 1.2, (1.0, JAX), small=True),
        Job("distilgpt2", "distilgpt2, 64 tokens", (), 0.8, batched=False),
        Job("minilm_one", "MiniLM, 1 sentence", runtimes, None, (1.0, ONNX), batched=False),
        Job("minilm", "MiniLM, 32 sentences", runtimes, 1.0, (1.0, ONNX)),
        Job("resnet18", "ResNet-18, batch 8", runtimes, 1.3),
        Job("pointwise", "5 pointwise, with backward", compilers, None, (0.25, THEIRS), False),
    ]


def require_agreement(label: str, actual: Start, expected: Start) -> None:
    # Only here: each worker imports this file, and NumPy's import is part of what it times.
    import numpy as np

    for ours, theirs in zip(actual.outputs, expected.outputs, strict=True):
        error = np.abs(np.subtract(ours, theirs)).max() / np.abs(theirs).max()
        if not (ours == theirs if isinstance(ours, list) else error <= TOLERANCE):
            sys.exit(f"{label}: the outputs differ from PyTorch's, by {error:.2g} of the largest")


def ratios_of(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(ours, theirs, strict=True)]


def spread(ratios: Sequence[float]) -> str:
    return f"{median(ratios):5.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


class Benchmark:
    def __init__(self, rounds: int, caches: str) -> None:
        self._rounds, self._caches = rounds, caches
        self.verdicts: list[tuple[str, float, float]] = []
        self.ratios: dict[int, dict[str, dict[str, list[float]]]] = {}
        self._compiling: dict[tuple[str, str], float] = {}

    def _worker(
        self, job: Job, side: str, threads: int, scale: int = 1, primed: bool = False
    ) -> Worker:
        """A side that compiles starts each job with an empty cache. Eager gradten does not."""
        cache = None
        if SIDES[side][1]:
            cache = str(Path(self._caches, f"{job.name}-{side}"))
            Path(cache).mkdir(exist_ok=True)
        return Worker(Order(side, job.name, job.first_runs, threads, scale, cache, primed))

    def _alternate(self, workers: Sequence[Worker], rounds: int) -> list[tuple[Turn, ...]]:
        return list(
            zip(*[[worker.turn() for worker in workers] for _ in range(rounds)], strict=True)
        )

    def warm(self, job: Job, sides: Sequence[str], threads: int) -> None:
        """Fill gradten's caches in other processes than those whose memory is measured."""
        for side in (side for side in sides if side in (OURS, COMPILED)):
            with self._worker(job, side, threads) as worker:
                self._compiling[job.name, side] = worker.start.compiling

    def compare(self, job: Job, sides: Sequence[str], threads: int) -> None:
        sides, label = [THEIRS, *sides], f"{job.name}, {threads} thread{'s' * (threads > 1)}"
        with ExitStack() as stack:
            workers = [
                stack.enter_context(
                    self._worker(job, side, threads, primed=not (job.small and side == OURS))
                )
                for side in sides
            ]
            for side, worker in zip(sides, workers, strict=True):
                require_agreement(f"{job.name} in {side}", worker.start, workers[0].start)
                self._compiling.setdefault((job.name, side), worker.start.compiling)
            turns = dict(zip(sides, self._alternate(workers, self._rounds), strict=True))
        print(f"\n{label:<26}{'ms':>9}  {'time':<18}", end="")
        print("".join(f"{title:>15} {'ratio':>6}" for title in MEMORIES) + f"{'compiling s':>13}")
        times = {side: [turn.seconds for turn in own] for side, own in turns.items()}
        for side in sides:
            ratios = ratios_of(times[side], times[THEIRS])
            cells = f"  {side:<24}{median(times[side]) * 1e3:>9.3f}  {spread(ratios):<18}"
            for title, measure in MEMORIES.items():
                memory = measure(turns[side][-1])
                ratio = memory / measure(turns[THEIRS][-1])
                cells += f"{memory / 1e6:>15.0f} {ratio:>6.2f}"
                if side in (OURS, COMPILED) and title in JUDGED_MEMORIES:
                    name = f"{label}, {side}: {JUDGED_MEMORIES[title]}"
                    self.verdicts.append((name, ratio, MEMORY_TARGET))
            compiling = f"{self._compiling[job.name, side]:>13.1f}" if SIDES[side][1] else ""
            print(cells + compiling, flush=True)
            if side != THEIRS:
                self.ratios.setdefault(threads, {}).setdefault(job.title, {})[side] = ratios
        targets = {OURS: (job.eager, THEIRS), COMPILED: job.compiled or (None, THEIRS)}
        for side, (limit, rival) in targets.items():
            if limit and side in times and rival in times:
                ratio = median(ratios_of(times[side], times[rival]))
                self.verdicts.append((f"{label}, {side}: time against {rival}", ratio, limit))

    def grow(self, job: Job, side: str, threads: int) -> None:
        """Ten times the batch. The memory of the libraries, Numba too, is left out."""
        one, ten = (self._worker(job, side, threads, scale, primed=True) for scale in (1, 10))
        if job.small:
            with self._worker(job, side, threads, 10, primed=True):
                pass  # Compiling takes memory too, so the cache is filled first.
        with one, ten:
            small, large = self._alternate([one, ten], min(3, self._rounds))
        times = ratios_of(*([turn.seconds for turn in turns] for turns in (large, small)))
        memory = (large[-1].peak - large[-1].primed) / (small[-1].peak - small[-1].primed)
        print(f"  10 x the batch, {side}: time x{spread(times)}, memory x {memory:.2f}", flush=True)
        label = f"{job.name}, {side}: growth at 10 x the batch"
        self.verdicts.append((f"{label}, in time", median(times), GROWTH_TARGET))
        self.verdicts.append((f"{label}, in memory", memory, GROWTH_TARGET))

    def start_up(self, job: Job, threads: int) -> None:
        times: dict[str, list[float]] = {OURS: [], THEIRS: []}
        for _ in range(min(3, self._rounds)):
            for side, seconds in times.items():
                with Worker(Order(side, job.name, 1, threads)) as worker:
                    seconds.append(worker.start.first_step)
        ours, theirs = map(median, times.values())
        ratios = ratios_of(*times.values())
        print(f"  import and first step: {ours:.2f} s against {theirs:.2f} s, {spread(ratios)}")
        self.verdicts.append((f"{job.name}: import and first step", median(ratios), START_TARGET))

    def judge_compiling(self) -> None:
        ours, theirs = (self._compiling.get(("gpt", side)) for side in (COMPILED, TORCH_COMPILE))
        if ours and theirs:
            label = "gpt: compiling cold, against torch.compile"
            self.verdicts.append((label, ours / theirs, COMPILING_TARGET))


def parse(jobs: Sequence[Job]) -> argparse.Namespace:
    names, sides = [job.name for job in jobs], [side for side in SIDES if side != THEIRS]
    parser = argparse.ArgumentParser(description="Time whole jobs beside eager PyTorch.")
    parser.add_argument("--jobs", nargs="+", choices=names, default=names)
    parser.add_argument("--sides", nargs="+", choices=sides, default=sides)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5, help="turns for each side; default: 5")
    parser.add_argument("--skip", nargs="+", choices=["growth", "start-up"], default=[])
    parser.add_argument("--chart", type=Path, metavar="FILE", help="where to draw an SVG chart")
    options = parser.parse_args()
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {options.chart.parent}")
    return options


def main() -> int:
    machine = processor()
    jobs = list_jobs("avx512f" in machine)
    options = parse(jobs)
    most = max(options.threads)
    releases = (f"{name} {version(name)}" for name in ("torch", "jax", "onnxruntime", "numba"))
    print(f"float32 on {machine}, with {', '.join(releases)}")
    print("Ratios are to eager PyTorch: the median of the rounds, and their range.")
    with TemporaryDirectory() as caches:
        benchmark = Benchmark(options.rounds, caches)
        for job in (job for job in jobs if job.name in options.jobs):
            sides = [side for side in dict.fromkeys(options.sides) if side in (OURS, *job.others)]
            benchmark.warm(job, sides, options.threads[0])
            for threads in options.threads if sides else ():
                benchmark.compare(job, sides, threads)
            for side in sides if job.batched and "growth" not in options.skip else ():
                if side in (OURS, COMPILED):
                    benchmark.grow(job, side, most)
            if job.eager and JAX in job.others and OURS in sides and "start-up" not in options.skip:
                benchmark.start_up(job, most)
    if not benchmark.ratios:
        sys.exit("none of these sides does any of these jobs")
    benchmark.judge_compiling()
    if options.chart:
        from whole import chart

        chart.draw(benchmark.ratios, options.chart)
    print()
    for label, value, target in benchmark.verdicts:
        print(
            f"{label}: {value:.2f} (target {target:.3g}): {'met' if value <= target else 'MISSED'}"
        )
    return 0 if all(value <= target for _, value, target in benchmark.verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
