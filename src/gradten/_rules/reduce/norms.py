"""Rules for `norm` and `normalize`."""

import sys

from gradten._rules.common.fitting import check_positive
from gradten._rules.common.operands import as_real
from gradten._rules.common.selection import require_dim, shape_along
from gradten._rules.common.table import rule
from gradten._rules.common.values import check_number
from gradten._rules.reduce.min_max import extreme
from gradten._rules.reduce.sum_mean import mean
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError


def _check_order(p: object) -> None:
    """The `p` of a norm."""
    if isinstance(p, str) and p != "fro":
        raise ArgumentError(
            f"p must be a number or 'fro', got {p!r}", remedy=f"to select a dim, write dim={p!r}"
        )
    if p != "fro":
        check_number("p", p)
    if isinstance(p, float) and p != p:
        raise ArgumentError("p must be a number, got nan")


@rule
def norm(input: Spec, dim: object = None, keepdim: object = False, p: object = 2) -> Spec:
    if p == "nuc":
        from gradten._rules.linalg import norms  # That module imports this one.

        return norms.norm(input, p, dim, keepdim)
    _check_order(p)
    if isinstance(p, int | float) and not 0 <= p <= sys.float_info.max:
        # These have no neutral element.
        extreme(as_real(input), dim, keepdim)
    return as_real(mean.function(input, dim, keepdim))


@rule
def normalize(input: Spec, dim: object, p: object = 2.0, eps: object = 1e-12) -> Spec:
    require_dim(dim)
    check_positive("eps", eps, or_zero=True)
    _check_order(p)
    norm.function(input, dim, True, p)
    return input if isinstance(dim, tuple) else input.shaped(shape_along(input.shape, dim))
