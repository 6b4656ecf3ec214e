"""Each row of the operation table: a replay on other values gives what the plain call gives."""

import warnings

import pytest

import gradten as gt
from tests.compile.counting import Counted
from tests.ops import running
from tests.ops.running import assert_same, rows, run


def _function(case):
    source = f"lambda {', '.join(case.operands)}: flat(({case.call}))"
    scope = {"gt": gt, "nan": running.NAN, "inf": running.INF, "flat": running.flat}
    return eval(source, scope)


@rows()
def test_a_replay_is_the_call(case, monkeypatch):
    gt.manual_seed(0)
    expected = run(case, "float64")
    function = Counted(_function(case))
    monkeypatch.setattr(running, "evaluate", lambda _, operands: function(**operands))
    others = {name: x.array(99) for name, x in case.operands.items()}
    with warnings.catch_warnings(record=True, action="always") as caught:
        run(case, "float64", arrays=others)
        gt.manual_seed(0)
        monkeypatch.setattr(case, "random", False)
        assert_same(case, run(case, "float64"), expected, "float64")
    # A new trainable tensor is state, which a replay does not make.
    if "requires_grad=True" in case.call or "parameter(" in case.call:
        return
    if function.runs > 1:
        # The same calls have no result in a dry run.
        assert len(caught) == 1
        with pytest.raises(gt.DryRunError), gt.dry_run():
            _function(case)(**running.tensors(case, "float64"))
