"""An optimiser and a schedule with the annotations that they would have for PyTorch."""

from collections.abc import Callable
from typing import Any, reveal_type

import gradten as gt
from gradten.optim.lr_scheduler import LRScheduler
from gradten.optim.optimizer import Optimizer, ParamsT


class Sign(Optimizer):
    def __init__(self, params: ParamsT, lr: float = 0.01) -> None:
        super().__init__(params, {"lr": lr})
        self.inner = gt.optim.SGD(self.param_groups)
        self.param_groups = self.inner.param_groups

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)

    @gt.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        for group in self.param_groups:
            for p in group["params"]:
                total = self.state[p].setdefault("total", gt.zeros_like(p)).add_(p.grad)
                p.sub_(gt.sign(total), alpha=group["lr"])
        return None


class Counting(gt.optim.AdamW):
    def step(self, closure: Callable[[], float] | None = None) -> None:
        super().step(closure)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)


class Inverse(LRScheduler):
    def get_lr(self) -> list[float]:
        return [base / (self.last_epoch + 1) for base in self.base_lrs]

    def step(self, epoch: int | None = None) -> None:
        super().step(epoch)


model = gt.nn.Linear(3, 2)
for optimizer in Sign(model.parameters()), Counting(model.parameters()):
    schedule = Inverse(optimizer)
    model(gt.ones(4, 3)).sum().backward()
    optimizer.step()
    schedule.step()
reveal_type(model(gt.ones(4, 3)))  # is: float32[4, 2] with gradient
