"""`protocol.Backend` for one GPU. Every call runs on that GPU, whichever one is current."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from gradten._backend import likelihood
from gradten._backend.common import COMPLEX
from gradten._backend.complex_numbers import ComplexBackend
from gradten._backend.cuda import complex_numbers, graphs, indexing, sampling
from gradten._backend.cuda.complex_numbers import by_parts
from gradten._backend.cuda.device import Gpu, as_method
from gradten._backend.cuda.fourier import CudaFourier
from gradten._backend.cuda.fused import CudaFused
from gradten._backend.cuda.matmul import CudaMatmul
from gradten._backend.cuda.ordering import CudaOrdering
from gradten._backend.cuda.pointwise import contiguous, copy, filler, pointwise, reshape
from gradten._backend.cuda.reduce import reduce
from gradten._backend.cuda.slicing import CudaSlicing
from gradten._backend.cuda.softmax import softmax, softmax_backward
from gradten._backend.cuda.transfer import upload
from gradten._backend.cuda.updates import CudaUpdates
from gradten._backend.cuda.windows import CudaWindows
from gradten._backend.fourier import FourierBackend
from gradten._backend.fused import FusedBackend
from gradten._backend.ordering import OrderingBackend
from gradten._backend.protocol import Array, ArrayType, Backend, Capturable, CapturedGraph, Kernel
from gradten._backend.slicing import SlicingBackend
from gradten._backend.sparse import SparseBackend
from gradten._backend.special import find_special
from gradten._backend.updates import UpdatesBackend
from gradten._backend.windows import WindowsBackend
from gradten._formulas.formula import Formula

if TYPE_CHECKING:
    from gradten._backend.linalg import LinalgBackend


class CudaBackend(Backend):
    """The methods are documented in the protocol. Views need no device, so they are inherited."""

    captures = True

    def __init__(self, index: int) -> None:
        self._device = Gpu(index)
        self.xp, self.products = self._device.cupy, CudaMatmul(self._device)

    @cached_property
    def sparse(self) -> SparseBackend:
        kernels = SparseBackend(self.xp, import_module("cupyx.scipy.sparse"))
        return cast(SparseBackend, _PinnedSparse(kernels, self._device))

    @cached_property
    def slicing(self) -> SlicingBackend:
        return CudaSlicing(self, self._device)

    @cached_property
    def ordering(self) -> OrderingBackend:
        return CudaOrdering(self, self._device)

    @cached_property
    def complex(self) -> ComplexBackend:
        device = self._device
        return ComplexBackend(self, device.pin, lambda x: device.empty(*x), lambda x: x.data.ptr)

    @cached_property
    def fourier(self) -> FourierBackend:
        return CudaFourier(self, self._device)

    @cached_property
    def linalg(self) -> LinalgBackend:
        from gradten._backend.cuda.linalg import CudaLinalg

        return CudaLinalg(self, self._device)

    @cached_property
    def windows(self) -> WindowsBackend:
        return CudaWindows(self, self._device)

    @cached_property
    def updates(self) -> UpdatesBackend:
        return CudaUpdates(self._device)

    @cached_property
    def fused(self) -> FusedBackend:
        return CudaFused(self._device, self.products)

    def special(
        self, name: str, operands: Sequence[ArrayType | None], result: ArrayType, order: int = 0
    ) -> Kernel:
        function = find_special(import_module("cupyx.scipy.special"), name, order)
        number = ArrayType((), "float64")

        def kernel(*values: Array) -> Array:
            pairs = zip(values, operands, strict=True)
            wide = [self.astype(x, "float64") if t else self.full(number, x) for x, t in pairs]
            return self.astype(function(*wide), result.dtype)

        return self._device.pin(kernel)

    def from_host(self, array: NDArray[Any]) -> Array:
        with self._device.context:
            return upload(self._device, array)

    def to_host(self, array: Array) -> NDArray[Any]:
        with self._device.context:
            self._device.raise_deferred()
            host: NDArray[Any] = contiguous(self._device, array).get()
        return host

    def from_dlpack(self, source: Any) -> Array:
        with self._device.context:
            return self._device.cupy.from_dlpack(source)

    def to_dlpack(
        self, array: Array, stream: int | None, max_version: tuple[int, int] | None
    ) -> object:
        # CuPy makes the consumer's stream wait for the current one, of the current device.
        with self._device.context:
            self._device.raise_deferred()
            return array.__dlpack__(stream=stream, max_version=max_version)

    def write(self, target: Array, source: Array) -> None:
        with self._device.context:
            # Threads run in no order, so one could overwrite what another has yet to read.
            if self.overlaps(target, source):
                source = copy(self._device, source)
            copy(self._device, source, out=target)

    def astype(self, array: Array, dtype: str) -> Array:
        with self._device.context:
            return copy(self._device, array, dtype)

    def full(self, result: ArrayType, value: builtins.complex) -> Array:
        with self._device.context:
            return filler(self._device, result)(value)

    def uniform(self, result: ArrayType, rng: np.random.Generator) -> Array:
        with self._device.context:
            return sampling.sample(self._device, "uniform", result, rng)

    def normal(self, result: ArrayType, rng: np.random.Generator) -> Array:
        with self._device.context:
            return sampling.sample(self._device, "normal", result, rng)

    def integers(self, result: ArrayType, rng: np.random.Generator, low: int, high: int) -> Array:
        span = np.uint64((high - low) % 2**64)
        with self._device.context:
            return sampling.sample(self._device, "integers", result, rng, np.int64(low), span)

    def reshape(self, array: Array, shape: tuple[int, ...]) -> Array:
        with self._device.context:
            return reshape(self._device, array, shape)

    def capture(self, function: Capturable) -> CapturedGraph | None:
        return graphs.capture(self._device, self.updates, function)

    def fuses(self, formula: Formula, result: ArrayType) -> bool:
        return True

    def matmul(self, a: ArrayType, b: ArrayType, result: ArrayType) -> Kernel:
        if result.dtype in COMPLEX:
            return self._device.pin(complex_numbers.matmul(self._device))
        return self._device.pin(self.products.matmul(a, b, result))

    def pointwise(
        self,
        formula: Formula,
        operands: Sequence[ArrayType | None],
        compute: str,
        result: ArrayType,
    ) -> Kernel:
        make = complex_numbers.pointwise if compute in COMPLEX else pointwise
        return self._device.pin(make(self._device, formula, operands, compute, result))

    reduce = as_method(by_parts(reduce))
    softmax = as_method(softmax)
    softmax_backward = as_method(softmax_backward)
    embedding = as_method(by_parts(indexing.embedding))
    embedding_backward = as_method(by_parts(indexing.embedding_backward))
    gather = as_method(by_parts(indexing.gather))
    scatter_add = as_method(by_parts(indexing.scatter_add))

    def negative_log_likelihood(
        self, x: ArrayType, axis: int, ignore_index: int, mean: bool, operation: str
    ) -> Kernel:
        return likelihood.compose(self, x, axis, ignore_index, mean, operation)


class _PinnedSparse:
    """A `SparseBackend` whose methods all run on `device`."""

    def __init__(self, kernels: SparseBackend, device: Gpu) -> None:
        self._kernels = kernels
        self._device = device

    def __getattr__(self, name: str) -> Kernel:
        return self._device.pin(getattr(self._kernels, name))
