"""Rules for `cdist`, `pdist`, `pairwise_distance` and `cosine_similarity`."""

from contextlib import suppress

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.fitting import around, check_positive, exactly, same_dim
from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.selection import Undecided, position, reduced_shape
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_choice, check_number
from gradten._spec import dtypes
from gradten._spec.printing import show_item
from gradten._spec.sizes import agree, floor_divide, multiply, subtract
from gradten._spec.spec import Axis, Dims, Spec, trailing
from gradten.errors import ShapeError

MATMUL_IF_LARGE = "use_mm_for_euclid_dist_if_necessary"
MATMUL_ALWAYS = "use_mm_for_euclid_dist"
MATMUL_NEVER = "donot_use_mm_for_euclid_dist"


@rule
def cdist(x1: Spec, x2: Spec, p: object = 2.0, compute_mode: object = MATMUL_IF_LARGE) -> Spec:
    check_positive("p", p, or_zero=True)
    as_choice("compute_mode", compute_mode, (MATMUL_IF_LARGE, MATMUL_ALWAYS, MATMUL_NEVER))
    result = combine(x1, x2)
    require_dtype(result, dtypes.FLOATS, "the operands")
    _, left, (rows, width) = around(x1.shape, 0, 2, "x1")
    _, right, (columns, other_width) = around(x2.shape, 0, 2, "x2")
    same_dim(width, other_width, "last dims")
    return result.shaped((*broadcast(left, right), rows, columns))


@rule
def pdist(input: Spec, p: object = 2.0) -> Spec:
    rows = exactly(input.shape, 2, "input")[0].size
    pairs = floor_divide(multiply(rows, subtract(rows, 1)), 2)
    return cdist.function(input, input, p).shaped((Axis(None, pairs),))


@rule
def cosine_similarity(x1: Spec, x2: Spec, dim: object, eps: object = 1e-8) -> Spec:
    check_positive("eps", eps, or_zero=True)
    result = combine(x1, x2)
    require_dtype(result, dtypes.FLOATS, "the operands")
    shape = broadcast(x1.shape, x2.shape)
    with suppress(Undecided):
        index = position(shape, dim)
        if len(shape) - index <= len(trailing(shape)):
            _check_lengths(x1.shape, x2.shape, len(shape) - index)
    return result.shaped(reduced_shape(shape, dim, False))


@rule
def pairwise_distance(
    x1: Spec, x2: Spec, p: object = 2.0, eps: object = 1e-6, keepdim: object = False
) -> Spec:
    check_number("p", p)
    check_number("eps", eps)
    result = cosine_similarity.function(x1, x2, -1)
    return result.shaped(reduced_shape(broadcast(x1.shape, x2.shape), -1, keepdim))


def _check_lengths(a: Dims, b: Dims, place: int) -> None:
    """Vectors along the dim at `place` from the right are not stretched to each other's length."""
    first, second = (around(x, 0, place, role)[2][0] for x, role in ((a, "x1"), (b, "x2")))
    if not agree(first.size, second.size):
        raise ShapeError(f"the vectors' lengths differ: {show_item(first)} and {show_item(second)}")
