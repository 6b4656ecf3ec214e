"""Optimisers and schedules as users write them. With other imports, this file runs on PyTorch."""

import math
from collections import defaultdict, deque

import gradten as gt
from gradten.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, LRScheduler, _LRScheduler
from gradten.optim.optimizer import Optimizer


class Lion(Optimizer):
    def __init__(self, params, lr=0.01, betas=(0.9, 0.99), weight_decay=0.1):
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    @gt.no_grad()
    def step(self, closure=None):
        loss = None
        if closure is not None:
            with gt.enable_grad():
                loss = closure()
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for p in group["params"]:
                if p.grad is None:
                    continue
                state = self.state[p]
                if len(state) == 0:
                    state["exp_avg"] = gt.zeros_like(p)
                p.data.mul_(1 - group["lr"] * group["weight_decay"])
                update = state["exp_avg"] * beta1 + p.grad * (1 - beta1)
                p.add_(gt.sign(update), alpha=-group["lr"])
                state["exp_avg"].mul_(beta2).add_(p.grad, alpha=1 - beta2)
        return loss


class Windowed(Optimizer):
    """Its options and its state have many types, and its step is not under `no_grad`."""

    def __init__(self, params, lr=0.01, momentum=0.5, mode="mean", limit=None, squash=math.tanh):
        options = {"mode": mode, "limit": limit, "squash": squash, "window": 3}
        super().__init__(params, {"lr": lr, "momentum": momentum, **options})

    def __setstate__(self, state):
        super().__setstate__(state)
        for group in self.param_groups:
            group.setdefault("window", 3)

    def step(self, closure=None):
        self.state["calls"] = self.state.get("calls", 0) + 1
        for group in self.param_groups:
            group["k"] = group.get("k", 0) + 1
            for p in group["params"]:
                state = self.state[p]
                state["step"] = state.get("step", 0) + 1
                recent = state.setdefault("recent", deque(maxlen=group["window"]))
                recent.append(p.grad.data.clone())
                gain = group["squash"](state["step"] / 7) + 1 / (self.state["calls"] + group["k"])
                p.data -= group["lr"] * group["momentum"] * gain * sum(recent)


class SAM(Optimizer):
    def __init__(self, params, base=gt.optim.SGD, rho=0.05, **options):
        options = options or {"lr": 0.01, "momentum": 0.9}
        super().__init__(params, {"rho": rho, "adaptive": False, **options})
        self.base_optimizer = base(self.param_groups, **options)
        self.param_groups = self.base_optimizer.param_groups
        self.defaults.update(self.base_optimizer.defaults)

    @gt.no_grad()
    def step(self, closure=None):
        parameters = [(group, p) for group in self.param_groups for p in group["params"]]
        if closure is not None:
            norm = gt.norm(gt.stack([p.grad.norm(p=2) for _, p in parameters]), p=2)
            for group, p in parameters:
                self.state[p]["old_p"] = p.data.clone()
                p.add_(p.grad * (group["rho"] / (norm + 1e-12)).to(p))
            self.zero_grad()
            gt.enable_grad()(closure)()
            for _, p in parameters:
                p.data = self.state[p]["old_p"]
        self.base_optimizer.step()

    def load_state_dict(self, state_dict):
        super().load_state_dict(state_dict)
        self.base_optimizer.param_groups = self.param_groups


class Lookahead(Optimizer):
    """It never calls `__init__` of its base."""

    def __init__(self, params, alpha=0.5, k=3):
        self.inner = gt.optim.Adam(params, lr=0.01)
        self.param_groups = self.inner.param_groups
        self.defaults = self.inner.defaults
        self.defaults.update(alpha=alpha, k=k, counter=0)
        self.state = defaultdict(dict)
        for group in self.param_groups:
            group.update(alpha=alpha, k=k, counter=0)

    @gt.no_grad()
    def step(self, closure=None):
        loss = self.inner.step(closure)
        for group in self.param_groups:
            group["counter"] += 1
            for fast in group["params"] if group["counter"] % group["k"] == 0 else ():
                slow = self.state[fast].setdefault("slow", fast.detach().clone())
                slow.add_(fast - slow, alpha=group["alpha"])
                fast.copy_(slow)
        return loss


class Nesting(Lookahead):
    """It saves its own state and that of its optimiser in PyTorch's nested form."""

    def state_dict(self):
        fast = self.inner.state_dict()
        slow = {i: self.state[g["params"][0]] for i, g in enumerate(self.param_groups)}
        return {"fast": fast["state"], "slow": slow, "param_groups": fast["param_groups"]}

    def load_state_dict(self, state_dict):
        groups = state_dict["param_groups"]
        super().load_state_dict({"state": state_dict["slow"], "param_groups": groups})
        self.inner.load_state_dict({"state": state_dict["fast"], "param_groups": groups})


class Anchored(gt.optim.AdamW):
    """It adds to the state, the options and the state dict of a fused optimiser."""

    def __init__(self, params):
        super().__init__(params, lr=0.01)
        self._calls = 0
        for group in self.param_groups:
            group["pull"] = 0.25

    @gt.no_grad()
    def step(self, closure=None):
        loss = super().step(closure)
        self._calls += 1
        for group in self.param_groups:
            for p in group["params"]:
                anchor = self.state[p].setdefault("anchor", p.detach().clone())
                p.lerp_(anchor, group["pull"] / self._calls)
        return loss

    def state_dict(self):
        return {**super().state_dict(), "calls": self._calls}

    def load_state_dict(self, state_dict):
        self._calls = state_dict["calls"]
        assert state_dict["param_groups"][1]["pull"] == 0.25
        super().load_state_dict(state_dict)


class Rewritten(gt.optim.Adam):
    """It keeps Adam's options and the names of its state, but not its step."""

    @gt.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                state = self.state[p]
                if not state:
                    state.update(step=0, exp_avg=gt.zeros_like(p))
                state["step"] += 1
                state["exp_avg"].lerp_(p.grad, 1 - group["betas"][0])
                p.sub_(state["exp_avg"], alpha=group["lr"] / (1 - 0.9 ** state["step"]))


class WarmCosine(_LRScheduler):
    def __init__(self, optimizer, warmup=3, total=30):
        self.warmup, self.total = warmup, total
        super().__init__(optimizer)

    def get_lr(self):
        factor = (1 + math.cos(math.pi * self.last_epoch / self.total)) / 2
        return [base * factor * min(1, self.last_epoch / self.warmup) for base in self.base_lrs]


class Halving(LRScheduler):
    """Each rate follows from the last, and from a count of the schedule's own."""

    def __init__(self, optimizer, last_epoch=-1):
        self.wait = self.period = 2
        super().__init__(optimizer, last_epoch)

    def get_lr(self):
        self.wait -= 1
        if self.wait:
            return [group["lr"] for group in self.optimizer.param_groups]
        self.wait = self.period = self.period + 1
        return [group["lr"] / 2 for group in self.optimizer.param_groups]


class Noam(LRScheduler):
    def step(self, epoch=None):
        self.last_epoch += 1
        for group in self.optimizer.param_groups:
            group["lr"] = group["initial_lr"] * (self.last_epoch + 1) ** -0.5
        self._last_lr = [group["lr"] for group in self.optimizer.param_groups]


class Floored(CosineAnnealingLR):
    def __init__(self, optimizer):
        super().__init__(optimizer, 30, 0.0, -1)

    def get_lr(self):
        return super().get_lr() if self.last_epoch < 6 else [1e-3] * len(self.base_lrs)


class Triangle(LambdaLR):
    def __init__(self, optimizer, peak=4, last_epoch=-1):
        self.peak = peak
        super().__init__(optimizer, self.lr_lambda, last_epoch=last_epoch)

    def lr_lambda(self, step):
        return min(step / self.peak, self.peak / max(step, 1))


OPTIMIZERS = [Lion, Windowed, SAM, Lookahead, Nesting, Anchored, Rewritten]
SCHEDULES = [WarmCosine, Halving, Noam, Floored, Triangle]
