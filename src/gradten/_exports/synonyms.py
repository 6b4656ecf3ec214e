"""PyTorch's second names for functions and dtypes. Each is the same object as the first name."""

from gradten._ops.linalg.products import mm as spmm
from gradten._ops.pointwise.arithmetic import abs as absolute
from gradten._ops.pointwise.arithmetic import mul as multiply
from gradten._ops.pointwise.arithmetic import neg as negative
from gradten._ops.pointwise.arithmetic import sub as subtract
from gradten._ops.pointwise.comparison import ge as greater_equal
from gradten._ops.pointwise.comparison import gt as greater
from gradten._ops.pointwise.comparison import le as less_equal
from gradten._ops.pointwise.comparison import lt as less
from gradten._ops.pointwise.comparison import ne as not_equal
from gradten._ops.pointwise.trigonometry import acos as arccos
from gradten._ops.pointwise.trigonometry import acosh as arccosh
from gradten._ops.pointwise.trigonometry import asin as arcsin
from gradten._ops.pointwise.trigonometry import asinh as arcsinh
from gradten._ops.pointwise.trigonometry import atan as arctan
from gradten._ops.pointwise.trigonometry import atan2 as arctan2
from gradten._ops.pointwise.trigonometry import atanh as arctanh
from gradten._ops.reduce.cumulative import trapezoid as trapz
from gradten._ops.shape.joining import cat as concat
from gradten._ops.shape.joining import cat as concatenate
from gradten._ops.shape.joining import vstack as row_stack
from gradten._ops.shape.transpose import movedim as moveaxis
from gradten._ops.shape.transpose import swapaxes as swapdims
from gradten._spec.dtypes import float16 as half
from gradten._spec.dtypes import float32 as float
from gradten._spec.dtypes import float64 as double
from gradten._spec.dtypes import int16 as short
from gradten._spec.dtypes import int32 as int
from gradten._spec.dtypes import int64 as long

__all__ = [
    "absolute",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "concat",
    "concatenate",
    "double",
    "float",
    "greater",
    "greater_equal",
    "half",
    "int",
    "less",
    "less_equal",
    "long",
    "moveaxis",
    "multiply",
    "negative",
    "not_equal",
    "row_stack",
    "short",
    "spmm",
    "subtract",
    "swapdims",
    "trapz",
]
