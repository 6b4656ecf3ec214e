"""Child processes that see this clone, and end by a deadline."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_GRACE = 10
"""The seconds that an interrupted process has, to say how far it came."""


def start(command: Sequence[str], log: Path) -> subprocess.Popen[bytes]:
    folders = [ROOT / "src", ROOT / "benchmarks", *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders))}
    with log.open("wb") as output:
        return subprocess.Popen(command, cwd=ROOT, env=environment, stdout=output, stderr=output)


def finish(process: subprocess.Popen[bytes], deadline: float) -> int | None:
    """The exit status, or None if the process had to be stopped."""
    with suppress(subprocess.TimeoutExpired):
        return process.wait(max(0, deadline - time.monotonic()))
    with suppress(subprocess.TimeoutExpired, ValueError):  # Windows cannot send this signal.
        process.send_signal(signal.SIGINT)
        process.wait(_GRACE)
    process.kill()
    process.wait()
    return None
