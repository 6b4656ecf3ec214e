"""The tutorials as pages. Each notebook is run in a real kernel, and shown with its outputs."""

import html
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbformat import NotebookNode

REFUSED = "raises-exception"
"""The tag of a cell that shows a mistake. Jupyter's tools go on after such a cell."""


def executed(path: Path) -> NotebookNode:
    """The notebook after a run, in which just the tagged cells must fail and no cell may warn."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        # This interpreter's own kernel, whatever others are installed.
        manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        if os.name != "nt":
            manager.transport, manager.ip = "ipc", os.path.join(folder, "kernel")
        environment = {**os.environ, "IPYTHONDIR": folder}
        client = NotebookClient(notebook, km=manager, timeout=900)
        client.execute(cwd=folder, env=environment, cleanup_kc=True)
    for number, cell in enumerate(notebook.cells, 1):
        outputs = cell.get("outputs", [])
        found = [output.ename for output in outputs if output.output_type == "error"]
        found += [output.text for output in outputs if output.get("name") == "stderr"]
        found = [message for message in found if "building the font cache" not in message]
        expected = ["CellRefused"] * (REFUSED in cell.metadata.get("tags", ()))
        if found != expected:
            raise RuntimeError(f"{path.name}, cell {number}: expected {expected}, got {found}")
    return notebook


def _text(text: str) -> str:
    plain = re.sub(r"\x1b\[[\d;]*m", "", text)
    return f"<pre>{html.escape(plain.rstrip())}</pre>"


def _output(output: NotebookNode) -> str:
    data = output.get("data", {})
    if output.output_type == "error":
        return _text("\n".join(output.traceback))
    if "image/png" in data:
        source = f"data:image/png;base64,{data['image/png'].strip()}"
        return f'<img class="plot" alt="The plot that this cell draws" src="{source}">'
    return data.get("text/html") or _text(data.get("text/plain") or output.text)


def _parts(notebook: NotebookNode) -> Iterator[str]:
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            yield cell.source.replace(".ipynb)", ".md)")
            continue
        yield f"```ipython3\n{cell.source}\n```"
        if cell.outputs:
            kind = "output refused" if REFUSED in cell.metadata.get("tags", ()) else "output"
            yield f'<div class="{kind}">{"".join(map(_output, cell.outputs))}</div>'


def page(path: Path) -> str:
    first, *others = _parts(executed(path))
    return "\n\n".join([first, f"[Download this notebook]({path.name}).", *others, ""])
