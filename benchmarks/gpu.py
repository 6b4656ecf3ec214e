"""gradten beside PyTorch, eager and compiled, in one run on one GPU.

    python benchmarks/gpu.py [--dtype bfloat16] [--only softmax] [--tests]

Results are compared before anything is timed. The exit status is 1 if they differ, a target is
missed or a test fails. Without a GPU it is 0, unless the tests were asked for.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time

from on_gpu import report, suites
from on_gpu.processes import ROOT

import gradten as gt

SECONDS = 540
"""For everything. With the start, and the time to stop what is late, that is under ten minutes."""
TESTS_SHARE = 0.4


def obstacle() -> str | None:
    try:
        gt.zeros(1, device="cuda")
        import torch
    except gt.DeviceError as error:
        return error.reason
    except ModuleNotFoundError as error:
        return f"{error.name} is not installed"
    return None if torch.cuda.is_available() else "this build of PyTorch cannot use the GPU"


def commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    try:
        return subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.PIPE).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def main() -> int:
    parser = argparse.ArgumentParser(description="Time gradten beside PyTorch on a GPU.")
    dtypes = "float32", "float16", "bfloat16", "float64"
    parser.add_argument("--dtype", choices=dtypes, default="float32", help="of single operations")
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    parser.add_argument("--tests", action="store_true", help="test first, and print a short table")
    parser.add_argument("--seconds", type=int, default=SECONDS, help=f"default: {SECONDS}")
    parser.add_argument("--commit", help="what to call this tree, where git cannot say")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds

    if reason := obstacle():
        print(f"Nothing ran on a GPU: {reason}.")
        return int(options.tests)

    import cupy
    import torch
    from on_gpu import worker

    every = enumerate(job.row() for job in worker.jobs(options.dtype))
    rows = {index: row for index, row in every if options.only in row.name}
    if not rows:
        parser.error(f"no row's name contains {options.only!r}")
    heading = (
        f"{torch.cuda.get_device_name()}, commit {options.commit or commit()},"
        f" CuPy {cupy.__version__}, PyTorch {torch.__version__}"
    )
    print(heading, flush=True)
    logs, passed = ROOT / "build" / "gpu", True
    if options.tests:
        for good, line in suites.run(suites.SUITES, logs, TESTS_SHARE * options.seconds):
            passed &= good
            print(line, flush=True)

    worker.measure(rows, options.dtype, deadline - time.monotonic())
    shown = measured = list(rows.values())
    print(f"\nMilliseconds, and gradten's divided by eager PyTorch's. Operations: {options.dtype}.")
    if options.tests:
        (logs / "table.txt").write_text(f"{heading}\n{report.table(measured)}\n")
        shown = report.worst_of_each_group(measured)
        print(f"This is the worst row of each kind. All are in {logs / 'table.txt'}.")
    print(report.table(shown))
    missed = sum(bool(row.misses) for row in measured)
    print(f"{missed} of {len(measured)} rows are wrong, unmeasured or off target.")
    return int(bool(missed) or not passed)


if __name__ == "__main__":
    sys.exit(main())
