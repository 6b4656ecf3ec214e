"""Single operations on large inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import gradten as gt
from on_gpu.machine import Job, Machine, require_agreement
from on_gpu.report import Row

Shape = tuple[int, ...]

TARGET, MIDDLE_TARGET, CHAIN_TARGET = 1.05, 0.4, 0.3
_COMPARED = 1 << 20
"""About how many elements of a result are compared."""


@dataclass(frozen=True)
class Sizes:
    pointwise: Shape = (8192, 8192)
    rows: tuple[Shape, ...] = ((65536, 1024), (16384, 4096))
    logits: Shape = (2048, 50257)
    middle: Shape = (64, 1024, 1024)
    table: Shape = (50257, 768)
    lookups: int = 65536
    attention: Shape = (8, 12, 1024, 64)
    images: Shape = (32, 64, 56, 56)


@dataclass(frozen=True)
class Operation:
    """One operation in both libraries, on float arrays of `shapes` and then perhaps indices."""

    group: str
    label: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    shapes: tuple[Shape, ...]
    indices: tuple[int, int] | None = None
    """How many, and their bound."""
    target: float | None = TARGET
    backward: bool = False
    dtype: str = "float32"

    def row(self) -> Row:
        suffix = " + backward" * self.backward
        shape = "x".join(map(str, self.shapes[0]))
        return Row(self.group + suffix, f"{self.label} {shape}{suffix}", self.target)

    def measure(self, machine: Machine) -> dict[str, float]:
        ours, theirs = self._jobs(machine, self.theirs)
        for actual, expected in zip(ours(), theirs(), strict=True):
            step = expected.numel() // _COMPARED | 1
            wanted = expected.detach().reshape(-1)[::step].double().cpu().numpy()
            require_agreement(actual.reshape(-1)[::step].double().numpy(), wanted, self.dtype)
        for _ in range(3):
            ours()  # A compiled function settles in its first calls.
        if self.group != "pointwise" or self.backward:
            return dict(zip(("ours", "eager"), machine.milliseconds([ours, theirs]), strict=True))
        mine, eager, copy = machine.milliseconds([ours, theirs, theirs()[0].clone])
        copies = (1 + sum(map(math.prod, self.shapes)) / math.prod(self.shapes[0])) / 2
        return {"ours": mine, "eager": eager, "bandwidth": copies * copy / mine}

    def measure_compiled(self, machine: Machine) -> dict[str, float]:
        torch.compiler.reset()
        _, theirs = self._jobs(machine, machine.peer_compiler(lambda *xs: self.theirs(*xs)))
        theirs()
        return {"compiled": machine.milliseconds([theirs])[0]}

    def _jobs(self, machine: Machine, peer: Callable[..., Any]) -> tuple[Job, Job]:
        """Our job and PyTorch's, on equal inputs. Each returns a list of tensors."""

        def in_both(array: Any, gradient: bool = False) -> tuple[Any, Any]:
            ours = gt.from_numpy(array, device="cuda")
            theirs = torch.from_numpy(array).to(machine.peer_device)
            if array.dtype.kind == "f":
                ours = ours.to(getattr(gt, self.dtype))
                theirs = theirs.to(getattr(torch, self.dtype))
            return gt.parameter(ours) if gradient else ours, theirs.requires_grad_(gradient)

        floats = len(self.shapes)
        pairs = [in_both(_normal(shape, i), self.backward) for i, shape in enumerate(self.shapes)]
        if self.indices:
            count, bound = self.indices
            pairs.append(in_both(np.random.default_rng(0).integers(0, bound, count)))
        ours, theirs = zip(*pairs, strict=True)
        if not self.backward:
            return lambda: [self.ours(*ours)], lambda: [peer(*theirs)]
        our_seed, their_seed = in_both(_normal(tuple(self.theirs(*theirs).shape), floats))
        return (
            lambda: gt.grad(self.ours(*ours), list(ours[:floats]), our_seed),
            lambda: torch.autograd.grad(peer(*theirs), theirs[:floats], their_seed),
        )


@lru_cache(maxsize=8)
def _normal(shape: Shape, seed: int) -> Any:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _chain(library: Any, x: Any) -> Any:
    return library.hardtanh(library.gelu(x * 1.5 + 0.25))


def _over_rows(norm: Callable[..., Any], x: Any, *affine: Any) -> Any:
    return norm(x, x.shape[1:], *affine, eps=1e-5)


def _differentiable(sizes: Sizes) -> Iterator[Operation]:
    x = (sizes.pointwise,)
    activations = "relu", "gelu", "hardtanh", "hardswish", "elu", "selu", "celu", "leaky_relu"
    for name in [*activations, "sigmoid", "tanh"]:
        yield Operation("pointwise", name, getattr(gt, name), getattr(functional, name), x)
    for name, options in [
        ("threshold", {"threshold": 0.5, "value": 2.0}),
        ("gelu", {"approximate": "tanh"}),
    ]:
        pair = (partial(getattr(library, name), **options) for library in (gt, functional))
        yield Operation("pointwise", "gelu_new" if name == "gelu" else name, *pair, x)
    yield Operation("pointwise", "prelu", gt.prelu, functional.prelu, (*x, sizes.pointwise[1:]))
    yield Operation("pointwise", "mul", gt.mul, torch.mul, x * 2)

    for name in ["softmax", "log_softmax"]:
        pair = [partial(getattr(library, name), dim=1) for library in (gt, torch)]
        for shape in [*sizes.rows, sizes.logits]:
            yield Operation("softmax", name, *pair, (shape,))
        target = MIDDLE_TARGET if name == "softmax" else TARGET
        yield Operation(f"middle {name}", name, *pair, (sizes.middle,), target=target)

    for name, vectors in [("layer_norm", 2), ("rms_norm", 1)]:
        pair = [partial(_over_rows, getattr(library, name)) for library in (gt, functional)]
        for shape in sizes.rows:
            yield Operation("norm", name, *pair, (shape, *[shape[1:]] * vectors))

    lookups = sizes.lookups, sizes.table[0]
    pair = [gt.embedding, lambda weight, indices: functional.embedding(indices, weight)]
    yield Operation("embedding", "embedding", *pair, (sizes.table,), lookups)

    # These have no target of their own. They explain the training steps.
    pair = [partial(gt.cross_entropy, dim=1), functional.cross_entropy]
    yield Operation("loss", "cross_entropy", *pair, (sizes.logits,), sizes.logits, None)
    pair = [partial(each.scaled_dot_product_attention, is_causal=True) for each in (gt, functional)]
    yield Operation("attention", "attention", *pair, (sizes.attention,) * 3, target=None)
    pair = [partial(library.conv2d, padding=1) for library in (gt, functional)]
    filters = sizes.images[1], sizes.images[1], 3, 3
    yield Operation("convolution", "conv2d", *pair, (sizes.images, filters), target=None)


def operations(sizes: Sizes, dtype: str) -> Iterator[Operation]:
    pair = gt.compile(lambda x: _chain(gt, x)), partial(_chain, functional)
    yield Operation(
        "chain", "4 compiled", *pair, (sizes.pointwise,), None, CHAIN_TARGET, dtype=dtype
    )
    for each in _differentiable(sizes):
        yield replace(each, dtype=dtype)
        target = None if each.target is None else TARGET
        yield replace(each, dtype=dtype, backward=True, target=target)
