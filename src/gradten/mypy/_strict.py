"""`tensor-unchecked`: each place where a shape becomes unchecked without being asked to."""

from __future__ import annotations

from mypy.nodes import Expression, MemberExpr, NameExpr

from gradten._spec.printing import show
from gradten._spec.spec import Spec
from gradten.mypy._site import Site
from gradten.mypy._values import is_loose, leaves

_REMEDY = '  say what it is with .checked("..."), or accept it with .unchecked("shape")'


def operands(site: Site, operation: str, any_matters: bool) -> bool:
    """Point out the operands that arrive unchecked, and say if there were any.

    An `Any` matters if it stands for a tensor, or if the result's shape is unchecked.
    """
    suspects = {place: why for place, why in site.suspects if why or any_matters}
    for expression, why in suspects.items():
        reason = why or "its type is Any"
        site.point_out(
            f"{operation}: {_called(expression)} is unchecked: {reason}\n{_REMEDY}", expression
        )
    site.suspects.clear()
    return bool(suspects)


def call(
    site: Site, operation: str, arguments: object, result: object, asked: bool = False
) -> None:
    """A shape that is unchecked because an operand's was has been pointed out before."""
    if not site.strict:
        return
    loose = [leaf for leaf in leaves(result) if isinstance(leaf, Spec) and is_loose(leaf)]
    inputs = [leaf for leaf in leaves(arguments) if isinstance(leaf, Spec)]
    inherited = any(map(is_loose, inputs))
    lost = bool(loose) and not site.is_narrowed
    if operands(site, operation, lost or inherited) or asked or inherited:
        return
    if lost:
        site.point_out(f"{operation}: the result is partly unchecked: {show(loose[0])}\n{_REMEDY}")


def _called(expression: Expression) -> str:
    return repr(expression.name) if isinstance(expression, NameExpr | MemberExpr) else "an operand"
