"""The optimisers' arithmetic, as data that each back end renders into one pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from gradten._formulas.expr import Expr, absolute, equal, maximum, power, sqrt, where
from gradten._formulas.formula import Formula, formula


@dataclass(frozen=True, eq=False)
class Update:
    """How one element `p` of a parameter and its `moments` change with its gradient `g`.

    The `coefficients` are computed once for each parameter, in float64, from the `settings`, the
    number `step` of this update (from 1), and the `factor` that the gradient is to be multiplied
    by. Each of the `stages` then replaces the variable that it is named after, in turn.
    """

    name: str
    settings: tuple[str, ...]
    moments: tuple[str, ...]
    coefficients: tuple[Formula, ...]
    stages: tuple[Formula, ...]

    stored_only: bool
    """Whether a sparse gradient leaves alone the elements that it does not store."""

    @property
    def scalars(self) -> tuple[str, ...]:
        """What the coefficients are computed from."""
        return (*self.settings, "step", "factor")

    @property
    def variables(self) -> tuple[str, ...]:
        """What the stages read: the elements, then the coefficients."""
        return ("p", "g", *self.moments, *(each.name for each in self.coefficients))


_Stage = tuple[str, Callable[..., Expr]]


def _update(
    name: str,
    settings: tuple[str, ...],
    coefficients: Mapping[str, Callable[..., Expr]],
    stages: list[_Stage],
    stored_only: bool,
) -> Update:
    """An `Update` of these stages, with only those `coefficients` that some stage reads."""
    formulas = tuple(formula(*stage) for stage in stages)
    moments = tuple(each.name for each in formulas if each.name not in ("p", "g"))
    read = {variable for each in formulas for variable in each.inputs}
    used = tuple(formula(*pair) for pair in coefficients.items() if pair[0] in read)
    return Update(name, settings, moments, used, formulas, stored_only)


_SHARED: dict[str, Callable[..., Expr]] = {
    "gain": lambda factor, maximize: where(maximize, -factor, factor),
    "decay": lambda weight_decay: weight_decay,
}


def _gradient(scaled: bool, penalised: bool) -> list[_Stage]:
    stages: list[_Stage] = [("g", lambda g, gain: g * gain)] if scaled else []
    return [*stages, ("g", lambda g, p, decay: g + decay * p)] if penalised else stages


_RATE: dict[str, Callable[..., Expr]] = {"rate": lambda lr: lr, "floor": lambda eps: eps}
_RUNNING: dict[str, Callable[..., Expr]] = {
    "kept2": lambda beta2: beta2,
    "share2": lambda beta2: 1 - beta2,
}
_AVERAGED: dict[str, Callable[..., Expr]] = {
    **_RUNNING,
    "kept": lambda lr, weight_decay: 1 - lr * weight_decay,
    "share1": lambda beta1: 1 - beta1,
}
_ADAM_SETTINGS = ("lr", "beta1", "beta2", "eps", "weight_decay", "maximize")
_MEAN: _Stage = "m", lambda m, g, share1: m + share1 * (g - m)
_MEAN_SQUARE: _Stage = "s", lambda s, g, kept2, share2: kept2 * s + share2 * g * g
_DESCENT: _Stage = "p", lambda p, g, rate: p - rate * g


def _adam_moments(scaled: bool, penalised: bool, shrunk: bool) -> list[_Stage]:
    stages = [*_gradient(scaled, penalised), _MEAN]
    stages.append(("v", lambda v, g, kept2, share2: kept2 * v + share2 * g * g))
    return [*stages, ("p", lambda p, kept: p * kept)] if shrunk else stages


@cache
def sgd(scaled: bool, penalised: bool, momentum: bool, dampened: bool, nesterov: bool) -> Update:
    """SGD. `scaled` multiplies the gradient by `gain`, and `penalised` adds weight decay to it."""
    coefficients: dict[str, Callable[..., Expr]] = {
        "rate": lambda lr: lr,
        "inertia": lambda momentum: momentum,
        "share": lambda dampening, step: where(equal(step, 1), 1, 1 - dampening),
    }
    stages = _gradient(scaled, penalised)
    if not momentum:
        stages.append(_DESCENT)
    else:
        if dampened:
            stages.append(("b", lambda b, g, inertia, share: inertia * b + share * g))
        else:
            stages.append(("b", lambda b, g, inertia: inertia * b + g))
        if nesterov:
            stages.append(("p", lambda p, g, b, inertia, rate: p - rate * (g + inertia * b)))
        else:
            stages.append(("p", lambda p, b, rate: p - rate * b))
    settings = ("lr", "momentum", "dampening", "weight_decay", "maximize")
    # With momentum or weight decay, even the elements that a sparse gradient omits must move.
    return _update("sgd", settings, _SHARED | coefficients, stages, not (momentum or penalised))


@cache
def adam(scaled: bool, penalised: bool, shrunk: bool, amsgrad: bool) -> Update:
    """Adam, with two flags as in `sgd`. `shrunk` decays the parameter itself, as AdamW does."""
    coefficients: dict[str, Callable[..., Expr]] = {
        # These two include Adam's corrections for moments that start at zero.
        "rate": lambda lr, beta1, beta2, step: lr * _spread(beta2, step) / (1 - power(beta1, step)),
        "floor": lambda eps, beta2, step: eps * _spread(beta2, step),
    }
    stages = _adam_moments(scaled, penalised, shrunk)
    if amsgrad:
        stages.append(("peak", lambda peak, v: maximum(peak, v)))
        stages.append(("p", lambda p, m, peak, rate, floor: p - rate * m / (sqrt(peak) + floor)))
    else:
        stages.append(("p", lambda p, m, v, rate, floor: p - rate * m / (sqrt(v) + floor)))
    # As in PyTorch's SparseAdam, a step then costs no more than the rows that were looked up.
    return _update("adam", _ADAM_SETTINGS, _SHARED | _AVERAGED | coefficients, stages, True)


def _spread(beta2: Expr, step: Expr) -> Expr:
    """The share of the gradient's root mean square that the moment `v` has reached by `step`."""
    return sqrt(1 - power(beta2, step))


@cache
def rmsprop(scaled: bool, penalised: bool, momentum: bool, centered: bool) -> Update:
    """RMSprop, with two flags as in `sgd`. Its `alpha` is the setting `beta2`."""
    stages = [*_gradient(scaled, penalised), _MEAN_SQUARE]
    if centered:
        stages.append(("mean", lambda mean, g, share2: mean + share2 * (g - mean)))
        # Rounding can take the variance of a steady gradient below zero.
        stages.append(
            ("g", lambda g, s, mean, floor: g / (sqrt(maximum(s - mean * mean, 0)) + floor))
        )
    else:
        stages.append(("g", lambda g, s, floor: g / (sqrt(s) + floor)))
    if momentum:
        stages.append(("b", lambda b, g, inertia: inertia * b + g))
    stages.append(("p", lambda p, b, rate: p - rate * b) if momentum else _DESCENT)
    settings = ("lr", "beta2", "eps", "weight_decay", "momentum", "maximize")
    coefficients = _SHARED | _RATE | _RUNNING | {"inertia": lambda momentum: momentum}
    return _update("rmsprop", settings, coefficients, stages, stored_only=False)


@cache
def adagrad(scaled: bool, penalised: bool) -> Update:
    """Adagrad, with flags as in `sgd`."""
    stages = _gradient(scaled, penalised)
    stages.append(("total", lambda total, g: total + g * g))
    stages.append(("p", lambda p, g, total, rate, floor: p - rate * g / (sqrt(total) + floor)))
    slowed = {"rate": lambda lr, lr_decay, step: lr / (1 + (step - 1) * lr_decay)}
    settings = ("lr", "lr_decay", "eps", "weight_decay", "maximize")
    return _update("adagrad", settings, _SHARED | _RATE | slowed, stages, not penalised)


@cache
def adadelta(scaled: bool, penalised: bool) -> Update:
    """Adadelta, with flags as in `sgd`. Its `rho` is the setting `beta2`."""
    stages = [*_gradient(scaled, penalised), _MEAN_SQUARE]
    stages.append(("g", lambda g, s, moves, floor: sqrt(moves + floor) / sqrt(s + floor) * g))
    stages.append(("moves", lambda moves, g, kept2, share2: kept2 * moves + share2 * g * g))
    settings = ("lr", "beta2", "eps", "weight_decay", "maximize")
    return _update("adadelta", settings, _SHARED | _RATE | _RUNNING, [*stages, _DESCENT], False)


@cache
def adamax(scaled: bool, penalised: bool) -> Update:
    """Adamax, with flags as in `sgd`."""
    stages = [*_gradient(scaled, penalised), _MEAN]
    stages.append(("u", lambda u, g, kept2, floor: maximum(kept2 * u, absolute(g) + floor)))
    stages.append(("p", lambda p, m, u, rate: p - rate * m / u))
    corrected = {"rate": lambda lr, beta1, step: lr / (1 - power(beta1, step))}
    return _update("adamax", _ADAM_SETTINGS, _SHARED | _RATE | _AVERAGED | corrected, stages, False)


@cache
def nadam(scaled: bool, penalised: bool, shrunk: bool) -> Update:
    """NAdam, with flags as in `adam`. `product` multiplies up the momentums of all steps so far."""

    def momentum(beta1: Expr, decay: Expr, step: Expr) -> Expr:
        return beta1 * (1 - 0.5 * power(0.96, step * decay))

    def move(
        p: Expr,
        g: Expr,
        m: Expr,
        v: Expr,
        product: Expr,
        now: Expr,
        then: Expr,
        rate: Expr,
        floor: Expr,
    ) -> Expr:
        ahead = g * (1 - now) / (1 - product) + m * then / (1 - product * then)
        return p - rate * ahead / (sqrt(v) + floor)

    coefficients: dict[str, Callable[..., Expr]] = {
        "now": lambda beta1, momentum_decay, step: momentum(beta1, momentum_decay, step),
        "then": lambda beta1, momentum_decay, step: momentum(beta1, momentum_decay, step + 1),
        "first": lambda step: where(equal(step, 1), 1, 0),
        "rate": lambda lr, beta2, step: lr * _spread(beta2, step),
        "floor": lambda eps, beta2, step: eps * _spread(beta2, step),
    }
    stages = _adam_moments(scaled, penalised, shrunk)
    # A product that no longer counts is set to zero, since subnormal numbers are slow.
    stages.append(
        ("product", lambda product, first, now: (where(product < 1e-30, 0, product) + first) * now)
    )
    settings = (*_ADAM_SETTINGS, "momentum_decay")
    return _update(
        "nadam", settings, _SHARED | _AVERAGED | coefficients, [*stages, ("p", move)], False
    )


@cache
def radam(scaled: bool, penalised: bool, shrunk: bool) -> Update:
    """RAdam, with flags as in `adam`. It moves by plain momentum until `v` has enough samples."""

    def samples(beta2: Expr, step: Expr) -> tuple[Expr, Expr]:
        """The effective number of samples in `v`, and its limit."""
        limit = 2 / (1 - beta2) - 1
        return limit - 2 * step * power(beta2, step) / (1 - power(beta2, step)), limit

    def rate(lr: Expr, beta1: Expr, beta2: Expr, step: Expr) -> Expr:
        n, limit = samples(beta2, step)
        trust = sqrt((n - 4) * (n - 2) * limit / ((limit - 4) * (limit - 2) * n))
        return lr / (1 - power(beta1, step)) * where(n > 5, trust * _spread(beta2, step), 1)

    coefficients: dict[str, Callable[..., Expr]] = {
        "rate": rate,
        "adapts": lambda beta2, step: where(samples(beta2, step)[0] > 5, 1, 0),
        "floor": lambda eps, beta2, step: where(samples(beta2, step)[0] > 5, eps, 1),
    }
    stages = _adam_moments(scaled, penalised, shrunk)
    stages.append(
        ("p", lambda p, m, v, rate, adapts, floor: p - rate * m / (adapts * sqrt(v) + floor))
    )
    return _update("radam", _ADAM_SETTINGS, _SHARED | _AVERAGED | coefficients, stages, False)


_MUON_SETTINGS = ("lr", "momentum", "weight_decay")


@cache
def muon_momentum(scaled: bool, nesterov: bool) -> Update:
    """The first pass of Muon. Its `p` is no parameter: it gets the matrix to orthogonalise."""
    coefficients: dict[str, Callable[..., Expr]] = {
        "gain": lambda factor: factor,
        "share": lambda momentum: 1 - momentum,
        "ahead": (lambda momentum: 1 - momentum) if nesterov else (lambda momentum: 0 * momentum),
    }
    stages = _gradient(scaled, False)
    stages.append(("b", lambda b, g, share: b + share * (g - b)))
    stages.append(("p", lambda g, b, ahead: b + ahead * (g - b)))
    return _update("muon momentum", _MUON_SETTINGS, coefficients, stages, False)


@cache
def muon_descent() -> Update:
    """The last pass of Muon, whose `g` is the orthogonalised matrix."""
    stages: list[_Stage] = [("p", lambda p, g, kept, rate: p * kept - rate * g)]
    return _update("muon", _MUON_SETTINGS, _RATE | _AVERAGED, stages, False)
