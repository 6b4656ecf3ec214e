"""PyTorch's module database, as samples of the layers that we share."""

import warnings
import zlib
from functools import partial

import numpy as np
import torch

import gradten as gt
from gradten import nn
from tests.conformance.samples import Sample, Stateful, nested, seeded

with warnings.catch_warnings(action="ignore"):
    from torch.testing._internal.common_modules import module_db

ENTRIES = {e.module_cls.__name__: e for e in module_db if e.module_cls.__name__ in nn.__all__}


def _values(name, shape):
    """The state that both sides start from. Every float dtype holds it exactly."""
    steps = np.random.default_rng(zlib.crc32(name.encode())).integers(-64, 65, shape)
    return np.asarray(steps / 128 + name.endswith("running_var"))


def _argument(value):
    """Ours for a layer or a function that a constructor is given."""
    if isinstance(value, torch.nn.TransformerEncoderLayer):
        attention = value.self_attn
        sizes = attention.embed_dim, attention.num_heads, value.linear1.out_features
        options = value.dropout.p, _argument(value.activation), value.norm1.eps
        flags = attention.batch_first, value.norm_first, value.linear1.bias is not None
        return nn.TransformerEncoderLayer(*sizes, *options, *flags)
    if isinstance(value, torch.nn.LayerNorm):
        return nn.LayerNorm(value.normalized_shape, value.eps)
    if getattr(value, "__name__", None) in ("relu", "gelu"):
        return getattr(gt, value.__name__)
    return value


def _state(layer):
    named = dict(layer.named_parameters()), dict(layer.named_buffers())
    return [dict(sorted(group.items())) for group in named]


def _called(layer, assign, call, training):
    parameters, buffers = _state(layer)
    running = {name: x for name, x in buffers.items() if "running" in name}
    for name, x in (parameters | running).items():
        assign(x, _values(name, tuple(x.shape)))
    args, kwargs = call or ((), {})
    results = layer.train(training)(*args, **kwargs) if call else []
    return Stateful(results, list(parameters.values()), list(_state(layer)[1].values()))


def _ours(name, *args, call, training, like, **kwargs):
    args, kwargs = nested(_argument, (args, kwargs))
    layer = getattr(nn, name)(*args, **kwargs).to(like.device, like.dtype)
    return _called(layer, lambda x, values: x.assign(x.new_tensor(values)), call, training)


def _theirs(name, *args, call, training, like, **kwargs):
    layer = getattr(torch.nn, name)(*args, **kwargs).to(like.dtype)
    return _called(layer, lambda x, values: x.data.copy_(torch.tensor(values)), call, training)


def _sample(name, given, dtype, training, invalid=False):
    """The arguments are the constructor's. Those of `forward` are the keyword `call`."""
    built, called = given.constructor_input, given.forward_input
    kwargs = built.kwargs | {
        "call": called and (called.args, called.kwargs),
        "training": training,
        "like": torch.zeros((), dtype=dtype),
    }
    return Sample(name, partial(_ours, name), partial(_theirs, name), built.args, kwargs, invalid)


def samples(name):
    entry = ENTRIES[name]
    takes_complex = torch.complex128 in entry.dtypes
    for dtype in (torch.float64, torch.float32, *[torch.complex128] * takes_complex):
        for training in (True, False) if entry.train_and_eval_differ else (True,):
            options = {"device": "cpu", "dtype": dtype, "requires_grad": True, "training": training}
            for given in seeded(entry.module_inputs_func, entry, **options):
                yield _sample(name, given, dtype, training)
            if entry.module_error_inputs_func and dtype is torch.float32:
                for error in seeded(entry.module_error_inputs_func, entry, **options):
                    yield _sample(name, error.module_error_input, dtype, training, invalid=True)
