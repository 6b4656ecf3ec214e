"""`WindowsBackend` on a GPU."""

from __future__ import annotations

import math
from functools import cache

from gradten._backend.cuda.cudnn_convolution import CudnnConvolutions, Direction, serves
from gradten._backend.cuda.device import Gpu
from gradten._backend.cuda.geometry import THREADS, Ints, flat_launch
from gradten._backend.cuda.nvidia import OnDemand, prefer
from gradten._backend.cuda.pointwise import contiguous
from gradten._backend.cuda.source import KernelSource, ctype, entry_point
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel
from gradten._backend.windows import (
    ConvSizes,
    Track,
    Tracks,
    WindowsBackend,
    patches_shape,
    pooled_shape,
)

# Enough to fill a GPU, and a small share of its memory.
_PATCH_BUDGET = 1 << 26

OPERANDS = {"extract": 1, "overlap_add": 1, "window_maximum": 1, "window_maximum_backward": 2}
"""The kernels of windows.cuh, and how many arrays each reads."""


@cache
def source(name: str, dtype: str) -> KernelSource:
    arrays = [f"x{index}" for index in range(OPERANDS[name])]
    down, across = ([f"{field}{dim}" for field in Track._fields] for dim in range(2))
    parameters = [f"{ctype(dtype)}* out", *(f"const {ctype(dtype)}* {x}" for x in arrays)]
    parameters += [f"i64 {word}" for word in ("batch", "channels", *down, *across)]
    tracks = [f"Track{{{', '.join(words)}}}" for words in (down, across)]
    call = f"{name}({', '.join(['out', *arrays, 'batch', 'channels', *tracks])});"
    return entry_point(name, "windows", parameters, [call], THREADS)


class CudaWindows(WindowsBackend):
    def __init__(self, backend: Backend, device: Gpu) -> None:
        super().__init__(backend, _PATCH_BUDGET)
        self._device = device
        self.cudnn = OnDemand(lambda: CudnnConvolutions(device))

    def convolve(self, sizes: ConvSizes, dtype: str) -> Kernel:
        return self._prefer_cudnn("Forward", sizes, dtype, super().convolve(sizes, dtype))

    def convolve_to_images(self, sizes: ConvSizes, dtype: str) -> Kernel:
        ours = super().convolve_to_images(sizes, dtype)
        return self._prefer_cudnn("BackwardData", sizes, dtype, ours)

    def convolve_to_filters(self, sizes: ConvSizes, dtype: str) -> Kernel:
        ours = super().convolve_to_filters(sizes, dtype)
        return self._prefer_cudnn("BackwardFilter", sizes, dtype, ours)

    def _prefer_cudnn(self, way: Direction, sizes: ConvSizes, dtype: str, ours: Kernel) -> Kernel:
        if not serves(sizes):
            return ours
        return self._device.pin(prefer(lambda: self.cudnn().kernel(way, sizes, dtype), ours))

    def empty(self, result: ArrayType) -> Array:
        with self._device.context:
            return self._device.empty(*result)

    def _kernel(
        self, name: str, images: ArrayType, tracks: Tracks, result: Ints, threads: Ints
    ) -> Kernel:
        device, code = self._device, source(name, images.dtype)
        launch = flat_launch(math.prod(threads))
        sizes = (*images.shape[:2], *tracks[0], *tracks[1])
        allocate = device.zeros if name == "window_maximum_backward" else device.empty

        def kernel(*arrays: Array) -> Array:
            out = allocate(result, images.dtype)
            operands = [contiguous(device, x) for x in arrays[: OPERANDS[name]]]
            device.bind(code, launch)((out, *operands, *sizes))
            return out

        return device.pin(kernel)

    def extract(self, images: ArrayType, tracks: Tracks) -> Kernel:
        patches = patches_shape(images.shape, tracks)
        return self._kernel("extract", images, tracks, patches, pooled_shape(images.shape, tracks))

    def overlap_add(self, images: ArrayType, tracks: Tracks) -> Kernel:
        return self._kernel("overlap_add", images, tracks, images.shape, images.shape)

    def maximum(self, images: ArrayType, tracks: Tracks) -> Kernel:
        maxima = pooled_shape(images.shape, tracks)
        return self._kernel("window_maximum", images, tracks, maxima, maxima)

    def maximum_backward(self, images: ArrayType, tracks: Tracks) -> Kernel:
        maxima = pooled_shape(images.shape, tracks)
        return self._kernel("window_maximum_backward", images, tracks, images.shape, maxima)
