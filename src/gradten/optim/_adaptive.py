"""The optimisers beside Adam that give each element a rate of its own.

Their arithmetic is in `_formulas/training/updates.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from gradten._core.boundary import public
from gradten._formulas.training import updates
from gradten.optim._arguments import as_real, check_switches, read_betas, read_flags, read_reals
from gradten.optim._fused import FusedOptimizer, GroupUpdate
from gradten.optim._parameters import Parameters


class RMSprop(FusedOptimizer):
    """Steps along the gradient over the root of its running mean square, which `alpha` keeps.

    With `centered`, the root is that of the variance.

    >>> w = gt.tensor([1.0], requires_grad=True)
    >>> w.grad = gt.tensor([8.0])
    >>> gt.optim.RMSprop([w], lr=0.25, alpha=0.75).step()
    >>> w.tolist()
    [0.5]
    """

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_switches(self, differentiable, capturable=capturable, foreach=foreach)
        numbers = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay}
        flags = {"centered": centered, "maximize": maximize}
        super().__init__(params, {**numbers, "momentum": momentum, **flags})

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        lr, eps, decay, momentum = read_reals(options, "lr", "eps", "weight_decay", "momentum")
        alpha = as_real("alpha", options["alpha"], 0, 1, "[]")
        centered, maximize = read_flags(options, "centered", "maximize")
        settings = lr, alpha, eps, decay, momentum, maximize
        return _choose(updates.rmsprop, settings, maximize, decay > 0, momentum > 0, centered)


class Adagrad(FusedOptimizer):
    """Steps along the gradient over the root of the sum of all its squares so far.

    The rate of step `t` is `lr / (1 + (t - 1) * lr_decay)`.

    >>> w = gt.tensor([1.0], requires_grad=True)
    >>> w.grad = gt.tensor([3.0])
    >>> gt.optim.Adagrad([w], lr=1.25, initial_accumulator_value=16).step()
    >>> w.tolist()
    [0.25]
    """

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        check_switches(self, differentiable, foreach=foreach, fused=fused)
        numbers = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay}
        numbers["initial_accumulator_value"] = initial_accumulator_value
        super().__init__(params, {**numbers, "maximize": maximize})

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        lr, slowing, eps, decay = read_reals(options, "lr", "lr_decay", "eps", "weight_decay")
        (start,) = read_reals(options, "initial_accumulator_value")
        (maximize,) = read_flags(options, "maximize")
        settings = lr, slowing, eps, decay, maximize
        return _choose(updates.adagrad, settings, maximize, decay > 0)._replace(start=start)


class Adadelta(FusedOptimizer):
    """Scales the gradient by the root mean square of earlier moves, over that of the gradients.

    >>> w = gt.tensor([1.0], requires_grad=True)
    >>> w.grad = gt.tensor([4.0])
    >>> gt.optim.Adadelta([w], rho=0, eps=9).step()
    >>> round(w.item(), 5)
    -1.4
    """

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_switches(self, differentiable, foreach=foreach, capturable=capturable)
        numbers = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, {**numbers, "maximize": maximize})

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        lr, eps, decay = read_reals(options, "lr", "eps", "weight_decay")
        rho = as_real("rho", options["rho"], 0, 1, "[]")
        (maximize,) = read_flags(options, "maximize")
        return _choose(updates.adadelta, (lr, rho, eps, decay, maximize), maximize, decay > 0)


class Adamax(FusedOptimizer):
    """`Adam` that divides by the largest gradient so far, which fades by `betas[1]` at each step.

    >>> w = gt.tensor([1.0], requires_grad=True)
    >>> w.grad = gt.tensor([100.0])
    >>> gt.optim.Adamax([w], lr=0.5).step()
    >>> round(w.item(), 5)
    0.5
    """

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        check_switches(self, differentiable, foreach=foreach, capturable=capturable)
        numbers = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, {**numbers, "maximize": maximize})

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        settings, maximize, decays = _read_adam_options(options)
        return _choose(updates.adamax, settings, maximize, decays)


class NAdam(FusedOptimizer):
    """`Adam` with Nesterov's momentum, which rises from half of `betas[0]` by `momentum_decay`.

    >>> w = gt.tensor([1.0], requires_grad=True)
    >>> w.grad = gt.tensor([100.0])
    >>> gt.optim.NAdam([w], lr=0.5, betas=(0, 0.9)).step()
    >>> round(w.item(), 5)
    0.5
    """

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_switches(self, differentiable, foreach=foreach, capturable=capturable)
        numbers = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        flags = {"decoupled_weight_decay": decoupled_weight_decay, "maximize": maximize}
        super().__init__(params, {**numbers, "momentum_decay": momentum_decay, **flags})

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        settings, maximize, decays = _read_adam_options(options)
        settings += tuple(read_reals(options, "momentum_decay"))
        (apart,) = read_flags(options, "decoupled_weight_decay")
        return _choose(updates.nadam, settings, maximize, decays and not apart, decays and apart)


class RAdam(FusedOptimizer):
    """`Adam` that needs no warm-up: it moves by plain momentum until its mean square is reliable.

    >>> w = gt.tensor([1.0], requires_grad=True)
    >>> w.grad = gt.tensor([3.0])
    >>> gt.optim.RAdam([w], lr=0.25).step()
    >>> round(w.item(), 5)
    0.25
    """

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_switches(self, differentiable, foreach=foreach, capturable=capturable)
        numbers = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        flags = {"decoupled_weight_decay": decoupled_weight_decay, "maximize": maximize}
        super().__init__(params, {**numbers, **flags})

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        settings, maximize, decays = _read_adam_options(options)
        (apart,) = read_flags(options, "decoupled_weight_decay")
        return _choose(updates.radam, settings, maximize, decays and not apart, decays and apart)


def _read_adam_options(options: Mapping[str, object]) -> tuple[tuple[float, ...], bool, bool]:
    """The settings, whether to maximise, and whether there is weight decay."""
    lr, eps, decay = read_reals(options, "lr", "eps", "weight_decay")
    (maximize,) = read_flags(options, "maximize")
    return (lr, *read_betas(options), eps, decay, maximize), maximize, decay > 0


def _choose(
    formulas: Callable[..., updates.Update],
    settings: tuple[float, ...],
    maximize: bool,
    *terms: bool,
) -> GroupUpdate:
    return GroupUpdate(settings, formulas(maximize, *terms), formulas(True, *terms))
