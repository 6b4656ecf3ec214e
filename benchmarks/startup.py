"""The time to import gradten and run a first small operation, beside the time to import NumPy.

    python benchmarks/startup.py

Each is timed inside fresh interpreters, which take turns, and the fastest run counts. The exit
status is 1 if the target is missed.
"""

import os
import subprocess
import sys

TARGET, RUNS = 2.5, 15
PROGRAMS = {
    "import numpy": "import numpy",
    "import gradten, and a relu": "import gradten as gt; gt.relu(gt.ones(8))",
}


def seconds(program: str) -> float:
    timed = f"from time import perf_counter as now; start = now(); {program}; print(now() - start)"
    # An installed package has its bytecode, so let the first run write it.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.check_output([sys.executable, "-c", timed], env=environment))


def main() -> int:
    runs = [[seconds(program) for program in PROGRAMS.values()] for _ in range(RUNS)]
    best = [min(times) for times in zip(*runs, strict=True)]
    for label, time in zip(PROGRAMS, best, strict=True):
        print(f"{label:<28} {time * 1e3:6.1f} ms")
    ratio = best[1] / best[0]
    print(f"ratio: {ratio:.2f} (target {TARGET}): {'met' if ratio <= TARGET else 'MISSED'}")
    return 0 if ratio <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
