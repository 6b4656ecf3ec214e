"""Special functions, under the names of `torch.special`. Each has gradients of any order."""

from gradten._ops.pointwise.activations import sigmoid as expit
from gradten._ops.pointwise.exp_log import exp2, expm1, log1p, xlogy
from gradten._ops.pointwise.gamma import digamma, gammainc, gammaincc, polygamma, zeta
from gradten._ops.pointwise.gamma import digamma as psi
from gradten._ops.pointwise.gamma import mvlgamma as multigammaln
from gradten._ops.pointwise.rounding import round
from gradten._ops.pointwise.special import erf, erfc, erfinv, logit
from gradten._ops.pointwise.special import lgamma as gammaln
from gradten._ops.pointwise.statistical import (
    entr,
    erfcx,
    i0,
    i0e,
    i1,
    i1e,
    log_ndtr,
    ndtr,
    ndtri,
    sinc,
    xlog1py,
)
from gradten._ops.reduce.logsumexp import logsumexp
from gradten._ops.reduce.softmax import log_softmax, softmax

__all__ = [
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "log1p",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "round",
    "sinc",
    "softmax",
    "xlog1py",
    "xlogy",
    "zeta",
]
