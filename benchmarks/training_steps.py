"""Training steps of ten kinds of model beside eager PyTorch's, from one source for both.

    python benchmarks/training_steps.py [--seed 3] [--jobs lstm gru] [--threads 1] [--costs]

The seed decides the sizes, so tune on one seed and report another. The losses of three steps are
compared before anything is timed. The exit status is 1 if they differ, or if a target is missed.
"""

from __future__ import annotations

import argparse
import math
import os
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from typing import NamedTuple

from timing import best_times, processor
from whole.worker import peak_bytes
from zoo.steps import JOBS, make_step

MEAN_TARGET, WORST_TARGET = 0.65, 1.0
MEMORY_TARGET, GROWTH_TARGET, COMPILING_TARGET = 1.0, 11, 15
LIBRARIES = ("gradten", "torch")
# Dropout draws other numbers in each library, and bfloat16 rounds at other places.
TOLERANCES = {"transformer_dropout": 0.02, "transformer_bfloat16": 0.02}


def compare(job: str, options: argparse.Namespace, missed: list[str]) -> list[float]:
    (ours, sizes), (theirs, _) = (make_step(name, job, options.seed) for name in LIBRARIES)
    for _ in range(3):
        if not math.isclose(a := ours(), b := theirs(), rel_tol=TOLERANCES.get(job, 2e-3)):
            missed.append(f"{job}: the losses differ, {a} and {b}")
    ratios = []
    for threads in options.threads:
        for name in LIBRARIES:
            import_module(name).set_num_threads(threads)
        clock = time.process_time if options.busy else time.perf_counter
        a, b = best_times([ours, theirs], turn=0.2, clock=clock)
        ratios.append(a / b)
        print(
            f"{job:22}{sizes!s:18}{threads:2}{a * 1e3:9.1f}{b * 1e3:9.1f}{a / b:7.2f}", flush=True
        )
        missed += [f"{job} on {threads} threads takes {a / b:.2f}"] * (a / b > WORST_TARGET)
    return ratios


class Costs(NamedTuple):
    first_step: float
    later_step: float
    memory: int
    """The peak, beyond what the loaded library takes after a step of a tiny model."""


def _costs(library: str, job: str, seed: int, scale: int, cache: str) -> Costs:
    os.environ["GRADTEN_CACHE_DIR"] = cache
    warnings.simplefilter("ignore")
    module, start = import_module(library), time.perf_counter()
    tiny = module.nn.Linear(256, 256)
    tiny(module.ones(128, 256)).relu().sum().backward()
    module.optim.AdamW(tiny.parameters()).step()
    before = peak_bytes()
    step, _ = make_step(library, job, seed, scale)
    step()
    first = time.perf_counter() - start
    return Costs(first, *best_times([step], rounds=1), peak_bytes() - before)


def report_costs(job: str, seed: int, missed: list[str]) -> None:
    """Measure memory, growth and compiling, each in a new process."""
    with (
        tempfile.TemporaryDirectory() as cache,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        runs = [("gradten", 1), ("gradten", 1), ("torch", 1), ("gradten", 10), ("gradten", 10)]
        cold, warm, theirs, _, large = (
            pool.submit(_costs, library, job, seed, scale, cache).result()
            for library, scale in runs
        )
    figures = [
        ("memory to PyTorch's", warm.memory / theirs.memory, MEMORY_TARGET),
        ("time at ten times the batch", large.later_step / warm.later_step, GROWTH_TARGET),
        ("memory at ten times the batch", large.memory / warm.memory, GROWTH_TARGET),
        ("seconds of compiling", cold.first_step - warm.first_step, COMPILING_TARGET),
    ]
    print(
        f"{job:22}" + "; ".join(f"{what} {figure:.2f}" for what, figure, _ in figures), flush=True
    )
    missed += [f"{job}: {what} is {x:.2f}" for what, x, target in figures if x > target]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--busy", action="store_true", help="count processor time, on one thread")
    parser.add_argument("--costs", action="store_true", help="also memory, growth and compiling")
    options = parser.parse_args()
    options.threads = [1] if options.busy else options.threads
    warnings.simplefilter("ignore")

    print(
        f"{processor()}, seed {options.seed}: sizes, threads, ms of gradten and of PyTorch, ratio"
    )
    missed: list[str] = []
    mean = statistics.geometric_mean(
        x for job in options.jobs for x in compare(job, options, missed)
    )
    print(f"Geometric mean: {mean:.2f} (target {MEAN_TARGET})")
    missed += [f"the mean is {mean:.2f}"] * (mean > MEAN_TARGET)
    for job in options.jobs if options.costs else ():
        report_costs(job, options.seed, missed)
    print(*missed, sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
