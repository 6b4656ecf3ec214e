"""The rule for `qr`."""

from dataclasses import replace

from gradten._rules.common.table import rule_in
from gradten._rules.common.values import as_choice
from gradten._rules.linalg.matrices import matrices, solvable, unnamed
from gradten._spec.spec import ANY_SHAPE, Axis, Spec


@rule_in("linalg")
def qr(A: Spec, mode: object = "reduced") -> tuple[Spec, Spec]:
    result, a = solvable(A), matrices(A)
    chosen = as_choice("mode", mode, ("reduced", "complete", "r"))
    inner = unnamed(a.rows) if chosen == "complete" else a.inner if chosen else Axis(None, None)
    q = result.shaped((*a.batch, a.rows, inner))
    if chosen == "r":
        q = replace(result, gradient=False, shape=(Axis(None, 0),))
    elif chosen is None:
        q = replace(result, gradient=None, shape=ANY_SHAPE)
    return q, result.shaped((*a.batch, inner, a.columns))
