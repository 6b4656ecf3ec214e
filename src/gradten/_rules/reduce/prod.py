"""Rules for the operations in `_ops/reduce/prod.py`."""

from gradten._rules.common.table import register
from gradten._rules.reduce.sum_mean import sum_

prod = register("prod", sum_.function)
