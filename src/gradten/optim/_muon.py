"""`Muon`: two fused passes, with the matrix products of the orthogonalisation between them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import gradten as gt
from gradten._core.autograd import Recording
from gradten._core.boundary import public
from gradten._formulas.training import updates
from gradten._ops.training import state
from gradten._ops.training.updates import update_in_place
from gradten._rules.common.values import as_choice
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.optim._arguments import as_real, as_whole, read_flags, read_reals
from gradten.optim._fused import FusedOptimizer, GroupUpdate
from gradten.optim._parameters import Group, Parameters


class Muon(FusedOptimizer):
    """Momentum whose singular values are all brought near 1, for the matrices of hidden layers.

    `ns_steps` Newton-Schulz iterations do that, with a polynomial of these `ns_coefficients`. The
    rate for a matrix `[rows, columns]` is `lr * sqrt(max(1, rows / columns))`, or with
    `adjust_lr_fn="match_rms_adamw"` it is `lr * 0.2 * sqrt(max(rows, columns))`. The weight decay
    is decoupled, as in `AdamW`.

    >>> w = gt.zeros(2, 2, requires_grad=True)
    >>> w.grad = gt.tensor([[90.0, 0.0], [0.0, -3.0]])
    >>> gt.optim.Muon([w], lr=1.0).step()
    >>> w.diagonal().round().tolist()
    [-1.0, 1.0]
    """

    _UNROUNDED = "ns_steps", "adjust_lr_fn"

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        descent = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum}
        iteration = {"ns_coefficients": ns_coefficients, "eps": eps, "ns_steps": ns_steps}
        super().__init__(
            params, {**descent, "nesterov": nesterov, **iteration, "adjust_lr_fn": adjust_lr_fn}
        )

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        for p in group["params"]:
            if p.ndim != 2 or p._meta.sparse or not p.dtype.is_floating_point:
                raise ArgumentError(
                    f"{state.label(p) or 'a parameter'} is no dense real matrix: {p._describe()}",
                    remedy="give Muon the parameters with p.ndim == 2, and AdamW the others",
                )

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        lr, momentum, decay, eps = read_reals(options, "lr", "momentum", "weight_decay", "eps")
        (nesterov,) = read_flags(options, "nesterov")
        given = options["ns_coefficients"]
        if not isinstance(given, Sequence) or len(given) != 3:
            raise ArgumentError(f"ns_coefficients must be three numbers, got {given!r}")
        polynomial = [as_real("each of ns_coefficients", x, -math.inf, ends="()") for x in given]
        steps, rule = as_whole("ns_steps", options["ns_steps"]), options["adjust_lr_fn"]
        if rule is not None:
            as_choice("adjust_lr_fn", rule, ("original", "match_rms_adamw"))
        plain, scaled = (updates.muon_momentum(each, nesterov) for each in (False, True))
        constants = rule == "match_rms_adamw", steps, eps, *polynomial
        return GroupUpdate((lr, momentum, decay), plain, scaled, constants=constants)

    def _run(
        self, chosen: GroupUpdate, settings: Tensor, factor: Tensor | None, rows: list[list[Tensor]]
    ) -> None:
        like_adamw, *iteration = chosen.constants
        for count, gradient, p, momentum, *master in rows:
            with Recording(False):
                wide = gradient.detach().to_dense().to(momentum.dtype)
                direction = wide.clone()
                # Each pass counts a step, so the first gets a count that is thrown away.
                super()._run(chosen, settings, factor, [[count.clone(), wide, direction, momentum]])
                height, width = p.shape
                if like_adamw:
                    gain = 0.2 * math.sqrt(max(height, width))
                else:
                    gain = math.sqrt(max(1, height / max(width, 1)))
                move = (_orthogonalise(direction, *iteration).to(wide.dtype) * gain).to(p.dtype)
            update_in_place(updates.muon_descent(), settings, factor, [[count, move, p, *master]])


def _orthogonalise(matrix: Tensor, steps: int, eps: float, a: float, b: float, c: float) -> Tensor:
    """Apply `a * s + b * s**3 + c * s**5` repeatedly to the singular values of the scaled matrix.

    Each result is rounded to bfloat16, as in PyTorch. A CPU multiplies float32 faster than that.
    """
    working = gt.bfloat16 if isinstance(matrix.device, gt.CUDA) else gt.float32

    def rounded(x: Tensor) -> Tensor:
        return x.to(gt.bfloat16).to(working)

    is_tall = matrix.shape[0] > matrix.shape[1]
    x = rounded(matrix.T if is_tall else matrix)
    x = rounded(x / rounded(x.norm()).clamp(min=eps))
    for _ in range(steps):
        gram = rounded(x @ x.T)
        x = rounded(a * x + rounded(b * gram + c * (gram @ gram)) @ x)
    return x.T if is_tall else x
