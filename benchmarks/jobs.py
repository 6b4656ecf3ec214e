"""Whole jobs in gradten, beside eager PyTorch, `torch.compile` and JAX's `jit`.

    python benchmarks/jobs.py [--jobs gpt mlp] [--sides gradten jax.jit] [--threads 1]

Outputs are compared before anything is timed. The exit status is 1 if they differ or a target is
missed. The pretrained models are downloaded on the first run.
"""

from __future__ import annotations

import argparse
import platform
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from whole.worker import COMPILED, OURS, SIDES, THEIRS, Order, Start, Turn, Worker

TOLERANCE = 1e-4
MEMORY_TARGET, GROWTH_TARGET, START_TARGET, COMPILING_TARGET = 1.0, 11.0, 1.0, 1 / 3


@dataclass(frozen=True)
class Job:
    """`name` is a function in each side's module. The targets are times divided by PyTorch's."""

    name: str
    title: str
    eager: float | None
    compiled: float | None = None
    batched: bool = True
    small: bool = False
    """Whether only ten times the batch needs compiled kernels."""

    @property
    def first_runs(self) -> int:
        """Enough to test the optimiser, and for every side to finish compiling."""
        return 1 if self.compiled is None else 4


JOBS = [
    Job("gpt", "GPT training step", 0.9, 0.75),
    Job("mlp", "MLP training step", 1.2, 0.4, small=True),
    Job("distilgpt2", "distilgpt2, 64 tokens", 0.8, batched=False),
    Job("minilm", "MiniLM, 32 sentences", 1.0),
    Job("resnet18", "ResNet-18, batch 8", 1.3),
    Job("pointwise", "5 pointwise, with backward", None, 0.25, batched=False),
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
            workers = [stack.enter_context(self._worker(job, side, threads)) for side in sides]
            for side, worker in zip(sides, workers, strict=True):
                require_agreement(f"{job.name} in {side}", worker.start, workers[0].start)
                self._compiling.setdefault((job.name, side), worker.start.compiling)
            turns = self._alternate(workers, self._rounds)
        print(f"\n{label:<26}{'ms':>9}  {'time':<18}{'peak MB':>8} {'ratio':>6}", end="")
        print(f"{'past import':>13} {'ratio':>6}{'compiling s':>13}")
        base = turns[0][-1]
        for side, own in zip(sides, turns, strict=True):
            times, last = [turn.seconds for turn in own], own[-1]
            ratios = ratios_of(times, [turn.seconds for turn in turns[0]])
            added = last.peak - last.imported
            cells = f"  {side:<24}{median(times) * 1e3:>9.3f}  {spread(ratios):<18}"
            cells += f"{last.peak / 1e6:>8.0f} {last.peak / base.peak:>6.2f}"
            cells += f"{added / 1e6:>13.0f} {added / (base.peak - base.imported):>6.2f}"
            compiling = f"{self._compiling[job.name, side]:>13.1f}" if SIDES[side][1] else ""
            print(cells + compiling, flush=True)
            if side != THEIRS:
                self.ratios.setdefault(threads, {}).setdefault(job.title, {})[side] = ratios
            if side in (OURS, COMPILED):
                if target := job.eager if side == OURS else job.compiled:
                    self.verdicts.append((f"{label}, {side}: time", median(ratios), target))
                memory = last.peak / base.peak
                self.verdicts.append((f"{label}, {side}: peak memory", memory, MEMORY_TARGET))

    def grow(self, job: Job, side: str, threads: int) -> None:
        """Ten times the batch. The memory of the libraries, Numba too, is left out."""
        one, ten = (self._worker(job, side, threads, scale, primed=True) for scale in (1, 10))
        if job.small:
            with self._worker(job, side, threads, 10, primed=True):
                pass  # Compiling takes memory too, so the cache is filled first.
        with one, ten:
            small, large = self._alternate([one, ten], min(3, self._rounds))
        times = ratios_of(*([turn.seconds for turn in turns] for turns in (large, small)))
        memory = (large[-1].peak - large[-1].imported) / (small[-1].peak - small[-1].imported)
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
        ours, theirs = (self._compiling.get(("gpt", side)) for side in (COMPILED, "torch.compile"))
        if ours and theirs:
            label = "gpt: compiling cold, against torch.compile"
            self.verdicts.append((label, ours / theirs, COMPILING_TARGET))


def parse() -> argparse.Namespace:
    names, sides = [job.name for job in JOBS], [side for side in SIDES if side != THEIRS]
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
    options = parse()
    most = max(options.threads)
    print(f"float32 on {platform.machine()}, PyTorch {version('torch')}, Numba {version('numba')}")
    print("Ratios are to eager PyTorch: the median of the rounds, and their range.")
    with TemporaryDirectory() as caches:
        benchmark = Benchmark(options.rounds, caches)
        for job in (job for job in JOBS if job.name in options.jobs):
            sides = [side for side in dict.fromkeys(options.sides) if job.compiled or side == OURS]
            benchmark.warm(job, sides, options.threads[0])
            for threads in options.threads if sides else ():
                benchmark.compare(job, sides, threads)
            for side in sides if job.batched and "growth" not in options.skip else ():
                if side in (OURS, COMPILED):
                    benchmark.grow(job, side, most)
            if job.eager and job.compiled and OURS in sides and "start-up" not in options.skip:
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
