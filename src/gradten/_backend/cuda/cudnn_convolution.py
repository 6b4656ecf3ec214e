"""Convolutions and their adjoints by cuDNN's C library."""

from __future__ import annotations

import ctypes
import math
import threading
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from typing import Literal, TypeAlias

from gradten._backend.cuda.device import Gpu
from gradten._backend.cuda.geometry import Ints
from gradten._backend.cuda.nvidia import (
    INT_LIMIT,
    Declined,
    Descriptor,
    NvidiaLibrary,
    require_wanted,
    scalars,
)
from gradten._backend.cuda.pointwise import align
from gradten._backend.protocol import Array, Kernel
from gradten._backend.windows import ConvSizes

Direction: TypeAlias = Literal["Forward", "BackwardData", "BackwardFilter"]

# The names and numbers are those of cudnn_graph.h, cudnn_ops.h and cudnn_cnn.h.
_DIRECT: dict[Direction, Ints] = {
    "Forward": (0, 1, 2),
    "BackwardData": (0, 1),
    "BackwardFilter": (0, 1, 3),
}
"""The algorithms that sum products. Those by FFT and Winograd lose digits, and spread a NaN."""

_KINDS = "Tensor", "Filter", "Convolution"
_LAUNCH = (*[c_void_p] * 7, c_int, c_void_p, c_size_t, *[c_void_p] * 3)
PROTOTYPES = {
    "cudnnCreate": (c_void_p,),
    "cudnnSetStream": (c_void_p, c_void_p),
    **{f"cudnnCreate{kind}Descriptor": (c_void_p,) for kind in _KINDS},
    **{f"cudnnDestroy{kind}Descriptor": (c_void_p,) for kind in _KINDS},
    "cudnnSetTensor4dDescriptor": (c_void_p, *[c_int] * 6),
    "cudnnSetFilter4dDescriptor": (c_void_p, *[c_int] * 6),
    "cudnnSetConvolution2dDescriptor": (c_void_p, *[c_int] * 8),
    "cudnnSetConvolutionGroupCount": (c_void_p, c_int),
    "cudnnSetConvolutionMathType": (c_void_p, c_int),
    **{
        f"cudnnGetConvolution{way}Algorithm_v7": (*[c_void_p] * 5, c_int, c_void_p, c_void_p)
        for way in _DIRECT
    },
    **{
        f"cudnnGetConvolution{way}WorkspaceSize": (*[c_void_p] * 5, c_int, c_void_p)
        for way in _DIRECT
    },
    **{f"cudnnConvolution{way}": _LAUNCH for way in _DIRECT},
}
_DATA_TYPES = {"float32": 0, "float64": 1}
_TENSOR_NCHW, _CROSS_CORRELATION = 0, 1
_FMA_MATH = 3  # The default allows TF32.
_REFUSALS = range(2000, 4000)  # The families of BAD_PARAM and NOT_SUPPORTED.

_CANDIDATES = 16
_WORKSPACE_LIMIT = 256 << 20


class _Performance(ctypes.Structure):
    _fields_ = (
        ("algo", c_int),
        ("status", c_int),
        ("time", c_float),
        ("memory", c_size_t),
        ("determinism", c_int),
        ("mathType", c_int),
        ("reserved", c_int * 3),
    )


def serves(sizes: ConvSizes) -> bool:
    """Whether cuDNN can do it: it pads both ends alike, and takes every window that then fits."""
    arrays = sizes.images, sizes.filters, sizes.responses
    return all(0 < math.prod(shape) < INT_LIMIT for shape in arrays) and all(
        max(track) < INT_LIMIT
        and track.windows - 1 == (track.size + 2 * track.padding - track.span) // track.stride
        for track in sizes.tracks
    )


class CudnnConvolutions:
    """Use this only while its device is current. Its methods and kernels may raise `Declined`."""

    def __init__(self, device: Gpu) -> None:
        require_wanted("cudnn")
        self._device = device
        self._library = NvidiaLibrary("cudnn", PROTOTYPES, _REFUSALS.__contains__)
        self._handle = self._library.create("cudnnCreate")
        self._running = threading.Lock()

    def kernel(self, way: Direction, sizes: ConvSizes, dtype: str) -> Kernel:
        """The kernel of `convolve`, `convolve_to_images` or `convolve_to_filters`."""
        library, handle, device = self._library, self._handle, self._device
        data = _DATA_TYPES[dtype]
        images, responses, filters, sliding = (
            Descriptor(library, f"cudnn{{}}{kind}Descriptor") for kind in ("Tensor", *_KINDS)
        )
        library("cudnnSetTensor4dDescriptor", images, _TENSOR_NCHW, data, *sizes.images)
        library("cudnnSetTensor4dDescriptor", responses, _TENSOR_NCHW, data, *sizes.responses)
        library("cudnnSetFilter4dDescriptor", filters, data, _TENSOR_NCHW, *sizes.filters)
        moves = [
            getattr(track, field)
            for field in ("padding", "stride", "dilation")
            for track in sizes.tracks
        ]
        library("cudnnSetConvolution2dDescriptor", sliding, *moves, _CROSS_CORRELATION, data)
        library("cudnnSetConvolutionGroupCount", sliding, sizes.groups)
        library("cudnnSetConvolutionMathType", sliding, _FMA_MATH)
        first, second, made, shape = {
            "Forward": (images, filters, responses, sizes.responses),
            "BackwardData": (filters, responses, images, sizes.images),
            "BackwardFilter": (images, responses, filters, sizes.filters),
        }[way]
        with self._running:
            algorithm, room = self._choose(way, handle, first, second, sliding, made)
        one, zero = scalars(dtype)

        def kernel(*arrays: Array) -> Array:
            # The adjoints take the responses first, and cuDNN takes them second.
            a, b = (align(device, x) for x in (arrays if way == "Forward" else arrays[::-1]))
            out, workspace = device.empty(shape, dtype), device.empty((max(room, 1),), "uint8")
            with self._running:
                library("cudnnSetStream", handle, device.cupy.cuda.get_current_stream().ptr)
                library.launch(
                    f"cudnnConvolution{way}",
                    *(handle, one, first, a.data.ptr, second, b.data.ptr, sliding, algorithm),
                    *(workspace.data.ptr, room, zero, made, out.data.ptr),
                )
            return out

        return kernel

    def _choose(self, way: Direction, *problem: object) -> tuple[int, int]:
        """The algorithm that cuDNN expects to be fastest, and its workspace in bytes."""
        library, found, room = self._library, c_int(), c_size_t()
        ranked = (_Performance * _CANDIDATES)()
        library(
            f"cudnnGetConvolution{way}Algorithm_v7", *problem, _CANDIDATES, byref(found), ranked
        )
        for each in ranked[: found.value]:
            if each.status == 0 and each.algo in _DIRECT[way]:
                library(f"cudnnGetConvolution{way}WorkspaceSize", *problem, each.algo, byref(room))
                if room.value <= _WORKSPACE_LIMIT:
                    return each.algo, room.value
        raise Declined("cuDNN has no direct algorithm for these sizes")
