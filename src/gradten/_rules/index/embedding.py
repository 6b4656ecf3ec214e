"""The rule of `embedding`."""

from dataclasses import replace

from gradten._rules.common.fitting import check_positive
from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.table import rule
from gradten._rules.common.values import Unknown, as_flag, check_number
from gradten._spec import dtypes
from gradten._spec.kinds import Dense
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import Poly, is_python_int
from gradten._spec.spec import ANY_AXIS, ANY_SHAPE, Axis, Spec, split
from gradten.errors import ArgumentError, OutOfRangeError, ShapeError


@rule
def embedding(
    weight: Spec,
    indices: Spec,
    padding_idx: object = None,
    scale_grad_by_freq: object = False,
    sparse_grad: object = False,
    max_norm: object = None,
    norm_type: object = 2.0,
) -> Spec:
    if max_norm is not None:
        check_positive("max_norm", max_norm, or_zero=True)
        check_number("norm_type", norm_type)
    swapped = weight.dtype <= dtypes.INDICES and indices.dtype <= dtypes.INEXACT
    order = "the weight comes first, then the indices" if swapped else None
    if weight.rank not in (2, None) or len(weight.shape) > 3:
        raise ShapeError(
            f"weight must have exactly 2 dims, got {show_shape(weight.shape)}",
            remedy=order,
        )
    require_dtype(indices, dtypes.INDICES, "indices", remedy=order)
    result = combine(
        replace(weight, layout=Dense), replace(indices, gradient=False), dtype=weight.dtype
    )
    as_flag("scale_grad_by_freq", scale_grad_by_freq)
    if as_flag("sparse_grad", sparse_grad) and weight.gradient:
        require_dtype(weight, frozenset({dtypes.float32, dtypes.float64}), "a sparse gradient")
    head, _, tail = split(weight.shape)
    _check_padding(padding_idx, head[0] if head else ANY_AXIS)
    if ANY_SHAPE in (weight.shape, indices.shape):
        return result
    last = tail[-1] if tail else head[1] if len(head) == 2 else ANY_AXIS
    return result.shaped((*indices.shape, last))


def _check_padding(padding_idx: object, rows: Axis) -> None:
    if padding_idx is None or isinstance(padding_idx, Unknown | Poly):
        return
    if not is_python_int(padding_idx):
        raise ArgumentError(f"padding_idx must be an int, got {padding_idx!r}")
    if isinstance(rows.size, int) and not -rows.size <= padding_idx < rows.size:
        raise OutOfRangeError(f"padding_idx {padding_idx} is out of range for {show_item(rows)}")
