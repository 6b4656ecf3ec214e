"""Operations of a project's own, and its modules of rules."""

from typing_tests import harness
from typing_tests.projects import assert_as_commented, create, messages, mypy, python, write

RULES = """\
from gradten import rules

@rules.rule_for("ops.tile")
def tile(x, times=2):
    rules.require_dtype(x, rules.FLOATS, "x")
    last = rules.axis_at(x.shape, rules.position(x.shape, -1))
    size = rules.multiply(rules.as_size(times), last.size)
    return x.shaped((*x.shape[:-1], rules.Axis("tiled", size)))

@rules.rule_for("ops.broken")
def broken(x):
    raise RuntimeError("a fault in the rule")
"""
OPS = """\
import gradten as gt
import my_rules
from gradten import Float, Tensor, formula

@gt.custom_op(backward=lambda gradient, result, x, times: None, rule=my_rules.tile)
def tile(x: Tensor, times: int = 2) -> Tensor:
    return gt.cat([x] * times, -1)

@gt.custom_op(backward=lambda gradient, result, x: None, rule=my_rules.broken)
def broken(x: Tensor) -> Tensor:
    return x

@gt.custom_op(backward=lambda gradient, result, x: None)
def totals(x: Float[Tensor, "rows columns"]) -> Float[Tensor, "rows"]:
    return x.sum("columns")

@gt.pointwise
def gated(x, gate):  # type: ignore[no-untyped-def]
    return x * formula.tanh(gate)
"""
MAIN = """\
import gradten as gt
from ops import broken, gated, tile, totals

x = gt.zeros(batch=2, feature=3)
broken(x)  # tensor-internal: the checker failed, and this code is unchecked: RuntimeError: a...
reveal_type(tile(x))  # is: float32[batch=2, tiled=6]
reveal_type(tile(x, times=x.size(1)))  # is: float32[batch=2, tiled=9]
tile(gt.arange(3))  # tensor-dtype: tile: x must have a float dtype, got int64
reveal_type(totals(x))  # is: Float[batch=2]
totals(x[0])  # tensor-shape: totals: x does not fit: expected 2 dims, got 1
reveal_type(gated(x, x[0]))  # is: float32[batch=2, feature=3]
gated(x, gt.zeros(4))  # tensor-shape: gated: ...
"""
SETTINGS = '[tool.gradten]\nrules = ["my_rules"]\n'


def _assert_reports(printed, source):
    assert_as_commented("\n".join(line for line in printed if line.startswith("main.py")), source)


def test_rules_by_option_and_by_the_projects_settings(tmp_path):
    """The first line of `MAIN` shows that a fault in a rule stops nothing."""
    write(tmp_path, my_rules=RULES, ops=OPS, main=MAIN)
    _assert_reports(messages(harness.gradten("check", "--rules=my_rules", ".", cwd=tmp_path)), MAIN)
    (tmp_path / "pyproject.toml").write_text(SETTINGS)
    _assert_reports(messages(harness.gradten("check", ".", cwd=tmp_path)), MAIN)


def test_the_plugin_has_the_same_rules_and_notices_an_edit_of_them(tmp_path):
    """Nothing imports the module of rules here, so mypy itself sees no change."""
    unlinked = OPS.replace("import my_rules", "from typing import Any; my_rules: Any = None")
    create(tmp_path, my_rules=RULES, ops=unlinked, main=MAIN)
    (tmp_path / "pyproject.toml").write_text(SETTINGS)
    _assert_reports(mypy(tmp_path, "main.py"), MAIN)
    write(tmp_path, my_rules=RULES.replace('"tiled"', '"wider"'))
    _assert_reports(mypy(tmp_path, "main.py"), MAIN.replace("tiled", "wider"))


def test_rules_that_cannot_be_imported(tmp_path):
    create(tmp_path, main="")
    (tmp_path / "pyproject.toml").write_text(SETTINGS)
    for command in (["gradten", "check"], ["mypy"]):
        run = python(tmp_path, "-m", *command, "main.py")
        assert run.returncode == 2
        assert "the rules in 'my_rules' cannot be imported: ModuleNotFoundError" in run.stderr
        assert "Traceback" not in run.stderr
