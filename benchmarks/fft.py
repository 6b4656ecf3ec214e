"""Fourier transforms on the CPU beside PyTorch's, in one run.

    python benchmarks/fft.py [--threads 1] [--only rfft]

The exit status is 1 if a result or a gradient differs, or if a row takes more than 1.2 times
PyTorch's time.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from timing import best_times

import gradten as gt

TARGET = 1.2


def _stft(n_fft: int, hop: int, library: Any) -> Callable[[Any], Any]:
    window = library.hann_window(n_fft)
    return lambda x: library.stft(x, n_fft, hop, window=window, return_complex=True)


def _istft(n_fft: int, hop: int, library: Any) -> Callable[[Any], Any]:
    window = library.hann_window(n_fft)
    return lambda x: library.istft(x, n_fft, hop, window=window)


def _transform(name: str, **options: object) -> Callable[[Any], Callable[[Any], Any]]:
    return lambda library: partial(getattr(library.fft, name), **options)


# Each row has a label, what makes the function from a library, and the input's shape and dtype.
ROWS = [
    ("rfft", _transform("rfft"), (256,), "float32"),
    ("rfft", _transform("rfft"), (16384,), "float32"),
    ("rfft", _transform("rfft"), (64, 1024), "float32"),
    ("rfft", _transform("rfft"), (64, 1024), "float64"),
    ("rfft", _transform("rfft"), (4, 128, 4096), "float32"),
    ("rfft", _transform("rfft"), (8, 65536), "float32"),
    ("rfft dim=1", _transform("rfft", dim=1), (16, 96, 512), "float32"),
    ("irfft", _transform("irfft"), (64, 513), "complex64"),
    ("fft", _transform("fft"), (64, 1024), "complex64"),
    ("fft", _transform("fft"), (256, 1000), "complex64"),
    ("fft", _transform("fft"), (128, 1009), "complex64"),
    ("fft", _transform("fft"), (1 << 20,), "complex64"),
    ("rfft2", _transform("rfft2"), (16, 32, 64, 64), "float32"),
    ("rfft2", _transform("rfft2"), (8, 3, 224, 224), "float32"),
    ("irfft2", _transform("irfft2"), (16, 32, 64, 33), "complex64"),
    ("fft2", _transform("fft2"), (4, 512, 512), "complex64"),
    ("stft 400/160", partial(_stft, 400, 160), (480000,), "float32"),
    ("stft 1024/256", partial(_stft, 1024, 256), (16, 32000), "float32"),
    ("istft 1024/256", partial(_istft, 1024, 256), (16, 513, 126), "complex64"),
]


def _random(shape: tuple[int, ...], dtype: str) -> Any:
    real, imag = np.random.default_rng(0).standard_normal((2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


def _jobs(library: Any, function: Callable[[Any], Any], values: Any) -> list[Callable[[], Any]]:
    """The forward pass alone, and the two passes."""
    constant, x = library.tensor(values), library.tensor(values, requires_grad=True)
    y = function(constant)
    seed = library.tensor(_random(tuple(y.shape), y.numpy().dtype.name))
    return [partial(function, constant), lambda: library.autograd.grad(function(x), x, seed)[0]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", default="", help="the start of the labels to run")
    arguments, ratios = parser.parse_args(), []
    print(f"{'':58}{'forward':>11}{'/ torch':>9}{'+ backward':>13}{'/ torch':>9}")
    for threads in arguments.threads:
        gt.set_num_threads(threads)
        torch.set_num_threads(threads)
        for label, make, shape, dtype in [row for row in ROWS if row[0].startswith(arguments.only)]:
            sides = [
                _jobs(library, make(library), _random(shape, dtype)) for library in (gt, torch)
            ]
            line = f"{f'{label} of {dtype}{list(shape)}, {threads} thread(s)':56}"
            for ours, theirs in zip(*sides, strict=True):
                expected = theirs().numpy()
                np.testing.assert_allclose(ours().numpy(), expected, 0, 1e-5 * abs(expected).max())
                seconds, peer = best_times([ours, theirs])
                ratios.append(seconds / peer)
                line += f"{seconds * 1e6:10.0f} us{seconds / peer:9.2f}"
            print(line)
    missed = sum(ratio > TARGET for ratio in ratios)
    verdict = f"MISSED by {missed} of {len(ratios)}" if missed else "met"
    print(f"worst ratio {max(ratios):.2f}, target {TARGET}: {verdict}")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
