"""The samples of layers that meet a difference. The keys are those of `docs/pytorch.md`."""

import torch

from gradten import ArgumentError, ShapeError
from tests.conformance.excuses_arguments import absent, default_dim
from tests.conformance.judging import Differs, Refuses


def _inputs(sample):
    return sample.get("call")[0]


def _with_inputs(sample, *inputs):
    return sample.given("call", (inputs, sample.get("call")[1]))


def _lengths_as_tensors(sample):
    log_probs, targets, *lengths = _inputs(sample)
    return _with_inputs(sample, log_probs, targets, *map(torch.tensor, lengths))


def _padded_targets(sample):
    log_probs, targets, *lengths = _inputs(sample)
    rows = targets.split([int(length) for length in lengths[1]])
    return _with_inputs(sample, log_probs, torch.nn.utils.rnn.pad_sequence(rows, True), *lengths)


def _normalised(function, *args, call, **kwargs):
    log_probs, *rest = call[0]
    return function(*args, call=((log_probs.log_softmax(-1), *rest), call[1]), **kwargs)


def _counting(function, *args, **kwargs):
    called = function(*args, **kwargs)
    called.buffers[0] += 1
    return called


def _tracks(sample):
    return sample.get("training") and sample.get("track_running_stats", 4)


EXCUSES = [
    default_dim("GLU", 0, lambda s: -1),
    default_dim("CosineEmbeddingLoss", None, lambda s: -1),
    default_dim("CrossEntropyLoss NLLLoss", None, lambda s: min(_inputs(s)[0].ndim - 1, 1)),
    absent("add_bias_kv", "MultiheadAttention"),
    absent("add_zero_attn", "MultiheadAttention"),
    Refuses(
        "numbers",
        "CTCLoss",
        lambda s: isinstance(_inputs(s)[2], tuple),
        ArgumentError,
        "must be a tensor",
        _lengths_as_tensors,
    ),
    Refuses(
        "ctc",
        "CTCLoss",
        lambda s: _inputs(s)[1].ndim == 1,
        ShapeError,
        "targets must have 2 dims",
        _padded_targets,
    ),
    Differs(
        "ctc",
        "CTCLoss",
        lambda s: _inputs(s)[0].requires_grad,
        lambda s: s.spelled(_normalised).against(_normalised),
    ),
    Differs(
        "eps",
        "BatchNorm1d BatchNorm2d BatchNorm3d",
        lambda s: s.get("eps") == 0,
        lambda s: s.against(lambda f, *a, **k: f(*a, **k | {"eps": 1e-30})),
    ),
    Differs(
        "instance norm",
        "InstanceNorm1d InstanceNorm2d InstanceNorm3d",
        _tracks,
        lambda s: s.against(_counting),
    ),
]
