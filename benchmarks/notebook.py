"""What checking a cell costs, beside `gradten check` of the same code as a script.

    python benchmarks/notebook.py

The notebook is `examples/gpt.py`, a cell for each definition, and then a cell that trains the
model. The time is that of the extension's whole hook, in a real IPython shell. Each timed cell has
a new text and new data. The fastest run counts. Each wait must be at most a fifth of the command's
time, and 200 more cells may make the training cell's wait at most half as long again. The exit
status is 1 if a target is missed.
"""

import ast
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

EXAMPLES = Path(__file__).parent.parent / "examples"
TARGET, GROWTH, RUNS, CELLS = 0.2, 1.5, 7, 200
KEPT = ("import gradten", "from gradten", "Cache", "Extended", "class")
SETUP = "model = GPT(vocab=50, context=32, width=16, heads=2, layers=2)"
DATA = "tokens = gt.randint(0, 50, batch={0}, seq=9)"
TRAINING = """\
for step in range(1):
    logits, _ = model(tokens[:, :-1])
    loss = gt.cross_entropy(logits, tokens[:, 1:], -1) / {0}
    loss.backward()
    for weight in model.parameters():
        weight.assign(weight - 0.1 * weight.grad)
    model.zero_grad()
"""
FILLER = """\
def scale{0}(x: Float[Tensor, "n d"]) -> Float[Tensor, "n d"]:
    return x * {0}
x{0} = scale{0}(gt.zeros({0}, 4))
"""


class Notebook:
    def __init__(self) -> None:
        self.shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
        self.seconds = 0.0
        transform = self.shell.transform_ast

        def timed(tree: ast.AST) -> ast.AST:
            start = time.perf_counter()
            try:
                return transform(tree)
            finally:
                self.seconds = time.perf_counter() - start

        self.shell.transform_ast = timed

    def run(self, cell: str) -> float:
        self.shell.run_cell(cell, store_history=True).raise_error()
        return self.seconds

    def training(self, first: int) -> float:
        times = []
        for number in range(first, first + RUNS):
            self.run(DATA.format(number))
            times.append(self.run(TRAINING.format(number)))
        self.shell.showtraceback = lambda *_, **__: None
        if not self.shell.run_cell(TRAINING.format(1).replace("1:]", "2:]")).error_before_exec:
            sys.exit("a wrong cell was not refused")
        del self.shell.showtraceback
        return min(times)


def command(cells: list[str]) -> float:
    times = []
    for number in range(4):
        Path("script.py").write_text("\n".join([*cells, "#" * number]), encoding="utf-8")
        start = time.perf_counter()
        run = [sys.executable, "-m", "gradten", "check", "script.py"]
        subprocess.run(run, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def measure() -> int:
    source = (EXAMPLES / "gpt.py").read_text("utf-8")
    lines, cells = source.splitlines(), []
    for node in ast.parse(source).body:
        if ast.unparse(node).startswith(KEPT):
            first = min(own.lineno for own in [node, *getattr(node, "decorator_list", [])])
            cells.append("\n".join(lines[first - 1 : node.end_lineno]))
    cells.append(SETUP)
    whole = command([*cells, DATA.format(1), TRAINING.format(1)])
    notebook, start = Notebook(), time.perf_counter()
    notebook.run("%load_ext gradten")
    rows = {"%load_ext gradten": time.perf_counter() - start}
    for cell in cells:
        notebook.run(cell)
    rows["a training cell"] = early = notebook.training(1)
    classes = [cell for cell in cells if cell.startswith("class")]
    rows["the longest class"] = min(notebook.run(max(classes, key=len)) for _ in range(RUNS))
    for number in range(CELLS):
        notebook.run(FILLER.format(number))
    rows[f"a training cell, after {CELLS} cells"] = late = notebook.training(1 + RUNS)
    notebook.run("%unload_ext gradten")
    print(f"{'gradten check':<36}{whole * 1000:7.0f} ms")
    for label, seconds in rows.items():
        verdict = "ok" if seconds <= TARGET * whole else "MISSED"
        print(f"{label:<36}{seconds * 1000:7.0f} ms  {seconds / whole:5.3f} <= {TARGET}  {verdict}")
    verdict = "ok" if late <= GROWTH * early else "MISSED"
    print(
        f"{'the later training cell to the first':<46}  {late / early:5.3f} <= {GROWTH}  {verdict}"
    )
    return int(max(rows.values()) > TARGET * whole or late > GROWTH * early)


def main() -> int:
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode, so let the first run write it.
        os.environ.update(IPYTHONDIR=folder, PYTHONDONTWRITEBYTECODE="")
        os.chdir(folder)
        try:
            return measure()
        finally:
            os.chdir(home)


if __name__ == "__main__":
    sys.exit(main())
