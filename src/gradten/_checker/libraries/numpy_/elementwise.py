"""Operators, and the functions that work element by element."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gradten._checker import calls, escaping, integers, operators
from gradten._checker.libraries import table
from gradten._checker.libraries.arrays import Array, ArrayOrScalar, Scalar
from gradten._checker.libraries.numpy_ import dtypes, products, reductions
from gradten._checker.libraries.numpy_.operands import (
    Data,
    Refused,
    Unknown,
    broadcast,
    cannot_stretch,
    dtype_argument,
    fitting,
    function,
    make,
    promote,
    read,
    result,
    show,
)
from gradten._checker.libraries.spans import Span, span_after
from gradten._checker.run import Run
from gradten._checker.values import Opaque, Value
from gradten._spec.sizes import Poly, is_python_int

_Rule = Callable[[str | None], str | None]


def _not_bool(dtype: str | None) -> str | None:
    return None if dtype == "bool" else dtype


# Each rule gives the dtype of the result from the dtype that the operands are promoted to.
_UNARY: dict[_Rule, str] = {
    dtypes.inexact: "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos "
    "arctan sinh cosh tanh arcsinh arccosh arctanh deg2rad rad2deg radians degrees rint fabs",
    _not_bool: "negative positive square sign reciprocal conj conjugate",
    dtypes.real: "abs absolute",
    dtypes.of_mean: "sinc",
    (lambda dtype: dtype): "floor ceil trunc invert bitwise_not",
    (lambda dtype: "bool"): "isnan isinf isfinite signbit logical_not",
}
_BINARY: dict[_Rule, str] = {
    (
        lambda dtype: dtype
    ): "add multiply maximum minimum fmax fmin bitwise_and bitwise_or bitwise_xor",
    _not_bool: "subtract floor_divide mod remainder fmod power pow left_shift right_shift",
    dtypes.of_mean: "divide true_divide",
    (lambda dtype: dtype if dtype in dtypes.FLOATS else "float64" if dtype == "int64" else None): (
        "arctan2 hypot logaddexp copysign heaviside"
    ),
    (lambda dtype: "bool"): "equal not_equal less less_equal greater greater_equal logical_and "
    "logical_or logical_xor",
}
_RULES = {
    name: rule for rule, names in (*_UNARY.items(), *_BINARY.items()) for name in names.split()
}
_UNARY_NAMES = frozenset(" ".join(_UNARY.values()).split())
_OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "mod": "mod"},
    **{"floordiv": "floor_divide", "pow": "power", "lshift": "left_shift", "rshift": "right_shift"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal"},
    **{"gt": "greater", "ge": "greater_equal"},
    **{"neg": "negative", "pos": "positive", "abs": "abs", "invert": "invert"},
}
_OPERATOR_OF = {name: operator for operator, name in _OPERATORS.items()} | {"remainder": "mod"}
# Sizes are often computed with these, and on these Python's results are NumPy's.
_EXACT: dict[str, Callable[..., float]] = {
    **{name: getattr(math, name) for name in ("sqrt", "log2", "floor", "ceil")},
    "rint": round,
    "abs": abs,
    "negative": lambda x: -x,
    "maximum": max,
    "minimum": min,
}


def _span(name: str, operands: list[Data], values: tuple[object, ...]) -> Span | None:
    operator = _OPERATOR_OF.get(name, "")
    for place, data in enumerate(operands if len(operands) == 2 else ()):
        number = values[1 - place]
        if is_python_int(number) and data.dtype in dtypes.INTEGERS:
            span = span_after(data.span, operator, number, reflected=place == 1)
            is_covered = data.span and data.span.high - data.span.low + 1 >= number
            if span and operator == "mod" and data.contents.is_gapless and is_covered:
                return span._replace(reach="some")
            return span
    if len(operands) == 2 and (a := operands[0].span) and (b := operands[1].span):
        if operator == "add":
            return Span(a.low + b.low, a.high + b.high, "none")
        if operator == "sub":
            return Span(a.low - b.high, a.high - b.low, "none")
    return None


def _number(run: Run, name: str, dtype: str | None, values: tuple[object, ...]) -> object:
    """The result for scalars as one of Python's numbers, if the checker can compute it."""
    numbers = [x.number if isinstance(x, Scalar) else x for x in values]
    operator = _OPERATOR_OF.get(name, "")
    is_arithmetic = operator in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
    known = [x for x in numbers if isinstance(x, int | float) and math.isfinite(x)]
    if dtype in ("float64", "int64") and len(known) == len(numbers):
        with suppress(ValueError, OverflowError):
            if name in _EXACT:
                return (float if dtype == "float64" else int)(_EXACT[name](*known))
            is_defined = operator in ("add", "sub", "mul") or (is_arithmetic and known[1] > 0)
            if is_defined:
                exact = operators.binary(run, operator, known[0], known[1])
                return float(exact) if dtype == "float64" and isinstance(exact, int) else exact
    elif dtype == "int64" and operator == "neg":
        return integers.arithmetic(run, "sub", 0, integers.as_size(run, values[0]))
    elif dtype == "int64" and is_arithmetic and all(map(integers.is_int, values)):
        return integers.arithmetic(run, operator, *(integers.as_size(run, x) for x in values))
    return None


def _check_dtypes(name: str, operands: list[Data]) -> None:
    """Only the dtypes of arrays count, since a float that is not known may be an int."""
    found = [each.dtype for each in operands if each.source]
    if name in ("subtract", "negative") and found == ["bool"] * len(operands):
        message = "NumPy cannot subtract or negate bools; use ^ or ~, or convert them first"
        raise Refused(message, "tensor-dtype", ("TypeError",))
    if (name.startswith("bitwise") or name == "invert") and set(found) & set(dtypes.FLOATS):
        raise Refused(f"ufunc '{name}' does not support floats", "tensor-dtype", ("TypeError",))


def _apply(
    name: str, run: Run, /, *values: object, dtype: object = None, where: object = True
) -> object:
    if len(values) != (1 if name in _UNARY_NAMES else 2):
        raise Unknown
    operands = [
        Data(None, x.dtype) if isinstance(x, ArrayOrScalar) else read(run, x) for x in values
    ]
    dims = broadcast(run, *(each.dims for each in operands), read(run, where).dims)
    chosen = dtype_argument(run, dtype, _RULES[name](promote(*operands)))
    span = _span(name, operands, values) if where is True else None
    _check_dtypes(name, operands)
    has_array = any(each.source or each.dims for each in operands)
    if not has_array and any(isinstance(value, ArrayOrScalar) for value in values):
        return ArrayOrScalar(chosen)
    made = result(run, dims, chosen, span)
    if isinstance(made, Scalar) and dtype is None:
        number = _number(run, name, chosen, values)
        is_drawn = any(isinstance(x, Opaque) and getattr(x, "number", None) is None for x in values)
        if isinstance(number, int | Poly) and is_drawn:
            # The size belongs to this one scalar, and not to `another` like it.
            made.size = number
        elif isinstance(number, float | Poly) or (
            isinstance(number, int) and dtypes.holds(chosen, number, number)
        ):
            return Scalar(run, made.dtype, made.contents, number)
    return made


def _outer(name: str, run: Run, a: object, b: object) -> object:
    first, second = read(run, a), read(run, b)
    dtype = _RULES[name](dtypes.promote(first.sure_dtype, second.sure_dtype))
    return result(run, first.shape + second.shape, dtype)


def _write_into(run: Run, /, *given: object, **named: object) -> None:
    escaping.escape(run, given[:1] or tuple(named.values()))


_WRITING = ("copyto", "put", "putmask", "place", "put_along_axis", "fill_diagonal")
_WRITING_METHODS = ("fill", "put", "sort", "partition", "setfield")
table.model(
    *(f"numpy.{name}" for name in _WRITING),
    *(f"numpy.ndarray.{name}" for name in _WRITING_METHODS),
    *(f"numpy.{name}.at" for name in _RULES),
    takes_options=True,
    takes_unknowns=True,
)(_write_into)
for _name in _RULES:
    function(_name)(partial(_apply, _name))
    function(f"{_name}.outer")(partial(_outer, _name))
for _name in ("maximum", "minimum", "logical_and", "logical_or"):
    function(f"{_name}.accumulate")(partial(reductions.accumulate, _RULES[_name]))


@function("ndarray.<operate>")
def _operate(run: Run, operator: str, a: object, b: object) -> object:
    for other in (a, b):
        if isinstance(other, Value) and not isinstance(other, Array | Opaque):
            if not other.is_sequence:
                return NotImplemented
        elif isinstance(other, Opaque) and not (other.kind or isinstance(other, ArrayOrScalar)):
            return Opaque(why=other.why)
    if operator == "matmul":
        return products.matmul(run, a, b)
    if operator == "pow" and getattr(a, "dtype", None) == "bool":
        raise Unknown
    return _apply(_OPERATORS[operator], run, a, b)


@function("ndarray.<update>")
def _update(run: Run, own: Array, operator: str, other: object) -> object:
    if isinstance(other, Value) and not (isinstance(other, Array | Opaque) or other.is_sequence):
        return calls.call_unknown(run, (own,), {})
    made = _operate(run, operator, own, other) if not isinstance(other, str | None) else None
    own.note_write(
        run, fitting(made.span(run), own.dtype).span if isinstance(made, Array) else None
    )
    if not isinstance(made, Array):
        return own
    old, new = own.dims, made.dims if operator != "matmul" else None
    if old and new and (len(new) > len(old) or cannot_stretch(run, new, old)):
        raise Refused(
            f"non-broadcastable output operand with shape {show(old)} "
            f"doesn't match the broadcast shape {show(new)}"
        )
    # A float that is not known may be an int.
    is_sure = type(other) is not Opaque or operator == "truediv"
    if own.dtype and made.dtype and is_sure and not dtypes.can_store(own.dtype, made.dtype):
        name = _OPERATORS.get(operator, operator)
        message = f"Cannot cast ufunc '{name}' output from {made.dtype} to {own.dtype}"
        raise Refused(message, "tensor-dtype", ("TypeError",))
    return own


@function("ndarray.<unary>")
def _unary(run: Run, own: Array | Scalar, operator: str) -> object:
    if operator in _OPERATORS:
        return _apply(_OPERATORS[operator], run, own)
    number = own.number if isinstance(own, Scalar) else None
    if isinstance(number, int | float) and math.isfinite(number) and operator in ("int", "float"):
        return int(number) if operator == "int" else float(number)
    return Opaque(str) if operator == "format" else NotImplemented


@function("round", "around", is_method=True)
def _round(run: Run, a: object, decimals: object = 0) -> object:
    data = read(run, a)
    if data.dims == () and data.dtype == "float64" and decimals == 0:
        return _apply("rint", run, a)
    return result(run, data.dims, _not_bool(data.sure_dtype))


@function("nan_to_num")
def _nan_to_num(
    run: Run, x: object, *, nan: object = 0, posinf: object = None, neginf: object = None
) -> object:
    data = read(run, x)
    return result(run, data.dims, data.sure_dtype)


@function("real", "imag")
def _real(run: Run, val: object) -> object:
    data = read(run, val)
    if data.dims == ():
        raise Unknown
    return make(data.dims, dtypes.real(data.dtype), None, data.source)


@function("clip", is_method=True)
def _clip(
    run: Run,
    a: object,
    a_min: object = None,
    a_max: object = None,
    *,
    min: object = None,
    max: object = None,
) -> object:
    low, high = a_min if min is None else min, a_max if max is None else max
    data = read(run, a)
    bounds = [read(run, bound) for bound in (low, high) if bound is not None]
    dims = broadcast(run, data.dims, *(bound.dims for bound in bounds))
    span = None
    if isinstance(low, int) and isinstance(high, int) and low <= high:
        span = Span(low, high, "none")
    return result(run, dims, promote(Data(data.dims, data.sure_dtype), *bounds), span)


@function("where")
def _where(run: Run, condition: object, *choices: object) -> object:
    if len(choices) != 2:
        return reductions.nonzero(run, condition)
    a, b = (read(run, choice) for choice in choices)
    dims = broadcast(run, read(run, condition).dims, a.dims, b.dims)
    span = (
        a.span
        and b.span
        and Span(min(a.span.low, b.span.low), max(a.span.high, b.span.high), "none")
    )
    return make(dims, promote(a, b), span)


@function("isclose")
def _is_close(run: Run, a: object, b: object, rtol: object = 0, atol: object = 0) -> object:
    return _apply("equal", run, a, b)


@function("allclose", "array_equal")
def _all_close(run: Run, /, *given: object, **named: object) -> object:
    return Opaque(bool)


@function("isin")
def _is_in(run: Run, element: object, test_elements: object, invert: object = False) -> object:
    return make(read(run, element).dims, "bool")


@function("digitize")
def _digitize(run: Run, x: object, bins: object, right: object = False) -> object:
    (count, *_) = read(run, bins).dims or (None,)
    span = Span(0, count, "none") if isinstance(count, int) else None
    return result(run, read(run, x).dims, "int64", span)


function("searchsorted", is_method=True)(lambda run, a, v, side=None: _digitize(run, v, a))


@function("interp")
def _interpolate(run: Run, x: object, xp: object, fp: object, **_: object) -> object:
    return result(run, read(run, x).dims, dtypes.promote(read(run, fp).dtype, "float64"))
