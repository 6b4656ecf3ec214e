"""Comparing tensors bit for bit, and writing files by hand."""

import json

import numpy as np

import gradten as gt

DTYPES = ["float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8"]
DTYPES += ["uint8", "bool", "complex64"]


def contents(tensors):
    """All that a round trip must keep, in order."""
    return [
        (key, x.dtype, x.shape, x.names, x.layout, x.to_dense().numpy().tobytes())
        for key, x in tensors.items()
    ]


def random_bits(shape, dtype, seed=0):
    """An array with NaNs of many payloads, subnormals and negative zeros among its values."""
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    kind = gt.zeros(0, dtype=getattr(gt, dtype)).numpy().dtype
    return np.frombuffer(rng.bytes(kind.itemsize * int(np.prod(shape))), kind).reshape(shape)


def by_hand(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype, shape, start, stop):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}
