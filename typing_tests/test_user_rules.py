"""Operations of a project's own, and its modules of rules."""

import pytest

from typing_tests import harness
from typing_tests.projects import SETTINGS, assert_as_commented, write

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
def gated(x, gate):
    return x * formula.tanh(gate)
"""
MAIN = """\
import gradten as gt
from ops import broken, gated, tile, totals

x = gt.zeros(batch=2, feature=3)
broken(x)  # tensor-internal: the gradten plugin failed, so this is unchecked: RuntimeError: a...
reveal_type(tile(x))  # is: float32[batch=2, tiled=6]
reveal_type(tile(x, times=x.size(1)))  # is: float32[batch=2, tiled=9]
tile(gt.arange(3))  # tensor-dtype: tile: x must have a float dtype, got int64
reveal_type(totals(x))  # is: Float[batch=2]
totals(x[0])  # tensor-shape: totals: x does not fit: expected 2 dims, got 1
reveal_type(gated(x, x[0]))  # is: float32[batch=2, feature=3]
gated(x, gt.zeros(4))  # tensor-shape: gated: ...
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    write(folder, ini=SETTINGS.format(plugins="gradten.mypy"), my_rules=RULES, ops=OPS, main=MAIN)
    return folder


def _check(project, *flags):
    arguments = ("check", "--config-file=mypy.ini", *flags, "main.py")
    return harness.gradten(*arguments, cwd=project, MYPY_CACHE_DIR="cache")


def _assert_reports(run, source):
    assert (run.returncode, run.stderr) == (1, "")
    assert_as_commented(run.stdout, source)


def test_rules_by_option_then_by_the_projects_settings_then_edited(project):
    """The steps share a cache. The first line of `MAIN` shows that a fault stops nothing."""
    _assert_reports(_check(project, "--rules=my_rules"), MAIN)
    (project / "pyproject.toml").write_text('[tool.gradten]\nrules = ["my_rules"]\n')
    _assert_reports(_check(project), MAIN)
    # mypy sees no change in the types of any module.
    write(project, my_rules=RULES.replace('"tiled"', '"wider"'))
    _assert_reports(_check(project), MAIN.replace("tiled", "wider"))


def test_rules_that_cannot_be_imported(project):
    run = _check(project, "--rules=absent")
    assert run.returncode == 2
    assert "the rules in 'absent' cannot be imported: ModuleNotFoundError" in run.stderr
    assert "Traceback" not in run.stderr
