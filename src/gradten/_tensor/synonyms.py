"""PyTorch's second names for the methods of a tensor."""

from gradten._ops.pointwise import arithmetic, comparison, trigonometry
from gradten._ops.shape import transpose


class Methods:
    __slots__ = ()

    absolute = arithmetic.abs
    arccos = trigonometry.acos
    arccosh = trigonometry.acosh
    arcsin = trigonometry.asin
    arcsinh = trigonometry.asinh
    arctan = trigonometry.atan
    arctan2 = trigonometry.atan2
    arctanh = trigonometry.atanh
    greater = comparison.gt
    greater_equal = comparison.ge
    less = comparison.lt
    less_equal = comparison.le
    moveaxis = transpose.movedim
    multiply = arithmetic.mul
    negative = arithmetic.neg
    not_equal = comparison.ne
    subtract = arithmetic.sub
    swapdims = transpose.swapaxes
