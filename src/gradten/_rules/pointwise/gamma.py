"""Rules for the operations in `_ops/pointwise/gamma.py`."""

from gradten._rules.common.operands import float_function
from gradten._rules.common.pointwise import float_pair
from gradten._rules.common.shapes import as_int
from gradten._rules.common.table import register, rule, rule_in
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, GradientError

# The factorial of a higher order does not fit a float64.
_MAX_ORDER = 170

digamma = register("digamma", float_function)
gammainc = register("special.gammainc", float_pair)
gammaincc = register("special.gammaincc", float_pair)


@rule
def polygamma(input: Spec, n: object) -> Spec:
    as_int("n", n)
    if isinstance(n, int) and not 0 <= n <= _MAX_ORDER:
        raise ArgumentError(f"n must be from 0 to {_MAX_ORDER}, got {n}")
    return float_function(input)


@rule
def mvlgamma(input: Spec, p: object) -> Spec:
    as_int("p", p)
    if isinstance(p, int) and p < 1:
        raise ArgumentError(f"p must be at least 1, got {p}")
    return float_function(input)


@rule_in("special")
def zeta(input: object, other: object) -> Spec:
    if isinstance(input, Spec) and input.gradient:
        raise GradientError("the exponent can have no gradient", remedy="detach it")
    return float_pair(input, other)
