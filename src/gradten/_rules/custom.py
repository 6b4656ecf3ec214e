"""The rule of users' pointwise formulas, and the place of users' own rules in the table."""

from collections.abc import Callable
from types import FunctionType

from gradten._rules.common.pointwise import broadcast_operands
from gradten._rules.common.selection import Undecided
from gradten._rules.common.table import Rule, alias
from gradten._rules.common.values import UNKNOWN, Repeated
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError


def _formula(inputs: object = ()) -> Spec:
    items = inputs if isinstance(inputs, tuple) else (UNKNOWN,)
    # What is repeated may also be absent, so it tells nothing.
    operands = [UNKNOWN if isinstance(item, Repeated) else item for item in items]
    return broadcast_operands(*operands, allowed=dtypes.FLOATS)


formula = Rule("pointwise", _formula)
alias("Pointwise.__call__", formula)


class UserRule(Rule[Spec | None]):
    """A rule that gives `None`, which leaves the declared type, if it is `Undecided`."""

    def __init__(self, name: str, function: Callable[..., Spec]) -> None:
        if not isinstance(function, FunctionType):
            raise ArgumentError(f"a rule must be a function, got {type(function).__name__}")
        super().__init__(name, function)

    def __call__(self, *arguments: object, **keywords: object) -> Spec | None:
        try:
            return super().__call__(*arguments, **keywords)
        except Undecided:
            return None


def rule_for(full_name: str) -> Callable[[Callable[..., Spec]], UserRule]:
    """Make a function the rule of the `@gt.custom_op` with this dotted name, for the checker too.

    The rule's parameters are named as the operation's and have the same defaults. It may leave out
    those that it does not need. Pass the result to `gt.custom_op(rule=...)`.
    """
    parts = full_name.split(".") if isinstance(full_name, str) else []
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise ArgumentError(
            f"expected a name such as 'package.module.function', got {full_name!r}"
        ).during("rule_for")

    def decorate(function: Callable[..., Spec]) -> UserRule:
        entry = UserRule(parts[-1], function)
        alias(full_name, entry)
        return entry

    return decorate
