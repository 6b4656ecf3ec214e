"""A real Jupyter kernel, and what a cell gives in it."""

import os
import re
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import NamedTuple

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager


class Outcome(NamedTuple):
    error: str | None
    message: str
    stdout: str
    stderr: str


class Kernel:
    def __init__(self, manager):
        self.manager, self.client = manager, manager.blocking_client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=120)

    def run(self, code):
        streams, shown = {"stdout": "", "stderr": ""}, []

        def collect(message):
            content = message["content"]
            if message["msg_type"] == "stream":
                streams[content["name"]] += content["text"]
            elif message["msg_type"] == "error":
                shown.extend(content["traceback"])

        reply = self.client.execute_interactive(
            code, output_hook=collect, timeout=400, stop_on_error=False
        )
        text = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(shown))
        return Outcome(reply["content"].get("ename"), text, *streams.values())

    def passes(self, *cells):
        """The last one's output. The checker must have nothing to say."""
        for code in cells:
            outcome = self.run(code)
            assert (outcome.error, outcome.stderr) == (None, ""), outcome.message + outcome.stderr
        return outcome.stdout

    def refuses(self, code):
        outcome = self.run(code)
        assert outcome.error == "CellRefused", outcome
        return outcome.message


def manager_of(private_folder):
    """Of this interpreter's own kernel, whatever others are installed."""
    specs = KernelSpecManager(kernel_dirs=[])
    if os.name == "nt":
        return KernelManager(kernel_spec_manager=specs)
    socket = os.path.join(private_folder, "kernel")
    return KernelManager(kernel_spec_manager=specs, transport="ipc", ip=socket)


@contextmanager
def started(folder):
    with TemporaryDirectory() as private:
        manager = manager_of(private)
        environment = {**os.environ, "IPYTHONDIR": private}
        manager.start_kernel(cwd=str(folder), env=environment)
        kernel = None
        try:
            yield (kernel := Kernel(manager))
        finally:
            if kernel:
                kernel.client.stop_channels()
            manager.shutdown_kernel(now=True)
