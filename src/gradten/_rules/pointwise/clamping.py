"""Rules for `nan_to_num`, `maximum`, `minimum`, `clamp`, `clip`, `clamp_min` and `clamp_max`."""

from gradten._rules.common.operands import require_ordered
from gradten._rules.common.pointwise import broadcast_operands
from gradten._rules.common.table import register, rule
from gradten._rules.common.values import check_number
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError


@rule
def nan_to_num(
    input: Spec, nan: object = 0.0, posinf: object = None, neginf: object = None
) -> Spec:
    for name, value in (("nan", nan), ("posinf", posinf), ("neginf", neginf)):
        if value is not None:
            check_number(name, value)
    return broadcast_operands(input)


def _of_any(input: object, other: object) -> Spec:
    require_ordered(input, other)
    return broadcast_operands(input, other)


maximum = register("maximum", _of_any)
minimum = register("minimum", _of_any)


def _clamp(input: Spec, min: object = None, max: object = None) -> Spec:
    limits = [limit for limit in (min, max) if limit is not None]
    if not limits:
        raise ArgumentError("there is no limit", remedy="give min, max or both")
    return broadcast_operands(input, *limits, allowed=dtypes.NUMBERS)


clamp = register("clamp", _clamp)
clip = register("clip", _clamp)


@rule
def clamp_min(input: Spec, min: object) -> Spec:
    return broadcast_operands(input, min, allowed=dtypes.NUMBERS)


@rule
def clamp_max(input: Spec, max: object) -> Spec:
    return broadcast_operands(input, max, allowed=dtypes.NUMBERS)
