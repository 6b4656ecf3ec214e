"""What is too large to reason about becomes unchecked, `--strict` says so, and nothing hangs."""

import pytest

from gradten._checker import budgets, matching
from typing_tests import harness

HEADER = """\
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
    "long_chain": (_chain("{} + 1", 2000), "float32[n+2000]"),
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
    "loops": (_nested(4), "Float[n]"),
    "deep_loops": (_nested(12), "Any"),
    "layers": (f"reveal_type(nn.Sequential({LAYERS})(gt.zeros(1)))", "float32[201] with gradient"),
    "recursive_class": (RECURSIVE, "float32[3] with gradient"),
    "endless_recursion": (
        "def f(x):\n    return f(x[None])\nreveal_type(f(gt.ones(1)).sum())",
        "Any",
    ),
    "circular_list": (
        "a = [gt.ones(2)]\na += [a, {'a': a}]\nb = a\nreveal_type(b[2]['a'][1][0])",
        "float32[2]",
    ),
    "huge_loop": (
        "x = gt.ones(2)\nfor i in range(10**15):\n    x = x * i\nreveal_type(x)",
        "float32[2]",
    ),
    "huge_list": ("reveal_type(gt.tensor([[0.5] * 10**6] * 10**6))", f"float32[{10**6}, {10**6}]"),
    "huge_literal": (f"reveal_type(gt.tensor({list(range(20_000))}))", "int64[20000]"),
    "huge_text": ("reveal_type(gt.zeros(len('ab' * 10**12)))", "float32[?]"),
    "circular_config": (CIRCULAR, "float32[?]"),
}


def _findings(folder, source):
    (folder / "model.py").write_text(HEADER + source)
    return harness.findings(folder / "model.py", strict=True)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_large_program(name, tmp_path):
    source, expected = PROGRAMS[name]
    found = _findings(tmp_path, source)
    assert [message.text for message in found if message.kind == "is"] == [expected]
    errors = {message.kind for message in found} - {"is"}
    is_lost = "?" in expected or "..." in expected or expected == "Any"
    assert errors == ({"tensor-unchecked"} if is_lost else set())


def test_a_model_of_a_billion_layers_is_followed_as_far_as_the_budget_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "STATEMENT_STEPS", 5000)
    monkeypatch.setattr(budgets, "PROOF_STEPS", 500)
    found = _findings(tmp_path, _tower(30))
    assert [own.text for own in found if own.kind == "is"] == ["float32[3, 3] with gradient"]
    assert {own.kind for own in found} == {"is", "tensor-unchecked"}


def test_a_spent_budget_is_named_and_later_statements_are_checked(tmp_path):
    calls = "".join(
        f"def f{i + 1}(n):\n    return f{i}(2 * n) + f{i}(2 * n + 1)\n" for i in range(40)
    )
    source = f"def f0(n):\n    return n\n{calls}gt.zeros(f40(1)).sum(0)\ngt.ones(2) + gt.ones(3)\n"
    lost, refused = _findings(tmp_path, source)
    assert (lost.kind, refused.kind) == ("tensor-unchecked", "tensor-shape")
    assert "budget" in lost.text


def test_a_fault_of_the_checker_is_an_error_and_the_rest_is_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(matching, "run_match", lambda run, node: 1 / 0)
    source = "match 1:\n    case _: pass\ngt.ones(2) + gt.ones(3)\n"
    fault, refused = _findings(tmp_path, source)
    assert (fault.line, fault.kind, refused.kind) == (5, "tensor-internal", "tensor-shape")
    assert "ZeroDivisionError" in fault.text


def test_no_code_of_the_program_runs(tmp_path):
    trace = tmp_path / "trace"
    (tmp_path / "helper.py").write_text(f"open({str(trace)!r}, 'w')\nWIDTH = 3\n")
    source = (
        f"import helper\neval(\"open({str(trace)!r}, 'w')\")\nreveal_type(gt.ones(helper.WIDTH))"
    )
    assert [message.text for message in _findings(tmp_path, source)] == ["float32[3]"]
    assert not trace.exists()
