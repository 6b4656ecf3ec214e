"""Taking complex numbers apart, and joining their parts, within other operations.

A gradient follows PyTorch's convention: at `z = x + iy` it is `dL/dx + i dL/dy`. So the derivative
of an operation that is linear over the real numbers is its adjoint.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from operator import attrgetter

from gradten._backend.complex_numbers import pairs
from gradten._core.batching import leading
from gradten._core.dispatch import Derivative, Op, Plan, apply, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._rules.common.table import Rule
from gradten._rules.pointwise import complex_numbers as rules
from gradten._spec import dtypes


def _lower_part(name: str, result: Meta, z: Meta) -> Plan:
    derivative = Derivative(lambda gradient: apply(_AS_PART, (gradient,), (name,)))
    return Plan(attrgetter(name), derivative, view=True, batch=leading())


REAL = Op(rules.real, partial(_lower_part, "real"))
IMAG = Op(rules.imag, partial(_lower_part, "imag"))


@operation(Rule("backward", lambda x, name: replace(x, dtype=dtypes.complex_of(x.dtype))))
def _AS_PART(result: Meta, x: Meta, name: str) -> Plan:
    """Complex numbers whose part `name` is `x`, and whose other part is zero."""
    join = x.backend.complex.join(result.array_type)
    if name == "real":
        return Plan(lambda data: join(data, None), Derivative(real_part), batch=leading())
    return Plan(lambda data: join(None, data), Derivative(imaginary_part), batch=leading())


@operation(rules.conj)
def CONJ(result: Meta, z: Meta) -> Plan:
    """The kernel copies. Since a write is passed back, the result still behaves as a view."""
    backend = z.backend
    kernel = backend.complex.unary("conjugate", result.array_type)
    return Plan(
        kernel,
        Derivative(conjugate),
        view=True,
        write_back=lambda whole, copy: backend.write(whole, kernel(copy)),
        batch=leading(),
    )


@operation(rules.conj_physical)
def CONJ_PHYSICAL(result: Meta, z: Meta) -> Plan:
    return Plan(
        z.backend.complex.unary("conjugate", result.array_type),
        Derivative(conjugate),
        batch=leading(),
    )


@operation(rules.view_as_real)
def VIEW_AS_REAL(result: Meta, z: Meta) -> Plan:
    return Plan(pairs, Derivative(from_pairs), view=True, batch=leading())


@operation(rules.view_as_complex)
def VIEW_AS_COMPLEX(result: Meta, x: Meta) -> Plan:
    backend = x.backend
    return Plan(
        backend.complex.from_pairs,
        Derivative(to_pairs),
        view=True,
        write_back=lambda whole, copy: backend.write(whole, pairs(copy)),
        batch=leading(),
    )


def real_part(z: Tensor) -> Tensor:
    """The real parts. A real tensor gives itself."""
    return apply(REAL, (z,)) if z._meta.dtype.is_complex else z


def imaginary_part(z: Tensor) -> Tensor:
    return apply(IMAG, (z,))


def conjugate(z: Tensor) -> Tensor:
    """The complex conjugates. A real tensor gives itself."""
    return apply(CONJ_PHYSICAL, (z,)) if z._meta.dtype.is_complex else z


def to_pairs(z: Tensor) -> Tensor:
    """The two parts of each element, along a new last dim."""
    return apply(VIEW_AS_REAL, (z,))


def from_pairs(x: Tensor) -> Tensor:
    return apply(VIEW_AS_COMPLEX, (x,))
