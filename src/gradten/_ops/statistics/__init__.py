"""Statistics, ordering and small products."""

from gradten._ops.statistics.extremes import all, amax, amin, any, argmax, argmin, count_nonzero
from gradten._ops.statistics.moments import logsumexp, prod, std, var, var_mean

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "logsumexp",
    "prod",
    "std",
    "var",
    "var_mean",
]


class Methods:
    __slots__ = ()

    all = all
    amax = amax
    amin = amin
    any = any
    argmax = argmax
    argmin = argmin
    count_nonzero = count_nonzero
    logsumexp = logsumexp
    prod = prod
    std = std
    var = var
