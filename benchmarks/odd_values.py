"""The time of each pointwise function and softmax on odd values, divided by its usual time.

    python benchmarks/odd_values.py [--only log asin] [--busy]

A random half of each float operand is replaced. The exit status is 1 if a ratio is above the limit.
"""

from __future__ import annotations

import argparse
import re
import sys
import time
import warnings
from functools import reduce
from pathlib import Path

import numpy as np
from timing import Job, best_times, processor

sys.path.append(str(Path(__file__).resolve().parent.parent))  # For the table of test cases.

import gradten as gt
from tests.conformance import enlarging
from tests.ops.running import flat
from tests.ops.table import INF, NAN, Case

MODULES = ("gradten._ops.pointwise", "gradten._ops.reduce.softmax")
LIMIT, ELEMENTS = 2, 2**17
# The wide values leave every bounded domain, and make exponentials overflow and underflow.
ODD = {
    "nan": lambda rng, shape: np.full(shape, np.nan),
    "infinite": lambda rng, shape: rng.choice([-np.inf, np.inf], shape),
    "subnormal": lambda rng, shape: rng.uniform(-1e-38, 1e-38, shape),
    "negative": lambda rng, shape: -rng.integers(0, 4, shape),
    "wide": lambda rng, shape: rng.uniform(-120, 120, shape),
}


def _job(case: Case, kind: str | None, backward: bool) -> Job:
    rng, operands = np.random.default_rng(1), {}
    for name, array in enlarging.draw(case).items():
        if kind and array.dtype.kind == "f":
            odd = ODD[kind](rng, array.shape).astype(array.dtype)
            array = np.where(rng.random(array.shape) < 0.5, odd, array)
        x, operand = gt.tensor(array), case.operands[name]
        x = x.named(*operand.names) if any(operand.names) else x
        operands[name] = x.requires_grad_() if backward and operand.grad else x
    forward = eval(f"lambda: ({case.call})", {"nan": NAN, "inf": INF, "gt": gt, **operands})
    leaves = [x for x in operands.values() if x.requires_grad]

    def tracked() -> list[gt.Tensor]:
        return [y for y in flat(forward()) if getattr(y, "requires_grad", False)]

    seeds = [gt.ones_like(y) for y in tracked()]
    if not seeds:
        return forward
    return lambda: gt.autograd.grad(tracked(), leaves, seeds, allow_unused=True)


def _is_timed(name: str) -> bool:
    """Whether the operation is defined with the pointwise ones or with softmax."""
    *modules, last = name.split(".")
    owner = reduce(getattr, modules, gt)
    module = getattr(getattr(owner, last, None), "__module__", "")
    return ":" not in name and module.startswith(MODULES)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", default=[".*"], help="patterns of operations' names")
    parser.add_argument("--busy", action="store_true", help="count processor time")
    options = parser.parse_args()
    clock = time.process_time if options.busy else time.perf_counter
    warnings.simplefilter("ignore")
    gt.set_num_threads(1)

    chosen = "|".join(options.only)
    names = [name for name in enlarging.names() if _is_timed(name) and re.fullmatch(chosen, name)]
    if not names:
        parser.error("no operation has such a name")

    print(f"{processor()}; the usual microseconds, and the ratios for:", *ODD)
    missed = []
    for name in names:
        case = enlarging.enlarged(name, ELEMENTS)
        for passes in "forward", "backward":
            jobs = [_job(case, kind, passes == "backward") for kind in (None, *ODD)]
            usual, *others = best_times(jobs, rounds=2, turn=0.001, batch=0.0005, clock=clock)
            ratios = [each / usual for each in others]
            print(f"{name:28}{passes:9}{usual * 1e6:9.1f}", *[f"{r:6.2f}" for r in ratios])
            over = [(kind, r) for kind, r in zip(ODD, ratios, strict=True) if r > LIMIT]
            missed += [f"{name} {passes} on {kind} values takes {r:.2f}" for kind, r in over]
    print(*missed, sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
