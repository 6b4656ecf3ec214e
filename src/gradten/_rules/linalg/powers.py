"""Rules for `matrix_power`, `matrix_exp` and `vander`."""

from dataclasses import replace

from gradten._rules.common.fitting import around
from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.shapes import as_count, as_int
from gradten._rules.common.table import rule_in
from gradten._rules.linalg.matrices import solvable, square
from gradten._rules.linalg.products import matmul
from gradten._rules.reduce.cumulative import cumprod
from gradten._spec import dtypes
from gradten._spec.spec import Axis, Spec

rule = rule_in("linalg")


@rule
def matrix_power(A: Spec, n: object) -> Spec:
    power, result = as_int("n", n), combine(A).shaped(square(A).shape)
    if isinstance(power, int) and power < 0:
        solvable(A)
    vector = result.shaped((Axis(None, 1),))
    return replace(result, dtype=matmul.function(vector, vector).dtype)


@rule
def matrix_exp(A: Spec) -> Spec:
    require_dtype(A, dtypes.INEXACT, "A")
    return combine(A).shaped(square(A).shape)


@rule
def vander(x: Spec, N: object = None) -> Spec:
    _, batch, (points,) = around(x.shape, 0, 1, "x")
    powers = Axis(None, points.size if N is None else as_count("N", N, 1))
    return cumprod.function(x.shaped((*batch, points, powers)), -1)
