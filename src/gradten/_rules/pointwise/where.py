"""The rule of `where`."""

from dataclasses import replace

from gradten._rules.common.operands import require_dense, require_dtype
from gradten._rules.common.pointwise import broadcast_result, known_tensors, same_dtype
from gradten._rules.common.table import Rule, comparing_sizes, rule
from gradten._rules.common.values import Repeated, check_fits, default_dtype
from gradten._spec import dtypes
from gradten._spec.kinds import Dense
from gradten._spec.spec import Axis, Spec
from gradten.errors import ArgumentError


@rule
def where(
    condition: Spec, input: object = None, other: object = None
) -> Spec | tuple[Spec, ...] | Repeated:
    if input is not None and other is not None:
        return _choice(condition, input, other)
    if input is not None or other is not None:
        raise ArgumentError("expected both input and other, or neither")
    require_dtype(condition, dtypes.BOOLS, "condition")
    require_dense(condition)
    found = Spec(False, Dense, condition.device, dtypes.only(dtypes.int64), (Axis(None, None),))
    return Repeated(found) if condition.rank is None else (found,) * max(condition.rank, 1)


def _choice(condition: Spec, input: object, other: object) -> Spec:
    require_dtype(condition, dtypes.BOOLS, "condition")
    if isinstance(input, Spec) or isinstance(other, Spec):
        dtype = same_dtype(input, other)
    else:
        dtype = default_dtype(input, other)
        check_fits(input, dtype)
        check_fits(other, dtype)
    condition = replace(condition, dtype=dtypes.BOOLS)
    return broadcast_result(known_tensors(condition, input, other), dtype)


choice = comparing_sizes(Rule("where", _choice))


@rule
def keep_where(input: Spec, condition: Spec, other: object) -> Spec:
    return choice(condition, input, other)
