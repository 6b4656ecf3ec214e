"""The tests that use a GPU when there is one."""

from __future__ import annotations

import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from on_gpu.processes import finish, start


class Suite(NamedTuple):
    name: str
    arguments: tuple[str, ...]
    needs: tuple[str, ...] = ()
    """The modules that it imports, beyond those that a tensor needs."""


_KERNELS = "arrays devices foreign_arrays fused indexing libraries limits pointwise slicing softmax"

SUITES = (
    Suite("kernels", tuple(f"tests/backend/test_cuda_{name}.py" for name in _KERNELS.split())),
    Suite("conformance", ("tests/conformance/test_table.py::test_cuda",)),
    Suite("training", ("tests/training", "tests/compile/test_graphs.py", "-k", "not numba")),
    Suite(
        "examples",
        ("tests/examples/test_on_a_gpu.py",),
        ("beartype", "jaxtyping", "tqdm", "webencodings"),
    ),
)


def run(suites: tuple[Suite, ...], logs: Path, seconds: float) -> list[tuple[bool, str]]:
    """Run them side by side. For each, whether it passed, and a line that says how it went."""
    deadline, running, outcomes = time.monotonic() + seconds, {}, {}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    if (workers := min(6, (os.cpu_count() or 1) // 3)) > 1 and find_spec("xdist"):
        command += ["-n", str(workers)]
    logs.mkdir(parents=True, exist_ok=True)
    for name, arguments, needs in suites:
        if absent := [module for module in ("pytest", *needs) if not find_spec(module)]:
            outcomes[name] = False, f"did not run, for want of {', '.join(absent)}"
        else:
            running[name] = start([*command, *arguments], logs / f"{name}.log")
    for name, process in running.items():
        status, log = finish(process, deadline), logs / f"{name}.log"
        summary = log.read_text(errors="replace").strip().rpartition("\n")[2]
        lateness, pointer = "out of time: " * (status is None), f"; see {log}" * (status != 0)
        outcomes[name] = status == 0, f"{lateness}{summary}{pointer}"
    return [(outcomes[name][0], f"{name:<12} {outcomes[name][1]}") for name, *_ in suites]
