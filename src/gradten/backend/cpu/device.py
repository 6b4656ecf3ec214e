"""The CPU's `Backend`, which picks a kernel for each combination of types."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gradten.backend.common import ArrayBackend
from gradten.backend.cpu import (
    numpy_indexing,
    numpy_pointwise,
    numpy_reduce,
    numpy_softmax,
    sampling,
)
from gradten.backend.cpu.quiet import silence
from gradten.backend.protocol import Array, ArrayType, SparseBackend


class CpuBackend(ArrayBackend):
    """See `protocol.Backend`. Its arrays are NumPy's."""

    def __init__(self) -> None:
        super().__init__(np)

    @cached_property
    def sparse(self) -> SparseBackend:
        import scipy.sparse

        from gradten.backend.sparse import CooBackend

        return CooBackend(np, scipy.sparse)

    def from_host(self, array: Array) -> Array:
        return array

    def to_host(self, array: Array) -> Array:
        return array

    def astype(self, array: Array, dtype: str) -> Array:
        return silence().run(super().astype, array, dtype)

    def full(self, result: ArrayType, value: float) -> Array:
        return silence().run(super().full, result, value)

    uniform = staticmethod(sampling.uniform)
    normal = staticmethod(sampling.normal)
    integers = staticmethod(sampling.integers)
    pointwise = staticmethod(numpy_pointwise.pointwise)
    reduce = staticmethod(numpy_reduce.reduce)
    matmul = staticmethod(numpy_reduce.matmul)
    softmax = staticmethod(numpy_softmax.softmax)
    softmax_backward = staticmethod(numpy_softmax.softmax_backward)
    embedding = staticmethod(numpy_indexing.embedding)
    embedding_backward = staticmethod(numpy_indexing.embedding_backward)
    gather = staticmethod(numpy_indexing.gather)
    scatter_add = staticmethod(numpy_indexing.scatter_add)
