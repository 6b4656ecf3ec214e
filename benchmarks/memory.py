"""The memory of a process that trains the GPT example, over 1,000 steps.

    python benchmarks/memory.py [--steps 1000] [--leak]

The cycle collector is off, so whatever a step leaves in a cycle counts. The exit status is 1 if
memory grows after the first tenth of the steps. `--leak` keeps each loss, to show that it would.
"""

from __future__ import annotations

import argparse
import gc
import sys
from pathlib import Path

import psutil

import gradten as gt

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from gpt import GPT

GROWTH_BYTES = 1 << 20
"""What the allocator may add to the resident size."""

GROWTH_OBJECTS = 300
"""Fewer than one of Python's allocations for each step."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--leak", action="store_true")
    options = parser.parse_args()
    if options.steps < 100:
        parser.error("--steps must be at least 100")

    gt.manual_seed(0)
    model = GPT(vocab=96, context=32, width=64, heads=4, layers=2)
    optimizer = gt.optim.AdamW(model.parameters())
    schedule = gt.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps, warmup=20)
    loader = gt.data.batches(gt.randint(0, 96, 76, 33), batch_size=8)
    runs = (run for _ in range(options.steps) for run in loader)
    process, kept, samples, cycles = psutil.Process(), [], [], 0
    gc.collect()
    gc.disable()
    for step, run in zip(range(1, options.steps + 1), runs, strict=False):
        optimizer.zero_grad()
        loss = model.loss(run)
        loss.backward()
        gt.optim.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        kept += [loss] * options.leak
        if step % (options.steps // 10) == 0:
            size = process.memory_info().rss
            # Collecting also empties Python's own free lists, which would count as growth.
            cycles += gc.collect() * bool(samples)
            samples.append((size, blocks := sys.getallocatedblocks() + cycles))
            print(
                f"step {step:5}  loss {loss.item():.3f}  {size / 2**20:7.1f} MiB  {blocks} objects"
            )

    size, blocks = (max(column) - column[0] for column in zip(*samples, strict=True))
    flat = size <= GROWTH_BYTES and blocks <= GROWTH_OBJECTS
    print(f"growth: {size / 2**20:.2f} MiB and {blocks} objects: {'flat' if flat else 'MISSED'}")
    return int(not flat)


if __name__ == "__main__":
    sys.exit(main())
