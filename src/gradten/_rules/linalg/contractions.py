"""Rules for `multi_dot` and `vecdot`, and for `cross` and `diagonal` along the last dims."""

from functools import reduce

from gradten._rules.common.operands import combine
from gradten._rules.common.selection import require_dim, require_one_dim
from gradten._rules.common.shapes import members
from gradten._rules.common.table import rule_in
from gradten._rules.linalg import diagonals, products
from gradten._rules.pointwise.arithmetic import mul
from gradten._rules.reduce.sum_mean import mean
from gradten._spec.printing import show_shape
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, ShapeError

rule = rule_in("linalg")


@rule
def multi_dot(tensors: object) -> Spec:
    specs, is_exact = members(tensors)
    kinds = combine(*specs)
    if not is_exact:
        return kinds
    if len(specs) < 2:
        raise ArgumentError("expected at least 2 tensors, got 1")
    for index, x in enumerate(specs):
        is_end = index in (0, len(specs) - 1)
        if x.rank not in (None, 2, 1 if is_end else 2):
            wanted = "a matrix or a vector" if is_end else "a matrix"
            raise ShapeError(f"tensors[{index}] must be {wanted}, got {show_shape(x.shape)}")
    return reduce(products.matmul.function, specs)


@rule
def vecdot(x: Spec, y: Spec, dim: object = -1) -> Spec:
    require_dim(dim)
    require_one_dim(dim)
    return mean.function(combine(x, y).shaped(mul.function(x, y).shape), dim)


@rule
def cross(input: Spec, other: Spec, dim: object = -1) -> Spec:
    return products.cross.function(input, other, dim)


@rule
def diagonal(A: Spec, offset: object = 0, dim1: object = -2, dim2: object = -1) -> Spec:
    return diagonals.diagonal.function(A, offset, dim1, dim2)
