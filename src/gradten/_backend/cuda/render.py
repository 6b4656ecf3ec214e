"""Formulas as C++. Inputs are renamed by position, so no text of a formula reaches the source."""

from __future__ import annotations

import math

from gradten._formulas.expr import Call, Constant, Expr, Input, is_truth, walk
from gradten._formulas.formula import Formula

# Functions that CUDA has for float and double under NumPy's name.
_LIBRARY = (
    *("sqrt", "floor", "ceil", "rint", "trunc", "exp", "exp2", "expm1", "log", "log2", "log10"),
    *("log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc", "erfinv"),
)
_INVERTED = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
# Functions of core.cuh and pointwise.cuh.
_UNARY = ("negative", "absolute")
_BINARY = ("add", "subtract", "multiply", "power", "maximum", "minimum", "floor_divide")

PRIMITIVES = {
    **{name: name + "(real({}))" for name in _LIBRARY},
    **{name: name + "({})" for name in _UNARY},
    **{name: name + "({}, {})" for name in _BINARY},
    **{f"arc{name}": f"a{name}(real({{}}))" for name in _INVERTED},
    "arctan2": "atan2(real({}), real({}))",
    "gammaln": "lgamma(real({}))",
    "digamma": "digamma(real({}))",
    "remainder": "floored_remainder({}, {})",
    "fmod": "truncated_remainder({}, {})",
    "bitwise_and": "T(i64({}) & i64({}))",
    "bitwise_or": "T(i64({}) | i64({}))",
    "bitwise_xor": "T(i64({}) ^ i64({}))",
    "divide": "real({}) / real({})",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "logical_and": "{} && {}",
    "logical_or": "{} || {}",
    "logical_not": "!{}",
    "where": "{} ? {} : {}",
}
"""Each primitive's expression. The arguments are variables or calls, which need no brackets."""


def render(formula: Formula) -> list[str]:
    """The lines that define `formula`, a C++ lambda on values of the type `T`."""
    parameters = [f"x{position}" for position in range(len(formula.inputs))]
    values: dict[Expr, str] = dict(zip(map(Input, formula.inputs), parameters, strict=True))
    lines = [f"const auto formula = []({', '.join(f'T {name}' for name in parameters)}) {{"]
    for node in walk(formula.body):
        if isinstance(node, Constant):
            values[node] = _literal(node.value)
        elif isinstance(node, Call):
            value = PRIMITIVES[node.function].format(*(values[a] for a in node.arguments))
            values[node] = f"v{len(lines)}"
            lines.append(f"  const {'bool' if is_truth(node) else 'T'} {values[node]} = {value};")
    return [*lines, f"  return {values[formula.body]};", "};"]


def _literal(value: float) -> str:
    if isinstance(value, int) and abs(value) < 2**63:
        return f"convert<T>({int(value)}LL)"
    if math.isnan(value):
        return "not_a_number<T>()"
    if math.isinf(value):
        return "infinity<T>()" if value > 0 else "T(-infinity<T>())"
    return f"convert<T>({float(value).hex()})"
