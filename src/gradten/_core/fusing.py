"""Helpers for an operation with a fused kernel, which a back end need not offer for all types."""

from typing import NoReturn

from gradten._core.dispatch import Host, Op, Operand, Plan
from gradten._core.interception import is_computing

ABSENT = Host(None, None)
"""An optional operand that is left out. The rule and the kernel both get `None`."""


def _missing_kernel(*arrays: object) -> NoReturn:
    raise AssertionError("a declined kernel was called")


def declined_plan() -> Plan:
    """The plan that `lower` returns if the back end has no kernel for these types."""
    return Plan(_missing_kernel)


def is_offered(op: Op, operands: tuple[Operand, ...], options: tuple[object, ...]) -> bool:
    """Whether the back end has a kernel for `op` on these operands, which have passed the rule."""
    plan = (op.plan if is_computing() else op.sketch)(*[x._meta for x in operands], *options)
    return plan.kernel is not _missing_kernel
