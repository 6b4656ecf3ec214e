"""Primitives whose kernel is a function of `scipy.special`, or of CuPy's copy of that module."""

from __future__ import annotations

from collections.abc import Callable

from gradten._core.batching import elementwise
from gradten._core.dispatch import Derivative, Host, Op, Operand, Plan
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import widen
from gradten._ops.reduce.primitives import sum_to
from gradten._rules.common.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec

Share = Callable[..., Tensor]
"""One operand's gradient, as a function of the result's gradient and of all operands."""


def special_op(rule: Rule[Spec], name: str, *shares: Share | None, cancels: bool = True) -> Op:
    """SciPy's function of this name, on tensors and numbers that broadcast.

    If a slope `cancels`, the functions in `shares` get float64 tensors, also in place of numbers.
    """

    def prepared(x: Operand, gradient: Tensor) -> Tensor | float:
        if not isinstance(x, Host):
            return x.to(dtypes.float64) if cancels else widen(x)
        number: float = x._value.data
        return gradient.new_full((), number, dtype=dtypes.float64) if cancels else number

    def derivative(share: Share, x: Meta) -> Derivative:
        def function(gradient: Tensor, *saved: Operand) -> Tensor:
            wide = [prepared(each, gradient) for each in (gradient, *saved)]
            return sum_to(share(*wide), x.shape).to(x.dtype)

        return Derivative(function, tuple(range(len(shares))))

    def lower(result: Meta, *operands: object) -> Plan:
        types = [x.array_type if isinstance(x, Meta) else None for x in operands]
        derivatives = [
            derivative(share, x) if share and isinstance(x, Meta) else None
            for share, x in zip(shares, operands, strict=True)
        ]
        kernel = result.backend.special(name, types, result.array_type)
        return Plan(kernel, *derivatives, batch=elementwise)

    return Op(rule, lower)
