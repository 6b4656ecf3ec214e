"""An optimiser's step on the CPU beside PyTorch's, in one run.

    python benchmarks/optimizers.py [--threads 1]

The exit status is 1 if the parameters come to differ, or a step of the small model is slower than
PyTorch's default. Its `fused=True` is shown beside that. The large model is bound by memory.
"""

from __future__ import annotations

import argparse
import sys

import numpy as np
import torch
from timing import best_times

import gradten as gt

TARGET = 1.0
BLOCK = [(768, 256), (768,), (256, 256), (256,), (1024, 256), (1024,), (256, 1024), *[(256,)] * 5]
MODELS = {"MLP 64-128-10": [(128, 64), (128,), (10, 128), (10,)], "4 GPT blocks of 256": BLOCK * 4}
OPTIMIZERS = [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adam", {}), ("AdamW", {})]


def ratios(shapes: list[tuple[int, ...]], name: str, options: dict[str, float]) -> list[float]:
    """Our seconds for a step, and those over PyTorch's plain and fused ones."""
    rng = np.random.default_rng(0)
    values = [rng.standard_normal((2, *shape), np.float32) for shape in shapes]
    optimizers = []
    for library, more in (gt, {}), (torch, {}), (torch, {"fused": True}):
        parameters = [library.tensor(start, requires_grad=True) for start, _ in values]
        for p, (_, gradient) in zip(parameters, values, strict=True):
            p.grad = library.tensor(gradient)
        optimizers.append(getattr(library.optim, name)(parameters, **options, **more))
        optimizers[-1].step()
    for p, q in zip(*(each.param_groups[0]["params"] for each in optimizers[:2]), strict=True):
        np.testing.assert_allclose(p.numpy(), q.detach().numpy(), 1e-5, 1e-6)
    ours, plain, fused = best_times([each.step for each in optimizers])
    return [ours, ours / plain, ours / fused]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    worst = 0.0
    print(f"{'':46}{'step':>10}{'/ torch':>9}{'/ fused':>9}")
    for threads in parser.parse_args().threads:
        gt.set_num_threads(threads)
        torch.set_num_threads(threads)
        for model, shapes in MODELS.items():
            for name, options in OPTIMIZERS:
                seconds, plain, fused = ratios(shapes, name, options)
                label = f"{model}, {' '.join([name, *options])}, {threads} thread(s)"
                print(f"{label:46}{seconds * 1e6:7.0f} us{plain:9.2f}{fused:9.2f}")
                worst = max(worst, plain if model.startswith("MLP") else 0)
    verdict = "met" if worst <= TARGET else "MISSED"
    print(f"worst ratio for the MLP {worst:.2f}, target {TARGET}: {verdict}")
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
