"""Making complex numbers, and taking their parts, conjugates and angles."""

from __future__ import annotations

import math
from functools import partial

from gradten._core.aliases import view
from gradten._core.batching import elementwise
from gradten._core.boundary import public
from gradten._core.dispatch import RESULT, Derivative, Op, Plan, apply, check, operation
from gradten._core.storage import Handle, Meta
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.derivatives import zero_gradient
from gradten._formulas.expr import call, equal, is_nan, where
from gradten._formulas.formula import formula
from gradten._ops.compose import conform, drop_names, fuse
from gradten._ops.pointwise import primitives
from gradten._ops.pointwise.lowering import pointwise
from gradten._ops.pointwise.primitives import imaginary_part, real_part
from gradten._ops.recipes import pure
from gradten._ops.reduce.primitives import sum_to
from gradten._rules.pointwise import complex_numbers as rules

__all__ = [
    "angle",
    "complex",
    "conj",
    "conj_physical",
    "imag",
    "is_complex",
    "isreal",
    "polar",
    "real",
    "resolve_conj",
    "resolve_neg",
    "sgn",
    "view_as_complex",
    "view_as_real",
]

_across = fuse(formula("polar_real", lambda size, turn: size * call("cos", turn)))
_upward = fuse(formula("polar_imag", lambda size, turn: size * call("sin", turn)))
_share = fuse(formula("sgn_part", lambda part, size: where(equal(size, 0), 0, part / size)))
_scaled_share = fuse(
    formula("abs_grad", lambda g, part, size: where(equal(size, 0), 0, g * (part / size)))
)
_REAL_ANGLE = formula(
    "angle", lambda x: where(is_nan(x), x, where(x < 0, math.pi, 0)), x=zero_gradient
)


@operation(rules.complex_)
def _COMPLEX(result: Meta, first: Meta, second: Meta) -> Plan:
    return Plan(
        result.backend.complex.join(result.array_type),
        Derivative(lambda gradient: sum_to(real_part(gradient), first.shape)),
        Derivative(lambda gradient: sum_to(imaginary_part(gradient), second.shape)),
        batch=elementwise,
    )


@pure
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """`real + 1j * imag`, broadcast. float32 gives complex64, and float64 complex128.

    >>> gt.complex(gt.tensor([1.0]), gt.tensor([2.0])).tolist()
    [(1+2j)]
    """
    return apply(_COMPLEX, (real, imag))


@pure
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """`abs * exp(1j * angle)`, broadcast.

    >>> gt.polar(gt.tensor([2.0]), gt.tensor([0.0])).tolist()
    [(2+0j)]
    """
    result = check(rules.polar, (abs, angle))
    size, turn = drop_names(abs), drop_names(angle)
    return conform(apply(_COMPLEX, (_across(size, turn), _upward(size, turn))), result)


def _complex_view(op: Op, input: Tensor) -> Tensor:
    """The view that `op` takes of a complex tensor. A real tensor gives itself."""
    check(op.rule, (input,))
    return view(op, (input,), (), may_copy=False) if input._meta.dtype.is_complex else input


@public
def real(input: Tensor) -> Tensor:
    """A view of the real parts, which `input.real` gives too. A real tensor gives itself.

    >>> gt.real(gt.tensor([1 + 2j])).tolist()
    [1.0]
    """
    return _complex_view(primitives.REAL, input)


@public
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts of a complex tensor, which `input.imag` gives too.

    >>> gt.imag(gt.tensor([1 + 2j])).tolist()
    [2.0]
    """
    return view(primitives.IMAG, (input,))


@public
def conj(input: Tensor) -> Tensor:
    """A view of the complex conjugates. A real tensor gives itself.

    >>> gt.conj(gt.tensor([1 + 2j])).tolist()
    [(1-2j)]
    """
    return _complex_view(primitives.CONJ, input)


@pure
def conj_physical(input: Tensor) -> Tensor:
    """The complex conjugates, as a tensor of their own. A real tensor gives itself.

    >>> gt.conj_physical(gt.tensor([1j])).tolist()
    [-1j]
    """
    check(rules.conj_physical, (input,))
    return primitives.conjugate(input)


@public
def resolve_conj(input: TensorT) -> TensorT:
    """The tensor itself: unlike in PyTorch, no conjugation is ever left pending.

    >>> gt.tensor([1 + 2j]).conj().resolve_conj().tolist()
    [(1-2j)]
    """
    check(rules.resolve_conj, (input,))
    return input


@public
def resolve_neg(input: TensorT) -> TensorT:
    """The tensor itself: unlike in PyTorch, no negation is ever left pending.

    >>> gt.tensor([1 + 2j]).conj().imag.resolve_neg().tolist()
    [-2.0]
    """
    check(rules.resolve_neg, (input,))
    return input


@public
def view_as_real(input: Tensor) -> Tensor:
    """A view of a complex tensor with a new last dim, which holds the real and imaginary parts.

    >>> gt.view_as_real(gt.tensor([1 + 2j, 3j])).tolist()
    [[1.0, 2.0], [0.0, 3.0]]
    """
    return view(primitives.VIEW_AS_REAL, (input,))


@public
def view_as_complex(input: Tensor) -> Tensor:
    """A view of the pairs along the last dim as complex numbers. It undoes `view_as_real`.

    >>> gt.view_as_complex(gt.tensor([[1.0, 2.0], [0.0, 3.0]])).tolist()
    [(1+2j), 3j]
    """
    return view(primitives.VIEW_AS_COMPLEX, (input,), (), may_copy=False)


@public
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex64 or complex128.

    >>> gt.is_complex(gt.tensor([1j]))
    True
    """
    if not isinstance(input, Handle):
        check(rules.is_complex, (input,))
    return input._meta.dtype.is_complex


@pure
def isreal(input: Tensor) -> Tensor:
    """Whether each element has no imaginary part.

    >>> gt.isreal(gt.tensor([1, 1j])).tolist()
    [True, False]
    """
    result = check(rules.isreal, (input,))
    if input._meta.dtype.is_complex:
        return imaginary_part(input) == 0
    return conform(input.new_ones(result.shape, dtype=result.dtype), result)


def lower_magnitude(result: Meta, z: Meta) -> Plan:
    """The plan of `abs` of a complex tensor."""

    def derivative(gradient: Tensor, input: Tensor, size: Tensor) -> Tensor:
        parts = real_part(input), imaginary_part(input)
        return apply(_COMPLEX, tuple([_scaled_share(gradient, part, size) for part in parts]))

    kernel = z.backend.complex.unary("absolute", result.array_type)
    return Plan(kernel, Derivative(derivative, (0, RESULT)), batch=elementwise)


_ANGLE_OF_REAL = Op(rules.angle, partial(pointwise, _REAL_ANGLE))


@pure
def angle(input: Tensor) -> Tensor:
    """The angle to the positive real axis, from -pi to pi. Its gradient at 0 is 0.

    >>> round(gt.angle(gt.tensor(1j)).item(), 4)
    1.5708
    """
    check(rules.angle, (input,))
    if input._meta.dtype.is_complex:
        return imaginary_part(input).atan2(real_part(input))
    return apply(_ANGLE_OF_REAL, (input,))


@pure
def sgn(input: Tensor) -> Tensor:
    """`input / abs(input)`, and 0 at 0. Of a real tensor it is `sign`.

    >>> gt.sgn(gt.tensor([0, 2j])).tolist()
    [0j, 1j]
    """
    check(rules.sgn, (input,))
    if not input._meta.dtype.is_complex:
        return input.sign()
    size = input.abs()
    return apply(_COMPLEX, (_share(real_part(input), size), _share(imaginary_part(input), size)))


class Methods:
    __slots__ = ()

    angle = angle
    conj = conj
    conj_physical = conj_physical
    is_complex = is_complex
    isreal = isreal
    resolve_conj = resolve_conj
    resolve_neg = resolve_neg
    sgn = sgn
