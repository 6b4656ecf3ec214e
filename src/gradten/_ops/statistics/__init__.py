"""Statistics, ordering and small products."""

from gradten._ops.statistics.counting import bincount, multinomial, searchsorted, unique
from gradten._ops.statistics.distances import cdist
from gradten._ops.statistics.extremes import all, amax, amin, any, argmax, argmin, count_nonzero
from gradten._ops.statistics.moments import logsumexp, prod, std, var, var_mean
from gradten._ops.statistics.norms import cosine_similarity, norm, normalize
from gradten._ops.statistics.products import bmm, dot, mm, outer, trace
from gradten._ops.statistics.running import cumprod, cumsum, logcumsumexp
from gradten._ops.statistics.samples import diff, isin, nanmean, nansum, quantile
from gradten._ops.statistics.sorting import ValuesIndices, argsort, max, median, min, sort, topk

__all__ = [
    "ValuesIndices",
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "bincount",
    "bmm",
    "cdist",
    "cosine_similarity",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "diff",
    "dot",
    "isin",
    "logcumsumexp",
    "logsumexp",
    "max",
    "median",
    "min",
    "mm",
    "multinomial",
    "nanmean",
    "nansum",
    "norm",
    "normalize",
    "outer",
    "prod",
    "quantile",
    "searchsorted",
    "sort",
    "std",
    "topk",
    "trace",
    "unique",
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
    argsort = argsort
    bincount = bincount
    bmm = bmm
    count_nonzero = count_nonzero
    cumprod = cumprod
    cumsum = cumsum
    diff = diff
    dot = dot
    logcumsumexp = logcumsumexp
    logsumexp = logsumexp
    max = max
    median = median
    min = min
    mm = mm
    multinomial = multinomial
    nanmean = nanmean
    nansum = nansum
    norm = norm
    outer = outer
    prod = prod
    quantile = quantile
    sort = sort
    std = std
    topk = topk
    trace = trace
    unique = unique
    var = var
