"""gradten's CUDA kernels beside PyTorch's, on large inputs, in one run on one GPU.

    python benchmarks/gpu.py [--dtype bfloat16] [--only softmax]

Results are compared before anything is timed. The exit status is 1 if they differ or a ratio is
above the target, and 0 otherwise, also when there is no GPU to run on.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import gradten as gt

TARGET = 1.05
TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 5e-3, "bfloat16": 4e-2}

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    """One operation in both libraries, on float arrays of `shapes` and then `lookups` indices."""

    name: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    shapes: tuple[Shape, ...]
    lookups: int = 0


@dataclass(frozen=True)
class Sizes:
    pointwise: Shape = (8192, 8192)
    softmax: tuple[Shape, ...] = ((65536, 1024), (16384, 4096), (2048, 50257), (64, 1024, 1024))
    table: Shape = (50257, 768)
    lookups: int = 65536


def cases(torch: Any, sizes: Sizes) -> Iterator[Case]:
    functional = torch.nn.functional
    x = (sizes.pointwise,)
    yield Case(
        "threshold",
        lambda a: gt.threshold(a, 0.5, 2.0),
        lambda a: functional.threshold(a, 0.5, 2.0),
        x,
    )
    for name in ["relu", "gelu", "hardtanh", "hardswish", "elu", "selu", "celu", "leaky_relu"]:
        yield Case(name, getattr(gt, name), getattr(functional, name), x)
    yield Case("gelu_new", gt.gelu_new, lambda a: functional.gelu(a, approximate="tanh"), x)
    yield Case("prelu", gt.prelu, functional.prelu, (*x, sizes.pointwise[1:]))
    yield Case("sigmoid", gt.sigmoid, torch.sigmoid, x)
    yield Case("tanh", gt.tanh, torch.tanh, x)
    for shape in sizes.softmax:
        yield Case("softmax", lambda a: gt.softmax(a, 1), lambda a: a.softmax(1), (shape,))
        yield Case(
            "log_softmax", lambda a: gt.log_softmax(a, 1), lambda a: a.log_softmax(1), (shape,)
        )
    yield Case(
        "embedding",
        gt.embedding,
        lambda weight, indices: functional.embedding(indices, weight),
        (sizes.table,),
        sizes.lookups,
    )


def jobs(
    torch: Any, case: Case, dtype: str, torch_device: str
) -> dict[str, list[Callable[[], Any]]]:
    """For each pass, our job and PyTorch's on equal inputs. A job returns a list of tensors."""
    rng = np.random.default_rng(0)

    def in_both(array: Any, requires_grad: bool = False) -> tuple[Any, Any]:
        ours = gt.from_numpy(array, device="cuda", requires_grad=requires_grad)
        theirs = torch.from_numpy(array).to(torch_device)
        if array.dtype.kind == "f":
            ours, theirs = ours.to(getattr(gt, dtype)), theirs.to(getattr(torch, dtype))
        return ours, theirs.requires_grad_(requires_grad)

    def normal(shape: Shape) -> Any:
        return rng.standard_normal(shape, np.float32)

    pairs = [in_both(normal(shape), requires_grad=True) for shape in case.shapes]
    if case.lookups:
        pairs.append(in_both(rng.integers(0, case.shapes[0][0], case.lookups)))
    ours, theirs = zip(*pairs, strict=True)
    our_gradient, their_gradient = in_both(normal(tuple(case.theirs(*theirs).shape)))
    floats = slice(len(case.shapes))
    return {
        "forward": [lambda: [case.ours(*ours)], lambda: [case.theirs(*theirs)]],
        "both": [
            lambda: gt.grad(case.ours(*ours), list(ours[floats]), our_gradient),
            lambda: torch.autograd.grad(case.theirs(*theirs), theirs[floats], their_gradient),
        ],
    }


def difference(ours: Sequence[Any], theirs: Sequence[Any]) -> float:
    """The largest error of any result, relative to that result's largest value."""
    errors = []
    for actual, expected in zip(ours, theirs, strict=True):
        wanted = expected.detach().double().cpu().numpy()
        errors.append(np.abs(actual.to(gt.float64).numpy() - wanted).max() / np.abs(wanted).max())
    return float(np.max(errors))


def milliseconds(torch: Any, pair: Sequence[Callable[[], Any]], calls: int = 20) -> list[float]:
    """Each job's median time. The jobs take turns, so that a drifting clock affects both.

    Both libraries launch on the default stream, so one library's events time either.
    """
    times: list[list[float]] = [[] for _ in pair]
    for _ in range(7):
        for job, samples in zip(pair, times, strict=True):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            job()
            start.record()
            for _ in range(calls):
                job()
            stop.record()
            stop.synchronize()
            samples.append(start.elapsed_time(stop) / calls)
    return [statistics.median(samples) for samples in times]


def run(torch: Any, chosen: Sequence[Case], dtype: str, torch_device: str = "cuda") -> bool:
    """Print the table, and return whether every row is right and meets the target."""
    print(f"{'operation':<12} {'input':<16} {'pass':<8} {'gradten':>8} {'PyTorch':>8} {'ratio':>6}")
    failures = 0
    for case in chosen:
        shape = "x".join(map(str, case.shapes[0]))
        for direction, pair in jobs(torch, case, dtype, torch_device).items():
            label = f"{case.name:<12} {shape:<16} {direction:<8}"
            error = difference(*(job() for job in pair))
            if not error <= TOLERANCES[dtype]:
                failures += 1
                print(f"{label} results differ by {error:.2g}, so this was not timed", flush=True)
                continue
            ours, theirs = milliseconds(torch, pair)
            slow = ours > TARGET * theirs
            failures += slow
            note = f"  above {TARGET}" if slow else ""
            print(f"{label} {ours:8.3f} {theirs:8.3f} {ours / theirs:6.2f}{note}", flush=True)
    print(f"{failures} of {2 * len(chosen)} rows are wrong or above {TARGET} of PyTorch's time.")
    return failures == 0


def main() -> int:
    parser = argparse.ArgumentParser(description="Time the CUDA kernels beside PyTorch's.")
    parser.add_argument("--dtype", choices=TOLERANCES, default="float32")
    parser.add_argument("--only", default="", help="run the operations whose name contains this")
    options = parser.parse_args()

    try:
        gt.zeros(1, device="cuda")
    except gt.DeviceError as error:
        print(f"The GPU benchmark did not run: {error.reason}.")
        return 0
    try:
        import torch
    except ModuleNotFoundError:
        print("The GPU benchmark did not run: PyTorch is not installed.")
        return 0
    if not torch.cuda.is_available():
        print("The GPU benchmark did not run: this build of PyTorch cannot use the GPU.")
        return 0

    chosen = [case for case in cases(torch, Sizes()) if options.only in case.name]
    if not chosen:
        parser.error(f"no operation's name contains {options.only!r}")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {options.dtype}.")
    print("Times are in milliseconds; 'both' is forward plus backward.")
    return 0 if run(torch, chosen, options.dtype) else 1


if __name__ == "__main__":
    sys.exit(main())
