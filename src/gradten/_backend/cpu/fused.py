"""`FusedBackend` on the CPU, which picks between NumPy and the compiled kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce

from gradten._backend.common import HALF_FLOATS
from gradten._backend.cpu import (
    distances,
    numba_blending,
    numba_channel_norms,
    numba_ctc,
    numba_distances,
    numba_fused,
    numba_grids,
    numba_indexing,
    numba_matmul,
    numba_recurrent,
    numpy_blending,
    numpy_channel_norms,
    numpy_ctc,
    numpy_fused,
    numpy_grids,
    sampling,
    spread,
)
from gradten._backend.cpu.cpu_backend import CpuBackend, compiles_product, is_large
from gradten._backend.cpu.numpy_matmul import may_be_shared
from gradten._backend.cpu.quiet import quiet
from gradten._backend.fused import (
    Attention,
    Blending,
    FusedBackend,
    GroupNormalization,
    Normalization,
    Recurrence,
    Resampling,
    Spread,
)
from gradten._backend.protocol import Array, ArrayType, Kernel


def _reads_many(sizes: Resampling) -> bool:
    return is_large((*sizes.result, sizes.taps**sizes.rank)) or is_large(sizes.x.shape)


class CpuFused(FusedBackend):
    def __init__(self, backend: CpuBackend) -> None:
        self._backend = backend

    def linear(self, x: ArrayType, weight: ArrayType, result: ArrayType) -> Kernel | None:
        transposed = ArrayType(weight.shape[::-1], weight.dtype)
        if not compiles_product(x, transposed, result):
            return None
        return numba_matmul.linear(x, transposed, result)

    def normalize(self, sizes: Normalization) -> Kernel:
        # However small a norm is, its dozen calls of NumPy take as long as many elements.
        if not is_large((4, *sizes.x.shape)):
            return numpy_fused.normalize(sizes)
        return numba_fused.normalize(sizes)

    def normalize_backward(self, sizes: Normalization, affine: bool) -> Kernel:
        if not is_large((4, *sizes.x.shape)):
            return numpy_fused.normalize_backward(sizes, affine)
        return numba_fused.normalize_backward(sizes, affine)

    def normalize_channels(self, x: ArrayType) -> Kernel | None:
        # With rows of one element, a pointwise kernel along the channels is faster.
        long_rows = is_large(x.shape) and x.shape[-1] > 1
        return numba_fused.normalize_channels(x) if long_rows else None

    def normalize_groups(self, sizes: GroupNormalization) -> Kernel | None:
        if not is_large(sizes.x.shape):
            is_shared = may_be_shared(sizes.all_groups, math.prod(sizes.rows) // sizes.all_groups)
            return None if is_shared else numpy_channel_norms.normalize(sizes)
        if sizes.rows[2] < numba_channel_norms.SHORTEST_ROW:
            return None
        return numba_channel_norms.normalize(sizes)

    def normalize_groups_backward(self, sizes: GroupNormalization) -> Kernel:
        module = numba_channel_norms if is_large(sizes.x.shape) else numpy_channel_norms
        kernel: Kernel = module.normalize_backward(sizes)
        return kernel

    def blend(self, steps: Sequence[Blending]) -> Kernel | None:
        if not any(is_large(step.x.shape) or is_large(step.result) for step in steps):
            return numpy_blending.blend(steps)
        kernels = [kernel for step in steps if (kernel := numba_blending.blend(step))]
        if len(kernels) < len(steps):
            return None
        return partial(reduce, lambda x, kernel: kernel(x), kernels)

    def add_borders(
        self, x: ArrayType, sides: tuple[tuple[int, int], ...], mode: str
    ) -> Kernel | None:
        return numba_blending.add_borders(x, sides, mode) if is_large(x.shape) else None

    def spread(self, sizes: Spread) -> Kernel:
        return (spread.numba_spread if is_large(sizes.x.shape) else spread.numpy_spread)(sizes)

    def distances(self) -> Kernel:
        def kernel(a: Array, b: Array) -> Array:
            large = is_large((max(a.size * b.shape[-2], b.size * a.shape[-2]) // 16,))
            return (numba_distances.forward if large else distances.distances)(a, b)

        return quiet(kernel)

    def distances_backward(self) -> Kernel:
        def kernel(gradient: Array, a: Array, b: Array, result: Array) -> Array:
            large = is_large((result.size * a.shape[-1] // 16,))
            backward = numba_distances.backward if large else distances.distances_backward
            return backward(gradient, a, b, result)

        return quiet(kernel)

    def sum_lookups(self, table: ArrayType, lookups: int, bags: int) -> Kernel | None:
        if not is_large((lookups, table.shape[1])):
            return None
        return numba_indexing.sum_lookups(table, lookups, bags)

    def resample(self, sizes: Resampling) -> Kernel:
        return (numba_grids.resample if _reads_many(sizes) else numpy_grids.resample)(sizes)

    def resample_to_input(self, sizes: Resampling) -> Kernel:
        if _reads_many(sizes):
            return numba_grids.resample_to_input(sizes)
        return numpy_grids.resample_to_input(sizes)

    def resample_to_places(self, sizes: Resampling) -> Kernel:
        if _reads_many(sizes):
            return numba_grids.resample_to_places(sizes)
        return numpy_grids.resample_to_places(sizes)

    def cross_entropy(self, x: ArrayType, ignore_index: int, mean: bool) -> Kernel | None:
        if is_large(x.shape):
            return numba_fused.cross_entropy(x, ignore_index, mean)
        if x.dtype in HALF_FLOATS:
            return None
        axis = len(x.shape) - 1
        scores = self._backend.softmax(x, axis, True)
        likelihood = self._backend.negative_log_likelihood(
            x, axis, ignore_index, mean, "cross_entropy"
        )
        return lambda x, labels: likelihood(scores(x), labels)

    def cross_entropy_backward(self, x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
        if not is_large(x.shape):
            return numpy_fused.cross_entropy_backward(x, ignore_index, mean)
        return numba_fused.cross_entropy_backward(x, ignore_index, mean)

    def survivors(self, shape: tuple[int, ...]) -> Kernel:
        return partial(sampling.survivors, shape, is_large(shape))

    def permutation(self, n: int) -> Kernel:
        return partial(sampling.permutation, n, is_large((n,)))

    def sum_paths(self, emitted: ArrayType) -> Kernel | None:
        times, batch, states = emitted.shape
        # However small a step is, its dozen calls of NumPy take as long as many elements.
        is_worthwhile = batch and is_large((times, max(batch * states, 1024)))
        return numba_ctc.sum_paths(emitted) if is_worthwhile else quiet(numpy_ctc.sum_paths)

    def recurrence(self, sizes: Recurrence, saving: bool) -> Kernel | None:
        steps, batch, width = sizes.gates
        # However small a step is, its dozen calls of NumPy take as long as many elements.
        is_long = is_large((steps, max(batch * width, 2048)))
        # A large weight goes to compiled kernels anyway, and a few steps make up for packing it.
        if not (is_long or (steps > 3 and is_large((width, sizes.size)))):
            return None
        return numba_recurrent.recurrence(self._backend, sizes, saving)

    def recurrence_backward(self, sizes: Recurrence) -> Kernel:
        return numba_recurrent.recurrence_backward(sizes)

    def attention(self, sizes: Attention) -> Kernel | None:
        # The composed form is a dozen calls of NumPy, which take as long as many elements.
        key = (8 if sizes.queries <= numba_fused.FEW_QUERIES else 4, *sizes.key)
        if not any(map(is_large, (sizes.query, key, sizes.scores))):
            return None
        if max(sizes.features, sizes.value_features) > numba_fused.MOST_FEATURES:
            return None
        return numba_fused.attention(sizes)

    def attention_backward(self, sizes: Attention) -> Kernel:
        return numba_fused.attention_backward(sizes)
