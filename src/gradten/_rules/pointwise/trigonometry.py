"""Rules for the operations in `_ops/pointwise/trigonometry.py`."""

from gradten._rules.common.operands import float_function, inexact_function
from gradten._rules.common.pointwise import float_pair
from gradten._rules.common.table import register

sin = register("sin", inexact_function)
cos = register("cos", inexact_function)
tan = register("tan", inexact_function)
asin = register("asin", inexact_function)
acos = register("acos", inexact_function)
atan = register("atan", inexact_function)
sinh = register("sinh", inexact_function)
cosh = register("cosh", inexact_function)
asinh = register("asinh", inexact_function)
acosh = register("acosh", inexact_function)
atanh = register("atanh", inexact_function)
atan2 = register("atan2", float_pair)
deg2rad = register("deg2rad", float_function)
rad2deg = register("rad2deg", float_function)
