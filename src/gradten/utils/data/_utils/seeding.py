"""The seeds of a worker's global generators: gradten's, NumPy's, `random`'s and PyTorch's."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

import gradten as gt


class _GlobalGenerator(NamedTuple):
    seed: Callable[[int], object]
    draw: Callable[[], float]


def mix(*key: object) -> int:
    """A seed of 63 bits, which is unrelated to that of any other key."""
    return int.from_bytes(blake2b(repr(key).encode(), digest_size=8).digest()) >> 1


class Seeder:
    """Seeds the generators by a key, such as a batch's number, and not by what came before."""

    def __init__(self) -> None:
        self._generators = {
            "gradten": _GlobalGenerator(gt.manual_seed, gt.default_generator._stream().random),
            "numpy": _GlobalGenerator(_seed_numpy, np.random.random),
            "random": _GlobalGenerator(random.seed, random.random),
        }
        if torch := sys.modules.get("torch"):
            self._generators["torch"] = _GlobalGenerator(
                torch.default_generator.manual_seed, lambda: torch.rand((), dtype=float).item()
            )
        self._roots: dict[str, float] = {}
        """A draw from each generator that the program has seeded itself."""

    def initialise(self, seed: int, program: Callable[[], object] | None) -> None:
        """Start the generators from a worker's seed, and then let the `program` seed them."""
        self._start(seed)
        if program is not None:
            expected = self._draws()
            self._start(seed)
            program()
            self._roots = {name: x for name, x in self._draws().items() if x != expected[name]}

    def _start(self, seed: int) -> None:
        for name, generator in self._generators.items():
            generator.seed(seed if name in ("gradten", "torch") else mix(name, seed))

    def _draws(self) -> dict[str, float]:
        return {name: generator.draw() for name, generator in self._generators.items()}

    def reseed(self, key: object, own_key: object) -> None:
        """A generator that the program has seeded follows that seed and `own_key` instead."""
        for name, generator in self._generators.items():
            root = self._roots.get(name)
            generator.seed(mix(name, key) if root is None else mix(name, root, own_key))


def _seed_numpy(seed: int) -> None:
    np.random.seed(divmod(seed, 2**32))
