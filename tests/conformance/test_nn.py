"""Layers and initialisers against PyTorch's."""

import inspect
import warnings

import numpy as np
import pytest
import torch

import gradten as gt
from gradten import nn
from tests.conformance.torch_layers import torch_layer, torch_tensor
from tests.nn.layers import each_row
from tests.ops.running import direction, flat

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")


def state(module):
    return dict(module.named_parameters()) | dict(module.named_buffers())


def host(x):
    return x.detach().to_dense().numpy()


def outcome(module, inputs, make):
    """The results, the gradients of inputs and parameters, and the buffers afterwards."""
    first, *others = inputs
    # PyTorch's gradient of the CTC loss holds only behind a `log_softmax`.
    given = inputs[first].log_softmax(-1) if first == "log_probs" else inputs[first]
    called = module(given, **{name: inputs[name] for name in others})
    results = [y for y in flat(called) if y is not None]
    sum((y * make(direction(i, tuple(y.shape)))).sum() for i, y in enumerate(results)).backward()
    leaves = [x for x in flat(list(inputs.values())) if getattr(x, "requires_grad", False)]
    gradients = [x.grad for x in (*leaves, *module.parameters())]
    # PyTorch counts no batches in an instance normalization.
    counts = "Instance" not in type(module).__name__
    buffers = [x for name, x in module.named_buffers() if counts or "batches" not in name]
    return [host(x).copy() for x in (*results, *gradients, *buffers)]


@each_row()
def test_results_and_gradients_from_the_same_weights(row):
    ours, theirs = row.layer().to(gt.float64), torch_layer(row.torch).double()
    assert [(n, x.shape) for n, x in state(ours).items()] == [
        (n, tuple(x.shape)) for n, x in state(theirs).items()
    ]
    for name, x in ours.named_parameters():
        nn.init.uniform_(x, -1, 1)
        state(theirs)[name].data = torch.tensor(host(x))
    for training in (False,) if row.random else (True, True, False):
        inputs = row.inputs(dtype="float64")
        actual = outcome(ours.train(training), inputs, lambda a: gt.tensor(a, dtype=gt.float64))
        inputs = row.inputs(torch_tensor, "float64")
        expected = outcome(theirs.train(training), inputs, torch.tensor)
        for a, b in zip(actual, expected, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-10, strict=True)


@each_row()
def test_shared_arguments_have_the_same_defaults(row):
    own = inspect.signature(getattr(nn, row.name)).parameters
    theirs = torch_layer(row.torch)
    for name, parameter in inspect.signature(type(theirs)).parameters.items():
        if name in own and name not in ("dim", "activation"):
            assert (name, own[name].default) == (name, parameter.default)


def assert_alike(ours, theirs):
    """Two samples have the same quantiles, within what chance allows."""
    a, b = host(ours).ravel(), host(theirs).ravel()
    levels = np.linspace(0.05, 0.95, 7)
    slack = 10 * b.std() / np.sqrt(b.size)
    np.testing.assert_allclose(np.quantile(a, levels), np.quantile(b, levels), atol=slack + 1e-7)


@pytest.mark.parametrize(
    "source",
    [
        "Linear(50, 900)",
        "Bilinear(9, 4, 900)",
        "Embedding(90, 90, 3)",
        "Conv1d(8, 900, 3, groups=2)",
        "Conv2d(3, 900, (2, 3))",
        "ConvTranspose2d(6, 900, 2, groups=3)",
        "LayerNorm(5)",
        "RMSNorm(5)",
        "GroupNorm(1, 5)",
        "BatchNorm2d(5)",
        "InstanceNorm1d(5, affine=True, track_running_stats=True)",
        "PReLU(3)",
        "MultiheadAttention(96, 2)",
        "MultiheadAttention(96, 2, kdim=30, vdim=300)",
        "LSTM(20, 200, 2, bidirectional=True, proj_size=10)",
        "GRUCell(20, 300)",
    ],
)
def test_default_initialisation(source):
    gt.manual_seed(0)
    torch.manual_seed(0)
    theirs = state(torch_layer(source))
    for name, x in state(eval(source, vars(nn))).items():
        assert_alike(x, theirs[name])


@pytest.mark.parametrize(
    "call",
    [
        "uniform_(w, -3, 5)",
        "normal_(w, 2, 0.1)",
        "trunc_normal_(w)",
        "trunc_normal_(w, 1, 0.5, 2, 9)",
        "constant_(w, 0.3)",
        "zeros_(w)",
        "ones_(w)",
        "xavier_uniform_(w, 2)",
        "xavier_normal_(w)",
        "kaiming_uniform_(w, 5**0.5)",
        "kaiming_uniform_(w, mode='fan_out', nonlinearity='tanh')",
        "kaiming_normal_(w)",
        "kaiming_normal_(w, mode='fan_out', nonlinearity='selu')",
        "orthogonal_(w, 3)",
    ],
)
def test_initialisers(call):
    gt.manual_seed(0)
    torch.manual_seed(0)
    ours = eval(call, vars(nn.init) | {"w": gt.full((200, 50, 2, 3), 7.0)})
    with warnings.catch_warnings(action="ignore"):
        theirs = eval(call, vars(torch.nn.init) | {"w": torch.empty(200, 50, 2, 3)})
    assert_alike(ours, theirs)


@pytest.mark.parametrize(
    "arguments",
    [
        *[(name,) for name in ("linear", "conv2d", "conv_transpose1d", "sigmoid", "tanh", "relu")],
        *[("selu",), ("leaky_relu",), ("leaky_relu", 0.2)],
    ],
)
def test_gains(arguments):
    assert nn.init.calculate_gain(*arguments) == pytest.approx(
        torch.nn.init.calculate_gain(*arguments)
    )
