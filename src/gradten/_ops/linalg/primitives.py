"""The kernels of `LinalgBackend` as steps that check nothing, and whose results have no names.

Each step takes any batch dims. Only the two solvers have gradients. The operations give the other
results theirs with `Gradients`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gradten._backend.common import numpy_dtype
from gradten._backend.protocol import Array, Kernel
from gradten._core.batching import leading
from gradten._core.dispatch import (
    RESULT,
    Derivative,
    Joint,
    Op,
    Plan,
    apply,
    apply_several,
    operation,
)
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops.linalg.matrices import adjoint, transposed
from gradten._ops.linalg.products import summed_product
from gradten._ops.pointwise.primitives import conjugate
from gradten._ops.reduce.primitives import sum_to
from gradten._ops.shape.primitives import Ints, sized_spec, sizes_of
from gradten._rules.common.operands import any_gradient, as_real
from gradten._rules.common.table import Rule
from gradten._rules.linalg.matrices import counts
from gradten._spec import dtypes
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._transforms.calls import BatchedCall

_Filler = Callable[[Ints], Any]
"""Gives what broadcasts to a result of this shape, for operands without elements."""


def _identity(shape: Ints) -> Any:
    return np.eye(shape[-2], shape[-1])


def _kernel(
    method: str,
    results: Sequence[Meta],
    operands: Sequence[Meta],
    options: Sequence[object],
    fillers: dict[int, _Filler] | None = None,
) -> Kernel:
    """A back end's kernel. No library takes empty matrices, whose results are zeros by default."""
    backend = results[0].backend
    if all(x.size for x in operands):
        given, made = ([x.array_type for x in each] for each in (operands, results))
        return backend.linalg.typed_kernel(method, given, made, options)

    def fill(*_: Array) -> Array:
        arrays = []
        for index, x in enumerate(results):
            values = (fillers or {}).get(index, np.zeros)(x.shape)
            host = np.broadcast_to(values, x.shape).astype(numpy_dtype(x.array_type.dtype), "C")
            arrays.append(backend.from_host(host))
        return tuple(arrays) if len(arrays) > 1 else arrays[0]

    return backend.linalg.kernel(fill)


def _step(
    name: str,
    method: str,
    specs: Callable[..., Spec | tuple[Spec, ...]],
    fillers: dict[int, _Filler] | None = None,
) -> Op:
    """A method of the back end, whose arguments are those of the rule's function `specs`."""

    def lower(result: Meta | tuple[Meta, ...], *arguments: object) -> Plan:
        operands = [x for x in arguments if isinstance(x, Meta)]
        results = (result,) if isinstance(result, Meta) else result
        kernel = _kernel(method, results, operands, arguments[len(operands) :], fillers)
        return Plan(kernel, batch=leading())

    return Op(Rule(f"linalg.{name}", specs), lower)


def _each(a: Spec, *sizes: int) -> Spec:
    """The type of a result that has these sizes for each matrix of `a`."""
    return replace(sized_spec(a, (*sizes_of(a)[:-2], *sizes)), gradient=False)


def _ints(a: Spec, *sizes: int, dtype: dtypes.DType = dtypes.int32) -> Spec:
    return counts(a, _each(a, *sizes).shape, dtype)


def _same(a: Spec, *_: object) -> Spec:
    return _each(a, *sizes_of(a)[-2:])


def _lu_specs(a: Spec, flip: bool) -> tuple[Spec, ...]:
    m, n = sizes_of(a)[-2:]
    return _each(a, n, m) if flip else _each(a, m, n), _ints(a, min(m, n))


def _order_spec(pivots: Spec, rows: int) -> Spec:
    return counts(pivots, sized_spec(pivots, (*sizes_of(pivots)[:-1], rows)).shape, dtypes.int64)


def _qr_specs(a: Spec, columns: int) -> tuple[Spec, ...]:
    m, n = sizes_of(a)[-2:]
    return _each(a, max(min(m, n), columns), n), _each(a, m, columns)


def _eigh_specs(a: Spec, upper: bool, vectors: bool) -> tuple[Spec, ...]:
    return as_real(_each(a, sizes_of(a)[-1])), *[_same(a)] * vectors, _ints(a)


def _eig_specs(a: Spec, vectors: bool) -> tuple[Spec, ...]:
    z = replace(a, dtype=dtypes.complex_of(a.dtype))
    return _each(z, sizes_of(a)[-1]), *[_same(z)] * vectors, _ints(a)


def _svd_specs(a: Spec, full: bool, vectors: bool) -> tuple[Spec, ...]:
    m, n = sizes_of(a)[-2:]
    k = min(m, n)
    factors = _each(a, m, m if full else k), _each(a, n if full else k, n)
    return as_real(_each(a, k)), *factors * vectors, _ints(a)


def _least_squares_specs(a: Spec, b: Spec, cutoff: float) -> tuple[Spec, ...]:
    return _each(a, sizes_of(a)[-1], sizes_of(b)[-1]), _ints(a, dtype=dtypes.int64), _ints(a)


CHOLESKY = _step("cholesky", "cholesky", _same)
FIRST_BAD_PIVOT = _step("info", "first_bad_pivot", lambda a, positive: _ints(a))
LU = _step("lu_factor", "lu", _lu_specs)
ROW_ORDER = _step("lu", "row_order", _order_spec, {0: lambda shape: np.arange(shape[-1])})
INVERSE = _step("inv", "inverse", _same)
ADJUGATE = _step("det", "adjugate", _same)
DET = _step("det", "det", lambda lu, pivots: _each(lu), {0: np.ones})
SLOGDET = _step(
    "slogdet", "slogdet", lambda lu, pivots: (_each(lu), as_real(_each(lu))), {0: np.ones}
)
QR = _step("qr", "qr", _qr_specs, {1: _identity})
TRIANGLE = _step("qr", "triangle", lambda a: _qr_specs(a, 0)[0])
EIGH = _step("eigh", "eigh", _eigh_specs)
EIG = _step("eig", "eig", _eig_specs)
SVD = _step("svd", "svd", _svd_specs, {1: _identity, 2: _identity})
SINGULAR_VALUES = _step("svdvals", "svd", _svd_specs)
LEAST_SQUARES = _step("lstsq", "least_squares", _least_squares_specs)


@operation(Rule("linalg.matrix_exp", _same))
def EXPONENTIAL(result: Meta, a: Meta) -> Plan:
    if not a.size:
        return Plan(_kernel("exponential", [result], [a], ()), batch=leading())
    return Plan(a.backend.linalg.exponential(a.array_type), batch=leading())


def first_zero_on_diagonal(a: Tensor) -> Tensor:
    """For each matrix, the position of that zero counted from 1, or else 0."""
    return apply(FIRST_BAD_PIVOT, (a,), (False,))


def factor_transpose(a: Tensor) -> list[Tensor]:
    """The LU factors and pivots of `a.mT`, for which a row-major `a` need not be reordered."""
    return apply_several(LU, (a,), (True,))


def _solution_spec(a: Spec, b: Spec, *_: object) -> Spec:
    batch = np.broadcast_shapes(sizes_of(a)[:-2], sizes_of(b)[:-2])
    return replace(sized_spec(b, (*batch, *sizes_of(b)[-2:])), gradient=any_gradient([a, b]))


def _batch_solver(call: BatchedCall) -> list[Tensor]:
    """A matrix that all the examples of a `vmap` share stays one matrix."""
    rank = len(call.plan.meta.shape)
    ranks = [rank, rank, rank, rank - 1][: len(call.operands)]  # The last is that of the pivots.
    return call.run([call.padded(index, each) for index, each in enumerate(ranks)])


def _plan_solver(
    kernel: Kernel,
    operands: Sequence[Meta],
    solve_transpose: Callable[..., Tensor],
    separately: Callable[..., Tensor] | None,
    mask: Callable[[Tensor], Tensor] = lambda gradient: gradient,
) -> Plan:
    """The plan that solves `a @ x = b`. The `operands` are `a`, `b` and any factors of `a`.

    `solve_transpose(*operands)` solves with `a.mT`. Both gradients need that solution, so they are
    computed together if `separately` is given, which does the step with a derivative for each.
    """
    (a, b, *_), factors = operands, tuple(range(2, len(operands)))

    def pulled(gradient: Tensor, matrix: Tensor, *saved: Tensor) -> Tensor:
        return conjugate(solve_transpose(matrix, conjugate(gradient), *saved))

    def of_matrix(share: Tensor, x: Tensor) -> Tensor:
        return mask(summed_product(-share, adjoint(x), a.shape))

    def of_both(
        gradient: Tensor, _: object, x: Tensor, matrix: Tensor, *rest: Tensor
    ) -> list[Tensor]:
        share = pulled(gradient, matrix, *rest[1:])
        return [of_matrix(share, x), sum_to(share, b.shape)]

    if separately and a.requires_grad and b.requires_grad:
        needs = RESULT, 0, 1, *factors
        joint = Joint(of_both, needs, lambda _, *given: separately(*given))
        return Plan(kernel, joint=joint, batch=_batch_solver)
    return Plan(
        kernel,
        Derivative(lambda g, x, *saved: of_matrix(pulled(g, *saved), x), (RESULT, 0, *factors)),
        Derivative(lambda g, *saved: sum_to(pulled(g, *saved), b.shape), (0, *factors)),
        batch=_batch_solver,
    )


@operation(Rule("linalg.solve_triangular", _solution_spec))
def SOLVE_TRIANGULAR(result: Meta, a: Meta, b: Meta, upper: bool, unit: bool, joint: bool) -> Plan:
    def separately(*operands: Tensor) -> Tensor:
        return apply(SOLVE_TRIANGULAR, operands, (upper, unit, False))

    return _plan_solver(
        _kernel("solve_triangular", [result], [a, b], (upper, unit)),
        [a, b],
        lambda matrix, given: substitute(transposed(matrix), given, not upper, unit),
        separately if joint else None,
        lambda gradient: gradient.triu(int(unit)) if upper else gradient.tril(-int(unit)),
    )


def substitute(a: Tensor, b: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """`inv(a) @ b`, where only one triangle of `a` counts. The batch dims broadcast."""
    return apply(SOLVE_TRIANGULAR, (a, b), (upper, unit, True))


def substitute_right(a: Tensor, b: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """`b @ inv(a)`."""
    return transposed(substitute(transposed(a), transposed(b), not upper, unit))


@operation(Rule("linalg.solve", _solution_spec))
def SOLVE(result: Meta, a: Meta, b: Meta, lu: Meta, pivots: Meta, flip: bool, joint: bool) -> Plan:
    solve = _kernel("lu_solve", [result], [lu, pivots, b], (flip,))

    def separately(*operands: Tensor) -> Tensor:
        return apply(SOLVE, operands, (flip, False))

    return _plan_solver(
        lambda _, given, *factors: solve(*factors, given),
        [a, b, lu, pivots],
        lambda matrix, *rest: apply(SOLVE, (transposed(matrix), *rest), (not flip, True)),
        separately if joint else None,
    )


def solve_factored(a: Tensor, b: Tensor, lu: Tensor, pivots: Tensor, flip: bool) -> Tensor:
    """`inv(a) @ b`, given the factors of `a`, or with `flip` those of `a.mT`."""
    return apply(SOLVE, (a, b, lu, pivots), (flip, True))
