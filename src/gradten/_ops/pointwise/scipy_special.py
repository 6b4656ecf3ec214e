"""Primitives whose kernel is a function of `scipy.special`, or of CuPy's copy of that module."""

from __future__ import annotations

from collections.abc import Callable

from gradten._core.arguments import number
from gradten._core.batching import elementwise
from gradten._core.checks import check_mixed
from gradten._core.dispatch import RESULT, Derivative, Op, Plan, apply
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import conform, drop_names
from gradten._ops.create.constants import full
from gradten._ops.pointwise.lowering import like_first
from gradten._ops.reduce.primitives import sum_to
from gradten._rules.common.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec

Slope = Callable[..., Tensor]
"""The slope in one operand, as a function of the result and of all operands."""


def special_function(name: str, *slopes: Slope | None) -> Callable[..., Tensor]:
    """SciPy's function of this name, on float64 tensors without names, which broadcast."""

    def lower(result: Meta, *operands: Meta) -> Plan:
        def derivative(slope: Slope, shape: tuple[int, ...]) -> Derivative:
            needs = (RESULT, *range(len(operands)))
            return Derivative(lambda g, *saved: sum_to(g * slope(*saved), shape), needs)

        pairs = zip(slopes, operands, strict=True)
        derivatives = [slope and derivative(slope, x.shape) for slope, x in pairs]
        return Plan(result.backend.special(name), *derivatives, batch=elementwise)

    op = Op(Rule(name, like_first), lower)
    return lambda *operands: apply(op, operands)


def as_float64(x: Tensor) -> Tensor:
    """`x` without names. Without the view, a converted parameter would be a parameter itself."""
    return drop_names(x)[...].to(dtypes.float64)


def in_float64(
    rule: Rule[Spec], function: Callable[..., Tensor], *operands: Tensor | float
) -> Tensor:
    """The operation of `rule`, for which `function` gets each operand as a float64 tensor."""
    result: Meta = check_mixed(rule, *[x if is_tensor(x) else number(x) for x in operands])
    device = next(x.device for x in operands if is_tensor(x))
    wide = [
        as_float64(x) if is_tensor(x) else full((), number(x), dtype=dtypes.float64, device=device)
        for x in operands
    ]
    return conform(function(*wide), result)
