"""Ints that are not known: their variables, their bounds, and what comparing them shows.

A variable of a signature, such as `batch`, stands for every size, so it differs from every other
size. An *opaque* variable stands for one number that the checker does not know, such as a length
that is read from a file. An opaque variable may equal any other size.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import inf

from gradten._checker.heap import next_serial
from gradten._checker.run import Run
from gradten._checker.values import Condition, Opaque, Value
from gradten._spec import sizes
from gradten._spec.sizes import OPAQUE, Atom, Extremum, Poly, Quotient, Size, Var, variable

DECLARED = f"{OPAQUE}!"
"""The start of the scope of an opaque variable that the user has named, as by `.checked("n")`."""


def opaque_variable(run: Run, low: Size = 0, high: Size = None, name: str = "") -> Var:
    """A new variable between `low` and `high`, both included. `None` sets no bound."""
    var = Var(name.rpartition(".")[2] or "n", f"{OPAQUE}{next_serial()}")
    run.bounds[var] = low, high
    run.intervals[var] = interval(run, low)[0], interval(run, high)[1]
    return var


def some_int(run: Run, low: Size = 0, high: Size = None, name: str = "") -> int | Poly:
    """A new int between `low` and `high`, both included."""
    if low is not None and low == high:
        return low
    return variable(opaque_variable(run, low, high, name))


def _waived(run: Run) -> set[Var]:
    return set()


def waived_size(run: Run) -> Poly:
    """A size that the program has made unchecked on purpose.

    A test of it might otherwise have been decided, so the code under the test is not refused.
    """
    run.state(_waived).add(var := opaque_variable(run))
    return variable(var)


def known_or_some(run: Run, size: Size, low: Size = 0) -> int | Poly:
    return some_int(run, low) if size is None else size


def as_size(run: Run, value: object) -> Size:
    """The int that `value` is, or is if it is an int at all. Anything else gives `None`."""
    if isinstance(value, int):
        return int(value) if isinstance(value, bool) else value
    if isinstance(value, Opaque):
        if value.size is None and value.kind in (None, int, bool):
            value.size = some_int(run, *value.bounds, value.label)
        return value.size
    return value.as_size(run) if isinstance(value, Value) else _poly(value)


def _poly(value: object) -> Poly | None:
    return value if isinstance(value, Poly) else None


def is_int(value: object) -> bool:
    return isinstance(value, int | Poly) or (isinstance(value, Opaque) and value.kind is int)


def is_unnamed(size: Size) -> bool:
    """Whether a size is unchecked, or depends on an opaque variable that the user has not named."""
    return size is None or any(
        var.scope.startswith(OPAQUE) and not var.scope.startswith(DECLARED)
        for var in sizes.variables(size)
    )


def substitute(size: Size, values: Mapping[Var, Size]) -> Size:
    if not isinstance(size, Poly) or sizes.variables(size).isdisjoint(values):
        return size
    return sizes.substitute(size, lambda var: values[var] if var in values else variable(var))


def interval(run: Run, size: Size) -> tuple[float, float]:
    """The least and the greatest number that `size` may be."""
    if not isinstance(size, Poly):
        return (-inf, inf) if size is None else (size, size)
    least: float = 0
    most: float = 0
    for monomial, coefficient in size.terms:
        low: float = coefficient
        high: float = coefficient
        for atom in monomial:
            corners = [a and b and a * b for a in (low, high) for b in _interval_of(run, atom)]
            low, high = min(corners), max(corners)
        least, most = least + low, most + high
    return least, most


def _interval_of(run: Run, atom: Atom) -> tuple[float, float]:
    if isinstance(atom, Var):
        return run.intervals.get(atom, (0, inf))
    if isinstance(atom, Extremum):
        pick = min if atom.function == "min" else max
        lows, highs = zip(*(interval(run, operand) for operand in atom.operands), strict=True)
        return pick(lows), pick(highs)
    return _interval_of_quotient(run, atom)


def _interval_of_quotient(run: Run, atom: Quotient) -> tuple[float, float]:
    low, high = interval(run, atom.numerator)
    if isinstance(atom.denominator, int) and atom.denominator > 0:
        return (low if low == -inf else low // atom.denominator), (
            high if high == inf else high // atom.denominator
        )
    return (0, high) if low >= 0 and interval(run, atom.denominator)[0] >= 0 else (-inf, inf)


def as_bound(number: float) -> int | None:
    return None if abs(number) == inf else int(number)


def at_most(run: Run, a: Size, b: Size) -> bool:
    """Whether `a <= b` is certain."""
    if isinstance(a, int) and isinstance(b, int):
        return a <= b
    room = sizes.subtract(b, a)
    if interval(run, room)[0] >= 0:
        return True
    # A bound may itself be a variable, as for the index of `range(n)`.
    for monomial, coefficient in room.terms if isinstance(room, Poly) else ():
        if len(monomial) == 1 and isinstance(var := monomial[0], Var) and var in run.bounds:
            room = substitute(room, {var: run.bounds[var][coefficient < 0]})
    return interval(run, room)[0] >= 0


def extremum(run: Run, function: str, operands: tuple[Size, ...]) -> Size:
    """The "min" or "max" of some ints, without the operands that cannot be it."""
    kept: list[Size] = []

    def beats(a: Size, b: Size) -> bool:
        return at_most(run, a, b) if function == "min" else at_most(run, b, a)

    for operand in operands:
        if not any(beats(other, operand) for other in kept):
            kept = [other for other in kept if not beats(operand, other)] + [operand]
    if len(kept) > 1 and any(interval(run, var)[0] < 0 for var in _variables(kept)):
        return None  # The algebra of sizes takes every variable for a size.
    return (sizes.minimum if function == "min" else sizes.maximum)(*kept)


def _variables(operands: list[Size]) -> list[Poly]:
    return [variable(var) for operand in operands for var in sizes.variables(operand)]


def simplify(run: Run, size: Size) -> Size:
    """Resolve a `min` or `max` that the bounds decide, as in the length of `data[i : i + 8]`."""
    if isinstance(size, Poly) and len(size.terms) == 1:
        match size.terms[0]:
            case (Extremum(function, operands),), 1:
                return extremum(run, function, operands) or size
    return size


def arithmetic(run: Run, operator: str, a: Size, b: Size) -> object:
    """A binary operator on two ints, of which one at least is not known."""
    result: Size = None
    low, _high = interval(run, a)
    if operator == "add":
        result = sizes.add(a, b)
    elif operator == "sub":
        result = sizes.subtract(a, b)
    elif operator == "mul":
        result = sizes.multiply(a, b)
    elif operator == "floordiv":
        result = sizes.floor_divide(a, b)
    elif operator == "mod":
        if sizes.multiply(sizes.floor_divide(a, b), b) == a:
            return 0
        if interval(run, b)[0] >= 0:
            return some_int(run, 0, sizes.subtract(b, 1))
    elif operator == "pow":
        if isinstance(b, int) and 0 <= b <= 8:
            result = sizes.product([a] * b)
        elif interval(run, b)[1] < 0:
            return Opaque(float)
        elif low >= 1:
            return some_int(run, 1)
    elif operator == "lshift" and isinstance(b, int) and 0 <= b <= 64:
        result = sizes.multiply(a, 1 << b)
    elif operator == "rshift" and isinstance(b, int) and 0 <= b <= 64:
        result = sizes.floor_divide(a, 1 << b)
    elif operator == "truediv":
        return Opaque(float)
    return known_or_some(run, result, None)


def compare(run: Run, operator: str, a: Size, b: Size) -> bool | Condition:
    """One of the six comparisons, named as in `__eq__`."""
    if operator in ("eq", "ne"):
        difference = sizes.subtract(a, b)
        if difference == 0 or at_most(run, difference, -1) or at_most(run, 1, difference):
            return (difference == 0) == (operator == "eq")
        key: tuple[object, ...] = ("equal", *sorted((a, b), key=str))
        holds = operator == "eq"
    else:
        if operator in ("gt", "le"):
            a, b = b, a
        holds = operator in ("lt", "gt")
        if (is_less := at_most(run, sizes.add(a, 1), b)) or at_most(run, b, a):
            return is_less == holds
        key = ("less", a, b)
    if a is None or b is None:
        return Condition()
    hushes = not run.state(_waived).isdisjoint(sizes.variables(a) | sizes.variables(b))
    return Condition(((run.facts, key, holds),), ((run.facts, key, not holds),), hushes)


def general_variables(run: Run) -> set[Var]:
    """The opaque variables that the program has annotated `Size`, to be right for any value."""
    return set()


def may_equal(run: Run, a: Size, b: Size) -> bool:
    """Whether two sizes, of which one at least is opaque, may be meant to be equal."""
    used = sizes.variables(a) | sizes.variables(b)
    if any(var.scope.startswith(sizes.LENIENT) for var in used):
        return True
    has_number = isinstance(a, int) or isinstance(b, int)
    is_plain = all(sizes.is_polynomial(size) for size in (a, b))
    if has_number and is_plain and used <= run.state(general_variables):
        return False
    return compare(run, "eq", a, b) is not False


def equalities(run: Run) -> list[tuple[Size, Size]]:
    """The pairs of sizes that conditions and assertions have shown to be equal on this path."""
    run.doubts += 1
    return [
        (key[1], key[2])
        for key, holds in run.facts.fields.items()
        if holds and isinstance(key, tuple) and key[0] == "equal"
    ]


def assume_equal(run: Run, a: Size, b: Size) -> None:
    run.heap.set(run.facts, ("equal", *sorted((a, b), key=str)), True)


def solve(pairs: list[tuple[Size, Size]]) -> tuple[dict[Var, Size], set[Var]]:
    """Eliminate one variable for each equality. Also give the variables of those that have none."""
    known: dict[Var, Size] = {}
    unsolved: set[Var] = set()
    for a, b in pairs:
        difference = substitute(sizes.subtract(a, b), known)
        for monomial, coefficient in sizes.terms_of(difference) if difference else ():
            if len(monomial) == 1 and abs(coefficient) == 1 and isinstance(var := monomial[0], Var):
                value = sizes.subtract(variable(var), sizes.multiply(coefficient, difference))
                if var not in sizes.variables(value):
                    known = {key: substitute(size, {var: value}) for key, size in known.items()}
                    known[var] = value
                    break
        else:
            unsolved |= sizes.variables(difference)
    return known, unsolved
