"""Symbolic sizes: polynomials over variables, floor quotients, `min` and `max`, in normal form."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from math import gcd, prod
from operator import and_
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

if TYPE_CHECKING:
    from fractions import Fraction

# Beyond these limits a size becomes unchecked, so that no program can stall the checker.
_MAX_TERMS = 24
_MAX_ATOMS = 64
_MAX_BITS = 256
_MAX_CHOICES = 64

OPAQUE = "?"
"""The start of the scope of a variable that stands for one unknown number, not for all sizes."""

LENIENT = "??"
"""The start of the scope of an opaque variable that agrees even with its own multiples."""


@dataclass(frozen=True, slots=True)
class Var:
    """A variable. `scope` tells equal names apart, and is empty while the variable is free."""

    name: str
    scope: str = ""


@dataclass(frozen=True, slots=True)
class Quotient:
    """A floor division that does not simplify."""

    numerator: int | Poly
    denominator: int | Poly


@dataclass(frozen=True, slots=True)
class Extremum:
    """The "min" or "max" of sizes whose order is not known. The operands are sorted."""

    function: str
    operands: tuple[int | Poly, ...]


Atom: TypeAlias = Var | Quotient | Extremum
Monomial: TypeAlias = tuple[Atom, ...]


@dataclass(frozen=True)
class Poly:
    """A sum of monomials with integer coefficients, sorted. It is never a mere constant."""

    terms: tuple[tuple[Monomial, int], ...]

    def __repr__(self) -> str:
        return show_size(self)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset(atom for atom in _atoms(self) if isinstance(atom, Var))


Size: TypeAlias = int | Poly | None
"""A literal, an expression, or `None` for an unchecked size."""

MAY_EQUAL: ContextVar[Callable[[int | Poly, int | Poly], bool]] = ContextVar(
    "MAY_EQUAL", default=lambda a, b: True
)
"""Whether an opaque size may equal another. The checker sets this, since it knows their bounds."""

MAY_AGREE: ContextVar[Callable[[Size, Size], bool] | None] = ContextVar("MAY_AGREE", default=None)
"""Can overrule `agree`. By that, `gradten annotate` finds which sizes a rule needs to be equal."""


class MarkedInt(int):
    """The base of the ints that carry a formula for `gradten annotate`. Rules take them as ints."""


def type_of(value: object) -> type:
    """As `type`, but a marked int counts as an `int`."""
    return int if isinstance(value, MarkedInt) else type(value)


def is_python_int(value: object) -> TypeGuard[int]:
    """Whether a value is an int, marked or not. A bool is none."""
    return type(value) is int or isinstance(value, MarkedInt)


def variable(atom: Atom) -> Poly:
    """The size that is just `atom`."""
    return Poly((((atom,), 1),))


def as_variable(size: Size) -> Var | None:
    """The variable that `size` is, if it is nothing more."""
    if not isinstance(size, Poly) or len(size.terms) != 1:
        return None
    atoms, coefficient = size.terms[0]
    is_bare = coefficient == 1 and len(atoms) == 1
    return atoms[0] if is_bare and isinstance(atoms[0], Var) else None


def size_or_one(size: Size) -> Size:
    """The size of a dim declared as `#n`. Like an unchecked size, it agrees with every size."""
    var = as_variable(size)
    return variable(Var(f"#{var.name}", var.scope)) if var else None


def may_be_one(size: Size) -> bool:
    """Whether `size` depends on a `size_or_one`."""
    return isinstance(size, Poly) and any(var.name.startswith("#") for var in size.variables)


def is_opaque(size: Size) -> bool:
    """Whether `size` depends on a number that is not known, such as a file's length."""
    return isinstance(size, Poly) and any(var.scope.startswith(OPAQUE) for var in size.variables)


def is_inexact(size: Size) -> bool:
    """Whether `size` agrees with sizes that it need not equal, as `min(n,t)` does with `t`."""
    is_extremum = any(isinstance(atom, Extremum) for atom in _atoms(size))
    return is_extremum or may_be_one(size) or is_opaque(size)


def is_polynomial(size: Size) -> bool:
    """Whether `size` is free of quotients, `min` and `max`."""
    return all(isinstance(atom, Var) for atom in _atoms(size))


def terms_of(size: int | Poly) -> tuple[tuple[Monomial, int], ...]:
    """The monomials and their coefficients; a constant's monomial is empty."""
    return size.terms if isinstance(size, Poly) else (((), size),)


def _atoms(size: Size) -> Iterator[Atom]:
    if isinstance(size, Poly):
        for monomial, _ in size.terms:
            for atom in monomial:
                yield atom
                if isinstance(atom, Quotient):
                    yield from _atoms(atom.numerator)
                    yield from _atoms(atom.denominator)
                elif isinstance(atom, Extremum):
                    for operand in atom.operands:
                        yield from _atoms(operand)


def variables(size: Size) -> frozenset[Var]:
    """The variables that `size` mentions."""
    return size.variables if isinstance(size, Poly) else frozenset()


def _order(atom: Atom) -> tuple[int, str, str]:
    if isinstance(atom, Var):
        return 0, atom.name, atom.scope
    if isinstance(atom, Extremum):
        return 2, atom.function, repr(atom.operands)
    return 1, show_size(atom.numerator), show_size(atom.denominator)


def _normal(terms: Iterable[tuple[Monomial, int]]) -> Size:
    total: Counter[Monomial] = Counter()
    for monomial, coefficient in terms:
        total[tuple(sorted(monomial, key=_order))] += coefficient
    nonzero = [term for term in total.items() if term[1]]
    if len(nonzero) > _MAX_TERMS or any(c.bit_length() > _MAX_BITS for _, c in nonzero):
        return None
    if not any(monomial for monomial, _ in nonzero):
        return total[()]
    nonzero.sort(key=lambda term: (term[1] < 0, -len(term[0]), [_order(a) for a in term[0]]))
    size = Poly(tuple(nonzero))
    return size if sum(1 for _ in _atoms(size)) <= _MAX_ATOMS else None


def add(a: Size, b: Size) -> Size:
    """The sum of two sizes, which may be symbolic or unchecked."""
    if a is None or b is None:
        return None
    if type(a) is int and type(b) is int and (total := a + b).bit_length() <= _MAX_BITS:
        return total
    if isinstance(b, Poly) and a == 0:
        return b
    if isinstance(a, Poly) and b == 0:
        return a
    return _normal([*terms_of(a), *terms_of(b)])


def multiply(a: Size, b: Size) -> Size:
    """The product of two sizes, which may be symbolic or unchecked."""
    if a == 0 or b == 0:
        return 0
    if a is None or b is None:
        return None
    if type(a) is int and type(b) is int and (total := a * b).bit_length() <= _MAX_BITS:
        return total
    if isinstance(b, Poly) and a == 1:
        return b
    return _normal((m + n, c * d) for m, c in terms_of(a) for n, d in terms_of(b))


def subtract(a: Size, b: Size) -> Size:
    """The difference of two sizes, which may be symbolic or unchecked."""
    return add(a, multiply(-1, b))


def product(sizes: Iterable[Size]) -> Size:
    """The product of any number of sizes."""
    start: Size = 1
    return reduce(multiply, sizes, start)


def floor_divide(a: Size, b: Size) -> Size:
    """`a // b`. Whatever `b` divides exactly is moved out of the quotient."""
    if a is None or b is None or b == 0:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return divide_symbolically(a, b)


@lru_cache(1024, typed=True)
def divide_symbolically(a: int | Poly, b: int | Poly) -> Size:
    """`a // b`, where one size at least is no number."""
    if a == b:
        return 1
    a, b = cancel_common_factor(a, b)
    (factors, scale), *others = terms_of(b)
    whole: list[tuple[Monomial, int]] = []
    rest: list[tuple[Monomial, int]] = []
    for monomial, coefficient in terms_of(a):
        if not monomial and isinstance(b, int):
            whole.append(((), coefficient // b))
            rest.append(((), coefficient % b))
        elif not others and coefficient % scale == 0 and Counter(factors) <= Counter(monomial):
            left = Counter(monomial) - Counter(factors)
            whole.append((tuple(left.elements()), coefficient // scale))
        else:
            rest.append((monomial, coefficient))
    remainder = _normal(rest)
    if remainder is None:
        return None
    if remainder == 0 or (isinstance(remainder, int) and isinstance(b, int)):
        return _normal(whole)
    return _normal([*whole, ((Quotient(remainder, b),), 1)])


def cancel_common_factor(a: int | Poly, b: int | Poly) -> tuple[int | Poly, int | Poly]:
    """Both sizes, divided by the factor that all their terms share."""
    terms = [*terms_of(a), *terms_of(b)]
    number = gcd(*(coefficient for _, coefficient in terms))
    atoms = reduce(and_, (Counter(monomial) for monomial, _ in terms))
    if number == 1 and not atoms:
        return a, b
    left, right = (
        _normal((tuple((Counter(m) - atoms).elements()), c // number) for m, c in terms_of(size))
        for size in (a, b)
    )
    return (a, b) if left is None or right is None else (left, right)


def minimum(*operands: Size) -> Size:
    """The least of one or more sizes. An operand that is known not to be less is dropped."""
    return _extremum("min", operands)


def maximum(*operands: Size) -> Size:
    """The greatest of one or more sizes. An operand that is known not to be greater is dropped."""
    return _extremum("max", operands)


def _extremum(function: str, operands: Iterable[Size]) -> Size:
    def beats(a: Size, b: Size) -> bool:
        return at_most(a, b) if function == "min" else at_most(b, a)

    candidates: list[int | Poly] = []
    for operand in operands:
        if operand is None:
            return None
        for size in _operands_of(function, operand):
            if not any(beats(other, size) for other in candidates):
                candidates = [other for other in candidates if not beats(size, other)] + [size]
    if len(candidates) == 1:
        return candidates[0]
    return _normal([((Extremum(function, tuple(sorted(candidates, key=show_size))),), 1)])


def _operands_of(function: str, size: int | Poly) -> tuple[int | Poly, ...]:
    """The operands of `size` if it is just a call of `function`, and otherwise `size` alone."""
    match terms_of(size):
        case [[[Extremum() as atom], 1]] if atom.function == function:
            return atom.operands
    return (size,)


@lru_cache(1024)
def at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` is certain, given that no variable is negative."""
    if a is None or b is None:
        return False
    if _is_never_negative(subtract(b, a)):
        return True
    for function, quantifier in (("max", all), ("min", any)):
        operands = _operands_of(function, a)
        if len(operands) > 1 and quantifier(at_most(operand, b) for operand in operands):
            return True
    for function, quantifier in (("min", all), ("max", any)):
        operands = _operands_of(function, b)
        if len(operands) > 1 and quantifier(at_most(a, operand) for operand in operands):
            return True
    return False


def _is_never_negative(size: Size) -> bool:
    def holds_for(atom: Atom) -> bool:
        if isinstance(atom, Quotient):
            return _is_never_negative(atom.numerator) and _is_never_negative(atom.denominator)
        if isinstance(atom, Extremum):
            quantifier = all if atom.function == "min" else any
            return quantifier(map(_is_never_negative, atom.operands))
        return True

    return size is not None and all(
        coefficient >= 0 and all(map(holds_for, monomial))
        for monomial, coefficient in terms_of(size)
    )


def substitute(size: Size, value_of: Callable[[Var], Size]) -> Size:
    """`size` with every variable replaced at once."""
    if var := as_variable(size):
        return value_of(var)
    return _rebuild(size, value_of, {})


def _rebuild(size: Size, value_of: Callable[[Var], Size], chosen: dict[Extremum, Size]) -> Size:
    """`size` with its variables replaced, and each extremum in `chosen` by the given operand."""
    if not isinstance(size, Poly):
        return size

    def inner(operand: Size) -> Size:
        return _rebuild(operand, value_of, chosen)

    def of(atom: Atom) -> Size:
        if isinstance(atom, Var):
            return value_of(atom)
        if isinstance(atom, Quotient):
            return floor_divide(inner(atom.numerator), inner(atom.denominator))
        if atom in chosen:
            return inner(chosen[atom])
        return _extremum(atom.function, map(inner, atom.operands))

    total: Size = 0
    for monomial, coefficient in size.terms:
        total = add(total, product([coefficient, *map(of, monomial)]))
    return total


def agree(a: Size, b: Size) -> bool:
    """Whether two sizes may stand for each other.

    An unchecked size agrees with all. Sizes with `//` agree if they are equal when each variable
    is a multiple of what divides it, so `heads * (width // heads)` agrees with `width`. A `min` or
    `max` may be any of its operands, so `min(n, limit)` agrees with `n` and with `limit`.
    """
    return _agree(a, b) and ((veto := MAY_AGREE.get()) is None or veto(a, b))


def _agree(a: Size, b: Size) -> bool:
    if a is None or b is None or a == b or may_be_one(a) or may_be_one(b):
        return True
    if isinstance(a, int) and isinstance(b, int):
        return False
    if is_opaque(a) or is_opaque(b):
        return not _always_differ(a, b) and MAY_EQUAL.get()(a, b)
    atoms = {*_atoms(a), *_atoms(b)}
    if extrema := [atom for atom in atoms if isinstance(atom, Extremum)]:
        if prod(len(atom.operands) for atom in extrema) > _MAX_CHOICES:
            return True
        for operands in itertools.product(*(atom.operands for atom in extrema)):
            chosen: dict[Extremum, Size] = dict(zip(extrema, operands, strict=True))
            if _agree(_rebuild(a, variable, chosen), _rebuild(b, variable, chosen)):
                return True
        return False
    return any(isinstance(atom, Quotient) for atom in atoms) and _exact(a) == _exact(b)


def _always_differ(a: int | Poly, b: int | Poly) -> bool:
    """Whether two sizes differ for all positive values of their variables, as `n` and `2*n` do."""
    used, difference = variables(a), subtract(a, b)
    if difference is None or used != variables(b) or any(v.scope.startswith(LENIENT) for v in used):
        return False
    signs = {coefficient > 0 for _, coefficient in terms_of(difference)}
    return is_polynomial(difference) and len(signs) == 1


_Powers: TypeAlias = frozenset[tuple[Atom, int]]
_Rational: TypeAlias = "dict[_Powers, Fraction]"


def _exact(size: int | Poly) -> _Rational:
    """`size` with its floor divisions taken as exact: exponents may be negative."""
    from fractions import Fraction

    total: _Rational = {}
    for monomial, coefficient in terms_of(size):
        term: _Rational = {frozenset(): Fraction(coefficient)}
        for atom in monomial:
            term = _times(term, _exact_atom(atom))
        for powers, value in term.items():
            total[powers] = total.get(powers, 0) + value
    return {powers: value for powers, value in total.items() if value}


def _exact_atom(atom: Atom) -> _Rational:
    from fractions import Fraction

    opaque: _Rational = {frozenset({(atom, 1)}): Fraction(1)}
    if not isinstance(atom, Quotient):
        return opaque
    numerator, denominator = _exact(atom.numerator), _exact(atom.denominator)
    if len(denominator) != 1:
        return opaque
    ((powers, scale),) = denominator.items()
    constant = numerator.pop(frozenset(), Fraction(0))
    if constant and powers:
        return opaque
    result = _times(numerator, {frozenset((a, -n) for a, n in powers): 1 / scale})
    result[frozenset()] = result.get(frozenset(), Fraction(0)) + constant // scale
    return result if len(result) <= _MAX_TERMS else opaque


def _times(a: _Rational, b: _Rational) -> _Rational:
    result: _Rational = {}
    for left, c in a.items():
        for right, d in b.items():
            exponents = Counter(dict(left))
            exponents.update(dict(right))
            powers = frozenset(item for item in exponents.items() if item[1])
            result[powers] = result.get(powers, 0) + c * d
    return result


def show_size(size: Size) -> str:
    """`size` as a shape string would spell it, or "?"."""
    if not isinstance(size, Poly):
        return "?" if size is None else str(size)
    text = ""
    for monomial, coefficient in size.terms:
        alone = len(monomial) == 1 and abs(coefficient) == 1 and (coefficient > 0 or bool(text))
        factors = [_show_atom(atom, alone) for atom in monomial]
        if abs(coefficient) != 1 or not factors:
            factors.insert(0, str(abs(coefficient)))
        text += ("-" if coefficient < 0 else "+" if text else "") + "*".join(factors)
    return text


def _show_atom(atom: Atom, alone: bool) -> str:
    if isinstance(atom, Var):
        return atom.name
    if isinstance(atom, Extremum):
        return f"{atom.function}({','.join(map(show_size, atom.operands))})"

    def operand(size: int | Poly) -> str:
        return f"({size})" if isinstance(size, Poly) and not as_variable(size) else str(size)

    text = f"{operand(atom.numerator)}//{operand(atom.denominator)}"
    return text if alone else f"({text})"
