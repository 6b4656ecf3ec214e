"""What the operations of `gt.linalg` share: small steps on matrices, gradients, and refusals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gradten._backend.linalg import NOT_FINITE
from gradten._core.autograd import recording
from gradten._core.batching import first_operand
from gradten._core.dispatch import Derivative, Op, Plan, apply, reveal
from gradten._core.interception import any_interceptor, validate
from gradten._core.storage import Meta, meta_of
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import drop_names, finish
from gradten._ops.create.constants import eye
from gradten._ops.pointwise.primitives import conjugate
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import permute_axes, sized_spec, sizes_of, slice_axis, to_shape
from gradten._rules.common.table import Rule
from gradten._spec.printing import show
from gradten._spec.spec import Spec
from gradten.errors import LinAlgError


def transposed(x: Tensor) -> Tensor:
    """Each matrix of `x` transposed, without names."""
    rank = len(x._meta.shape)
    return permute_axes(x, (*range(rank - 2), rank - 1, rank - 2))


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose."""
    return transposed(conjugate(x))


def as_row(x: Tensor) -> Tensor:
    """Vectors as matrices of one row. A product with such a row scales a matrix's columns."""
    return to_shape(x, (*x.shape[:-1], 1, x.shape[-1]))


def as_column(x: Tensor) -> Tensor:
    return to_shape(x, (*x.shape, 1))


def as_scale(x: Tensor) -> Tensor:
    """A number for each matrix, in a shape that broadcasts to the matrices."""
    return to_shape(x, (*x.shape, 1, 1))


def _part(x: Tensor, axis: int, kept: range) -> Tensor:
    return drop_names(x) if len(kept) == x._meta.shape[axis] else slice_axis(x, axis, kept)


def rows_of(x: Tensor, *bounds: int) -> Tensor:
    """The rows in `range(*bounds)` of each matrix."""
    return _part(x, len(x._meta.shape) - 2, range(*bounds))


def columns_of(x: Tensor, *bounds: int) -> Tensor:
    return _part(x, len(x._meta.shape) - 1, range(*bounds))


def identity_like(x: Tensor) -> Tensor:
    """One identity matrix, as wide as the last dim of `x`."""
    return eye(x.shape[-1], dtype=x.dtype, device=x.device)


def needs_gradient(x: Tensor) -> bool:
    return x._meta.requires_grad and recording.get()


def as_results(specs: tuple[Spec, ...], *values: Tensor) -> list[Tensor]:
    """`finish`, for each result of a rule that gives several."""
    return [finish(x, meta_of(spec)) for x, spec in zip(values, specs, strict=True)]


class Gradients:
    """Gives gradients to the results of a kernel, which has made them outside the graph.

    `attach(a, *results, *others)` returns the results of the matrix `a`, each with a node of its
    own. A result's derivative is called as `derivative(gradient, a, *results, *others)`. When that
    pass is recorded too, the results are attached again, so derivatives of any order follow from
    the one factorisation.
    """

    def __init__(self, operation: str, *derivatives: Callable[..., Tensor] | None) -> None:
        self._derivatives = derivatives
        # An operation with several results has no recipe for its backward pass.
        self._recipes = {i: pure(each) for i, each in enumerate(derivatives) if each}
        self._op = Op(Rule(operation, _attached_spec), self._lower)

    def attach(self, a: Tensor, *saved: Tensor) -> list[Tensor]:
        if not a._meta.requires_grad:
            return list(saved[: len(self._derivatives)])
        return [
            apply(self._op, (x, a, *saved), (index,)) if derivative else x
            for index, (x, derivative) in enumerate(zip(saved, self._derivatives, strict=False))
        ]

    def _lower(self, result: Meta, *arguments: Meta | int) -> Plan:
        *operands, index = arguments
        assert isinstance(index, int)
        function = self._derivatives[index]
        assert function is not None

        def derivative(gradient: Tensor, a: Tensor, *saved: Tensor) -> Tensor:
            if not any_interceptor and not recording.get():
                return self._recipes[index](gradient, a, *saved)
            return function(gradient, a, *self.attach(a, *saved), *saved[len(self._derivatives) :])

        of_matrix = Derivative(derivative, tuple(range(1, len(operands))))
        return Plan(lambda data, *_: data, None, of_matrix, view=True, batch=first_operand)


def _attached_spec(x: Spec, a: Spec, *_: object) -> Spec:
    return replace(sized_spec(x, sizes_of(x)), gradient=a.gradient)


Fault = Callable[[int], tuple[str, str]]
"""Describes what a status says of a matrix, and gives a remedy."""


def singular(status: int) -> tuple[str, str]:
    return "is singular", "add a multiple of the identity, or use gt.linalg.lstsq or pinv"


def zero_on_diagonal(status: int) -> tuple[str, str]:
    return f"is singular: entry {status - 1} of its diagonal is 0", ""


def not_converged(status: int) -> tuple[str, str]:
    if status == NOT_FINITE:
        return "holds NaN or infinity", "gt.detect_anomaly() finds the operation that made a NaN"
    return "could not be factored: the iteration did not converge", "try .to(gt.float64)"


def refuse_faults(operation: str, a: Tensor, status: Tensor, fault: Fault) -> None:
    """Raise a `LinAlgError` for the first matrix of `a` whose status is not 0.

    This waits for a GPU. A replay of `gt.compile` repeats the test.
    """
    validate(partial(_raise_first, operation, a._meta, fault), status)


def _raise_first(operation: str, a: Meta, fault: Fault, status: Tensor) -> None:
    codes = status._meta.backend.to_host(reveal(status, operation))
    if not (codes.item() if codes.size == 1 else np.count_nonzero(codes)):
        return
    count = np.count_nonzero(codes)
    index = tuple(np.argwhere(codes)[0])
    problem, remedy = fault(int(codes[index]))
    # A transform such as `vmap` puts further batch dims in front.
    names = (None,) * (len(index) - len(a.names[:-2])) + a.names[:-2]
    entry = ", ".join(
        f"{name}={i}" if name else f"{i}" for name, i in zip(names, index, strict=True)
    )
    reason = f"the matrix at batch entry [{entry}] {problem}" if index else f"the matrix {problem}"
    reason += f" ({count} of the {codes.size} matrices fail)" if count > 1 else ""
    raise LinAlgError(reason, remedy=remedy or None).during(operation, [("matrix", show(a.spec))])


def magnitude(x: Tensor, dims: tuple[int, ...]) -> Tensor:
    """The largest absolute value over `dims` as a constant, or 1 if that is 0 or there is none.

    Dividing by it keeps the squares of very large or very small values within the dtype's range.
    """
    sizes = x.detach().abs()
    top = sizes.amax(dims, True) if x.numel() else sizes.sum(dims, True)
    return top + top.eq(0).to(top.dtype)
