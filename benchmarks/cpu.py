"""gradten's CPU kernels beside PyTorch's, through the public API, in one run.

    python benchmarks/cpu.py [--only gelu] [--sizes small 256x1024] [--threads 1]

Results are compared before anything is timed. The exit status is 1 if they differ or a target is
missed.
"""

from __future__ import annotations

import argparse
import platform
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from timing import Job, best_times
from torch.nn import functional

import gradten as gt

MEAN_TARGET, WORST_TARGET, SMALL_TARGET = 0.6, 1.1, 2.0
SIZES = {"256x1024": (256, 1024), "4096x4096": (4096, 4096)}
SMALL = (8, 8)
TABLE_ROWS = 4096

Shape = tuple[int, int]


@dataclass(frozen=True)
class Case:
    """One call in both libraries. `ours` and `theirs` bind it to the operands that are named."""

    name: str
    ours: Callable[..., Job]
    theirs: Callable[..., Job]
    operands: tuple[str, ...] = ("x",)


def call(function: Callable[..., Any], *options: object) -> Callable[..., Job]:
    """Bind `function` to operands and then `options`, with the same overhead for both libraries."""

    def bind(*operands: object) -> Job:
        arguments = (*operands, *options)
        return lambda: function(*arguments)

    return bind


def activations_and_lookups() -> Iterator[Case]:
    yield Case("threshold", call(gt.threshold, 0.5, 2.0), call(functional.threshold, 0.5, 2.0))
    for name in "relu", "gelu", "hardtanh", "hardswish", "elu", "selu", "celu", "leaky_relu":
        yield Case(name, call(getattr(gt, name)), call(getattr(functional, name)))
    yield Case(
        "gelu_new", call(gt.gelu_new), lambda x: lambda: functional.gelu(x, approximate="tanh")
    )
    yield Case("prelu", call(gt.prelu), call(functional.prelu), ("x", "slopes"))
    for name in "sigmoid", "tanh":
        yield Case(name, call(getattr(gt, name)), call(getattr(functional, name)))
    for name in "softmax", "log_softmax":
        yield Case(name, call(getattr(gt, name), 1), call(getattr(functional, name), 1))
    yield Case(
        "embedding",
        call(gt.embedding),
        lambda table, indices: lambda: functional.embedding(indices, table),
        ("table", "indices"),
    )


def model_operations() -> Iterator[Case]:
    """What a model needs around the activations; these are timed on the small size only."""
    pair = ("x", "other")
    yield Case("add", lambda a, b: lambda: a + b, lambda a, b: lambda: a + b, pair)
    yield Case("scale", lambda x: lambda: x * 2.0, lambda x: lambda: x * 2.0)
    yield Case("matmul", call(gt.matmul), call(torch.matmul), pair)
    for name, options in {"sum": (), "mean": (), "flatten": (), "transpose": (0, 1)}.items():
        yield Case(name, call(getattr(gt, name), *options), call(getattr(torch, name), *options))
    yield Case("reshape", call(gt.reshape, (4, 16)), call(torch.reshape, (4, 16)))
    yield Case("mse_loss", call(gt.mse_loss), call(functional.mse_loss), pair)
    yield Case(
        "cross_entropy", call(gt.cross_entropy, 1), call(functional.cross_entropy), ("x", "classes")
    )


def make_arrays(shape: Shape) -> dict[str, Any]:
    """Operands such that each large case's result has `shape`."""
    rng, (rows, width) = np.random.default_rng(0), shape
    table_rows = rows if shape == SMALL else TABLE_ROWS
    shapes = {"x": shape, "other": shape, "slopes": (width,), "table": (table_rows, width)}
    arrays: dict[str, Any] = {key: rng.standard_normal(s, np.float32) for key, s in shapes.items()}
    arrays["indices"] = rng.integers(0, table_rows, rows)
    arrays["classes"] = rng.integers(0, width, rows)
    return arrays


def make_jobs(case: Case, arrays: dict[str, Any], backward: bool) -> tuple[Job, Job]:
    """Our job and PyTorch's, each on a copy of the operands that its own library made."""
    given = [(arrays[key], backward and arrays[key].dtype.kind == "f") for key in case.operands]
    ours = [gt.from_numpy(array, requires_grad=learns) for array, learns in given]
    theirs = [torch.tensor(array, requires_grad=learns) for array, learns in given]
    our_call: Callable[[], Any] = case.ours(*ours)
    their_call: Callable[[], Any] = case.theirs(*theirs)
    if not backward:
        return our_call, their_call
    our_inputs, their_inputs = ([x for x in xs if x.requires_grad] for xs in (ours, theirs))
    our_gradient, their_gradient = gt.from_numpy(arrays["other"]), torch.tensor(arrays["other"])
    return (
        lambda: gt.grad(our_call(), our_inputs, our_gradient),
        lambda: torch.autograd.grad(their_call(), their_inputs, their_gradient),
    )


def require_agreement(name: str, ours: Any, theirs: Any) -> None:
    if isinstance(theirs, torch.Tensor):
        ours, theirs = [ours], [theirs]
    for actual, expected in zip(ours, theirs, strict=True):
        error = float((torch.tensor(actual.numpy()) - expected).abs().max() / expected.abs().max())
        if not (error <= 1e-5 and tuple(actual.shape) == tuple(expected.shape)):
            sys.exit(f"{name}: the results differ, by {error:.2g} of the largest value")


def set_threads(count: int) -> None:
    gt.set_num_threads(count)
    torch.set_num_threads(count)


def measure(jobs: Sequence[Job], **effort: Any) -> tuple[float, str]:
    """Our time over PyTorch's, and the table's cells."""
    ours, theirs = (seconds * 1e6 for seconds in best_times(jobs, **effort))
    digits = 2 if theirs < 20 else 0
    return ours / theirs, f"{ours:>9.{digits}f} {theirs:>9.{digits}f} {ours / theirs:>6.2f}"


def verdict(what: str, value: float, target: float) -> bool:
    print(f"{what}: {value:.2f} (target {target}): {'met' if value <= target else 'MISSED'}")
    return value <= target


COLUMNS = f"{'gradten':>9} {'PyTorch':>9} {'ratio':>6}"


def run_large(cases: Sequence[Case], sizes: Sequence[str], threads: Sequence[int]) -> bool:
    ratios: dict[str, float] = {}
    for size in sizes:
        arrays = make_arrays(SIZES[size])
        print(f"\n{size}, microseconds")
        print(f"{'':<26}", *(f"{COLUMNS} at {count} |" for count in threads), "threads")
        for case in cases:
            for backward in False, True:
                label = f"{case.name} {'+ backward' if backward else ''}".strip()
                jobs, cells = make_jobs(case, arrays, backward), []
                set_threads(max(threads))
                require_agreement(label, *(job() for job in jobs))
                for count in threads:
                    set_threads(count)
                    ratio, text = measure(jobs, rounds=2 if size == "4096x4096" else 4)
                    ratios[f"{label}, {size}, {count} threads"] = ratio
                    cells.append(f"{text}      |")
                print(f"{label:<26}", *cells, flush=True)
    print()
    worst = max(ratios, key=ratios.__getitem__)
    mean_met = verdict("geometric mean", statistics.geometric_mean(ratios.values()), MEAN_TARGET)
    return verdict(f"worst ({worst})", ratios[worst], WORST_TARGET) and mean_met


def run_small(cases: Sequence[Case]) -> bool:
    arrays, ratios = make_arrays(SMALL), {}
    set_threads(1)
    print(f"\n64 elements (8x8), microseconds\n{'':<26} {COLUMNS}")
    for case in cases:
        jobs = make_jobs(case, arrays, backward=False)
        require_agreement(case.name, *(job() for job in jobs))
        ratios[case.name], text = measure(jobs, rounds=8, turn=0.01, batch=0.0005)
        print(f"{case.name:<26} {text}", flush=True)
    print()
    worst = max(ratios, key=ratios.__getitem__)
    return verdict(f"worst ({worst})", ratios[worst], SMALL_TARGET)


def main() -> int:
    parser = argparse.ArgumentParser(description="Time gradten's CPU kernels beside PyTorch's.")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of operations' names")
    parser.add_argument("--sizes", nargs="+", choices=["small", *SIZES], default=["small", *SIZES])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    options = parser.parse_args()

    def chosen(cases: Iterator[Case]) -> list[Case]:
        return [case for case in cases if any(part in case.name for part in options.only)]

    large = chosen(activations_and_lookups())
    small = large + chosen(model_operations())
    sizes = [size for size in options.sizes if size in SIZES]
    print(f"float32 on {platform.machine()}, NumPy {np.__version__}, PyTorch {torch.__version__}")
    met = []
    if small and "small" in options.sizes:
        met.append(run_small(small))
    if large and sizes:
        met.append(run_large(large, sizes, options.threads))
    if not met:
        parser.error("no operation matches at these sizes")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
