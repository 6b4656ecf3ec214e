"""`FusedBackend` on a GPU."""

from __future__ import annotations

from gradten._backend.cuda import attention as attention_kernels
from gradten._backend.cuda import cudnn_attention, losses, norms
from gradten._backend.cuda.cudnn_attention import CudnnAttention
from gradten._backend.cuda.device import Device
from gradten._backend.cuda.matmul import Products
from gradten._backend.cuda.nvidia import OnDemand, preferring
from gradten._backend.fused import Attention, FusedBackend, Normalization
from gradten._backend.protocol import ArrayType, Kernel


class CudaFused(FusedBackend):
    def __init__(self, device: Device, products: Products) -> None:
        self._device = device
        self._products = products
        self.cudnn = OnDemand(lambda: CudnnAttention(device))

    def linear(self, x: ArrayType, weight: ArrayType, result: ArrayType) -> Kernel:
        product = self._products.matmul(x, ArrayType(weight.shape[::-1], weight.dtype), result)
        return self._device.pinned(lambda x, weight, bias: product(x, weight.transpose(), bias))

    def normalize(self, sizes: Normalization) -> Kernel | None:
        kernel = norms.normalize(self._device, sizes)
        return None if kernel is None else self._device.pinned(kernel)

    def normalize_backward(self, sizes: Normalization, affine: bool) -> Kernel:
        return self._device.pinned(norms.normalize_backward(self._device, sizes, affine))

    def cross_entropy(self, x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
        return self._device.pinned(losses.cross_entropy(self._device, x, ignore_index, mean))

    def cross_entropy_backward(self, x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
        kernel = losses.cross_entropy_backward(self._device, x, ignore_index, mean)
        return self._device.pinned(kernel)

    def attention(self, sizes: Attention) -> Kernel | None:
        if not attention_kernels.serves(sizes):
            return None
        kernel = own = attention_kernels.attention(self._device, sizes)
        if cudnn_attention.serves(self._device, sizes):
            kernel = preferring(lambda: self.cudnn().forward(sizes, own), own)
        return self._device.pinned(kernel)

    def attention_backward(self, sizes: Attention) -> Kernel:
        kernel = own = attention_kernels.attention_backward(self._device, sizes)
        if cudnn_attention.serves(self._device, sizes):
            kernel = preferring(lambda: self.cudnn().backward(sizes, own), own)
        return self._device.pinned(kernel)
