"""The extension's messages, modes and process, in a real kernel."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.notebook.conftest import IMPORTS
from tests.notebook.kernels import started

WRONG = "gt.zeros(row=2, column=3) @ gt.zeros(4)"
PROCESS = "get_ipython().ast_transformers[-1].start()._process"
MODEL = """\
from gradten import Float, Size, Tensor, nn

class Net(nn.Module):
    def __init__(self, width: Size) -> None:
        self.layer = nn.Linear({0}, 1)

    def forward(self, x: Float[Tensor, "{0}"]) -> Float[Tensor, "1"]:
        return self.layer(x)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sends signals")


def checker_of(kernel):
    return int(kernel.passes(f"print({PROCESS}.pid)"))


def has_ended(pid):
    for _ in range(300):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z"):
                return True
        except OSError:
            return True
        time.sleep(0.1)
    return False


def test_a_refused_cell_runs_nothing_and_has_the_words_of_the_run_time(kernel):
    outcome = kernel.run(f"trained = True\nprint('an hour')\n{WRONG}")
    assert (outcome.error, outcome.stdout) == ("CellRefused", "")
    assert kernel.passes("print('trained' in dir())") == "False\n"
    raised = kernel.passes("%gradten off", f"try: {WRONG}\nexcept Exception as e: print(e)")
    first, _, notes = raised.strip().partition("\n")
    assert outcome.message.endswith(f", line 3: {WRONG}\n{first}  [tensor-shape]\n{notes}")


def test_each_mistake_is_shown_with_the_number_of_its_cell(kernel):
    number = int(kernel.passes("print(len(In))"))
    message = kernel.refuses(f"{WRONG}\ngt.zeros(2).sum('row')")
    assert f"Cell In[{number}], line 1: " in message
    assert f"Cell In[{number}], line 2: " in message


def test_the_modes(kernel):
    warned = kernel.run(f"%gradten warn\nprint('ran')\n{WRONG}")
    assert (warned.error, warned.stdout) == ("ShapeError", "ran\n")
    assert f"line 3: {WRONG}\nmatmul: inner dims differ" in warned.stderr
    assert "'warn'" in kernel.passes("%gradten")
    assert "takes on, warn or off, got 'of'" in kernel.run("%gradten of").stderr
    kernel.passes("%gradten off", "def f(x: Float[Tensor, '3']) -> Float[Tensor, '4']: return x")
    assert kernel.run(WRONG)[::3] == ("ShapeError", "")
    kernel.passes("%gradten on", "f(gt.zeros(3))")
    assert "f: x does not fit" in kernel.refuses("f(gt.zeros(2))")


@pytest.mark.parametrize(
    ("handler", "error"),
    [
        ("gt.ShapeError: pass", None),
        ("Exception: pass", None),
        ("Exception: raise", "CellRefused"),
        ("(KeyboardInterrupt, gt.DTypeError): pass", "CellRefused"),
    ],
)
def test_an_error_that_the_cell_catches_is_only_shown(kernel, handler, error):
    outcome = kernel.run(f"try:\n    {WRONG}\nexcept {handler}")
    assert outcome.error == error
    assert "inner dims differ" in outcome.stderr + outcome.message


def test_what_was_defined_before_loading_is_known(kernel):
    kernel.passes("%unload_ext gradten", MODEL.format("width").replace("Net", "Early"))
    assert kernel.run(WRONG).error == "ShapeError"
    kernel.passes("early = Early(3)", "%load_ext gradten")
    assert "Early.forward: x does not fit" in kernel.refuses("early(gt.zeros(4))")


def test_a_module_beside_the_notebook_is_followed_as_it_was_imported(kernel, folder):
    (folder / "beside.py").write_text(MODEL.format("width"))
    kernel.passes("import beside\nfrom beside import Net", "net = Net(3)")
    assert "Net.forward: x does not fit" in kernel.refuses("net(gt.zeros(4))")
    (folder / "beside.py").write_text(MODEL.format("2*width"))
    kernel.passes("net(gt.zeros(3)), Net(3)(gt.zeros(3))")
    kernel.passes("import importlib; importlib.reload(beside)", "net(gt.zeros(3))")
    assert "Net.forward: x does not fit" in kernel.refuses("beside.Net(3)(gt.zeros(3))")
    (folder / "broken.py").write_text("def (")
    outcome = kernel.run(f"import broken\n{WRONG}")
    assert outcome.error == "CellRefused"
    assert "broken is unchecked: broken.py:1" in outcome.stderr
    (folder / "broken.py").unlink()


def test_each_layer_takes_what_it_takes_at_run_time(kernel):
    from tests.nn.layers import ROWS

    root = str(Path(__file__).parents[2])
    table = f"import sys; sys.path.append({root!r}); from tests.nn.layers import ROWS"
    kernel.passes(f"exec({table!r}); sys.path.pop()")
    kernel.passes("layers, inputs = [r.layer() for r in ROWS], [r.inputs() for r in ROWS]")
    calls = [
        f"layers[{n}]({', '.join(f'{name}=inputs[{n}][{name!r}]' for name in row.arguments)})"
        for n, row in enumerate(ROWS)
    ]
    # A cell that is refused for its last line shows all else that the checker objects to.
    message = kernel.refuses("\n".join([*calls, WRONG]))
    assert message.count("Cell In[") == 1, message


@on_linux
def test_a_failure_is_said_and_the_cell_runs(kernel):
    pid = checker_of(kernel)
    os.kill(pid, signal.SIGSTOP)
    threading.Timer(1, os.kill, [pid, signal.SIGKILL]).start()
    kernel.passes("import gradten._frontends.notebook.client")
    outcome = kernel.run("print(gt.zeros(2).shape)")
    assert outcome.stdout == "(2,)\n"
    assert "the checker failed, so this cell runs unchecked: its process ended" in outcome.stderr
    kernel.refuses(WRONG)


@on_linux
def test_an_interrupt_ends_the_wait_and_spares_the_checker(kernel):
    pid = checker_of(kernel)
    os.kill(pid, signal.SIGSTOP)
    group = kernel.manager.provisioner.pgid
    threading.Timer(1.5, os.killpg, [group, signal.SIGINT]).start()
    assert "interrupted" in kernel.refuses(WRONG)
    os.kill(pid, signal.SIGCONT)
    kernel.passes("gt.zeros(2)")
    assert checker_of(kernel) == pid


@on_linux
@pytest.mark.parametrize("killed", [False, True])
def test_loading_does_not_wait_and_nothing_outlives_the_kernel(tmp_path, killed):
    (tmp_path / "pyproject.toml").write_text('[tool.gradten]\nrules = ["endless"]\n')
    (tmp_path / "endless.py").write_text("import time\ntime.sleep(600)\n")
    with started(tmp_path, tmp_path / "cache") as kernel:
        kernel.passes("%load_ext gradten", IMPORTS)
        pid = checker_of(kernel)
        if killed:
            os.kill(kernel.manager.provisioner.pid, signal.SIGKILL)
        else:
            kernel.client.shutdown()
        assert has_ended(pid)
