"""`LBFGS`, which works on all parameters as one vector, and makes its decisions on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gradten as gt
from gradten._core.autograd import Recording
from gradten._core.boundary import during, public
from gradten._core.storage import is_tensor
from gradten._rules.common.values import as_choice
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.optim._arguments import as_whole, read_reals
from gradten.optim._line_search import LinePoint, strong_wolfe
from gradten.optim._optimizer import Optimizer
from gradten.optim._parameters import Group, Parameters, gradient_of


class LBFGS(Optimizer):
    """A quasi-Newton method, which estimates the curvature from its last `history_size` moves.

    One `step` makes up to `max_iter` moves and about `max_eval` evaluations of the loss. It stops
    early once no element of the gradient exceeds `tolerance_grad`, or a move changes the loss or
    the parameters by less than `tolerance_change`. With `line_search_fn="strong_wolfe"` it searches
    for the length of each move, which is otherwise `lr`.

    >>> w = gt.zeros(2, requires_grad=True)
    >>> optimizer = gt.optim.LBFGS([w], line_search_fn="strong_wolfe")
    >>> def closure():
    ...     optimizer.zero_grad()
    ...     loss = (w[0] - 3) ** 2 + 10 * (w[1] + w[0]) ** 2
    ...     loss.backward()
    ...     return loss
    >>> optimizer.step(closure).item(), w.round().tolist()
    (9.0, [3.0, -3.0])
    """

    @public
    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        with during("LBFGS"):
            max_eval = as_whole("max_iter", max_iter) * 5 // 4 if max_eval is None else max_eval
        limits = {"max_iter": max_iter, "max_eval": max_eval, "history_size": history_size}
        tolerances = {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        super().__init__(
            params, {"lr": lr, **limits, **tolerances, "line_search_fn": line_search_fn}
        )

    def _check_group(self, group: Group) -> None:
        if self.param_groups and group is not self.param_groups[0]:
            raise ArgumentError(
                "there can be only one group, since the parameters move as one vector",
                remedy="pass all parameters in one list",
            )
        self._refuse_misspellings(group, self.defaults)
        read_reals(group, "lr", "tolerance_grad", "tolerance_change")
        for key, least in ("max_iter", 0), ("max_eval", 0), ("history_size", 1):
            as_whole(key, group[key], least)
        if group["line_search_fn"] is not None:
            as_choice("line_search_fn", group["line_search_fn"], ["strong_wolfe"])

    @public
    def step(self, closure: Callable[[], Any]) -> Any:
        """Minimise the loss that `closure` returns, and give its first result.

        `closure` clears the gradients, computes the loss, and calls `backward()` on it.
        """
        group = self.param_groups[0]
        with during("step"):
            self._check_group(group)
            if not callable(closure):
                raise ArgumentError(f"closure must be a function, got {type(closure).__name__}")
        with Recording(False):
            problem = _FlatProblem(group["params"], closure)
            _minimise(problem, group, self.state[group["params"][0]])
        return problem.first_result


class _FlatProblem:
    """The closure as a function of one vector, which has at least float32 and is on one device."""

    def __init__(self, parameters: list[Tensor], closure: Callable[[], Any]) -> None:
        self._parameters, self._closure = parameters, closure
        is_double = any(_as_reals(p).dtype is gt.float64 for p in parameters)
        self._dtype = gt.float64 if is_double else gt.float32
        self.position = self.flatten(parameters)
        self.evaluations = 0
        self.first_result: Any = None

    def flatten(self, tensors: list[Tensor]) -> Tensor:
        device = self._parameters[0].device
        parts = [
            _as_reals(x.detach().to_dense().unnamed()).to(self._dtype, device) for x in tensors
        ]
        return gt.cat([x.reshape(x.numel()) for x in parts], 0)

    def move_to(self, position: Tensor) -> None:
        self.position, end = position, 0
        for p in self._parameters:
            target = _as_reals(p)
            start, end = end, end + target.numel()
            target.copy_(position[start:end].reshape(target.shape).to(target.dtype, p.device))

    def evaluate(self) -> tuple[float, Tensor]:
        with Recording(True):
            loss = self._closure()
        if loss is None or (is_tensor(loss) and loss.numel() != 1):
            found = "None" if loss is None else loss._describe()
            raise ArgumentError(f"closure must return the loss, got {found}").during("step")
        if not self.evaluations:
            self.first_result = loss
        self.evaluations += 1
        # The closure may have changed the parameters, as by clamping them.
        self.position = self.flatten(self._parameters)
        gradients = [
            gt.zeros_like(p) if (g := gradient_of(p)) is None else g for p in self._parameters
        ]
        return float(loss), self.flatten(gradients)

    def search(self, start: LinePoint, direction: Tensor, first: float, most: int) -> LinePoint:
        """The best point along `direction`. The parameters are left where they were."""
        origin = self.position

        def evaluate_at(distance: float) -> LinePoint:
            self.move_to(origin + distance * direction)
            loss, gradient = self.evaluate()
            return LinePoint(distance, loss, gradient.dot(direction).item(), gradient)

        try:
            return strong_wolfe(evaluate_at, start, first, _largest(direction), most)
        finally:
            self.move_to(origin)


def _minimise(problem: _FlatProblem, options: Group, state: dict[str, Any]) -> None:
    """One step. The keys of `state` are PyTorch's, and it is complete after each move."""
    tolerance, earlier_evaluations = options["tolerance_change"], state.get("func_evals", 0)
    loss, gradient = problem.evaluate()
    for remaining in reversed(range(options["max_iter"])):
        if _largest(gradient) <= options["tolerance_grad"]:
            break
        direction, distance = _direction(gradient, state, options["history_size"]), options["lr"]
        if "d" not in state:
            distance *= min(1.0, 1 / gradient.abs().sum().item())
        state.update(n_iter=state.get("n_iter", 0) + 1, d=direction, t=0.0)
        state.update(prev_flat_grad=gradient, prev_loss=loss)
        start = LinePoint(0.0, loss, gradient.dot(direction).item(), gradient)
        if start.slope > -tolerance:
            break
        if options["line_search_fn"]:
            most = options["max_eval"] - problem.evaluations
            distance, loss, _, gradient = problem.search(start, direction, distance, most)
        problem.move_to(problem.position + distance * direction)
        state["t"] = distance
        if remaining and not options["line_search_fn"]:
            loss, gradient = problem.evaluate()
        has_settled = (
            _largest(direction) * distance <= tolerance or abs(loss - start.loss) < tolerance
        )
        if has_settled or problem.evaluations >= options["max_eval"]:
            break
    state["func_evals"] = earlier_evaluations + problem.evaluations


def _direction(gradient: Tensor, state: dict[str, Any], history_size: int) -> Tensor:
    """Add the last move to the history, and give the estimate of Newton's direction."""
    changes, moves, weights = (state.setdefault(key, []) for key in ("old_dirs", "old_stps", "ro"))
    if "d" in state:
        change, move = gradient - state["prev_flat_grad"], state["d"] * state["t"]
        if (curvature := change.dot(move).item()) > 1e-10:
            for history, item in (changes, change), (moves, move), (weights, 1 / curvature):
                history[:] = [*history, item][-history_size:]
            state["H_diag"] = curvature / change.dot(change).item()
    pairs, shares = list(zip(changes, moves, weights, strict=True)), []
    direction: Tensor = -gradient
    for change, move, weight in reversed(pairs):
        shares.append(move.dot(direction) * weight)
        direction = gt.sub(direction, shares[-1] * change)
    direction = direction * float(state.get("H_diag", 1))
    for change, move, weight in pairs:
        direction = direction.add((shares.pop() - change.dot(direction) * weight) * move)
    return direction


def _largest(x: Tensor) -> float:
    return float(x.abs().max()) if x.numel() else 0.0


def _as_reals(x: Tensor) -> Tensor:
    return gt.view_as_real(x) if x.dtype.is_complex else x
