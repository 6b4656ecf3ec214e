"""`math`, `cmath`, `statistics` and `operator`."""

from __future__ import annotations

import math
from functools import partial

from gradten._checker import (
    attributes,
    calls,
    comparisons,
    conditions,
    expressions,
    functions,
    integers,
    operators,
    sequences,
)
from gradten._checker.libraries import functools_, plain, table
from gradten._checker.libraries.table import model
from gradten._checker.run import Run
from gradten._checker.values import Items, Opaque, Value
from gradten._spec import sizes
from gradten._spec.sizes import Poly, Size

_MAX_FACTORIAL = 50
_RESULTS: dict[type, str] = {
    float: "acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh degrees dist erf erfc "
    "exp exp2 expm1 fabs fmod fsum gamma hypot ldexp lgamma log log10 log1p log2 pow radians sin "
    "sinh sqrt tan tanh",
    bool: "isclose isfinite isinf isnan",
    int: "comb factorial gcd lcm perm",
}
_COMPLEX_RESULTS = "acos asin atan cos cosh exp log log10 rect sin sinh sqrt tan tanh"
_STATISTICS = "mean fmean median stdev pstdev variance pvariance"

for _name in ("pi", "e", "tau", "inf", "nan"):
    table.enter(f"math.{_name}", getattr(math, _name))
    table.enter(f"cmath.{_name}", getattr(math, _name))


def _as_numbers(run: Run, given: Items) -> None:
    """A tensor must be a scalar to be given to a function of `math`."""
    for each in given:
        if isinstance(each, Value) and each.is_library_value:
            each.unary(run, "float")


def _compute(name: str, kind: type, run: Run, /, *given: object, **named: object) -> object:
    given = tuple(plain.number_of(run, each) for each in given)
    is_long = name in ("comb", "factorial", "perm") and any(
        isinstance(each, int) and each > _MAX_FACTORIAL for each in given
    )
    known = NotImplemented if is_long else plain.compute(run, getattr(math, name), given, named)
    if known is not NotImplemented:
        return known
    _as_numbers(run, given if kind is not int else ())
    return integers.some_int(run) if kind is int else Opaque(kind)


for _kind, _names in _RESULTS.items():
    for _name in _names.split():
        model(f"math.{_name}")(partial(_compute, _name, _kind))


@model(*(f"cmath.{name}" for name in _COMPLEX_RESULTS.split()))
def _complex_result(run: Run, /, *given: object) -> object:
    return Opaque(complex)


@model(*(f"statistics.{name}" for name in _STATISTICS.split()))
def _statistic(run: Run, data: object) -> object:
    """The result has the type of the items, which need not be Python's numbers."""
    item = sequences.any_item(run, expressions.items_of(run, data))
    is_plain = isinstance(item, int | float | Poly) or getattr(item, "kind", None) in (int, float)
    return Opaque(float) if is_plain else NotImplemented


def _round(name: str, run: Run, number: object) -> object:
    if integers.is_int(number):
        return integers.as_size(run, number)
    known = plain.compute(run, getattr(math, name), (plain.number_of(run, number),), {})
    return integers.some_int(run, None) if known is NotImplemented else known


for _name in ("ceil", "floor", "trunc"):
    model(f"math.{_name}")(partial(_round, _name))


def _square_root(size: Size) -> Size:
    """The root of a product in which each factor stands twice."""
    if not isinstance(size, Poly) or len(size.terms) != 1:
        return None
    atoms, coefficient = size.terms[0]
    root = sizes.product([math.isqrt(abs(coefficient)), *map(sizes.variable, atoms[::2])])
    return root if sizes.multiply(root, root) == size else None


@model("math.isqrt")
def _isqrt(run: Run, number: object) -> object:
    if isinstance(size := integers.as_size(run, number), int) and size >= 0:
        return math.isqrt(size)
    root = _square_root(size)
    return root if integers.at_most(run, 0, root) else integers.some_int(run)


@model("math.prod")
def _prod(run: Run, iterable: object, start: object = 1) -> object:
    return functools_.reduce(run, table.lookup(run, "operator.mul"), iterable, start)


def _binary(operator: str, run: Run, a: object, b: object) -> object:
    return operators.binary(run, operator, a, b)


def _augmented(operator: str, run: Run, a: object, b: object) -> object:
    return operators.augmented(run, operator, a, b)


def _compare(operator: str, run: Run, a: object, b: object) -> object:
    return comparisons.compare(run, operator, a, b)


def _unary(operator: str, run: Run, value: object) -> object:
    return operators.unary(run, operator, value)


for _name in operators.SYMBOLS:
    _spelling = f"{_name}_" if _name in ("and", "or") else _name
    model(f"operator.{_spelling}", takes_options=True)(partial(_binary, _name))
    model(f"operator.i{_name}", takes_options=True)(partial(_augmented, _name))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    model(f"operator.{_name}", takes_options=True)(partial(_compare, _name))
for _name in ("neg", "pos", "invert", "abs"):
    model(f"operator.{_name}", takes_options=True)(partial(_unary, _name))
model("operator.getitem", takes_options=True)(operators.subscript)
model("operator.truth")(conditions.truth)
model("operator.not_")(lambda run, value: conditions.negate(conditions.truth(run, value)))
model("operator.index")(
    lambda run, value: integers.known_or_some(run, integers.as_size(run, value), None)
)


@model("operator.itemgetter")
def _item_getter(run: Run, *keys: object) -> object:
    def get(run: Run, value: object) -> object:
        found = tuple(operators.subscript(run, value, key) for key in keys)
        return found[0] if len(found) == 1 else found

    return functions.Native("operator.itemgetter.__call__", get)


@model("operator.attrgetter")
def _attribute_getter(run: Run, *names: object) -> object:
    def follow(run: Run, value: object, path: object) -> object:
        for name in str(path).split("."):
            value = attributes.load(run, value, name)
        return value

    def get(run: Run, value: object) -> object:
        found = tuple(follow(run, value, name) for name in names)
        return found[0] if len(found) == 1 else found

    is_known = all(isinstance(name, str) for name in names)
    return functions.Native("operator.attrgetter.__call__", get) if is_known else NotImplemented


@model("operator.methodcaller")
def _method_caller(run: Run, name: object, /, *given: object, **named: object) -> object:
    def call(run: Run, value: object) -> object:
        return calls.call(run, attributes.load(run, value, str(name)), given, named)

    is_known = isinstance(name, str)
    return functions.Native("operator.methodcaller.__call__", call) if is_known else NotImplemented
