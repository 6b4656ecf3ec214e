"""The rule of `prod`."""

from gradten._rules.common.table import register
from gradten._rules.reduce.sum_mean import sum_

prod = register("prod", sum_.function)
