"""Whole training steps of a GPT: ours compiled, beside PyTorch's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from twins import gpt as twin

import gradten as gt
from gradten import Tensor, nn
from on_gpu.machine import Job, Machine, require_agreement
from on_gpu.report import Row

_RATE = 1e-4
_COMPARED_STEPS = 5
"""Enough for a compiled step to be traced, built, captured and replayed."""


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        qkv = gt.rearrange(self.qkv(x), "b t (n h c) -> n b h t c", n=3, h=self.heads)
        attended = gt.scaled_dot_product_attention(*qkv.unbind(0), is_causal=True)
        return self.out(gt.rearrange(attended, "b h t c -> b t (h c)"))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


class GPT(nn.Module):
    """The model of `examples/gpt.py`, with fused attention as its twin has, and no cache."""

    def __init__(self, vocab: int, context: int, width: int, heads: int, layers: int) -> None:
        self.tokens = gt.parameter(0.05 * gt.randn(vocab, width))
        self.positions = gt.parameter(0.05 * gt.randn(context, width))
        self.blocks = nn.Sequential(*[Block(width, heads) for _ in range(layers)])
        self.norm = nn.LayerNorm(width)

    def loss(self, run: Tensor) -> Tensor:
        x = self.blocks(gt.embedding(self.tokens, run[:, :-1]) + self.positions)
        return gt.cross_entropy(gt.linear(self.norm(x), self.tokens), run[:, 1:], -1)


@dataclass(frozen=True)
class Step:
    """In 16 bits, both libraries keep float32 weights: PyTorch by autocast, gradten as masters."""

    label: str
    sizes: tuple[int, int, int, int, int]
    """The arguments of `GPT`."""
    batch: int
    dtype: str
    target: float
    limits_memory: bool = False

    def row(self) -> Row:
        name = f"{self.label} step {self.batch}x{self.sizes[1]} {self.dtype}"
        return Row(name, name, self.target)

    def measure(self, machine: Machine) -> dict[str, float]:
        jobs, losses, memory = [], [], []
        for make in (self._ours, lambda: self._theirs(machine, lambda loss: loss)):
            start, job, peak = machine.used_memory(), make(), 0
            losses.append([])
            for _ in range(_COMPARED_STEPS):
                losses[-1].append(job().item())
                peak = max(peak, machine.used_memory() - start)
            jobs.append(job)
            memory.append(peak)
        require_agreement(*losses, self.dtype)
        figures = dict(zip(("ours", "eager"), machine.milliseconds(jobs), strict=True))
        if self.limits_memory and memory[1]:
            figures["memory"] = memory[0] / memory[1]
        return figures

    def measure_compiled(self, machine: Machine) -> dict[str, float]:
        torch.compiler.reset()
        job = self._theirs(machine, machine.peer_compiler)
        job()
        return {"compiled": machine.milliseconds([job])[0]}

    def _start(self) -> tuple[GPT, Any]:
        gt.manual_seed(0)
        vocab, context = self.sizes[:2]
        run = np.random.default_rng(0).integers(0, vocab, (self.batch, context + 1))
        return GPT(*self.sizes), run

    def _ours(self) -> Job:
        model, run = self._start()
        model, run = model.to(getattr(gt, self.dtype)).to("cuda"), gt.tensor(run, device="cuda")
        optimiser = gt.optim.AdamW(model.parameters(), _RATE)
        step = gt.compile(_stepper(model.loss, optimiser))
        return lambda: step(run)

    def _theirs(self, machine: Machine, compiler: Callable[[Any], Any]) -> Job:
        (original, run), model, device = self._start(), twin.GPT(*self.sizes), machine.peer_device
        model.take_weights(original)
        model, run = model.to(device), torch.tensor(run, device=device)
        loss = model.loss
        if self.dtype != "float32":
            loss = torch.autocast(device, getattr(torch, self.dtype))(loss)
        step = _stepper(compiler(loss), torch.optim.AdamW(model.parameters(), _RATE))
        return lambda: step(run)


def _stepper(next_loss: Callable[[Any], Any], optimiser: Any) -> Callable[[Any], Any]:
    def step(run: Any) -> Any:
        optimiser.zero_grad()
        loss = next_loss(run)
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


STEPS = (
    Step("GPT", (256, 128, 128, 4, 4), 32, "float32", 0.4),
    Step("GPT-2 124M", (50257, 1024, 768, 12, 12), 8, "bfloat16", 1.0, limits_memory=True),
)
