"""Rules for the operations in `_ops/pointwise/statistical.py`."""

from gradten._rules.common.operands import float_function
from gradten._rules.common.pointwise import float_pair
from gradten._rules.common.table import register

i0 = register("i0", float_function)
sinc = register("sinc", float_function)
entr = register("special.entr", float_function)
erfcx = register("special.erfcx", float_function)
i0e = register("special.i0e", float_function)
i1 = register("special.i1", float_function)
i1e = register("special.i1e", float_function)
log_ndtr = register("special.log_ndtr", float_function)
ndtr = register("special.ndtr", float_function)
ndtri = register("special.ndtri", float_function)
xlog1py = register("special.xlog1py", float_pair)
