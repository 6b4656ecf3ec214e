"""Rules for `frac`, `floor`, `ceil`, `trunc` and `round`."""

from gradten._rules.common.operands import float_function
from gradten._rules.common.pointwise import number_function
from gradten._rules.common.shapes import as_int
from gradten._rules.common.table import register, rule
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError

frac = register("frac", float_function)
floor = register("floor", number_function)
ceil = register("ceil", number_function)
trunc = register("trunc", number_function)


@rule
def round_(input: Spec, decimals: object = 0) -> Spec:
    as_int("decimals", decimals)
    if not isinstance(decimals, int) or decimals == 0:
        return number_function(input)
    if abs(decimals) > 38:
        raise ArgumentError(f"decimals must be from -38 to 38, got {decimals}")
    return float_function(input)
