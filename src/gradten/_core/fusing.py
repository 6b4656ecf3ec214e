"""Operations on kernels that a back end may decline."""

from __future__ import annotations

from typing import NoReturn

from gradten._core.dispatch import Host, Op, Operand, Plan
from gradten._core.interception import computing

ABSENT = Host(None, None)
"""An optional operand that is left out. The rule and the kernel both get `None`."""


def _declined(*arrays: object) -> NoReturn:
    raise AssertionError("a declined kernel was called")


def declined() -> Plan:
    """What `lower` gives if the back end has no kernel for these types."""
    return Plan(_declined)


def is_offered(op: Op, operands: tuple[Operand, ...], options: tuple[object, ...]) -> bool:
    """Whether `op` may be applied to operands that have passed their rule."""
    plan = (op.plan if computing() else op.sketch)(*[x._meta for x in operands], *options)
    return plan.kernel is not _declined
