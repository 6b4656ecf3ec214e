"""Formulas for the operations in `_ops/losses/classification.py`."""

import math

from gradten._formulas.expr import Expr, equal, exp, log, log1p, maximum, sigmoid, softplus, where
from gradten._formulas.formula import formula

PICKED_LOSS = formula("cross_entropy", lambda counted, picked: where(counted, -picked, 0))
LOGIT_GRADIENT = formula(
    "cross_entropy", lambda p, index, label, g: where(equal(index, label), p - 1, p) * g
)

_LOG_FLOOR = -100
_VARIANCE_FLOOR = 1e-12


def _floored_log_odds(p: Expr) -> Expr:
    return maximum(log(p), _LOG_FLOOR) - maximum(log1p(-p), _LOG_FLOOR)


def _binary_cross_entropy(p: Expr, t: Expr) -> Expr:
    loss = (t - 1) * maximum(log1p(-p), _LOG_FLOOR) - t * maximum(log(p), _LOG_FLOOR)
    return where((t < 0) | (t > 1), math.nan, loss)


BINARY_CROSS_ENTROPY = formula(
    "binary_cross_entropy",
    _binary_cross_entropy,
    p=lambda g, p, t: g * (p - t) / maximum(p * (1 - p), _VARIANCE_FLOOR),
    t=lambda g, p: -g * _floored_log_odds(p),
)
LOGISTIC = formula(
    "binary_cross_entropy_with_logits",
    lambda x, t, boost: boost * t * softplus(-x) + (1 - t) * softplus(x),
    x=lambda g, x, t, boost: g * ((1 - t) * sigmoid(x) - boost * t * sigmoid(-x)),
    t=lambda g, x, boost: g * (boost * softplus(-x) - softplus(x)),
    boost=lambda g, x, t: g * t * softplus(-x),
)
KL_DIV = formula(
    "kl_div",
    lambda x, t: where(equal(t, 0), 0, t * (log(t) - x)),
    x=lambda g, t: -g * t,
    t=lambda g, x, t: where(equal(t, 0), 0, g * (log(t) + 1 - x)),
)
KL_DIV_OF_LOGS = formula(
    "kl_div",
    lambda x, t: where(equal(t, -math.inf), 0, exp(t) * (t - x)),
    x=lambda g, t: -g * exp(t),
    t=lambda g, x, t: where(equal(t, -math.inf), 0, g * exp(t) * (t + 1 - x)),
)

# A class whose probability and target are both 0 adds nothing.
WEIGHTED_LOG = formula(
    "probability_cross_entropy", lambda p, t: t * log(where(equal(t, 0) & equal(p, 0), 1, p))
)
LABEL_GRADIENT = formula("nll_loss", lambda g, index, label: where(equal(index, label), 0 - g, 0))
