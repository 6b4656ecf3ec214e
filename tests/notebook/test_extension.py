"""The extension's messages, modes and failures, in a real kernel."""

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
MODEL = """\
from gradten import Float, Size, Tensor, nn

class Net(nn.Module):
    def __init__(self, width: Size) -> None:
        self.layer = nn.Linear({0}, 1)

    def forward(self, x: Float[Tensor, "{0}"]) -> Float[Tensor, "1"]:
        return self.layer(x)
"""


def test_a_refused_cell_runs_nothing_and_has_the_words_of_the_run_time(kernel):
    outcome = kernel.run(f"trained = True\nprint('an hour')\n{WRONG}")
    assert (outcome.error, outcome.stdout) == ("CellRefused", "")
    assert kernel.passes("print('trained' in dir())") == "False\n"
    raised = kernel.passes("%gradten off", f"try: {WRONG}\nexcept Exception as e: print(e)")
    first, _, notes = raised.strip().partition("\n")
    assert f", line 3: {WRONG}\n{first}  [tensor-shape]\n{notes}" in outcome.message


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
    kernel.passes("%gradten on")
    waived = kernel.run("f(gt.zeros(3))")
    assert waived.error is None
    assert "f: result does not fit" in waived.stderr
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
    kernel.refuses(f"import broken\n{WRONG}")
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
    assert message.count("[tensor-") == 1, message


def test_an_edited_function_is_unchecked_until_it_is_reloaded(kernel, folder):
    text = "import gradten as gt\nWIDTH = 3\ndef project(x):\n    return x @ gt.zeros({})\n"
    (folder / "edited.py").write_text(text.format("WIDTH"))
    assert "edited.py:4" in kernel.refuses("import edited\nedited.project(gt.zeros(4))")
    kernel.passes("import edited, importlib")
    (folder / "edited.py").write_text(text.format("WIDTH + 1"))
    kernel.passes("import edited\nedited.project(gt.zeros(3))")
    kernel.passes("importlib.reload(edited)\nedited.project(gt.zeros(4))", "edited.WIDTH = 5")
    message = kernel.refuses("from edited import project\nproject(gt.zeros(4))")
    assert "edited.py:4, in project: return x @ gt.zeros(WIDTH + 1)" in message
    assert "inner dims differ: 4 and 6" in message


@pytest.mark.parametrize("part", ["_frontends.notebook.checking.analyse", "_checker.calls.call"])
def test_a_failure_is_said_and_the_cell_runs(kernel, part):
    kernel.passes(f"from unittest import mock\nfault = mock.patch('gradten.{part}', None)")
    kernel.passes("%gradten off\nfault.start()", "%gradten on")
    outcome = kernel.run("print(gt.zeros(2).shape)")
    kernel.passes("%gradten off\nfault.stop()", "%gradten on")
    assert (outcome.error, outcome.stdout) == (None, "(2,)\n")
    assert "the checker failed" in outcome.stderr
    kernel.refuses(WRONG)


def test_checking_keeps_no_object_alive_and_does_not_grow(kernel):
    kernel.passes(
        MODEL.format("width"), "import gc, weakref\nnet = Net(3)\nseen = weakref.ref(net)"
    )
    counts = []
    for _ in range(3):
        kernel.passes(*["net(gt.zeros(3)).sum().backward()"] * 20)
        counts.append(int(kernel.passes("gc.collect(); print(len(gc.get_objects()))")))
    # One check makes thousands of objects, and IPython keeps a few for each cell.
    assert counts[2] - counts[1] < 20 * 30
    assert kernel.passes("del net", "gc.collect(); print(seen())") == "None\n"


RULES = """\
import os
from gradten import rules

@rules.rule_for("my_ops.twice")
def twice(x):
    while os.path.exists("wait"):
        open("waiting", "w").close()
    return x.shaped([rules.Axis(None, rules.multiply(2, rules.axis_at(x.shape, 0).size))])
"""
OPERATIONS = """\
import gradten as gt
import my_rules

@gt.custom_op(backward=lambda gradient, result, x: None, rule=my_rules.twice)
def twice(x: gt.Float[gt.Tensor, "n"]) -> gt.Tensor:
    return gt.cat([x, x], 0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_rules_of_your_own_apply_and_an_interrupt_ends_the_check(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.gradten]\nrules = ["my_rules"]\n')
    (tmp_path / "my_rules.py").write_text(RULES)
    (tmp_path / "my_ops.py").write_text(OPERATIONS)
    wrong = "from my_ops import twice\ntwice(gt.zeros({})) @ gt.zeros(3)"

    def interrupt():
        deadline = time.monotonic() + 120
        while not (tmp_path / "waiting").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        # The manager's own method would leave an event loop open in this thread.
        os.kill(kernel.manager.provisioner.pid, signal.SIGINT)

    with started(tmp_path) as kernel:
        kernel.passes("%load_ext gradten", IMPORTS)
        assert "inner dims differ: 4 and 3" in kernel.refuses(wrong.format(2))
        kernel.passes("import my_ops")
        assert "inner dims differ: 6 and 3" in kernel.refuses(wrong.format(3))
        (tmp_path / "wait").touch()
        threading.Thread(target=interrupt).start()
        assert "The check was interrupted" in kernel.refuses(wrong.format(4))
        (tmp_path / "wait").unlink()
        assert "inner dims differ: 8 and 3" in kernel.refuses(wrong.format(4))
        assert (
            kernel.passes("import gc, sys; print(gc.isenabled(), 'mypy' in sys.modules)")
            == "True False\n"
        )


def test_a_class_of_an_earlier_cell_must_be_given_sizes_that_divide(kernel):
    heads = """\
class Heads(nn.Module):
    def __init__(self, width: Size, heads: Size) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, x: Float[Tensor, "b width"]) -> None:
        gt.rearrange(x, "b (h c) -> b h c", h=self.heads)
"""
    kernel.passes(heads, "Heads(32, 4)")
    assert "width=32 is not divisible by heads=3" in kernel.refuses("Heads(32, 3)")
