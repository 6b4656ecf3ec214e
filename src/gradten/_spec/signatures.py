"""Checking a whole call against a signature, and the message for a tensor that does not fit."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gradten._spec.matching import Bindings
from gradten._spec.patterns import Pattern
from gradten._spec.printing import show
from gradten._spec.sizes import as_variable
from gradten._spec.spec import Axis, Spec
from gradten.errors import TensorError


class Claim(NamedTuple):
    """A tensor that must fit `pattern`. `label` names it in errors: `x`, `pair[0]`, `result`."""

    label: str
    pattern: Pattern
    actual: Spec


def verify(
    function: str,
    claims: Sequence[Claim],
    bindings: Bindings,
    *,
    result: bool = False,
    absent: Iterable[Pattern] = (),
) -> None:
    """Bind the variables of all `claims` together, or raise for the first that fails.

    `absent` are the patterns of arguments that are `None`. A variable that only they would bind
    is 0, as the length of an empty cache is.
    """
    for claim in claims:
        with _blame(function, claim):
            bindings.bind(claim.pattern, claim.actual, result=result)
    for pattern in absent:
        for item in pattern.spec.shape:
            if isinstance(item, Axis) and not item.or_one and (var := as_variable(item.size)):
                bindings.sizes.setdefault(var, 0)
    for claim in claims:
        with _blame(function, claim):
            bindings.settle(claim.pattern, claim.actual)


@contextmanager
def _blame(function: str, claim: Claim) -> Iterator[None]:
    try:
        yield
    except TensorError as error:
        operands = [(claim.label, show(claim.actual)), ("declared", str(claim.pattern))]
        refusal = type(error)(f"{claim.label} does not fit: {error.reason}", remedy=error.remedy)
        raise refusal.during(function, operands) from None
