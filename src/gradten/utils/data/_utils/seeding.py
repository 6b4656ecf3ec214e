"""The seeds of a worker's generators: the global ones, and those that its dataset holds."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterator
from hashlib import blake2b
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import gradten as gt

GENERATORS = gt.Generator, np.random.Generator, np.random.RandomState, random.Random

# A longer list or dict within a dataset holds its items, and is not searched for generators.
_MOST_SEARCHED = 64


class _Seedable(NamedTuple):
    seed: Callable[[int], object]
    draw: Callable[[], float]


def mix(*key: object) -> int:
    """A seed of 63 bits, which is unrelated to that of any other key."""
    return int.from_bytes(blake2b(repr(key).encode(), digest_size=8).digest()) >> 1


class Seeder:
    """Seeds the generators by a key, such as a batch's number, and not by what came before."""

    def __init__(self) -> None:
        self._generators = {
            "gradten": _as_seedable(gt.default_generator),
            "numpy": _as_seedable(np.random),
            "random": _Seedable(random.seed, random.random),
        }
        if torch := sys.modules.get("torch"):
            self._generators["torch"] = _Seedable(
                torch.default_generator.manual_seed, lambda: torch.rand((), dtype=float).item()
            )
        self._roots: dict[str, float] = {}
        """A draw from each generator that the program has seeded itself."""
        self._held: list[tuple[_Seedable, float]] = []

    def initialise(self, seed: int, program: Callable[[], object] | None) -> None:
        """Start the generators from a worker's seed, and then let the `program` seed them."""
        self._start(seed)
        if program is not None:
            expected = self._draws()
            self._start(seed)
            program()
            self._roots = {name: x for name, x in self._draws().items() if x != expected[name]}

    def adopt(self, dataset: object) -> None:
        """Seed the dataset's own generators too, of which each worker has an equal copy.

        Each follows a draw of its own, so two that are in one state stay in step, as the transforms
        of an image and of its mask may have to.
        """
        found = map(_as_seedable, _generators_in(dataset, {id(gt.default_generator)}))
        self._held = [(each, each.draw()) for each in found]

    def _start(self, seed: int) -> None:
        for name, generator in self._generators.items():
            generator.seed(seed if name in ("gradten", "torch") else mix(name, seed))

    def _draws(self) -> dict[str, float]:
        return {name: generator.draw() for name, generator in self._generators.items()}

    def reseed(self, key: object, own_key: object) -> None:
        """A generator that the program has seeded follows that seed and `own_key` instead."""
        for generator, draw in self._held:
            generator.seed(mix(draw, key))
        for name, generator in self._generators.items():
            root = self._roots.get(name)
            generator.seed(mix(name, key) if root is None else mix(name, root, own_key))


def _as_seedable(generator: Any) -> _Seedable:
    if isinstance(generator, gt.Generator):
        return _Seedable(generator.manual_seed, generator._stream().random)
    if isinstance(generator, random.Random):
        return _Seedable(generator.seed, generator.random)
    if isinstance(generator, np.random.Generator):
        bits: Any = generator.bit_generator
        return _Seedable(
            lambda seed: setattr(bits, "state", type(bits)(seed).state), generator.random
        )
    return _Seedable(lambda seed: generator.seed(divmod(seed, 2**32)), generator.random)


def _generators_in(value: object, seen: set[int], depth: int = 8) -> Iterator[object]:
    if id(value) in seen or isinstance(value, type | ModuleType) or not depth or len(seen) > 10_000:
        return
    seen.add(id(value))
    if isinstance(value, GENERATORS):
        yield value
        return
    parts: Any = value if type(value) in (list, tuple, dict) else getattr(value, "__dict__", ())
    if len(parts) <= _MOST_SEARCHED or parts is not value:
        for part in list(parts.values() if isinstance(parts, dict) else parts):
            yield from _generators_in(part, seen, depth - 1)
