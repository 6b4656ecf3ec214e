"""Rules for the operations that are short for others."""

from dataclasses import replace

from gradten._rules import creation
from gradten._rules.arithmetic import mul, sub
from gradten._rules.linalg import matmul
from gradten._rules.movement import transpose
from gradten._rules.operands import require_dense
from gradten._rules.selection import Undecided, axis_at, position
from gradten._rules.statistics import var_mean
from gradten._rules.structure.common import of_rank
from gradten._rules.table import register, rule
from gradten._rules.values import Unknown
from gradten._spec import dtypes
from gradten._spec.printing import count, show_item
from gradten._spec.sizes import agree
from gradten._spec.spec import Spec
from gradten.errors import ShapeError

empty = register("empty", creation.zeros.function)
std_mean = register("std_mean", var_mean.function)


@rule
def as_tensor(data: object, dtype: object = None, device: object = None) -> Spec:
    result = creation.tensor.function(data, None, dtype, device)
    tracked = data.gradient if isinstance(data, Spec) else None if data == Unknown() else False
    if tracked is False or not result.dtype & dtypes.FLOATS:
        return result
    return replace(result, gradient=tracked if result.dtype <= dtypes.FLOATS else None)


@rule
def new_tensor(input: Spec, data: object, dtype: object = None, device: object = None) -> Spec:
    dtype = input.dtype if dtype is None else dtype
    device = (input.device or Unknown()) if device is None else device
    return creation.tensor.function(data, None, dtype, device)


@rule
def swapaxes(input: Spec, axis0: object, axis1: object) -> Spec:
    return transpose.function(input, axis0, axis1)


@rule
def mv(input: Spec, vec: Spec) -> Spec:
    for role, operand, rank in (("input", input, 2), ("vec", vec, 1)):
        if operand.rank not in (rank, None):
            raise ShapeError(
                f"{role} must have {count(rank, 'dim')}, got {operand.rank}",
                remedy="@ takes other ranks",
            )
    matrix, vector = of_rank(input.shape, 2), of_rank(vec.shape, 1)
    return matmul.function(input.shaped(matrix), vec.shaped(vector))


@rule
def cross(input: Spec, other: Spec, dim: object) -> Spec:
    require_dense(input, other)
    if None not in (input.rank, other.rank) and input.rank != other.rank:
        raise ShapeError(f"the ranks differ: {input.rank} and {other.rank}")
    product = mul.function(input, other)
    result = sub.function(product, product)
    for operand in (input, other):
        try:
            axis = axis_at(operand.shape, position(operand.shape, dim))
        except Undecided:
            continue
        if not agree(axis.size, 3):
            raise ShapeError(f"the vectors must have 3 elements, got {show_item(axis)}")
    return result
