"""What is too large to reason about becomes unchecked, `--strict` says so, and nothing hangs."""

import os
import subprocess
import sys

import pytest

from typing_tests import harness
from typing_tests.projects import write

HEADER = """\
# mypy: enable-error-code=tensor-unchecked
from dataclasses import dataclass

import gradten as gt
from gradten import Config, Float, Size, Tensor, nn
"""


def _body(*lines):
    head = 'def f(x: Float[Tensor, "n"], m: Size, flag: bool) -> None:'
    return "\n    ".join([head, *lines])


def _chain(step, count, start="x.size(0)", end="gt.zeros({})"):
    steps = (f"s{i + 1} = {step.format(f's{i}')}" for i in range(count))
    return _body(f"s0 = {start}", *steps, f"reveal_type({end.format(f's{count}')})")


def _signature(shape):
    return f'def f(x: Float[Tensor, "n {shape}"]) -> None:\n    reveal_type(x + 1)'


def _nested(depth):
    lines = [f"{'    ' * i}for _ in range(m):\n    {'    ' * i}    x = x + x" for i in range(depth)]
    return _body(*lines, "reveal_type(x)")


def _tower(count):
    """Each class holds two of the one before."""
    return "\n".join(
        [
            "class M0(nn.Module):\n    def __init__(self, n: Size) -> None:",
            "        self.a = nn.Linear(n, n)",
            *(
                f"class M{i + 1}(nn.Module):\n    def __init__(self, n: Size) -> None:\n"
                f"        self.a, self.b = M{i}(n), M{i}(n)"
                for i in range(count)
            ),
            f"reveal_type(M{count}(3){'.a' * (count + 1)}.weight)",
        ]
    )


RECURSIVE = """
class Tree(nn.Module):
    def __init__(self, width: Size, depth: int) -> None:
        self.child = Tree(2 * width, depth - 1) if depth else None
        self.layer = nn.Linear(width, width)

    def forward(self, x: Float[Tensor, "width"]) -> Float[Tensor, "width"]:
        if self.child is not None:
            return self.child(gt.cat([x, x], 0)).chunk(2, 0)[0]
        return self.layer(x)

reveal_type(Tree(3, 2)(gt.zeros(3)))
"""
CIRCULAR = """
@dataclass
class Settings(Config):
    width: Size
    inner: "Settings | None" = None

    @property
    def first(self) -> int:
        return self.second + self.second

    @property
    def second(self) -> int:
        return self.first * self.width

reveal_type(gt.zeros(Settings(2, Settings(3)).first))
"""
LAYERS = ", ".join(f"nn.Linear({i + 1}, {i + 2})" for i in range(200))

# A program, and the type that it reveals. With a "?", `--strict` must point that out.
PROGRAMS = {
    "long_size": (_signature("+".join(["n"] * 5000)), "Float[n, ?]"),
    "deep_size": (_signature("(" * 3000 + "n" + ")" * 3000), "Float[n, ?]"),
    "expanding_size": (_signature("*".join(["(n+1)"] * 30)), "Float[n, ?]"),
    "many_dims": (_signature(" ".join(["1"] * 2000)), f"Float[n{', 1' * 2000}]"),
    "long_chain": (_chain("{} + 1", 2000), "float32[?]"),
    "short_chain": (_chain("{} + 1", 15), "float32[n+15]"),
    "doubling": (_chain("{0} + {0}", 18), f"float32[{2**18}*n]"),
    "squaring": (_chain("{0} * {0} + m", 40), "float32[?]"),
    "dividing": (_chain("({0} + m) // ({0} + 1)", 40), "float32[?]"),
    "choosing": (_chain("{0} + 1 if flag else {0} * 2", 40), "float32[?]"),
    "power": (_body("reveal_type(gt.zeros(9**9**9))"), "float32[?]"),
    "shift": (_body("reveal_type(gt.zeros(1 << 10**12))"), "float32[?]"),
    "outer_products": (_chain("{0}.outer({0}).flatten()", 40, "x", "{}"), "Float[?]"),
    "operators": (_body(f"reveal_type({' + '.join(['x * 2'] * 100)})"), "Float[n]"),
    "reflected": (_body(f"reveal_type({'1 - (' * 40}x{')' * 40})"), "Float[n]"),
    "methods": (_body(f"reveal_type(x{'.relu()' * 100})"), "Float[n]"),
    "calls": (_body(f"reveal_type({'gt.cat([gt.relu(' * 20}x{')], 0)' * 20})"), "Float[n]"),
    "overloads": (_body(f"reveal_type({'gt.max(x, ' * 20}x{')' * 20})"), "Float[n]"),
    "branches": (_body(*["if flag: x = x + 1"] * 200, "reveal_type(x)"), "Float[n]"),
    "loops": (_nested(8), "Float[n]"),
    "layers": (f"reveal_type(nn.Sequential({LAYERS})(gt.zeros(1)))", "float32[201] with gradient"),
    "tower": (_tower(30), "Float[3, 3] with gradient"),
    "recursive_class": (RECURSIVE, "Float[3]"),
    "circular_config": (CIRCULAR, "float32[?]"),
}


@pytest.fixture(scope="module")
def printed(tmp_path_factory, warm_cache):
    folder = tmp_path_factory.mktemp("limits")
    write(folder, **{name: HEADER + source for name, (source, _) in PROGRAMS.items()})
    run = subprocess.run(
        [sys.executable, "-m", "gradten", "check", "."],
        cwd=folder,
        env={**os.environ, "MYPY_CACHE_DIR": str(warm_cache)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 1, run.stdout + run.stderr
    return {path.stem: messages for path, messages in harness.parse(run.stdout, folder).items()}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_large_program(name, printed):
    expected = PROGRAMS[name][1]
    assert [message.text for message in printed[name] if message.kind == "is"] == [expected]
    errors = {message.kind for message in printed[name]} - {"is"}
    assert errors == ({"tensor-unchecked"} if "?" in expected else set())


def test_a_fault_in_choosing_a_hook_is_an_error_at_that_line(tmp_path):
    faulty = """\
import sys
from gradten._frontends.cli import main
from gradten.mypy import _plugin

takes = _plugin._takes_tensors
_plugin._takes_tensors = lambda node: 1 / 0 if node and node.name == "odd" else takes(node)
sys.exit(main(["check", "model.py"]))
"""
    write(tmp_path, faulty=faulty, model="import gradten\ndef odd() -> None: ...\nodd()\n")
    run = subprocess.run(
        [sys.executable, "faulty.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "model.py:3: error: the gradten plugin failed" in run.stdout
    assert (run.returncode, run.stderr) == (1, "")
