"""Rules for the operations in `_ops/pointwise/trigonometry.py`."""

from gradten._rules.common.operands import float_function
from gradten._rules.common.pointwise import float_pair
from gradten._rules.common.table import register

sin = register("sin", float_function)
cos = register("cos", float_function)
tan = register("tan", float_function)
asin = register("asin", float_function)
acos = register("acos", float_function)
atan = register("atan", float_function)
sinh = register("sinh", float_function)
cosh = register("cosh", float_function)
asinh = register("asinh", float_function)
acosh = register("acosh", float_function)
atanh = register("atanh", float_function)
atan2 = register("atan2", float_pair)
deg2rad = register("deg2rad", float_function)
rad2deg = register("rad2deg", float_function)
