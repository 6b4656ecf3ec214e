"""`FusedBackend` on a GPU."""

from __future__ import annotations

from gradten.backend.cuda import _attention, _cudnn_attention, _losses, _norms
from gradten.backend.cuda._cudnn_attention import CudnnAttention
from gradten.backend.cuda._device import Device
from gradten.backend.cuda._matmul import Products
from gradten.backend.cuda._nvidia import OnDemand, preferring
from gradten.backend.fused import Attention, FusedBackend, Normalization
from gradten.backend.protocol import ArrayType, Kernel


class CudaFused(FusedBackend):
    def __init__(self, device: Device, products: Products) -> None:
        self._device = device
        self._products = products
        self.cudnn = OnDemand(lambda: CudnnAttention(device))

    def linear(self, x: ArrayType, weight: ArrayType, result: ArrayType) -> Kernel:
        product = self._products.matmul(x, ArrayType(weight.shape[::-1], weight.dtype), result)
        return self._device.pinned(lambda x, weight, bias: product(x, weight.transpose(), bias))

    def normalize(self, sizes: Normalization) -> Kernel | None:
        kernel = _norms.normalize(self._device, sizes)
        return None if kernel is None else self._device.pinned(kernel)

    def normalize_backward(self, sizes: Normalization, affine: bool) -> Kernel:
        return self._device.pinned(_norms.normalize_backward(self._device, sizes, affine))

    def cross_entropy(self, x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
        return self._device.pinned(_losses.cross_entropy(self._device, x, ignore_index, mean))

    def cross_entropy_backward(self, x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
        kernel = _losses.cross_entropy_backward(self._device, x, ignore_index, mean)
        return self._device.pinned(kernel)

    def attention(self, sizes: Attention) -> Kernel | None:
        if not _attention.serves(sizes):
            return None
        kernel = own = _attention.attention(self._device, sizes)
        if _cudnn_attention.serves(self._device, sizes):
            kernel = preferring(lambda: self.cudnn().forward(sizes, own), own)
        return self._device.pinned(kernel)

    def attention_backward(self, sizes: Attention) -> Kernel:
        kernel = own = _attention.attention_backward(self._device, sizes)
        if _cudnn_attention.serves(self._device, sizes):
            kernel = preferring(lambda: self.cudnn().backward(sizes, own), own)
        return self._device.pinned(kernel)
