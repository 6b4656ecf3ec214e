"""`SGD`, `Adam` and `AdamW`, with PyTorch's arguments and defaults.

Their arithmetic is in `_formulas/training/updates.py`.
"""

from __future__ import annotations

from collections.abc import Mapping

from gradten._core.boundary import public
from gradten._formulas.training import updates
from gradten.errors import ArgumentError
from gradten.optim._arguments import as_real, check_switches, read_betas, read_flags, read_reals
from gradten.optim._fused import FusedOptimizer, GroupUpdate
from gradten.optim._parameters import Parameters


class SGD(FusedOptimizer):
    """Gradient descent: `b = momentum * b + (1 - dampening) * g`, then `p -= lr * b`.

    The first step is not dampened. With `nesterov`, `p -= lr * (g + momentum * b)`. A sparse
    gradient gives the same step as its dense form.

    >>> w = gt.tensor([1.0], requires_grad=True)
    >>> optimizer = gt.optim.SGD([w], lr=0.25, momentum=0.5)
    >>> w.grad = gt.ones(1)
    >>> optimizer.step(), optimizer.step(), w.tolist()
    (None, None, [0.375])
    """

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        check_switches(self, differentiable, foreach=foreach, fused=fused)
        numbers = {"lr": lr, "momentum": momentum, "dampening": dampening}
        flags = {"nesterov": nesterov, "maximize": maximize}
        super().__init__(params, {**numbers, "weight_decay": weight_decay, **flags})

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        lr, momentum, decay = read_reals(options, "lr", "momentum", "weight_decay")
        dampening = as_real("dampening", options["dampening"], 0, 1, "[]")
        nesterov, maximize = read_flags(options, "nesterov", "maximize")
        if nesterov and (dampening or not momentum):
            raise ArgumentError("nesterov needs a momentum, and no dampening")
        terms = decay > 0, momentum > 0, dampening > 0, nesterov
        settings = lr, momentum, dampening, decay, maximize
        return GroupUpdate(settings, updates.sgd(maximize, *terms), updates.sgd(True, *terms))


class Adam(FusedOptimizer):
    """Steps of about `lr`: the running mean of the gradient over the root of its square's.

    `weight_decay` adds to the gradient, unless it is decoupled as in `AdamW`. `amsgrad` divides
    by the largest mean square so far. A sparse gradient updates only the elements that it
    stores, as PyTorch's `SparseAdam` does.

    >>> w = gt.tensor([1.0, 1.0], requires_grad=True)
    >>> w.grad = gt.tensor([100.0, -2.0])
    >>> gt.optim.Adam([w], lr=0.5).step()
    >>> [round(x, 5) for x in w.tolist()]
    [0.5, 1.5]
    """

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        check_switches(self, differentiable, foreach=foreach, capturable=capturable, fused=fused)
        numbers = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        flags = {"amsgrad": amsgrad, "maximize": maximize}
        super().__init__(
            params, {**numbers, **flags, "decoupled_weight_decay": decoupled_weight_decay}
        )

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        lr, eps, decay = read_reals(options, "lr", "eps", "weight_decay")
        beta1, beta2 = read_betas(options)
        flags = read_flags(options, "amsgrad", "maximize", "decoupled_weight_decay")
        amsgrad, maximize, decoupled = flags
        terms = decay > 0 and not decoupled, decay > 0 and decoupled, amsgrad
        settings = lr, beta1, beta2, eps, decay, maximize
        return GroupUpdate(settings, updates.adam(maximize, *terms), updates.adam(True, *terms))


class AdamW(Adam):
    """`Adam` whose weight decay bypasses the moments: `p *= 1 - lr * weight_decay` at each step.

    >>> w = gt.tensor([8.0], requires_grad=True)
    >>> w.grad = gt.zeros(1)
    >>> gt.optim.AdamW([w], lr=0.5, weight_decay=0.5).step()
    >>> w.tolist()
    [6.0]
    """

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        check_switches(self, differentiable, foreach=foreach, capturable=capturable, fused=fused)
        options = lr, betas, eps, weight_decay, amsgrad
        super().__init__(params, *options, maximize=maximize, decoupled_weight_decay=True)
