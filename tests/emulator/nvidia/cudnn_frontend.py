"""The module `cudnn` of nvidia-cudnn-frontend, as far as attention needs it."""

from types import SimpleNamespace

import numpy as np

from gradten._backend.common import numpy_dtype
from tests.emulator import arrays
from tests.emulator.nvidia.linking import calls, enqueue, view

data_type = SimpleNamespace(FLOAT="float32", HALF="float16", BFLOAT16="bfloat16")
heur_mode = SimpleNamespace(A="a", FALLBACK="fallback")

_WORKSPACE = 640

runtime_is_loaded = False
"""The frontend opens libcudart by its bare name, which finds pip's copy only once it is loaded."""


class cudnnGraphNotSupportedError(Exception):
    pass


def create_handle():
    return SimpleNamespace(device=arrays.current_device(), stream=0)


def set_stream(handle, stream):
    handle.stream = stream


def _setter(name):
    def set_field(self, value):
        setattr(self, name, value)
        return self

    return set_field


class _Tensor:
    set_output, set_dim, set_stride = map(_setter, ["is_output", "dim", "stride"])
    set_data_type = _setter("dtype")


def _attend(q, k, v, scale, causal, totals=None):
    """The weights, their logarithmic totals, and the keys and values for each head."""
    k, v = (x.repeat(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * scale
    if causal:
        scores = np.where(np.tri(*scores.shape[2:]), scores, -np.inf)
    if totals is None:
        totals = np.logaddexp.reduce(scores, -1, keepdims=True)
    return np.exp(scores - totals), totals, k, v


class pygraph:
    def __init__(self, *, io_data_type, intermediate_data_type, compute_data_type, handle):
        assert intermediate_data_type == compute_data_type == data_type.FLOAT

    def tensor(self, *, dim, stride, data_type):
        return _Tensor().set_dim(dim).set_stride(stride).set_data_type(data_type)

    def sdpa(self, *, q, k, v, attn_scale, use_causal_mask, generate_stats):
        def compute(q, k, v):
            weights, totals, _, values = _attend(q, k, v, attn_scale, use_causal_mask)
            return weights @ values, totals

        return self._node("sdpa", compute, [q, k, v], 1 + generate_stats)

    def sdpa_backward(self, *, q, k, v, o, dO, stats, attn_scale, use_causal_mask):
        def compute(q, k, v, o, g, totals):
            weights, _, keys, values = _attend(q, k, v, attn_scale, use_causal_mask, totals)
            slopes = weights * (g @ values.mT - (g * o).sum(-1, keepdims=True)) * attn_scale
            shared = (
                x.reshape(*k.shape[:2], -1, *x.shape[2:]) for x in (slopes.mT @ q, weights.mT @ g)
            )
            return slopes @ keys, *(x.sum(2) for x in shared)

        assert stats.dtype == data_type.FLOAT
        return self._node("sdpa_backward", compute, [q, k, v, o, dO, stats], 3)

    def _node(self, name, compute, inputs, outputs):
        self._name, self._compute, self._inputs = name, compute, inputs
        self._outputs = [_Tensor() for _ in range(outputs)]
        return self._outputs

    def build(self, heuristics):
        if not runtime_is_loaded:
            raise RuntimeError("Unable to load any libcudart library")
        assert all(tensor.is_output for tensor in self._outputs)
        assert all(tensor.stride[-1] == 1 for tensor in self._inputs + self._outputs)

    def get_workspace_size(self):
        return _WORKSPACE

    def execute(self, addresses, workspace, *, handle):
        calls[self._name] += 1
        assert handle.device == arrays.current_device()
        assert all(address % 16 == 0 for address in addresses.values())
        view(workspace, (_WORKSPACE,), (1,), "uint8")
        inputs, outputs = (
            [view(addresses[x], x.dim, x.stride, numpy_dtype(x.dtype)) for x in tensors]
            for tensors in (self._inputs, self._outputs)
        )

        def work():
            results = self._compute(*(x.astype("float32") for x in inputs))
            for out, result in zip(outputs, results, strict=True):
                assert out.shape == result.shape
                out[...] = result

        enqueue(handle.stream, work)
