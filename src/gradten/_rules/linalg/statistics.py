"""Rules for `cov`, `corrcoef`, `svd_lowrank` and `pca_lowrank`."""

from gradten._rules.common.broadcasting import broadcast, refuse_stretching
from gradten._rules.common.fitting import one_each
from gradten._rules.common.operands import combine, require_dense, require_dtype
from gradten._rules.common.shapes import as_count, as_int, exceeds
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_flag
from gradten._rules.linalg.matrices import MatrixDims, matrices, solvable
from gradten._rules.linalg.svd import svdvals
from gradten._spec import dtypes
from gradten._spec.printing import show_shape
from gradten._spec.spec import ANY_SHAPE, Axis, Spec
from gradten.errors import ArgumentError, ShapeError


@rule
def cov(
    input: Spec, fweights: Spec | None = None, aweights: Spec | None = None, correction: object = 1
) -> Spec:
    as_int("correction", correction)
    require_dtype(input, dtypes.INEXACT)
    if fweights is not None:
        require_dtype(fweights, dtypes.INTEGERS, "fweights")
    if aweights is not None:
        require_dtype(aweights, dtypes.FLOATS, "aweights")
    result = combine(input, *[x for x in (fweights, aweights) if x is not None], dtype=input.dtype)
    if input.rank is None:
        return result.shaped(ANY_SHAPE)
    if input.rank > 2:
        raise ShapeError(f"input must be [variable, observation], got {show_shape(input.shape)}")
    *variables, observations = input.shape or (Axis(None, 1),)
    assert isinstance(observations, Axis)
    one_each(observations, "observation", fweights=fweights, aweights=aweights)
    return result.shaped(variables * 2)


@rule
def corrcoef(input: Spec) -> Spec:
    return cov.function(input)


@rule
def svd_lowrank(
    A: Spec, M: Spec | None = None, q: object = 6, niter: object = 2
) -> tuple[Spec, Spec, Spec]:
    if niter is not None:
        as_count("niter", niter)
    result, a = solvable(A, *[M] if M is not None else []), matrices(A)
    if M is not None:
        if A.rank is not None and (M.rank or 0) > A.rank:
            raise ShapeError(f"M must broadcast to {show_shape(A.shape)}")
        broadcast(A.shape, M.shape)
        refuse_stretching(A.shape, M.shape, "M", "it is subtracted from each matrix")
    kept = MatrixDims((), a.inner, Axis(None, as_count("q", 6 if q is None else q))).inner
    values = svdvals.function(result).shaped((*a.batch, kept))
    return (
        result.shaped((*a.batch, a.rows, kept)),
        values,
        result.shaped((*a.batch, a.columns, kept)),
    )


@rule
def pca_lowrank(
    A: Spec, q: object = None, center: object = True, niter: object = 2
) -> tuple[Spec, Spec, Spec]:
    as_flag("center", center)
    require_dense(A)
    if q is not None and exceeds(as_count("q", q), most := matrices(A).inner.size):
        raise ArgumentError(f"q must be at most {most}, the shorter side, got {q}")
    return svd_lowrank.function(A, None, q, niter)
