"""`gt.linalg` on the CPU beside `torch.linalg`, in one run.

    python benchmarks/linalg.py [--threads 1 2] [--only cholesky solve]

Each figure is our time over PyTorch's: for the call alone, and with a backward pass from all its
results. The exit status is 1 if the results differ, or a figure is above the target.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from timing import Job, best_times

import gradten as gt

TARGET = 1.2
SHAPES = [(512, 512), (64, 32, 32), (4096, 4, 4)]
DTYPES = ["float32", "float64"]
COLUMNS = 8
"""The number of right-hand sides."""

# Each call takes the library's `linalg`, positive definite matrices and right-hand sides.
CALLS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "cholesky": lambda linalg, a, b: linalg.cholesky(a),
    "solve_triangular": lambda linalg, a, b: linalg.solve_triangular(a, b, upper=False),
    "solve": lambda linalg, a, b: linalg.solve(a, b),
    "inv": lambda linalg, a, b: linalg.inv(a),
    "det": lambda linalg, a, b: linalg.det(a),
    "slogdet": lambda linalg, a, b: linalg.slogdet(a).logabsdet,
    "lstsq": lambda linalg, a, b: linalg.lstsq(a, b).solution,
    "pinv": lambda linalg, a, b: linalg.pinv(a),
    "qr": lambda linalg, a, b: linalg.qr(a),
    "eigh": lambda linalg, a, b: linalg.eigh(a),
    "svd": lambda linalg, a, b: linalg.svd(a, full_matrices=False),
    "matrix_exp": lambda linalg, a, b: linalg.matrix_exp(a),
    "matrix_norm": lambda linalg, a, b: linalg.matrix_norm(a, 2),
}
# The signs of vectors are arbitrary, so just the result at this place is compared.
COMPARED = {"svd": 1}


def operands(shape: tuple[int, ...], dtype: str) -> list[np.ndarray]:
    """Matrices with determinants of 1, whose eigenvalues are between 1/2 and 2."""
    rng, size = np.random.default_rng(0), shape[-1]
    basis = np.linalg.qr(rng.standard_normal(shape)).Q
    a = (basis * np.geomspace(0.5, 2, size)) @ basis.mT
    return [a.astype(dtype), rng.standard_normal((*shape[:-1], COLUMNS)).astype(dtype)]


def job_of(library: Any, name: str, arrays: list[np.ndarray], backward: bool) -> Callable[[], Any]:
    a, b = (library.tensor(array, requires_grad=backward) for array in arrays)

    def forward() -> tuple[Any, ...]:
        results = CALLS[name](library.linalg, a, b)
        return tuple(results) if isinstance(results, tuple) else (results,)

    seeds = [library.ones_like(y.detach()) for y in forward()]
    if not backward:
        return forward
    return lambda: library.autograd.grad(forward(), (a, b), seeds, allow_unused=True)


def ratios(name: str, shape: tuple[int, ...], dtype: str) -> Iterator[float]:
    arrays = operands(shape, dtype)
    ours, theirs = (job_of(each, name, arrays, False)() for each in (gt, torch))
    place = COMPARED.get(name, 0)
    np.testing.assert_allclose(abs(ours[place].numpy()), abs(theirs[place].numpy()), 1e-3, 1e-3)
    for backward in False, True:
        jobs: list[Job] = [job_of(each, name, arrays, backward) for each in (gt, torch)]
        seconds = best_times(jobs, rounds=2, turn=0.02)
        yield seconds[0] / seconds[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", nargs="+", choices=CALLS, default=list(CALLS))
    options, found = parser.parse_args(), []
    for threads in options.threads:
        gt.set_num_threads(threads)
        torch.set_num_threads(threads)
        print(f"{f'{threads} thread(s)':26}" + "".join(f"{list(shape)!s:>16}" for shape in SHAPES))
        for name in options.only:
            for dtype in DTYPES:
                pairs = [list(ratios(name, shape, dtype)) for shape in SHAPES]
                cells = "".join(f"{alone:11.2f}{both:5.2f}" for alone, both in pairs)
                print(f"{name:18}{dtype:8}{cells}", flush=True)
                found += [ratio for pair in pairs for ratio in pair]
    missed = sum(ratio > TARGET for ratio in found)
    print(f"geometric mean {statistics.geometric_mean(found):.2f}, worst {max(found):.2f}")
    print(f"target {TARGET}: " + (f"MISSED by {missed} of {len(found)}" if missed else "met"))
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
