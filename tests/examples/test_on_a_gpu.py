"""The examples on CUDA: they run, and a training step neither waits nor uploads."""

import math
import re

import convnet
import gpt
import numpy as np
import pytest

import gradten as gt
from gradten import nn
from tests import emulator
from tests.emulator import arrays, graphs
from tests.examples.test_models import SMALL, run, story  # noqa: F401
from tests.ops.running import a_gpu


@pytest.fixture(scope="module")
def device():
    with a_gpu() as name:
        yield name


@pytest.mark.parametrize("example", SMALL, ids=lambda example: example.__name__)
def test_every_example_runs(example, device, run, story):  # noqa: F811
    file = [story] if hasattr(example.Settings, "file") else []
    options = [] if example.__name__ == "graphnet" else ["--batch", 2]
    printed = run(example, *file, *options, "--steps", 2, "--device", device)
    assert 0 < float(re.match(r"held-out loss: ([\d.]+)", printed)[1]) < 10


class Fused(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(9, 16), nn.RMSNorm(16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 16, dropout=0.0, batch_first=True)

    def forward(self, ids):
        return gt.linear(self.norm(self.layer(self.embed(ids))), self.embed.weight)


def transformer(device, dtype):
    model = gpt.GPT(vocab=9, context=4, width=16, heads=2, layers=1).to(device).to(dtype)
    ids = gt.randint(0, 9, 2, 5).to(device)
    return model, lambda: model.loss(ids)


def fused_transformer(device, dtype):
    model, ids = Fused().to(device).to(dtype), gt.randint(0, 9, 2, 4).to(device)
    return model, lambda: gt.cross_entropy(model(ids), ids, -1)


def convolutional(device, dtype):
    model = convnet.ConvNet(2, classes=10).to(device).to(dtype)
    images, labels = gt.randn(2, 1, 4, 4).to(device).to(dtype), gt.randint(0, 10, 2).to(device)
    return model, lambda: gt.cross_entropy(model(images), labels, "digit")


def perceptron(device, dtype):
    layers = nn.Linear(8, 16), nn.GELU(), nn.Dropout(0.01), nn.Linear(16, 8)
    model, x = nn.Sequential(*layers).to(device).to(dtype), gt.randn(64, 8).to(device).to(dtype)
    return model, lambda: gt.mse_loss(model(x), x)


def training(make, device, dtype):
    gt.manual_seed(0)
    model, next_loss = make(device, dtype)
    optimiser = gt.optim.AdamW(model.parameters(), 0.01)
    schedule = gt.optim.lr_scheduler.ExponentialLR(optimiser, 0.9)

    def step():
        optimiser.zero_grad()
        loss = next_loss()
        loss.backward()
        optimiser.step(max_norm=1.0)
        schedule.step()
        return loss.detach()

    return step


@pytest.mark.parametrize("dtype", [gt.float32, gt.float16, gt.bfloat16], ids=str)
@pytest.mark.parametrize("make", [transformer, fused_transformer, convolutional, perceptron])
def test_a_step_waits_only_where_a_value_is_read(make, dtype, device):
    on_the_cpu, step = training(make, "cpu", gt.float32), training(make, device, dtype)
    losses = [step()]
    arrays.waits.clear()
    losses.append(step())
    assert arrays.waits == []
    values = [loss.item() for loss in losses]
    assert not emulator.installed() or set(arrays.waits) == {"get"}
    np.testing.assert_allclose(values, [on_the_cpu().item() for _ in values], 0.05)


@pytest.mark.parametrize("make", [transformer, fused_transformer, convolutional])
def test_a_compiled_step_is_one_graph(make, device):
    plain, step = training(make, device, gt.float32), gt.compile(training(make, device, gt.float32))
    graphs.launches.clear()
    for _ in range(5):
        assert math.isclose(step().item(), plain().item(), rel_tol=1e-3)
    assert not emulator.installed() or graphs.launches


def test_small_constants_reach_the_device_without_a_wait(device):
    x = gt.arange(6.0, device=device)
    arrays.waits.clear()
    made = gt.arange(8192, device=device)[-1], x.new_tensor([1.5]), x[[4, 0]], x.unfold(0, 2, 4)
    assert arrays.waits == []
    assert [y.tolist() for y in made] == [8191, [1.5], [4, 0], [[0, 1], [4, 5]]]


def test_a_graph_does_not_repeat_what_the_host_drew(device):
    def shuffled(x):
        for _ in range(12):
            x = x[gt.randperm(8, device=device)]
        return x

    step, x = gt.compile(shuffled), gt.arange(8, device=device)
    gt.manual_seed(0)
    assert len({tuple(step(x).tolist()) for _ in range(8)}) == 8


def test_the_emulator_notices_each_kind_of_wait(device):
    if not emulator.installed():
        pytest.skip("only the emulator counts")
    x = gt.ones(3, device=device)
    for wait in (x.tolist, x.nonzero, lambda: x[x > 0], lambda: gt.ones(2**15).to(device)):
        arrays.waits.clear()
        wait()
        assert arrays.waits
