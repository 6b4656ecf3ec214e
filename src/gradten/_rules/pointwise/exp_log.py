"""Rules for `exp`, `log`, `exp2`, `expm1`, `log2`, `log10`, `log1p`, `logaddexp` and `xlogy`."""

from gradten._rules.common.operands import float_function
from gradten._rules.common.pointwise import float_pair
from gradten._rules.common.table import register

exp = register("exp", float_function)
log = register("log", float_function)

exp2 = register("exp2", float_function)
expm1 = register("expm1", float_function)
log2 = register("log2", float_function)
log10 = register("log10", float_function)
log1p = register("log1p", float_function)
logaddexp = register("logaddexp", float_pair)
xlogy = register("xlogy", float_pair)
