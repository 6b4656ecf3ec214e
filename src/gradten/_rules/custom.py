"""The rule of users' pointwise formulas, and the place of users' own rules in the table."""

from collections.abc import Callable
from types import FunctionType
from typing import TypeAlias

from gradten._rules.common.pointwise import broadcast_operands
from gradten._rules.common.selection import Undecided
from gradten._rules.common.table import Rule, alias
from gradten._rules.common.values import UNKNOWN, Repeated
from gradten._rules.training.hooks import require_like
from gradten._spec import dtypes
from gradten._spec.printing import count
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, GradientError


def _formula(inputs: object = ()) -> Spec:
    items = inputs if isinstance(inputs, tuple) else (UNKNOWN,)
    # What is repeated may also be absent, so it tells nothing.
    operands = [UNKNOWN if isinstance(item, Repeated) else item for item in items]
    return broadcast_operands(*operands, allowed=dtypes.FLOATS)


formula = Rule("pointwise", _formula)
alias("Pointwise.__call__", formula)


def wrong_gradient_count(given: int, wanted: int) -> GradientError:
    """The error of a `Function` whose `backward` does not match its arguments."""
    return GradientError(
        f"backward returned {count(given, 'value')} for {count(wanted, 'argument')}",
        remedy="return a gradient or None for each argument of apply, tensor or not",
    )


def fits_argument(argument: Spec, gradient: Spec, label: str) -> None:
    """Refuse a `Function`'s gradient whose shape is not the argument's, or a broadcast of that."""
    if argument.rank is None or gradient.rank is None:
        return
    shape = gradient.shape
    if gradient.rank >= argument.rank:
        pairs = zip(argument.shape, shape[gradient.rank - argument.rank :], strict=True)
        shape = tuple(own if getattr(own, "size", None) in (1, None) else x for own, x in pairs)
    require_like(Spec().shaped(argument.shape), Spec().shaped(shape), "backward returned", label)


_Specs: TypeAlias = Spec | tuple[Spec, ...]


class UserRule(Rule[_Specs | None]):
    """A rule that gives `None`, which leaves the declared type, if it is `Undecided`."""

    def __init__(self, name: str, function: Callable[..., _Specs]) -> None:
        if not isinstance(function, FunctionType):
            raise ArgumentError(f"a rule must be a function, got {type(function).__name__}")
        super().__init__(name, function)

    def __call__(self, *arguments: object, **keywords: object) -> _Specs | None:
        try:
            return super().__call__(*arguments, **keywords)
        except Undecided:
            return None


def rule_for(full_name: str) -> Callable[[Callable[..., _Specs]], UserRule]:
    """Make a function the rule of the `@gt.custom_op` with this dotted name, for the checker too.

    The rule's parameters are named as the operation's and have the same defaults. It may leave out
    those that it does not need. Pass the result to `gt.custom_op(rule=...)`.
    """
    parts = full_name.split(".") if isinstance(full_name, str) else []
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise ArgumentError(
            f"expected a name such as 'package.module.function', got {full_name!r}"
        ).during("rule_for")

    def decorate(function: Callable[..., _Specs]) -> UserRule:
        entry = UserRule(parts[-1], function)
        alias(full_name, entry)
        return entry

    return decorate
