"""Checking attention on a GPU against the textbook formula."""

import numpy as np

from gradten._backend.cuda import attention
from gradten._backend.fused import Attention
from tests.backend.support import attention_and_gradients
from tests.emulator.fixtures import cast, check, place, sample, type_of


def wide(*arrays):
    return [cast(array, "float64") for array in arrays]


def check_attention(gpu, sizes, layout="contiguous", mask=None, own=False):
    """Forward and backward. With `own`, our kernels run even where cuDNN would."""
    shapes = sizes.query, sizes.key, sizes.value, sizes.result
    arrays = [sample(shape, sizes.dtype, seed) for seed, shape in enumerate(shapes)]
    bias = np.where(np.tri(sizes.queries, sizes.keys) + (not sizes.causal), 0, -np.inf)
    if mask is not None:
        bias = bias + (np.where(mask, 0, -np.inf) if mask.dtype == bool else wide(mask)[0])
        sizes, mask = sizes._replace(mask=type_of(mask)), place(gpu, mask, layout)
    if own:
        makers = attention.attention, attention.attention_backward
        forward, backward = (gpu._device.pin(make(gpu._device, sizes)) for make in makers)
    else:
        forward, backward = gpu.fused.attention(sizes), gpu.fused.attention_backward(sizes)
    *operands, seed = (place(gpu, array, layout) for array in arrays)
    result, statistics = forward(*operands, mask)
    gradients = backward(seed, *operands, mask, result, statistics)
    *given, g = wide(*arrays)
    expected = attention_and_gradients(*given, bias, g)
    for actual, wanted in zip((result, *gradients), expected, strict=True):
        check(gpu, actual, wanted, sizes.dtype, 2 * max(1, np.abs(wanted).max()))
        assert gpu.permute(actual, (0, 2, 1, 3)).flags.c_contiguous


def attention_sizes(heads, queries, keys, features, width, dtype, causal):
    """`heads` are the batch, the query's heads and the key's."""
    return Attention(*heads, queries, keys, features, width, dtype, None, causal, features**-0.5)
