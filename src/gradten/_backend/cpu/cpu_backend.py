"""The CPU's `Backend`, which picks a kernel for each combination of types.

The choice depends on the types alone, so a call gives the same bits every time. The compiled
kernels' modules are imported on demand, to keep start-up short.
"""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, cached_property, lru_cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from gradten._backend import dlpack, likelihood
from gradten._backend.common import (
    COMPLEX,
    FLOATS,
    INEXACT,
    compute_dtype,
    numpy_dtype,
    require_addressable,
)
from gradten._backend.complex_numbers import ComplexBackend
from gradten._backend.cpu import (
    buffers,
    chunks,
    copying,
    numpy_indexing,
    numpy_matmul,
    numpy_pointwise,
    numpy_reduce,
    numpy_softmax,
    sampling,
    striding,
)
from gradten._backend.cpu.copying import copy_into, fill
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.fourier import FourierBackend
from gradten._backend.fused import FusedBackend
from gradten._backend.ordering import OrderingBackend
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel, Reduction
from gradten._backend.slicing import SlicingBackend
from gradten._backend.sparse import SparseBackend
from gradten._backend.updates import UpdatesBackend
from gradten._backend.windows import WindowsBackend
from gradten._formulas.formula import Formula
from gradten._formulas.index.masks import MASKED_FILL

if TYPE_CHECKING:
    from gradten._backend.linalg import LinalgBackend

COMPILE_FROM: float = 1 << 14
"""The number of elements from which kernels are compiled.

It is read when a kernel is requested. Tests set it to 0 or to `math.inf` to force either path.
"""


def is_large(shape: tuple[int, ...]) -> bool:
    return math.prod(shape) >= (COMPILE_FROM or 1)


def compiles_product(a: ArrayType, b: ArrayType, result: ArrayType) -> bool:
    """Whether a matrix product goes to our compiled kernels, rather than to BLAS."""
    shapes = a.shape, b.shape, result.shape
    if result.dtype not in FLOATS or 0 in a.shape + b.shape or not any(map(is_large, shapes)):
        return False
    return _has_fma()


@cache
def _has_fma() -> bool:
    """Our products are for x86 with FMA. Elsewhere BLAS may use better units, as on Apple's."""
    from gradten._backend.cpu import compiler

    return "+fma" in compiler.processor().features.split(",")


def _adds_integers(how: Reduction, x: ArrayType, result: ArrayType) -> bool:
    """Whether a sum is worth widening its integers to 64 bits, which the compiled kernel needs."""
    if (how, result.dtype) != ("sum", "int64") or x.dtype in INEXACT:
        return False
    # NumPy counts a whole mask quickly, and a long narrow operand would need too large a copy.
    is_count = x.dtype == "bool" and math.prod(result.shape) == 1
    return x.dtype in ("int32", "int64") or not (is_count or math.prod(x.shape) > 1 << 19)


def _fill_masked(general: Kernel, x: Array, mask: Array, value: Array, out: Array = None) -> Array:
    """`masked_fill`. In place, only the masked elements are written, with no conversion."""
    if out is not x:
        return general(x, mask, value, out=out)
    silence().run(np.copyto, out, value, "unsafe", mask)
    return out


@lru_cache(maxsize=1024)
def _allocator_like(shape: tuple[int, ...], strides: tuple[int, ...], dtype: str) -> Kernel:
    """What makes arrays with their dims in the order of `strides`, unless those are expanded."""
    kind = numpy_dtype(dtype)
    like = None if 0 in strides else strides
    return buffers.allocator(shape, kind, buffers.dense_strides(shape, kind.itemsize, like))


def _in_chunks(
    formula: Formula, operands: Sequence[ArrayType | None], compute: str, result: ArrayType
) -> Kernel:
    """`pointwise` by NumPy, on all threads."""
    count = len(operands)

    @lru_cache(maxsize=8)
    def part_kernel(shape: tuple[int, ...], *shapes: tuple[int, ...]) -> Kernel:
        types = [x and x._replace(shape=own) for x, own in zip(operands, shapes, strict=True)]
        return numpy_pointwise.pointwise(formula, types, compute, result._replace(shape=shape))

    def run_part(*parts: Array) -> None:
        part_kernel(parts[-1].shape, *map(np.shape, parts[:-1]))(*parts)

    def kernel(*values: Array, out: Array = None) -> Array:
        out, values = values[count] if len(values) > count else out, values[:count]
        # A division of integers may fail halfway, and must then have written nothing.
        if out is not None and compute in COMPLEX and out.flags.forc:
            return chunks.in_chunks(run_part, chunks.CHEAP, out, *values)
        full = (x.strides for x in values if np.shape(x) == result.shape and all(x.strides))
        fresh = _allocator_like(result.shape, next(full, (0,)), result.dtype)()
        chunks.in_chunks(run_part, chunks.CHEAP, fresh, *values)
        return fresh if out is None else copy_into(out, fresh)

    return kernel


class CpuBackend(Backend):
    """See `protocol.Backend`. Its arrays are NumPy's."""

    xp = np

    @cached_property
    def sparse(self) -> SparseBackend:
        import scipy.sparse

        return SparseBackend(np, scipy.sparse)

    @cached_property
    def slicing(self) -> SlicingBackend:
        from gradten._backend.cpu.slicing import CpuSlicing

        return CpuSlicing(self, nullcontext())

    @cached_property
    def ordering(self) -> OrderingBackend:
        from gradten._backend.cpu.ordering import CpuOrdering

        return CpuOrdering(self)

    @cached_property
    def complex(self) -> ComplexBackend:
        from gradten._backend.cpu.complex_numbers import CpuComplex

        return CpuComplex(self, quiet, lambda x: buffers.empty(x.shape, numpy_dtype(x.dtype)))

    @cached_property
    def fourier(self) -> FourierBackend:
        from gradten._backend.cpu.fourier import CpuFourier

        return CpuFourier(self, quiet)

    @cached_property
    def linalg(self) -> LinalgBackend:
        from gradten._backend.cpu.linalg import CpuLinalg

        return CpuLinalg(self)

    @cached_property
    def windows(self) -> WindowsBackend:
        from gradten._backend.cpu.windows import CpuWindows

        return CpuWindows(self)

    @cached_property
    def updates(self) -> UpdatesBackend:
        from gradten._backend.cpu.updates import CpuUpdates

        return CpuUpdates(is_large)

    @cached_property
    def fused(self) -> FusedBackend:
        from gradten._backend.cpu.fused import CpuFused

        return CpuFused(self)

    def from_host(self, array: Array) -> Array:
        return array

    def to_host(self, array: Array) -> Array:
        return array

    def from_dlpack(self, source: Any) -> Array:
        return dlpack.view_of(source)

    def to_dlpack(
        self, array: Array, stream: int | None, max_version: tuple[int, int] | None
    ) -> object:
        return dlpack.export(array, max_version)

    def write(self, target: Array, source: Array) -> None:
        # NumPy's own check for overlap misses only vectors whose strides differ.
        is_small = source.size < copying.COMPILE_FROM and source.dtype is target.dtype
        if is_small and (target.ndim != 1 or source.strides == target.strides):
            target[...] = source
            return
        copy_into(target, source.copy() if self.overlaps(target, source) else source)

    def writable(self, view: Array) -> Array:
        if not view.flags.writeable:
            view.flags.writeable = True
        return view

    def astype(self, array: Array, dtype: str) -> Array:
        if array.size >= copying.COMPILE_FROM:
            return copy_into(_allocator_like(array.shape, array.strides, dtype)(), array)
        # NumPy would put an expanded dim innermost, and a later reshape would have to copy.
        order = "C" if 0 in array.strides else "K"
        return silence().run(array.astype, numpy_dtype(dtype), order)

    def full(self, result: ArrayType, value: builtins.complex) -> Array:
        dtype = numpy_dtype(result.dtype)
        require_addressable(result.shape, dtype.itemsize)
        if math.prod(result.shape) < copying.COMPILE_FROM:
            return silence().run(np.full, result.shape, value, dtype)
        return fill(buffers.lasting(result.shape, dtype), value)

    def converter(self, x: ArrayType, dtype: str) -> Kernel:
        if math.prod(x.shape) >= copying.COMPILE_FROM:
            return super().converter(x, dtype)
        # The orders are those of `astype`.
        if dtype == x.dtype:
            return lambda array: array.copy("C" if 0 in array.strides else "K")
        target = numpy_dtype(dtype)
        return lambda array: silence().run(array.astype, target, "C" if 0 in array.strides else "K")

    def filler(self, result: ArrayType) -> Kernel:
        shape, dtype = result.shape, numpy_dtype(result.dtype)
        if not math.prod(shape):
            return super().filler(result)
        if math.prod(shape) >= copying.COMPILE_FROM:
            return copying.filler(shape, dtype, partial(buffers.lasting, shape, dtype))

        def kernel(value: builtins.complex) -> Array:
            if type(value) is int and not value:
                return np.zeros(shape, dtype)
            array = np.empty(shape, dtype)
            silence().run(array.fill, value)
            return array

        return kernel

    def permuter(self, axes: tuple[int, ...]) -> Kernel:
        is_reversal = axes == tuple(range(len(axes)))[::-1]
        return attrgetter("T") if is_reversal else super().permuter(axes)

    def broadcast(self, array: Array, shape: tuple[int, ...]) -> Array:
        return striding.broadcast(array, shape)

    def broadcaster(self, x: ArrayType, shape: tuple[int, ...]) -> Kernel:
        return striding.broadcaster(x.shape, numpy_dtype(x.dtype), shape)

    def reshape(self, array: Array, shape: tuple[int, ...]) -> Array:
        if array.size < copying.COMPILE_FROM or array.flags.c_contiguous:
            return array.reshape(shape)
        try:
            return array.reshape(shape, copy=False)
        except ValueError:
            return copy_into(buffers.empty(array.shape, array.dtype), array).reshape(shape)

    def reshaper(self, shape: tuple[int, ...]) -> Kernel:
        if math.prod(shape) < copying.COMPILE_FROM:
            return lambda array: array.reshape(shape)
        general = self.reshape
        return lambda x: x.reshape(shape) if x.flags.c_contiguous else general(x, shape)

    normal = staticmethod(sampling.normal)

    def uniform(self, result: ArrayType, rng: np.random.Generator) -> Array:
        return sampling.uniform(result, rng, is_large(result.shape))

    def integers(self, result: ArrayType, rng: np.random.Generator, low: int, high: int) -> Array:
        return sampling.integers(result, rng, low, high, is_large(result.shape))

    def pointwise(
        self,
        formula: Formula,
        operands: Sequence[ArrayType | None],
        compute: str,
        result: ArrayType,
    ) -> Kernel:
        require_addressable(result.shape, 8)
        dtypes = {compute, result.dtype, *[x.dtype for x in operands if x]}
        if is_large(result.shape) and not dtypes & COMPLEX:
            from gradten._backend.cpu import numba_pointwise

            wide = compute_dtype(compute)
            if numba_pointwise.supports(formula, wide):
                kernel = numba_pointwise.pointwise(formula, operands, wide, result)
                return partial(_fill_masked, kernel) if formula is MASKED_FILL else kernel
        if chunks.is_shared(math.prod(result.shape), chunks.CHEAP):
            return _in_chunks(formula, operands, compute, result)
        return numpy_pointwise.pointwise(formula, operands, compute, result)

    def special(
        self, name: str, operands: Sequence[ArrayType | None], result: ArrayType, order: int = 0
    ) -> Kernel:
        from gradten._backend.cpu import special

        return special.plan_special(name, operands, result, order, is_large(result.shape))

    def fuses(self, formula: Formula, result: ArrayType) -> bool:
        if not is_large(result.shape):
            return True
        from gradten._backend.cpu import numba_pointwise

        return numba_pointwise.supports(formula)

    def reduce(
        self, how: Reduction, x: ArrayType, axes: tuple[int, ...], result: ArrayType
    ) -> Kernel:
        suits = (x.dtype in FLOATS and result.dtype in FLOATS) or _adds_integers(how, x, result)
        if is_large(x.shape) and axes and suits:
            from gradten._backend.cpu import numba_reduce

            return numba_reduce.reduce(how, x, axes, result)
        return numpy_reduce.reduce(how, x, axes, result)

    def matmul(self, a: ArrayType, b: ArrayType, result: ArrayType) -> Kernel:
        if compiles_product(a, b, result):
            from gradten._backend.cpu import numba_matmul

            return numba_matmul.matmul(a, b, result)
        return numpy_matmul.matmul(a, b, result)

    def softmax(self, x: ArrayType, axis: int, log: bool) -> Kernel:
        if is_large(x.shape):
            from gradten._backend.cpu import numba_softmax

            return numba_softmax.softmax(x, axis, log)
        return numpy_softmax.softmax(x, axis, log)

    def softmax_backward(self, y: ArrayType, axis: int, log: bool) -> Kernel:
        if is_large(y.shape):
            from gradten._backend.cpu import numba_softmax

            return numba_softmax.softmax_backward(y, axis, log)
        return numpy_softmax.softmax_backward(y, axis, log)

    def embedding(self, weight: ArrayType, indices: ArrayType) -> Kernel:
        if is_large((*indices.shape, weight.shape[1])):
            from gradten._backend.cpu import numba_indexing

            return numba_indexing.embedding(weight, indices)
        return numpy_indexing.embedding(weight, indices)

    def embedding_backward(
        self, weight: ArrayType, indices: ArrayType, padding_idx: int | None, scale_by_freq: bool
    ) -> Kernel:
        if (
            is_large((*indices.shape, weight.shape[1]))
            and weight.shape[0]
            and weight.dtype in FLOATS
        ):
            from gradten._backend.cpu import numba_indexing

            return numba_indexing.embedding_backward(weight, indices, padding_idx, scale_by_freq)
        return numpy_indexing.embedding_backward(weight, indices, padding_idx, scale_by_freq)

    def gather(
        self, x: ArrayType, index: ArrayType, axis: int, operation: str = "gather"
    ) -> Kernel:
        if is_large(index.shape) and x.shape[axis] and numpy_dtype(x.dtype).itemsize in (4, 8):
            from gradten._backend.cpu import numba_along

            return numba_along.gather(x, index, axis)
        return numpy_indexing.gather(x, index, axis)

    def scatter_add(self, result: ArrayType, index: ArrayType, axis: int) -> Kernel:
        add = self.slicing.scatter(result, index, axis, "sum")
        assert add is not None
        zeros = self.broadcast(self.full(result._replace(shape=()), 0), result.shape)
        return partial(add, zeros)

    def negative_log_likelihood(
        self, x: ArrayType, axis: int, ignore_index: int, mean: bool, operation: str
    ) -> Kernel:
        general = likelihood.compose(self, x, axis, ignore_index, mean, operation)
        return numpy_indexing.few_labels(general, x, axis, ignore_index, mean)
