"""Rules for the operations in `_ops/pointwise/complex_numbers.py`."""

from dataclasses import replace

from gradten._rules.common.fitting import around
from gradten._rules.common.operands import as_real, require_dense, require_dtype
from gradten._rules.common.pointwise import broadcast_operands, predicate
from gradten._rules.common.table import register, rule
from gradten._spec import dtypes
from gradten._spec.printing import show_item
from gradten._spec.sizes import agree
from gradten._spec.spec import Axis, Spec
from gradten.errors import ShapeError


def _joined(first: Spec, second: Spec) -> Spec:
    result = broadcast_operands(first, second, allowed=dtypes.WIDE_FLOATS)
    return replace(result, dtype=dtypes.complex_of(result.dtype))


@rule
def complex_(real: Spec, imag: Spec) -> Spec:
    return _joined(real, imag)


@rule
def polar(abs: Spec, angle: Spec) -> Spec:
    return _joined(abs, angle)


@rule
def real(input: Spec) -> Spec:
    return as_real(input)


@rule
def imag(input: Spec) -> Spec:
    require_dtype(input, dtypes.COMPLEX, remedy="a real tensor has no imaginary part")
    return replace(input, dtype=dtypes.real_of(input.dtype & dtypes.COMPLEX))


def _unchanged(input: Spec) -> Spec:
    return input


conj = register("conj", _unchanged)
conj_physical = register("conj_physical", _unchanged)
resolve_conj = register("resolve_conj", _unchanged)
resolve_neg = register("resolve_neg", _unchanged)
isreal = register("isreal", predicate)


@rule
def is_complex(input: Spec) -> None:
    """Refuses nothing."""


@rule
def angle(input: Spec) -> Spec:
    return as_real(broadcast_operands(input, allowed=dtypes.INEXACT))


@rule
def sgn(input: Spec) -> Spec:
    return broadcast_operands(input, allowed=dtypes.NUMBERS | dtypes.COMPLEX)


@rule
def view_as_real(input: Spec) -> Spec:
    require_dense(input)
    return imag.function(input).shaped((*input.shape, Axis(None, 2)))


@rule
def view_as_complex(input: Spec) -> Spec:
    require_dense(input)
    require_dtype(input, dtypes.WIDE_FLOATS)
    _, leading, (parts,) = around(input.shape, 0, 1, "input")
    if not agree(parts.size, 2):
        raise ShapeError(
            f"the last dim must hold the 2 parts of each number, got {show_item(parts)}",
            remedy="split it first, as with .unflatten(-1, (-1, 2))",
        )
    return replace(input, dtype=dtypes.complex_of(input.dtype), shape=leading)
