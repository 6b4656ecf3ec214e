"""Rules for `lstsq`, `pinv` and `matrix_rank`, which take small singular values for zeros."""

from dataclasses import replace

from gradten._rules.common.broadcasting import broadcast, refuse_stretching
from gradten._rules.common.operands import as_real, common_device, require_dense, require_dtype
from gradten._rules.common.selection import Undecided
from gradten._rules.common.shapes import exceeds
from gradten._rules.common.table import rule_in
from gradten._rules.common.values import Unknown, as_choice, as_flag, check_number
from gradten._rules.linalg.matrices import MatrixDims, counts, matrices, solvable, square
from gradten._rules.linalg.solving import are_vectors, solution_or_vectors
from gradten._spec import dtypes
from gradten._spec.printing import show_shape
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Spec
from gradten.errors import ArgumentError, ShapeError

rule = rule_in("linalg")

_NOTHING: Dims = (Axis(None, 0),)


def _thresholded(A: Spec, hermitian: object, **tolerances: object) -> MatrixDims:
    """The dims of a matrix whose tolerances are numbers, or have one for each matrix."""
    a = square(A) if as_flag("hermitian", hermitian) else matrices(A)
    given = {name: value for name, value in tolerances.items() if value is not None}
    older = next((name for name in given if name in ("rcond", "tol")), None)
    if older and len([each for each in given.values() if not isinstance(each, Unknown)]) > 1:
        raise ArgumentError(f"{older} cannot be given together with atol or rtol")
    for name, value in given.items():
        if not isinstance(value, Spec):
            check_number(name, value)
            continue
        require_dense(value)
        require_dtype(value, dtypes.FLOATS, name)
        common_device([A, value])
        if A.rank is not None and (value.rank or 0) > len(a.batch):
            raise ShapeError(f"{name} must broadcast to the batch dims, {show_shape(a.batch)}")
        broadcast(a.batch, value.shape)
        refuse_stretching(a.batch, value.shape, name, "give one tolerance for each matrix")
    return a


@rule
def pinv(
    A: Spec,
    rcond: object = None,
    hermitian: object = False,
    atol: object = None,
    rtol: object = None,
) -> Spec:
    a = _thresholded(A, hermitian, rcond=rcond, atol=atol, rtol=rtol)
    return solvable(A).shaped(a.transposed)


@rule
def matrix_rank(
    A: Spec, tol: object = None, hermitian: object = False, atol: object = None, rtol: object = None
) -> Spec:
    a = _thresholded(A, hermitian, tol=tol, atol=atol, rtol=rtol)
    return counts(solvable(A), a.batch, dtypes.int64)


@rule
def lstsq(A: Spec, B: Spec, rcond: object = None, driver: object = None) -> tuple[Spec, ...]:
    if rcond is not None:
        check_number("rcond", rcond)
    drivers = "gelsy", "gels", "gelsd", "gelss"
    chosen = drivers[0] if driver is None else as_choice("driver", driver, drivers)
    result, a = solvable(A, B), matrices(A)
    solution = solution_or_vectors(a, B)
    try:
        is_vector = are_vectors(a.shape, B.shape)
        batch, last = (solution[:-1], Axis(None, 1)) if is_vector else (solution[:-2], solution[-1])
        residuals, values = (*batch, last), (*batch, a.inner)
    except Undecided:
        batch = residuals = values = ANY_SHAPE
    if chosen == "gelsy" or (a.rows.size is not None and a.inner.size == a.rows.size):
        residuals = _NOTHING
    elif not (chosen and exceeds(a.rows.size, a.columns.size)):
        residuals = ANY_SHAPE
    rank = _NOTHING if chosen == "gels" else batch if chosen else ANY_SHAPE
    values = _NOTHING if chosen in ("gels", "gelsy") else values if chosen else ANY_SHAPE
    real = as_real(result)
    return (
        result.shaped(solution),
        real.shaped(residuals),
        counts(result, rank, dtypes.int64),
        replace(real, gradient=False, shape=values),
    )
