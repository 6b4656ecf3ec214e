"""The samples that meet a difference in values. The keys are those of `docs/pytorch.md`."""

from dataclasses import replace

import numpy as np
import torch

from tests.conformance.judging import Differs, Draws
from tests.conformance.samples import host


def _always(sample):
    return True


def _wide(x):
    array = np.asarray(host(x))
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _within_bounds(sample, result):
    bounds = [x for x in (*sample.args, sample.get("high")) if type(x) is int]
    low, high = [0, *bounds][-2:]
    return np.all((low <= result) & (result < high) & (result % 1 == 0))


def _normal(sample, result):
    mean, std = (sample.get("mean", 0), sample.get("std", 1)) if sample.name == "normal" else (0, 1)
    return np.all(
        np.abs(_wide(result) - _wide(mean)) <= 7 * _wide(std) + 0.02 * np.abs(_wide(mean))
    )


def _picks_possible_events(sample, result):
    weights = np.take_along_axis(_wide(sample.input), result, -1)
    distinct = np.diff(np.sort(result)).all()
    return (weights > 0).all() and (sample.get("replacement", 2) or distinct)


def _drops(sample):
    return sample.get("training", 2, "alpha" not in sample.name) and 0 < sample.get("p", 1, 0.5) < 1


def _dropped_or_scaled(sample, result):
    scaled = _wide(sample.input) / (1 - sample.get("p", 1, 0.5))
    return np.all((result == 0) | np.isclose(_wide(result), scaled, 1e-2))


def _saturated_or_scaled(sample, result):
    """PyTorch gives the two values that an entry may take, among many draws."""
    x = sample.input.detach().double()
    draws = torch.nn.functional.alpha_dropout(x.expand(40, *x.shape), sample.get("p", 1, 0.5), True)
    return np.isclose(_wide(result), draws.numpy(), 2e-2, 2e-2).any(0).all()


def _within_slopes(sample, result):
    x, bounds = _wide(sample.input), (sample.get("lower"), sample.get("upper"))
    with np.errstate(all="ignore"):
        low, high = np.sort([np.where(x > 0, x, x * bound) for bound in bounds], 0)
        slack = 1e-2 * np.abs(x)
        return not np.any((_wide(result) < low - slack) | (_wide(result) > high + slack))


def _detaching(*positions):
    def call(function, *args, **kwargs):
        args = [
            x.detach() if i in positions and torch.is_tensor(x) else x for i, x in enumerate(args)
        ]
        return function(*args, **kwargs)

    return call


def _has_ties(sample):
    return sample.input.unique().numel() < sample.input.numel()


def _stable_topk(function, x, k, dim=-1, largest=True, sorted=True):
    return [part.narrow(dim, 0, k) for part in x.sort(dim=dim, descending=largest, stable=True)]


def _stable_kthvalue(function, x, k, dim=-1, keepdim=False):
    parts = [part.narrow(dim, k - 1, 1) for part in x.sort(dim=dim, stable=True)]
    return parts if keepdim else [part.squeeze(dim) for part in parts]


def _without_own_ties(function, x, dim, index, *args, **kwargs):
    """PyTorch lets an element that `include_self=False` leaves out take a share, if it ties."""
    return function(x.scatter(dim, index, torch.nan), dim, index, *args, **kwargs)


def _one_at_a_time(function, x, *args, **kwargs):
    """A strided input takes PyTorch's scalar loop."""
    return function(torch.stack([x, x], -1)[..., 0], *args, **kwargs)


def _flat_at_infinity(function, x):
    return function(torch.where(x.isinf(), x.detach(), x))


def _flat_at_minus_infinity(function, *operands):
    return function(*[torch.where(x.isneginf(), x.detach(), x) for x in operands])


def _flat_at_two_zeros(function, a, b):
    return function(a, torch.where((a == 0) & (b == 0), b.detach(), b))


def _normalised(function, log_probs, *args, **kwargs):
    return function(log_probs.log_softmax(-1), *args, **kwargs)


def _behind_log_softmax(sample):
    return sample.spelled(_normalised).against(_normalised)


def _counted_in_floats(function, *args, dtype, **kwargs):
    return function(*args, dtype=torch.float64, **kwargs).to(dtype)


def _without_gradients(sample):
    return sample.mapped(lambda x: x.detach() if torch.is_tensor(x) else x)


def _away_from_extremes(sample):
    """The sample without poles and huge values, which `test_special.py` compares with SciPy."""

    def tame(x):
        if not (torch.is_tensor(x) and x.is_floating_point()):
            return x
        is_pole = (x <= 0) & (x == x.round())
        kept = torch.where((x.abs() < 1e3) & ~is_pole, x, 1.5)
        return kept.detach().requires_grad_(x.requires_grad and x.itemsize > 2)

    return replace(sample.mapped(tame), tolerance=max(sample.tolerance, 1e-7))


EXCUSES = [
    Differs(
        "random numbers",
        "multi_head_attention_forward",
        lambda s: s.get("dropout_p", 10) > 0,
        lambda s: s.given("dropout_p", 0.0, 10),
    ),
    Differs(
        "special functions",
        "digamma polygamma special.polygamma special.i1 special.i1e special.log_ndtr "
        "special.xlog1py special.zeta",
        _always,
        _away_from_extremes,
    ),
    Draws("random numbers", "rand_like", _always, lambda s, y: np.all((y >= 0) & (y < 1))),
    Draws("random numbers", "randn randn_like normal", _always, _normal),
    Draws("random numbers", "randint randint_like", _always, _within_bounds),
    Draws("random numbers", "bernoulli", _always, lambda s, y: np.all((y == 0) | (y == 1))),
    Draws("random numbers", "multinomial", _always, _picks_possible_events),
    Draws("random numbers", "dropout dropout2d dropout3d", _drops, _dropped_or_scaled),
    Draws("random numbers", "rrelu", lambda s: s.get("training"), _within_slopes),
    Differs(
        "infinity and nan",
        "poisson_nll_loss",
        lambda s: s.get("full") and (s.args[1] == 0).any(),
        lambda s: s.given("target", s.args[1].detach().clamp(min=0.25).requires_grad_(), 1),
    ),
    Draws("random numbers", "alpha_dropout feature_alpha_dropout", _drops, _saturated_or_scaled),
    Differs(
        "random numbers",
        "scaled_dot_product_attention",
        lambda s: s.get("dropout_p"),
        lambda s: s.given("dropout_p", 0.0),
    ),
    Differs(
        "empty",
        "empty empty_like new_empty",
        _always,
        lambda s: s.against(
            lambda f, *a, **k: (
                f(*a, **k).detach().zero_().requires_grad_(k.get("requires_grad", False))
            )
        ),
    ),
    Differs(
        "constants",
        "normal bernoulli",
        lambda s: any(x.requires_grad for x in s.tensors),
        _without_gradients,
    ),
    Differs(
        "constants",
        "quantile",
        lambda s: torch.is_tensor(s.args[1]),
        lambda s: s.against(_detaching(1)),
    ),
    Differs(
        "ties",
        "sort argsort",
        _has_ties,
        lambda s: s.against(lambda f, *a, **k: f(*a, **k, stable=True)),
    ),
    Differs("ties", "kthvalue", _has_ties, lambda s: s.against(_stable_kthvalue)),
    Differs(
        "ties",
        "scatter_reduce",
        lambda s: not s.get("include_self", None, True) and s.input.is_floating_point(),
        lambda s: s.against(_without_own_ties),
    ),
    Differs("ties", "topk", _has_ties, lambda s: s.against(_stable_topk)),
    Differs(
        "infinity and nan",
        "elu celu selu hardtanh relu6 hardshrink softshrink",
        lambda s: s.input.isnan().any(),
        lambda s: s.against(_one_at_a_time),
    ),
    Differs(
        "infinity and nan",
        "softsign",
        lambda s: s.input.isinf().any(),
        lambda s: s.against(_flat_at_infinity),
    ),
    Differs(
        "infinity and nan",
        "logaddexp",
        lambda s: any((x == -torch.inf).any() for x in s.tensors),
        lambda s: s.against(_flat_at_minus_infinity),
    ),
    Differs(
        "infinity and nan",
        "xlogy",
        lambda s: len(s.tensors) == 2 and all((x == 0).any() for x in s.tensors),
        lambda s: s.against(_flat_at_two_zeros),
    ),
    Differs(
        "precision",
        "celu hardsigmoid",
        lambda s: s.input.dtype is torch.float64,
        lambda s: replace(s, tolerance=1e-7),
    ),
    Differs(
        "precision",
        "arange",
        lambda s: (
            isinstance(s.get("end", 1, s.input), float)
            and s.get("dtype") in (torch.int64, torch.uint8)
        ),
        lambda s: s.against(_counted_in_floats),
    ),
    Differs("ctc", "ctc_loss", lambda s: s.input.requires_grad, _behind_log_softmax),
]
