"""cuBLASLt, as its manual and cublasLt.h describe it. Matrices lie by columns."""

import ctypes
from types import SimpleNamespace

import numpy as np

from gradten._backend.common import numpy_dtype
from tests.emulator import arrays
from tests.emulator.nvidia.linking import create, destroy, enqueue, number, objects, view

PREFIX = "cublasLt"
NOT_SUPPORTED = 15

_DTYPES = {0: "float32", 1: "float64", 2: "float16", 14: "bfloat16"}
_COMPUTE_TYPES = {68: "float32", 70: "float64"}
_OPERATION = {3: ("turn_a", "i4"), 4: ("turn_b", "i4"), 7: ("epilogue", "u4"), 8: ("bias", "u8")}
_LAYOUT = {5: ("batch", "i4"), 6: ("step", "i8")}
_PREFERENCE = {1: ("room", "u8"), 3: ("schemes", "u4")} | {
    5 + i: (name, "u4") for i, name in enumerate("abcd")
}
_WORKSPACE = 512


def cublasLtCreate(handle):
    """void** handle"""
    create(handle, arrays.current_device())


def cublasLtMatmulDescCreate(operation, compute, scale):
    """void** operation, int compute, int scale"""
    dtype = _COMPUTE_TYPES[compute]
    assert _DTYPES[scale] == dtype
    defaults = {"turn_a": 0, "turn_b": 0, "epilogue": 1, "bias": 0}
    create(operation, SimpleNamespace(names=_OPERATION, dtype=dtype, **defaults))


def cublasLtMatrixLayoutCreate(layout, dtype, rows, columns, leading):
    """void** layout, int dtype, uint64_t rows, uint64_t columns, int64_t leading"""
    sizes = {"rows": rows, "columns": columns, "leading": leading, "batch": 1, "step": 0}
    create(layout, SimpleNamespace(names=_LAYOUT, dtype=numpy_dtype(_DTYPES[dtype]), **sizes))


def cublasLtMatmulPreferenceCreate(preference):
    """void** preference"""
    alignments = dict.fromkeys("abcd", 256)
    create(preference, SimpleNamespace(names=_PREFERENCE, room=0, schemes=7, **alignments))


def _set(descriptor, attribute, value, size):
    """void* descriptor, int attribute, const void* value, size_t size"""
    name, dtype = objects[descriptor].names[attribute]
    assert size == np.dtype(dtype).itemsize
    setattr(objects[descriptor], name, number(value, dtype))


cublasLtMatmulDescSetAttribute = cublasLtMatrixLayoutSetAttribute = _set
cublasLtMatmulPreferenceSetAttribute = _set
cublasLtMatmulDescDestroy = cublasLtMatrixLayoutDestroy = cublasLtMatmulPreferenceDestroy = destroy


def cublasLtMatmulAlgoGetHeuristic(handle, operation, a, b, c, d, preference, wanted, best, found):
    """void* handle, void* operation, void* a, void* b, void* c, void* d, void* preference,
    int wanted, void* best, int* found"""
    wishes = objects[preference]
    assert wanted >= 1
    assert wishes.room >= _WORKSPACE
    # The algorithm relies on all the alignment that it was promised, and splits sums if it may.
    rounds = objects[d].dtype.itemsize == 2 and wishes.schemes & 0b101
    algorithm = wishes.a, wishes.b, wishes.c, wishes.d, rounds, 0, 0, 0
    (ctypes.c_uint64 * 12).from_address(best)[:] = *algorithm, _WORKSPACE, 0, 0, 0
    ctypes.c_int.from_address(found).value = 1


def _matrices(address, handle, alignment):
    layout = objects[handle]
    assert layout.leading >= layout.rows
    assert address % alignment == 0
    shape = layout.batch, layout.rows, layout.columns
    return view(address, shape, (layout.step, 1, layout.leading), layout.dtype)


def cublasLtMatmul(handle, described, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d, *rest):
    """void* handle, void* operation, void* alpha, void* a, void* of_a, void* b, void* of_b,
    void* beta, void* c, void* of_c, void* d, void* of_d, void* algorithm, void* workspace,
    size_t room, void* stream"""
    algorithm, workspace, room, stream = rest
    operation = objects[described]
    assert objects[handle] == arrays.current_device()
    *alignments, rounds = (ctypes.c_uint64 * 5).from_address(algorithm)
    assert not rounds, "the parts of a sum may be rounded to 16 bits"
    assert room >= _WORKSPACE
    assert workspace % 256 == 0
    scratch = view(workspace, (room,), (1,), "uint8")
    left, right, _, out = map(_matrices, (a, b, c, d), (of_a, of_b, of_c, of_d), alignments)
    left, right = (left, left.mT)[operation.turn_a], (right, right.mT)[operation.turn_b]
    assert left.dtype == right.dtype == out.dtype
    assert (out.dtype == "float64") == (operation.dtype == "float64")
    assert (len(right), *out.shape) == (len(left), len(left), left.shape[1], right.shape[2])
    scale, bias = number(alpha, operation.dtype), np.zeros(())
    assert number(beta, operation.dtype) == 0
    if operation.epilogue != 1:
        assert (operation.epilogue, operation.bias % 16) == (4, 0)
        bias = view(operation.bias, (out.shape[1], 1), (1, 0), out.dtype)

    def work():
        scratch[...] = 0
        wide = [each.astype(operation.dtype) for each in (left, right, bias)]
        out[...] = scale * (wide[0] @ wide[1]) + wide[2]

    enqueue(stream, work)
