"""The kernel's end of the checker's process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

PATIENCE = 180.0
"""Seconds. The first start in a folder reads all of NumPy's types."""

_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from gradten._frontends.notebook.server import main; main()"
)


class CheckerError(Exception):
    """The checker could not give a verdict."""


class Client:
    """Nothing but `ask` waits. The process ends when its input is closed, however that happens."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            # Without -P, a `random.py` beside the notebook would replace Python's.
            [sys.executable, "-P", "-c", _START, str(Path(__file__).parents[3])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Interrupting the kernel signals its whole group.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._owner = os.getpid()
        self._count = 0
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=self._listen, args=[self._process.stdout], daemon=True).start()

    def _listen(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self._replies.put(line)
        self._replies.put(b"")

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def send(self, request: dict[str, Any]) -> None:
        self._count += 1
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.write(json.dumps({"id": self._count, **request}).encode() + b"\n")
            self._process.stdin.flush()

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        self.send(request)
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            try:
                # In short waits, which Windows needs to notice an interrupt.
                line = self._replies.get(timeout=0.2)
            except Empty:
                continue
            if not line:
                raise CheckerError(f"its process ended with status {self._process.wait()}")
            reply: dict[str, Any] = json.loads(line)
            if reply["id"] == self._count:
                if "failure" in reply:
                    raise CheckerError(reply["failure"])
                return reply
        self.close()
        raise CheckerError(f"no answer in {PATIENCE:g} s")

    def close(self) -> None:
        if os.getpid() != self._owner:
            return
        with suppress(OSError):
            assert self._process.stdin is not None
            self._process.stdin.close()
        self._process.kill()
        self._process.wait()
