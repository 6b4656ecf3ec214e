"""Per-sample gradients by `vmap(grad(...))` on the CPU beside PyTorch's, in one run.

    python benchmarks/func.py [--threads 1]

The exit status is 1 if the gradients differ, or take more than 1.5 times as long as PyTorch's.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch
from timing import best_times

import gradten as gt

TARGET = 1.5
BATCH, CLASSES = 64, 10


def mlp(library: ModuleType) -> Any:
    nn = library.nn
    layers = nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, CLASSES)
    return nn.Sequential(*layers)


def convnet(library: ModuleType) -> Any:
    nn = library.nn
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.GroupNorm(4, 16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 8 * 8, CLASSES)),
    )


def transformer(library: ModuleType) -> Any:
    nn = library.nn
    blocks = [nn.TransformerEncoderLayer(64, 4, 256, 0.0, batch_first=True) for _ in range(2)]
    return nn.Sequential(nn.Embedding(500, 64), *blocks, nn.Flatten(), nn.Linear(32 * 64, CLASSES))


rng = np.random.default_rng(0)
MODELS = {
    "MLP 784-256-128-10": (mlp, rng.standard_normal((BATCH, 784), np.float32)),
    "Convnet, 32 x 32 images": (convnet, rng.standard_normal((BATCH, 3, 32, 32), np.float32)),
    "Transformer, 2 blocks of 64": (transformer, rng.integers(0, 500, (BATCH, 32))),
}
LABELS = rng.integers(0, CLASSES, BATCH)


def jobs(make: Callable[[ModuleType], Any], inputs: Any) -> list[Callable[[], Any]]:
    """Our job and PyTorch's, on the same weights."""
    weights = {name: p.detach().numpy() for name, p in make(torch).named_parameters()}

    def job(library: ModuleType) -> Callable[[], Any]:
        model, func = make(library), library.func
        parameters = {name: library.tensor(values) for name, values in weights.items()}
        x, labels = library.tensor(inputs), library.tensor(LABELS)

        def loss(parameters: Any, example: Any, label: Any) -> Any:
            logits = func.functional_call(model, parameters, example.unsqueeze(0))
            if library is gt:
                return gt.cross_entropy(logits, label.unsqueeze(0), 1)
            return torch.nn.functional.cross_entropy(logits, label.unsqueeze(0))

        gradients = func.vmap(func.grad(loss), in_dims=(None, 0, 0))
        return lambda: gradients(parameters, x, labels)

    ours, theirs = job(gt), job(torch)
    expected = theirs()
    for name, gradient in ours().items():
        np.testing.assert_allclose(gradient.numpy(), expected[name].numpy(), 1e-3, 1e-3)
    return [ours, theirs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    # PyTorch warns that its attention kernel has no batching rule.
    warnings.filterwarnings("ignore", "There is a performance drop")
    torch.manual_seed(0)
    worst = 0.0
    print(f"{f'Gradients of each of {BATCH} examples':44}{'gradten':>10}{'/ torch':>9}")
    for threads in parser.parse_args().threads:
        gt.set_num_threads(threads)
        torch.set_num_threads(threads)
        for name, (make, inputs) in MODELS.items():
            ours, theirs = best_times(jobs(make, inputs), turn=0.3)
            print(f"{f'{name}, {threads} thread(s)':44}{ours * 1e3:7.1f} ms{ours / theirs:9.2f}")
            worst = max(worst, ours / theirs)
    print(f"worst ratio {worst:.2f}, target {TARGET}: {'met' if worst <= TARGET else 'MISSED'}")
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
