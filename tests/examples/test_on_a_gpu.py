"""The examples on CUDA: they run, and a training step neither waits nor uploads."""

import math
import re
from contextlib import contextmanager
from importlib import import_module

import convnet
import gpt
import numpy as np
import pytest

import gradten as gt
from gradten import nn
from tests.compile.counting import launched as launched
from tests.examples.small_runs import SMALL
from tests.examples.small_runs import run as run
from tests.examples.small_runs import story as story


@contextmanager
def never_waiting(device):
    """Capture the block's work, during which CUDA refuses every wait, and then do that work."""
    cuda = import_module("cupy").cuda
    with cuda.Device(int(str(device).removeprefix("cuda:"))):
        cuda.get_current_stream().synchronize()
        with cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                yield
            finally:
                graph = stream.end_capture()
            graph.launch()
            stream.synchronize()


@pytest.mark.parametrize("example", SMALL, ids=lambda example: example.__name__)
def test_every_example_runs(example, device, run, story):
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
    with never_waiting(device):
        losses.append(step())
    values = [loss.item() for loss in losses]
    np.testing.assert_allclose(values, [on_the_cpu().item() for _ in values], 0.05)


@pytest.mark.parametrize("make", [transformer, fused_transformer, convolutional])
def test_a_compiled_step_is_one_graph(make, device, launched):
    plain, step = training(make, device, gt.float32), gt.compile(training(make, device, gt.float32))
    for _ in range(5):
        assert math.isclose(step().item(), plain().item(), rel_tol=1e-3)
    assert len(launched) >= 2
    assert len(set(launched)) == 1


def test_small_constants_reach_the_device_without_a_wait(device):
    x = gt.arange(6.0, device=device)
    with never_waiting(device):
        made = gt.arange(8192, device=device)[-1], x.new_tensor([1.5]), x[[4, 0]], x.unfold(0, 2, 4)
    assert [y.tolist() for y in made] == [8191, [1.5], [4, 0], [[0, 1], [4, 5]]]


def test_a_graph_does_not_repeat_what_the_host_drew(device):
    def shuffled(x):
        for _ in range(12):
            x = x[gt.randperm(8, device=device)]
        return x

    step, x = gt.compile(shuffled), gt.arange(8, device=device)
    gt.manual_seed(0)
    assert len({tuple(step(x).tolist()) for _ in range(8)}) == 8


def test_sorting_waits_for_nothing(device):
    x, members = gt.tensor([3.0, 1.0, 2.0], device=device), gt.tensor([2.0], device=device)
    with never_waiting(x.device):
        made = x.sort(0)[0], x.argsort(0), x.topk(2, 0)[1], x.median(), x.quantile(0.25)
        made += (gt.isin(x, members),)
    assert [y.tolist() for y in made] == [[1, 2, 3], [1, 2, 0], [0, 2], 2, 1.5, [0, 0, 1]]


def test_a_graph_sorts_each_new_input(device, launched):
    def best(x):
        for _ in range(8):
            x = (x * 2).topk(4, 0)[0]
        return x

    step = gt.compile(best)
    for row in np.random.default_rng(0).integers(0, 99, (6, 9)).tolist():
        assert step(gt.tensor(row, device=device)).tolist() == [256 * n for n in sorted(row)[:4:-1]]
    assert len(launched) >= 3


def test_each_kind_of_wait_is_noticed(device):
    x = gt.ones(3, device=device)
    for wait in (x.tolist, x.nonzero, lambda: x[x > 0], lambda: gt.ones(2**15).to(device)):
        with pytest.raises(RuntimeError, match=r"(?i)captur"), never_waiting(x.device):
            wait()
