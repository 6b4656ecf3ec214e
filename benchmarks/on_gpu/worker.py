"""Measuring in another process, since a faulty kernel ruins its own, and a compiler may take long.

    python -m on_gpu.worker FILE DTYPE TASK...

A task is `measure:INDEX` or `measure_compiled:INDEX`. Each adds a line of JSON to the file.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from on_gpu.machine import Machine
from on_gpu.operations import Operation, Sizes, operations
from on_gpu.processes import finish, start
from on_gpu.report import Row
from on_gpu.training import STEPS, Step

COMMAND = [sys.executable, "-m", "on_gpu.worker"]


def jobs(dtype: str) -> list[Step | Operation]:
    return [*STEPS, *operations(Sizes(), dtype)]


def measure(rows: dict[int, Row], dtype: str, seconds: float) -> None:
    """Fill in the rows, by their jobs' indices. `torch.compile` gets the time that is left."""
    deadline = time.monotonic() + seconds
    tasks = [(method, index) for method in ("measure", "measure_compiled") for index in rows]
    while tasks and time.monotonic() < deadline:
        with tempfile.TemporaryDirectory() as folder:
            file, log = Path(folder, "figures"), Path(folder, "log")
            file.touch()
            words = [f"{method}:{index}" for method, index in tasks]
            status = finish(start([*COMMAND, str(file), dtype, *words], log), deadline)
            for line in file.read_text().splitlines():
                vars(rows[tasks.pop(0)[1]]).update(json.loads(line))
            if status is not None and tasks:
                method, index = tasks.pop(0)
                output = log.read_text(errors="replace").strip()
                print(
                    f"{method} of {rows[index].name} failed:\n{output[-2000:]}\n", file=sys.stderr
                )
                if method == "measure":
                    rows[index].error = f"failed: {output.rpartition(chr(10))[2][:80] or status}"


def work(file: str, dtype: str, tasks: Sequence[str]) -> None:
    # As in gradten. PyTorch's matrix products do without it already.
    torch.backends.cudnn.allow_tf32 = False
    machine, available = Machine(), jobs(dtype)
    for task in tasks:
        method, index = task.split(":")
        figures = getattr(available[int(index)], method)(machine)
        with open(file, "a") as lines:
            print(json.dumps(figures), file=lines)
        machine.release_memory()


if __name__ == "__main__":
    work(sys.argv[1], sys.argv[2], sys.argv[3:])
