"""Every operation beside PyTorch's, in one run, with the slowest rows last.

    python benchmarks/operations.py [--only scatter gather] [--sizes cached] [--threads 1]

The calls come from the table of test cases, so a new operation is timed too. Results are compared
before anything is timed. The exit status is 1 if they differ, or if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import re
import statistics
import sys
import time
import warnings
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import torch
from timing import Job, best_times, processor

sys.path.append(str(Path(__file__).resolve().parent.parent))  # For the table of test cases.

import gradten as gt
from tests.conformance import enlarging
from tests.ops.running import flat
from tests.ops.table import INF, NAN, Case

MEAN_TARGET, WORST_TARGET, SMALL_TARGET = 0.5, 1.5, 1.2
SIZES = {"small": 0, "cached": 2**18, "large": 2**22}
LAYOUTS, PASSES = ("contiguous", "transposed"), ("forward", "backward")


@dataclass(frozen=True)
class Row:
    name: str
    size: str
    layout: str
    passes: str
    threads: int
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    def __str__(self) -> str:
        kind = f"{self.size:7}{self.layout:11}{self.passes:9}{self.threads}"
        return (
            f"{self.name:43}{kind}{self.ours * 1e6:11.1f}{self.theirs * 1e6:11.1f}{self.ratio:8.2f}"
        )


def _operands(library, case: Case, arrays, layout: str, tracks: bool) -> dict[str, object]:
    """The tensors of one library. A transposed one has its last two dims swapped in memory."""
    made = {}
    for name, operand in case.operands.items():
        is_turned = layout == "transposed" and len(operand.shape) > 1
        x = library.tensor(np.array(arrays[name].mT if is_turned else arrays[name], order="C"))
        x = x.to(getattr(library, operand.dtype)) if operand.dtype else x
        x = x.mT.detach() if is_turned else x
        x = x.named(*operand.names) if library is gt and any(operand.names) else x
        made[name] = x.requires_grad_() if tracks and operand.grad else x
    return made


@lru_cache(4)
def _seed(shape: tuple[int, ...]) -> np.ndarray:
    return np.array(np.random.default_rng(1).random(shape, np.float32))


def _job(library, case: Case, operands: dict[str, object], passes: str) -> Job | None:
    """The call, which gives its results or else the gradients. Some calls have no gradient."""
    source, modules = (
        (case.call, {"gt": gt}) if library is gt else (case.reference, enlarging.PEERS)
    )
    forward = eval(f"lambda: ({source})", {"nan": NAN, "inf": INF, **modules, **operands})
    if passes == "forward":
        return forward

    def tracked() -> list[object]:
        return [y for y in flat(forward()) if getattr(y, "requires_grad", False)]

    leaves = [x for x in operands.values() if x.requires_grad]
    # Equal seeds would give operations such as softmax a gradient of nothing but rounding errors.
    seeds = [library.tensor(_seed(tuple(y.shape))).to(y.dtype) for y in tracked()]
    if not seeds or not leaves:
        return None
    return lambda: library.autograd.grad(tracked(), leaves, seeds, allow_unused=True)


def _agree(ours: object, theirs: object) -> bool:
    """Whether nearly all elements are close. A few may lie on either side of a kink or a tie."""
    for a, b in zip(flat(ours), flat(theirs), strict=True):
        if not isinstance(a, gt.Tensor) or not torch.is_tensor(b):
            continue
        wide = torch.complex64 if b.is_complex() else torch.float32
        a, b = (x.detach().to_dense().to(wide) for x in (gt.to_torch(a.detach()), b))
        if a.shape == b.shape and torch.equal(a, b):
            continue
        scale = b.abs().nan_to_num(0, 0).mean().item() if b.numel() else 0
        if a.shape != b.shape or (~a.isclose(b, 0.02, 0.02 * scale, True)).sum() > b.numel() / 100:
            return False
    return True


def measure(name: str, options: argparse.Namespace, failures: list[str]) -> list[Row]:
    rows = []
    for size in options.sizes:
        case = enlarging.enlarged(name, SIZES[size]) if SIZES[size] else enlarging.small(name)
        arrays = enlarging.draw(case)
        has_matrix = any(len(x.shape) > 1 for x in case.operands.values())
        for layout, passes in product(options.layouts, options.passes):
            if layout == "transposed" and not has_matrix:
                continue
            try:
                theirs = _job(
                    torch, case, _operands(torch, case, arrays, layout, passes != "forward"), passes
                )
                expected = theirs and theirs()
            except RuntimeError:
                if (layout, passes) == ("contiguous", "forward"):
                    raise
                continue  # PyTorch lacks the derivative, or cannot view these strides.
            ours = _job(gt, case, _operands(gt, case, arrays, layout, passes != "forward"), passes)
            if ours is None or theirs is None:
                continue
            if not case.random and not _agree(ours(), expected):
                failures.append(f"{name} {size} {layout} {passes}: the results differ")
            for threads in options.threads[:1] if size == "small" else options.threads:
                gt.set_num_threads(threads)
                torch.set_num_threads(threads)
                clock = time.process_time if options.busy else time.perf_counter
                times = best_times([ours, theirs], rounds=2, turn=0.004, batch=0.001, clock=clock)
                rows.append(Row(name, size, layout, passes, threads, *times))
                print(rows[-1], flush=True)
    return rows


def judge(rows: list[Row], slowest: int) -> list[str]:
    """Print the slowest rows and the means, and give the targets that are missed."""
    small = [row for row in rows if row.size == "small"]
    others = [row for row in rows if row.size != "small"]
    missed = []
    for title, group, target in ("small", small, SMALL_TARGET), ("others", others, MEAN_TARGET):
        if group:
            worst = {row.name: row for row in sorted(group, key=lambda row: row.ratio)}
            print(f"\nThe slowest rows ({title}), one for each operation:")
            print(*sorted(worst.values(), key=lambda row: row.ratio)[-slowest:], sep="\n")
            mean = statistics.geometric_mean(row.ratio for row in group)
            print(f"Geometric mean of {len(group)} rows: {mean:.2f} (target {target})")
            missed += [f"the mean of the rows ({title}) is {mean:.2f}"] * (mean > target)
    if over := [row for row in others if row.ratio > WORST_TARGET]:
        operations = len({row.name for row in over})
        missed.append(f"{len(over)} rows of {operations} operations are above {WORST_TARGET}")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", default=[".*"], help="patterns of operations' names")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--passes", nargs="+", choices=PASSES, default=PASSES)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--slowest", type=int, default=40, help="how many rows to print last")
    parser.add_argument("--busy", action="store_true", help="count processor time, on one thread")
    parser.add_argument("--json", type=Path, help="a file for all rows")
    options = parser.parse_args()
    options.threads = [1] if options.busy else options.threads
    warnings.simplefilter("ignore")

    print(f"{processor()}; microseconds of gradten and of PyTorch {torch.__version__}, and ratios")
    rows, failures = [], []
    for name in enlarging.names():
        if any(re.fullmatch(f"({pattern})(:.*)?", name) for pattern in options.only):
            try:
                rows += measure(name, options, failures)
            except Exception as error:
                failures.append(f"{name}: {error!r}")
    if options.json:
        options.json.write_text(json.dumps([asdict(row) for row in rows]), "utf-8")
    failures += judge(rows, options.slowest)
    print(*failures, sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
