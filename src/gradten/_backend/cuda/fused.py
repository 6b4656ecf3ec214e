"""`FusedBackend` on a GPU."""

from __future__ import annotations

from gradten._backend.cuda import cudnn_attention, losses, norms
from gradten._backend.cuda.attention import attention, attention_backward, kernels_serve
from gradten._backend.cuda.cudnn_attention import CudnnAttention
from gradten._backend.cuda.device import Gpu, as_method
from gradten._backend.cuda.matmul import CudaMatmul
from gradten._backend.cuda.nvidia import OnDemand, prefer
from gradten._backend.fused import Attention, FusedBackend, Normalization
from gradten._backend.protocol import ArrayType, Kernel


class CudaFused(FusedBackend):
    def __init__(self, device: Gpu, products: CudaMatmul) -> None:
        self._device = device
        self._products = products
        self.cudnn = OnDemand(lambda: CudnnAttention(device))

    def linear(self, x: ArrayType, weight: ArrayType, result: ArrayType) -> Kernel:
        product = self._products.matmul(x, ArrayType(weight.shape[::-1], weight.dtype), result)
        return self._device.pin(lambda x, weight, bias=None: product(x, weight.transpose(), bias))

    def normalize(self, sizes: Normalization) -> Kernel | None:
        kernel = norms.normalize(self._device, sizes)
        return None if kernel is None else self._device.pin(kernel)

    normalize_backward = as_method(norms.normalize_backward)
    cross_entropy = as_method(losses.cross_entropy)
    cross_entropy_backward = as_method(losses.cross_entropy_backward)

    def attention(self, sizes: Attention) -> Kernel | None:
        if sizes.dropout or not kernels_serve(sizes):
            return None
        kernel = ours = attention(self._device, sizes)
        if cudnn_attention.serves(self._device, sizes):
            kernel = prefer(lambda: self.cudnn().forward(sizes, ours), ours)
        return self._device.pin(kernel)

    def attention_backward(self, sizes: Attention) -> Kernel:
        kernel = ours = attention_backward(self._device, sizes)
        if cudnn_attention.serves(self._device, sizes):
            kernel = prefer(lambda: self.cudnn().backward(sizes, ours), ours)
        return self._device.pin(kernel)
