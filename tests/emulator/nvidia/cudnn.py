"""cuDNN's convolutions, as cudnn_ops.h and cudnn_cnn.h describe them."""

import ctypes
import math
import struct
from types import SimpleNamespace

import numpy as np

from tests.emulator import arrays
from tests.emulator.nvidia.linking import create, destroy, enqueue, number, objects, view

PREFIX = "cudnn"
NOT_SUPPORTED = 3000

_DTYPES = {0: "float32", 1: "float64"}
_WINOGRAD_NONFUSED = {"Forward": 7, "BackwardData": 5, "BackwardFilter": 5}
_WORKSPACE = 384


def cudnnCreate(handle):
    """void** handle"""
    create(handle, SimpleNamespace(device=arrays.current_device(), stream=None))


def cudnnSetStream(handle, stream):
    """void* handle, void* stream"""
    objects[handle].stream = stream


def _create(descriptor):
    """void** descriptor"""
    create(descriptor, SimpleNamespace(groups=1, math=0))


cudnnCreateTensorDescriptor = cudnnCreateFilterDescriptor = _create
cudnnCreateConvolutionDescriptor = _create
cudnnDestroyTensorDescriptor = cudnnDestroyFilterDescriptor = destroy
cudnnDestroyConvolutionDescriptor = destroy


def cudnnSetTensor4dDescriptor(tensor, layout, dtype, *shape):
    """void* tensor, int layout, int dtype, int n, int c, int h, int w"""
    assert layout == 0
    vars(objects[tensor]).update(kind="tensor", dtype=_DTYPES[dtype], shape=shape)


def cudnnSetFilter4dDescriptor(filters, dtype, layout, *shape):
    """void* filters, int dtype, int layout, int k, int c, int h, int w"""
    assert layout == 0
    vars(objects[filters]).update(kind="filter", dtype=_DTYPES[dtype], shape=shape)


def cudnnSetConvolution2dDescriptor(sliding, *fields):
    """void* sliding, int pad_h, int pad_w, int u, int v, int dilation_h, int dilation_w, int mode,
    int dtype"""
    assert fields[6] == 1
    moves = {"padding": fields[:2], "stride": fields[2:4], "dilation": fields[4:6]}
    vars(objects[sliding]).update(dtype=_DTYPES[fields[7]], **moves)


def cudnnSetConvolutionGroupCount(sliding, groups):
    """void* sliding, int groups"""
    objects[sliding].groups = groups


def cudnnSetConvolutionMathType(sliding, math):
    """void* sliding, int math"""
    objects[sliding].math = math


def _array(address, handle, kind):
    described = objects[handle]
    assert described.kind == kind
    strides = [math.prod(described.shape[dim + 1 :]) for dim in range(4)]
    return view(address, described.shape, strides, described.dtype)


def _convolve(way, sliding, images, filters, responses):
    """Write the array that `way` makes, one tap at a time."""
    (top, left), groups = sliding.padding, sliding.groups
    padded = np.pad(images, [(0, 0), (0, 0), (top, top), (left, left)])
    x, y = (a.reshape(len(a), groups, -1, *a.shape[2:]) for a in (padded, responses))
    w = filters.reshape(groups, -1, *filters.shape[1:])
    {"Forward": y, "BackwardData": x, "BackwardFilter": w}[way][...] = 0
    for tap in np.ndindex(filters.shape[2:]):
        dims = zip(
            tap, filters.shape[2:], x.shape[3:], sliding.stride, sliding.dilation, strict=True
        )
        under = x[..., *(slice(i * d, n - (k - 1 - i) * d, s) for i, k, n, s, d in dims)]
        assert under.shape[3:] == y.shape[3:]
        if way == "Forward":
            y += np.einsum("ngihw,goi->ngohw", under, w[..., *tap])
        elif way == "BackwardData":
            under += np.einsum("ngohw,goi->ngihw", y, w[..., *tap])
        else:
            w[..., *tap] = np.einsum("ngohw,ngihw->goi", y, under)
    if way == "BackwardData":
        images[...] = padded[..., top : top + images.shape[2], left : left + images.shape[3]]


def _functions(way, order):
    """`order` has the letters x, w and y of the images, filters and responses, as passed."""

    def rank(handle, first, second, sliding, made, wanted, found, ranked):
        """void* handle, void* a, void* b, void* sliding, void* c, int wanted, int* found,
        void* ranked"""
        rows = [(_WINOGRAD_NONFUSED[way], 0), (0, NOT_SUPPORTED), (1, 0)][:wanted]
        table = b"".join(struct.pack("iifNii3i4x", *row, 0, 0, 1, 3, 0, 0, 0) for row in rows)
        ctypes.memmove(ranked, table, len(table))
        ctypes.c_int.from_address(found).value = len(rows)

    def measure(handle, first, second, sliding, made, algorithm, room):
        """void* handle, void* a, void* b, void* sliding, void* c, int algorithm, size_t* room"""
        ctypes.c_size_t.from_address(room).value = _WORKSPACE

    def launch(
        handle, alpha, of_a, a, of_b, b, described, algorithm, workspace, room, beta, of_c, c
    ):
        """void* handle, void* alpha, void* of_a, void* a, void* of_b, void* b, void* sliding,
        int algorithm, void* workspace, size_t room, void* beta, void* of_c, void* c"""
        sliding, own = objects[described], objects[handle]
        assert (own.device, algorithm, room) == (arrays.current_device(), 1, _WORKSPACE)
        assert sliding.math == 3, "TF32 is allowed"
        assert (number(alpha, sliding.dtype), number(beta, sliding.dtype)) == (1, 0)
        view(workspace, (room,), (1,), "uint8")
        given = dict(zip(order, [(a, of_a), (b, of_b), (c, of_c)], strict=True))
        x, w, y = (_array(*given[k], "filter" if k == "w" else "tensor") for k in "xwy")
        enqueue(own.stream, lambda: _convolve(way, sliding, x, w, y))

    return {
        f"cudnnGetConvolution{way}Algorithm_v7": rank,
        f"cudnnGetConvolution{way}WorkspaceSize": measure,
        f"cudnnConvolution{way}": launch,
    }


for _way in [("Forward", "xwy"), ("BackwardData", "wyx"), ("BackwardFilter", "xyw")]:
    globals().update(_functions(*_way))
