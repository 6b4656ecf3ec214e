"""One epoch of a `DataLoader` with two workers, beside PyTorch's. Each epoch starts its workers.

python benchmarks/loader.py [WORD...] runs the cases whose names hold one of the words.
"""

import sys
import zlib
from collections import deque
from types import ModuleType

import numpy as np
import torch
from timing import best_times

import gradten as gt

TARGET = 1.1
RNG = np.random.default_rng(0)
PHOTO = RNG.integers(0, 32, (256, 256, 3), np.uint8)


class Computed:
    def __init__(self, length, item):
        self.length, self.item = length, item

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.item(index)


def table(lib):
    return lib.utils.data.TensorDataset(lib.randn(50_000, 32), lib.randint(0, 10, (50_000,))), 128


def rows(lib):
    x, y = lib.randn(50_000, 32), lib.randint(0, 10, (50_000,))
    return Computed(len(x), lambda i: (x[i], y[i])), 128


def tokens(lib):
    ids = RNG.integers(0, 50_000, 128).tolist()
    return Computed(10_000, lambda i: {"ids": lib.tensor(ids), "label": i % 2, "name": "a"}), 32


def small_images(lib):
    pixels = RNG.integers(0, 256, (10_000, 32, 32, 3), np.uint8)

    def item(i):
        x = lib.from_numpy(pixels[i]).permute(2, 0, 1).float() / 255
        return (x.flip(2) if lib.rand(()) < 0.5 else x) - 0.5, i % 10

    return Computed(len(pixels), item), 64


def large_arrays(lib):
    image = RNG.random((3, 224, 224), np.float32)
    return Computed(1024, lambda i: (image * 2, i)), 32


def decoded_photos(lib):
    packed = zlib.compress(PHOTO.tobytes())

    def item(i):
        pixels = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(PHOTO.shape)
        crop = pixels[i % 32 :][:224, :224].transpose(2, 0, 1)
        return lib.from_numpy(np.ascontiguousarray(crop, np.float32)) / 255, i

    return Computed(512, item), 16


def single_numbers(lib):
    return range(2000), 1


def epoch(lib: ModuleType, case):
    dataset, size = case(lib)
    loader = lib.utils.data.DataLoader(dataset, size, shuffle=True, num_workers=2)
    return lambda: deque(loader, maxlen=0)


def main(words: list[str]) -> int:
    cases = [table, rows, tokens, small_images, large_arrays, decoded_photos, single_numbers]
    misses = 0
    print(f"{'case':<16}{'gradten':>10}{'PyTorch':>10}{'ratio':>7}   target {TARGET}")
    for case in cases:
        if not words or any(word in case.__name__ for word in words):
            ours, theirs = best_times([epoch(gt, case), epoch(torch, case)], rounds=2)
            misses += (is_missed := ours > TARGET * theirs)
            times = f"{ours * 1e3:>7.0f} ms{theirs * 1e3:>7.0f} ms{ours / theirs:>7.2f}"
            print(f"{case.__name__:<16}{times}{'   MISSED' * is_missed}", flush=True)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
