"""Launching the kernels for random numbers, and moving a generator past the draws they make."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gradten._backend.common import ceil_div, compute_dtype, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.sampling import PCG64_FACTOR
from gradten._backend.protocol import Array, ArrayType
from gradten._backend.rank_stream import RankStream

_MODULUS = 1 << 128
# The widest vector of bools that a kernel writes.
_MOST_LANES = 32


@lru_cache(256)
def _jump(steps: int) -> tuple[int, int]:
    """What so many steps multiply the state by, and how many increments they add."""
    power = pow(PCG64_FACTOR, steps, (PCG64_FACTOR - 1) * _MODULUS)
    return power % _MODULUS, (power - 1) // (PCG64_FACTOR - 1)


def _halves(number: int) -> list[int]:
    return [(half ^ 1 << 63) - (1 << 63) for half in divmod(number, 1 << 64)]


@cache
def _launcher(name: str, dtype: str) -> tuple[Callable[..., None], int]:
    kernels = compiler.load_module("sampling", dtype)
    return pool.launcher(getattr(kernels, name), grain=pool.grain(kernels.BLOCK)), kernels.BLOCK


class _Stream:
    """The place in a generator's stream. Hold `lock` from a draw until it is skipped."""

    def __init__(self, rng: np.random.Generator, kernel: str, dtype: str = "float32") -> None:
        self.rng = rng.next_stream() if isinstance(rng, RankStream) else rng
        self._bits = self.rng.bit_generator
        self._run, self.block = _launcher(kernel, dtype)
        self.lock = self._bits.lock

    def draw(self, count: int, result: Array, **fields: object) -> None:
        """Run the kernel for `count` draws. The stream stays where it is."""
        self._state: Any = self._bits.state
        state, place = self._state, self._state["state"]
        spare = state["uinteger"] if state["has_uint32"] else -1
        start = *_halves(place["state"]), *_halves(place["inc"]), spare
        self._run(ceil_div(count, self.block), *start, count, result, **fields)

    def skip_steps(self, steps: int) -> None:
        place, (factor, increments) = self._state["state"], _jump(steps)
        place["state"] = (factor * place["state"] + increments * place["inc"]) % _MODULUS
        self._bits.state = self._state

    def skip_words(self, words: int) -> None:
        """Skip at least one draw of 32 bits."""
        state = self._state
        fresh = words - state["has_uint32"]
        state["has_uint32"] = fresh % 2
        if fresh:
            self.skip_steps(ceil_div(fresh, 2))
            # The spare is the upper half of the last step's bits, even if it has been used.
            last = state["state"]["state"]
            mixed = (last >> 64 ^ last) % 2**64
            state["uinteger"] = ((mixed << 64 | mixed) >> ((last >> 122) + 32)) % 2**32
        self._bits.state = state


def uniform(result: ArrayType, rng: np.random.Generator, grid: int) -> Array:
    """The numbers of `rng.random`, rounded down to multiples of `1 / grid` unless that is 0."""
    dtype = compute_dtype(result.dtype)
    out = buffers.empty(result.shape, numpy_dtype(dtype))
    stream = _Stream(rng, "uniform", dtype)
    with stream.lock:
        stream.draw(out.size, out, grid=grid)
        (stream.skip_words if dtype == "float32" else stream.skip_steps)(out.size)
    return buffers.row_major(out, result.dtype)


def normal(result: ArrayType, rng: np.random.Generator) -> Array:
    dtype = compute_dtype(result.dtype)
    out = buffers.empty(result.shape, numpy_dtype(dtype))
    stream = _Stream(rng, "normal", dtype)
    with stream.lock:
        stream.draw(out.size, out)
        stream.skip_steps(ceil_div(out.size, stream.block) * stream.block * out.itemsize // 8)
    return buffers.row_major(out, result.dtype)


def survivors(shape: tuple[int, ...], rng: np.random.Generator, p: float) -> Array:
    """`rng.random(shape, float32) >= p`."""
    count = math.prod(shape)
    out = buffers.empty((count + _MOST_LANES,), numpy_dtype("bool"))
    stream = _Stream(rng, "survivors")
    with stream.lock:
        stream.draw(count, out, least=math.ceil(float(np.float32(p)) * 2**24))
        stream.skip_words(count)
    return out[:count].reshape(shape)


def integers(result: ArrayType, rng: np.random.Generator, low: int, high: int) -> Array:
    """The numbers of `rng.integers`, as int32 or int64, for a span from 2 to below 2**31."""
    out = buffers.empty(result.shape, numpy_dtype(result.dtype))
    flat, count = out.reshape(-1), out.size
    stream = _Stream(rng, "integers")
    with stream.lock:
        offsets = np.arange(0, count, stream.block, dtype=np.int64)
        counts = np.empty_like(offsets)
        stream.draw(count, flat, low=low, span=high - low, offsets=offsets, counts=counts)
        found = int(counts.sum())
        if found < count:
            # Some words were skipped, which left gaps. Now each item's place is known.
            offsets = counts.cumsum() - counts
            stream.draw(count, flat, low=low, span=high - low, offsets=offsets, counts=counts)
        stream.skip_words(count)
    if found < count:
        flat[found:] = stream.rng.integers(low, high, count - found, out.dtype)
    return out


def permutation(n: int, rng: np.random.Generator) -> Array:
    """The numbers of `rng.permutation`, for `n` from 2 to below 2**31."""
    out, used = buffers.empty((n,), numpy_dtype("int64")), np.zeros(1, np.int64)
    stream = _Stream(rng, "permutation")
    with stream.lock:
        stream.draw(1, out, used=used)
        stream.skip_words(int(used[0]))
    return out
