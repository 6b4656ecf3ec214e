"""Rules for `exp`, `log`, `exp2`, `expm1`, `log2`, `log10`, `log1p`, `logaddexp` and `xlogy`."""

from gradten._rules.common.operands import inexact_function
from gradten._rules.common.pointwise import float_pair
from gradten._rules.common.table import register

exp = register("exp", inexact_function)
log = register("log", inexact_function)

exp2 = register("exp2", inexact_function)
expm1 = register("expm1", inexact_function)
log2 = register("log2", inexact_function)
log10 = register("log10", inexact_function)
log1p = register("log1p", inexact_function)
logaddexp = register("logaddexp", float_pair)
xlogy = register("xlogy", float_pair)
