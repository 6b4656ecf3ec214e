"""The optimisers' arithmetic, as data that each back end renders into one pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from gradten._formulas.expr import Expr, equal, maximum, power, sqrt, where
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
        stages.append(("p", lambda p, g, rate: p - rate * g))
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
        "kept": lambda lr, weight_decay: 1 - lr * weight_decay,
        "share1": lambda beta1: 1 - beta1,
        "kept2": lambda beta2: beta2,
        "share2": lambda beta2: 1 - beta2,
        # These two include Adam's corrections for moments that start at zero.
        "rate": lambda lr, beta1, beta2, step: lr * _spread(beta2, step) / (1 - power(beta1, step)),
        "floor": lambda eps, beta2, step: eps * _spread(beta2, step),
    }
    stages = _gradient(scaled, penalised)
    stages.append(("m", lambda m, g, share1: m + share1 * (g - m)))
    stages.append(("v", lambda v, g, kept2, share2: kept2 * v + share2 * g * g))
    if shrunk:
        stages.append(("p", lambda p, kept: p * kept))
    if amsgrad:
        stages.append(("peak", lambda peak, v: maximum(peak, v)))
        stages.append(("p", lambda p, m, peak, rate, floor: p - rate * m / (sqrt(peak) + floor)))
    else:
        stages.append(("p", lambda p, m, v, rate, floor: p - rate * m / (sqrt(v) + floor)))
    settings = ("lr", "beta1", "beta2", "eps", "weight_decay", "maximize")
    # As in PyTorch's SparseAdam, a step then costs no more than the rows that were looked up.
    return _update("adam", settings, _SHARED | coefficients, stages, stored_only=True)


def _spread(beta2: Expr, step: Expr) -> Expr:
    """The share of the gradient's root mean square that the moment `v` has reached by `step`."""
    return sqrt(1 - power(beta2, step))
