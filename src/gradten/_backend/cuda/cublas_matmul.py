"""Matrix products by cuBLASLt.

CuPy's wrappers copy batches, and refuse to run while a CUDA graph is captured. cuBLASLt takes the
stream and the workspace in each call, so its handle has no state, and a capture needs no care.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import NamedTuple, TypeAlias

from gradten._backend.cuda.device import Gpu
from gradten._backend.cuda.geometry import PACK_BYTES
from gradten._backend.cuda.nvidia import (
    INT_LIMIT,
    Declined,
    Descriptor,
    NvidiaLibrary,
    require_wanted,
    scalars,
)

# The names and numbers are those of cublasLt.h, cublas_api.h and library_types.h.
_ATTRIBUTE = (c_void_p, c_int, c_void_p, c_size_t)
PROTOTYPES = {
    "cublasLtCreate": (c_void_p,),
    "cublasLtMatmulDescCreate": (c_void_p, c_int, c_int),
    "cublasLtMatmulDescSetAttribute": _ATTRIBUTE,
    "cublasLtMatmulDescDestroy": (c_void_p,),
    "cublasLtMatrixLayoutCreate": (c_void_p, c_int, c_uint64, c_uint64, c_int64),
    "cublasLtMatrixLayoutSetAttribute": _ATTRIBUTE,
    "cublasLtMatrixLayoutDestroy": (c_void_p,),
    "cublasLtMatmulPreferenceCreate": (c_void_p,),
    "cublasLtMatmulPreferenceSetAttribute": _ATTRIBUTE,
    "cublasLtMatmulPreferenceDestroy": (c_void_p,),
    "cublasLtMatmulAlgoGetHeuristic": (*[c_void_p] * 7, c_int, c_void_p, c_void_p),
    "cublasLtMatmul": (*[c_void_p] * 14, c_size_t, c_void_p),
}
DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_COMPUTE_32F, _COMPUTE_64F = 68, 70  # Neither allows TF32.
_DESC_TRANSA, _DESC_TRANSB, _DESC_EPILOGUE, _DESC_BIAS_POINTER = 3, 4, 7, 8
_EPILOGUE_BIAS = 4
_LAYOUT_BATCH_COUNT, _LAYOUT_STRIDED_BATCH_OFFSET = 5, 6
_PREF_MAX_WORKSPACE_BYTES, _PREF_REDUCTION_SCHEME_MASK = 1, 3
_PREF_MIN_ALIGNMENT_BYTES = 5, 6, 7, 8  # Of A, B, C and D.
_REDUCTION_SCHEME_COMPUTE_TYPE = 2
_INVALID_VALUE, _ARCH_MISMATCH, _NOT_SUPPORTED = 7, 8, 15

_WORKSPACE_LIMIT = 32 << 20
"""What NVIDIA recommends for Hopper. A product takes only what its algorithm asks for."""


class _HeuristicResult(ctypes.Structure):
    _fields_ = (
        ("algo", c_uint64 * 8),
        ("workspaceSize", c_size_t),
        ("state", c_int),
        ("wavesCount", c_float),
        ("reserved", c_int * 4),
    )


class StridedMatrices(NamedTuple):
    """How a batch of matrices lies in memory, counted in elements."""

    by_columns: bool
    leading: int
    """The stride from one row to the next, or from one column to the next."""
    step: int
    """The stride from one matrix to the next."""
    alignment: int
    """A power of two that divides the address, in bytes."""


class Gemm(NamedTuple):
    """`out = left @ right + bias`, for each of a batch. `out` lies by rows."""

    dtype: str
    batch: int
    rows: int
    columns: int
    inner: int
    left: StridedMatrices
    right: StridedMatrices
    out: StridedMatrices
    biased: bool


Multiply: TypeAlias = Callable[[int, int, int, int], None]
"""A function of the addresses of the result, the operands and the bias (aligned to a pack)."""


class Cublas:
    """Use this only while its device is current. Each method may raise `Declined`."""

    def __init__(self, device: Gpu) -> None:
        require_wanted("cublas")
        refusals = {_INVALID_VALUE, _ARCH_MISMATCH, _NOT_SUPPORTED}
        self._device = device
        self._library = NvidiaLibrary("cublasLt", PROTOTYPES, refusals.__contains__)
        self._handle = self._library.create("cublasLtCreate")

    def prepare(self, gemm: Gemm) -> Multiply:
        sizes = gemm.batch, gemm.rows, gemm.columns, gemm.inner
        if max(*sizes, gemm.left.leading, gemm.right.leading) >= INT_LIMIT:
            raise Declined("a size needs more than 32 bits")
        library, handle, device = self._library, self._handle, self._device
        double = gemm.dtype == "float64"

        # cuBLAS reads by columns, so it is asked for the transpose: out.T = right.T @ left.T.
        operation = Descriptor(
            library,
            "cublasLtMatmulDesc{}",
            _COMPUTE_64F if double else _COMPUTE_32F,
            DATA_TYPES["float64" if double else "float32"],
        )
        operation.set(_DESC_TRANSA, c_int(gemm.right.by_columns))
        operation.set(_DESC_TRANSB, c_int(gemm.left.by_columns))
        if gemm.biased:
            operation.set(_DESC_EPILOGUE, c_uint32(_EPILOGUE_BIAS))
            # The heuristic reads only the alignment of this address.
            operation.set(_DESC_BIAS_POINTER, c_void_p(PACK_BYTES))
        a = self._layout(gemm, gemm.right, gemm.inner, gemm.columns)
        b = self._layout(gemm, gemm.left, gemm.rows, gemm.inner)
        d = self._layout(gemm, gemm.out, gemm.rows, gemm.columns)
        choice = self._choose(gemm, operation, a, b, d, d)
        algorithm, room = byref(choice), choice.workspaceSize
        (one, zero), biasing = scalars(gemm.dtype), threading.Lock()

        def multiply(out: int, left: int, right: int, bias: int) -> None:
            # The pool gives freed memory only to later work on the same stream.
            workspace = device.empty((room,), "uint8") if room else None
            with biasing:
                if bias:
                    operation.set(_DESC_BIAS_POINTER, c_void_p(bias))
                library.launch(
                    "cublasLtMatmul",
                    *(handle, operation, one, right, a, left, b, zero, out, d, out, d, algorithm),
                    *(None if workspace is None else workspace.data.ptr, room),
                    device.cupy.cuda.get_current_stream().ptr,
                )

        return multiply

    def _layout(self, gemm: Gemm, matrices: StridedMatrices, rows: int, columns: int) -> Descriptor:
        stored = (rows, columns) if matrices.by_columns else (columns, rows)
        layout = Descriptor(
            self._library,
            "cublasLtMatrixLayout{}",
            DATA_TYPES[gemm.dtype],
            *stored,
            matrices.leading,
        )
        if gemm.batch > 1:
            layout.set(_LAYOUT_BATCH_COUNT, c_int(gemm.batch))
            layout.set(_LAYOUT_STRIDED_BATCH_OFFSET, c_int64(matrices.step))
        return layout

    def _choose(self, gemm: Gemm, *descriptors: Descriptor) -> _HeuristicResult:
        preference = Descriptor(self._library, "cublasLtMatmulPreference{}")
        preference.set(_PREF_MAX_WORKSPACE_BYTES, c_uint64(_WORKSPACE_LIMIT))
        if gemm.dtype in ("float16", "bfloat16"):
            # Otherwise the parts of a split sum may be rounded to 16 bits.
            preference.set(_PREF_REDUCTION_SCHEME_MASK, c_uint32(_REDUCTION_SCHEME_COMPUTE_TYPE))
        arrays = gemm.right, gemm.left, gemm.out, gemm.out
        for attribute, matrices in zip(_PREF_MIN_ALIGNMENT_BYTES, arrays, strict=True):
            preference.set(attribute, c_uint32(matrices.alignment))
        choice, found = _HeuristicResult(), c_int()
        self._library(
            "cublasLtMatmulAlgoGetHeuristic",
            *(self._handle, *descriptors, preference, 1, byref(choice), byref(found)),
        )
        if not found.value or choice.state:
            raise Declined("cuBLAS has no algorithm for this product")
        return choice
