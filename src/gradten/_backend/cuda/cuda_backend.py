"""`protocol.Backend` for one GPU. Every call runs on that GPU, whichever one is current."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gradten._backend import likelihood
from gradten._backend.common import ArrayBackend
from gradten._backend.cuda import graphs, indexing, sampling
from gradten._backend.cuda import pointwise as pointwise_kernels
from gradten._backend.cuda import reduce as reduce_kernels
from gradten._backend.cuda import softmax as softmax_kernels
from gradten._backend.cuda.device import Device
from gradten._backend.cuda.fused import CudaFused
from gradten._backend.cuda.matmul import Products
from gradten._backend.cuda.ordering import CudaOrdering
from gradten._backend.cuda.slicing import CudaSlicing
from gradten._backend.cuda.transfer import upload
from gradten._backend.cuda.updates import CudaUpdates
from gradten._backend.cuda.windows import CudaWindows
from gradten._backend.fused import FusedBackend
from gradten._backend.ordering import OrderingBackend
from gradten._backend.protocol import (
    Array,
    ArrayType,
    Capturable,
    CapturedGraph,
    Kernel,
    Reduction,
    SparseBackend,
)
from gradten._backend.slicing import SlicingBackend
from gradten._backend.sparse import CooBackend
from gradten._backend.updates import UpdatesBackend
from gradten._backend.windows import WindowsBackend
from gradten._formulas.formula import Formula


class CudaBackend(ArrayBackend):
    """The methods are documented in the protocol. Views need no device, so they are inherited."""

    captures = True

    def __init__(self, index: int) -> None:
        self._device = Device(index)
        self.products = Products(self._device)
        super().__init__(self._device.cupy)

    @cached_property
    def sparse(self) -> SparseBackend:
        kernels = CooBackend(self.xp, import_module("cupyx.scipy.sparse"))
        return cast(SparseBackend, _Pinned(kernels, self._device))

    @cached_property
    def slicing(self) -> SlicingBackend:
        return CudaSlicing(self, self._device)

    @cached_property
    def ordering(self) -> OrderingBackend:
        return CudaOrdering(self, self._device)

    @cached_property
    def windows(self) -> WindowsBackend:
        return CudaWindows(self, self._device)

    @cached_property
    def updates(self) -> UpdatesBackend:
        return CudaUpdates(self._device)

    @cached_property
    def fused(self) -> FusedBackend:
        return CudaFused(self._device, self.products)

    def from_host(self, array: NDArray[Any]) -> Array:
        with self._device.entered:
            return upload(self._device, array)

    def to_host(self, array: Array) -> NDArray[Any]:
        with self._device.entered:
            self._device.raise_deferred()
            host: NDArray[Any] = pointwise_kernels.contiguous(self._device, array).get()
        return host

    def from_dlpack(self, source: Any) -> Array:
        with self._device.entered:
            return self._device.cupy.from_dlpack(source)

    def to_dlpack(
        self, array: Array, stream: int | None, max_version: tuple[int, int] | None
    ) -> object:
        # CuPy makes the consumer's stream wait for the current one, of the current device.
        with self._device.entered:
            self._device.raise_deferred()
            return array.__dlpack__(stream=stream, max_version=max_version)

    def write(self, target: Array, source: Array) -> None:
        with self._device.entered:
            # Threads run in no order, so one could overwrite what another has yet to read.
            if self._device.cupy.may_share_memory(target, source):
                source = pointwise_kernels.copy(self._device, source)
            pointwise_kernels.copy(self._device, source, out=target)

    def astype(self, array: Array, dtype: str) -> Array:
        with self._device.entered:
            return pointwise_kernels.copy(self._device, array, dtype)

    def full(self, result: ArrayType, value: float) -> Array:
        with self._device.entered:
            return pointwise_kernels.filler(self._device, result)(value)

    def uniform(self, result: ArrayType, rng: np.random.Generator) -> Array:
        with self._device.entered:
            return sampling.sample(self._device, "uniform", result, rng)

    def normal(self, result: ArrayType, rng: np.random.Generator) -> Array:
        with self._device.entered:
            return sampling.sample(self._device, "normal", result, rng)

    def integers(self, result: ArrayType, rng: np.random.Generator, low: int, high: int) -> Array:
        span = np.uint64((high - low) % 2**64)
        with self._device.entered:
            return sampling.sample(self._device, "integers", result, rng, np.int64(low), span)

    def reshape(self, array: Array, shape: tuple[int, ...]) -> Array:
        with self._device.entered:
            return pointwise_kernels.reshaped(self._device, array, shape)

    def pointwise(
        self,
        formula: Formula,
        operands: Sequence[ArrayType | None],
        compute: str,
        result: ArrayType,
    ) -> Kernel:
        kernel = pointwise_kernels.pointwise(self._device, formula, operands, compute, result)
        return self._device.pinned(kernel)

    def capture(self, function: Capturable) -> CapturedGraph | None:
        return graphs.capture(self._device, self.updates, function)

    def fuses(self, formula: Formula, result: ArrayType) -> bool:
        return True

    def reduce(
        self, how: Reduction, x: ArrayType, axes: tuple[int, ...], result: ArrayType
    ) -> Kernel:
        return self._device.pinned(reduce_kernels.reduce(self._device, how, x, axes, result))

    def matmul(self, a: ArrayType, b: ArrayType, result: ArrayType) -> Kernel:
        return self._device.pinned(self.products.matmul(a, b, result))

    def softmax(self, x: ArrayType, axis: int, log: bool) -> Kernel:
        return self._device.pinned(
            softmax_kernels.softmax(self._device, x, axis, log, backward=False)
        )

    def softmax_backward(self, y: ArrayType, axis: int, log: bool) -> Kernel:
        return self._device.pinned(
            softmax_kernels.softmax(self._device, y, axis, log, backward=True)
        )

    def embedding(self, weight: ArrayType, indices: ArrayType) -> Kernel:
        return self._device.pinned(indexing.embedding(self._device, weight, indices))

    def embedding_backward(
        self, weight: ArrayType, indices: ArrayType, padding_idx: int | None, scale_by_freq: bool
    ) -> Kernel:
        return self._device.pinned(
            indexing.embedding_backward(self._device, weight, indices, padding_idx, scale_by_freq)
        )

    def gather(
        self, x: ArrayType, index: ArrayType, axis: int, operation: str = "gather"
    ) -> Kernel:
        return self._device.pinned(indexing.gather(self._device, x, index, axis, operation))

    def scatter_add(self, result: ArrayType, index: ArrayType, axis: int) -> Kernel:
        return self._device.pinned(indexing.scatter_add(self._device, result, index, axis))

    def negative_log_likelihood(
        self, x: ArrayType, axis: int, ignore_index: int, mean: bool
    ) -> Kernel:
        return likelihood.composed(self, x, axis, ignore_index, mean)


class _Pinned:
    """The methods of `kernels`, each run on `device`."""

    def __init__(self, kernels: SparseBackend, device: Device) -> None:
        self._kernels = kernels
        self._device = device

    def __getattr__(self, name: str) -> Kernel:
        return self._device.pinned(getattr(self._kernels, name))
