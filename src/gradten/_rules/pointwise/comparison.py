"""Rules for the operations in `_ops/pointwise/comparison.py`."""

from gradten._rules.common.operands import combine, require_ordered
from gradten._rules.common.pointwise import (
    as_bools,
    broadcast_operands,
    broadcast_result,
    known_tensors,
    predicate,
    register_binary,
    same_dtype,
)
from gradten._rules.common.table import register, rule
from gradten._rules.common.values import as_flag, check_number
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError


def _comparison(input: object, other: object) -> Spec:
    same_dtype(input, other)
    return broadcast_result(known_tensors(input, other), dtypes.BOOLS)


def _ordering(input: object, other: object) -> Spec:
    require_ordered(input, other)
    return _comparison(input, other)


eq = register_binary("eq", _comparison)
ne = register_binary("ne", _comparison)
lt = register_binary("lt", _ordering)
le = register_binary("le", _ordering)
gt = register_binary("gt", _ordering)
ge = register_binary("ge", _ordering)

isnan = register("isnan", predicate)
isinf = register("isinf", predicate)
isfinite = register("isfinite", predicate)


@rule
def isclose(
    input: Spec, other: Spec, rtol: object = 1e-5, atol: object = 1e-8, equal_nan: object = False
) -> Spec:
    for name, value in (("rtol", rtol), ("atol", atol)):
        check_number(name, value)
        if isinstance(value, int | float) and not value >= 0:
            raise ArgumentError(f"{name} cannot be negative, got {value}")
    as_flag("equal_nan", equal_nan)
    return as_bools(broadcast_operands(input, other))


@rule
def allclose(
    input: Spec, other: Spec, rtol: object = 1e-5, atol: object = 1e-8, equal_nan: object = False
) -> None:
    isclose.function(input, other, rtol, atol, equal_nan)


@rule
def equal(input: Spec, other: Spec) -> None:
    """Different sizes are no error, since they make the answer False. Names are ignored."""
    combine(input, other)
