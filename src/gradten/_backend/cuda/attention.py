"""Attention by our own kernels, on operands of any strides."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gradten._backend.common import HALF_FLOATS, ceil_div
from gradten._backend.cuda.device import Gpu, as_struct, strides_of
from gradten._backend.cuda.geometry import PACK_BYTES, WARP, Ints, Launch, Walk, broadcast_strides
from gradten._backend.cuda.pointwise import contiguous, number_converter
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, entry_point
from gradten._backend.fused import Attention
from gradten._backend.protocol import Array, Kernel

AttentionPass: TypeAlias = Literal["forward", "to_queries", "to_keys"]

FIRST_WITH_TENSOR_CORES = 80
"""The compute capability from which the instructions of tiles.cuh exist."""

_SHARED_BYTES = 47 << 10
"""The shared memory that every GPU gives a block, less room for the statistics."""
_MOST_FEATURES = 128
"""A thread holds the sums of two gradients, in as many registers as there are features."""
_MOST_POSITIONS = 2**30
_ROLES = 9  # The number of arrays in `Role` of attention.cuh.

# The arrays of each pass, after those that all take. S is the stored type and T the computed one.
_ARRAYS: dict[AttentionPass, str] = {
    "forward": "{S}* result, {T}* statistics",
    "to_queries": "{S}* of_query, {T}* drifts, const {S}* gradient, const {S}* result,"
    " const {T}* statistics",
    "to_keys": "{S}* of_key, {S}* of_value, const {S}* gradient, const {T}* statistics,"
    " const {T}* drifts",
}


class Tiling(NamedTuple):
    """Each of a block's `warps` owns 16 queries (or keys), and takes `run` keys at a time."""

    features: int
    warps: int
    run: int


def choose_tiling(features: int, dtype: str, which: AttentionPass) -> Tiling | None:
    """The largest tiles that fit in shared memory."""
    padded = ceil_div(features, 16) * 16
    rows = _SHARED_BYTES // (padded * ELEMENTS[dtype].itemsize + PACK_BYTES)
    owned = 1 if which == "forward" else 2
    for warps, run in [(4, 64), (4, 32), (4, 16), (2, 16), (1, 16)]:
        if owned * 16 * warps + 2 * run <= rows and padded <= _MOST_FEATURES:
            return Tiling(padded, warps, run)
    return None


@cache
def source(
    which: AttentionPass, dtype: str, mask: str, tiles: Tiling, tensor_cores: bool
) -> KernelSource:
    stored, compute = ctype(dtype), ctype(ELEMENTS[dtype].compute)
    arrays = _ARRAYS[which].format(S=stored, T=compute)
    parameters = [
        f"const {stored}* query, const {stored}* key, const {stored}* value",
        f"const {ctype(mask)}* mask, const IN_PLACE Walk<4, {_ROLES}> walk",
        f"i64 groups, i64 features, i64 value_features, bool causal, {compute} scale",
        arrays,
    ]
    cores = "TensorCores" if tensor_cores else "PlainCores"
    template = ", ".join(map(str, [cores, stored, compute, ctype(mask), *tiles]))
    body = [
        f"const Attention<{template}> call = {{",
        "    query, key, value, mask, walk, groups, features, value_features, causal, scale};",
        f"call.{which}({', '.join(array.split()[-1] for array in arrays.split(', '))});",
    ]
    headers = "softmax tiles attention"
    return entry_point(f"attention {which}", headers, parameters, body, WARP * tiles.warps)


def kernels_serve(sizes: Attention) -> bool:
    fits = (
        choose_tiling(max(sizes.features, sizes.value_features), sizes.dtype, "to_keys") is not None
    )
    return fits and max(sizes.queries, sizes.keys, sizes.batch * sizes.heads) < _MOST_POSITIONS


def empty_heads(device: Gpu, shape: Ints, dtype: str) -> Array:
    """A new `[batch, head, position, feature]` whose heads can be merged without a copy."""
    batch, heads, positions, features = shape
    return device.empty((batch, positions, heads, features), dtype).transpose(0, 2, 1, 3)


def _launcher(device: Gpu, sizes: Attention, which: AttentionPass) -> Callable[..., None]:
    """`launch(roles, *arrays)`, where `roles` are the first arrays of `Role` in attention.cuh."""
    dtype = sizes.dtype
    tiles = choose_tiling(max(sizes.features, sizes.value_features), dtype, which)
    assert tiles is not None
    modern = int(device.context.compute_capability) >= FIRST_WITH_TENSOR_CORES
    mask = "bool" if sizes.mask is None else sizes.mask.dtype
    code = source(which, dtype, mask, tiles, modern and dtype in HALF_FLOATS)
    batch, heads, positions, _ = sizes.key if which == "to_keys" else sizes.query
    blocks = batch * heads * ceil_div(positions, 16 * tiles.warps)
    run = device.bind(code, Launch(blocks, (WARP * tiles.warps, 1)))
    scale = number_converter(ELEMENTS[dtype].compute)(sizes.scale)
    numbers = sizes.groups, sizes.features, sizes.value_features, np.bool_(sizes.causal), scale

    def launch(roles: tuple[Array | None, ...], *arrays: Array) -> None:
        strides = tuple(
            (0,) * 4 if x is None else broadcast_strides(x.shape, strides_of(x), 4)
            for x in (*roles, *[None] * (_ROLES - len(roles)))
        )
        run((*roles[:4], as_struct(Walk(sizes.scores, strides)), *numbers, *arrays))

    return launch


def attention(device: Gpu, sizes: Attention) -> Kernel:
    forward = _launcher(device, sizes, "forward")

    def kernel(query: Array, key: Array, value: Array, mask: Array | None) -> Array:
        result = empty_heads(device, sizes.result, sizes.dtype)
        statistics = device.empty(sizes.statistics, ELEMENTS[sizes.dtype].compute)
        forward((query, key, value, mask, result), result, statistics)
        return result, statistics

    return kernel


def attention_backward(device: Gpu, sizes: Attention) -> Kernel:
    to_queries = _launcher(device, sizes, "to_queries")
    to_keys = _launcher(device, sizes, "to_keys")

    def kernel(gradient: Array, *saved: Array) -> Array:
        *operands, result, statistics = saved
        statistics = contiguous(device, statistics)
        of_query, of_key, of_value = gradients = tuple(
            empty_heads(device, shape, sizes.dtype)
            for shape in (sizes.query, sizes.key, sizes.value)
        )
        drifts = device.empty(sizes.query[:3], ELEMENTS[sizes.dtype].compute)
        roles = *operands, result, gradient, *gradients
        to_queries(roles, of_query, drifts, gradient, result, statistics)
        to_keys(roles, of_key, of_value, gradient, statistics, drifts)
        return gradients

    return kernel
