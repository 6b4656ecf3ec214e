"""What a dry run does, and what it leaves alone."""

import copy
import pickle
import threading
import tracemalloc

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten._core.interception import any_interceptor


class Block(nn.Module):
    def __init__(self, width, heads, hidden):
        self.heads = heads
        self.first, self.second = nn.RMSNorm(width), nn.RMSNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width, False), nn.Linear(width, width, False)
        self.up, self.down = nn.Linear(width, 2 * hidden, False), nn.Linear(hidden, width, False)

    def forward(self, x):
        parts = self.qkv(self.first(x)).chunk(3, -1)
        q, k, v = (gt.rearrange(t, "b t (h c) -> b h t c", h=self.heads) for t in parts)
        mixed = gt.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(gt.rearrange(mixed, "b h t c -> b t (h c)"))
        gate, value = self.up(self.second(x)).chunk(2, -1)
        return x + self.down(gt.silu(gate) * value)


def test_seven_billion_parameters_train_on_an_absent_gpu_in_no_memory():
    def step():
        blocks = [Block(4096, 32, 11008) for _ in range(32)]
        ends = nn.RMSNorm(4096), nn.Linear(4096, 32000, False)
        model = nn.Sequential(nn.Embedding(32000, 4096), *blocks, *ends).to("cuda:3", gt.bfloat16)
        optimizer = gt.optim.AdamW(model.parameters())
        tokens = gt.randint(0, 32000, batch=8, seq=2048, device="cuda:3")
        gt.cross_entropy(model(tokens), tokens, -1).backward()
        gt.optim.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return model

    tracemalloc.start()
    try:
        with gt.dry_run():
            model = step()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sum(p.numel() for p in model.parameters()) == 6_738_415_616  # As Llama 2 7B.
    assert all((p.grad.shape, p.grad.device) == (p.shape, "cuda:3") for p in model.parameters())
    assert peak < 64 * 2**20


def test_shape_and_device_errors_are_the_usual_ones():
    with gt.dry_run():
        x = gt.ones(batch=2, feature=3, device="cuda")
        with pytest.raises(gt.ShapeError, match="inner dims differ"):
            x @ x
        with pytest.raises(gt.DeviceError, match="cuda:0 and cpu"):
            x + gt.ones(3)


@pytest.mark.skipif(gt.cuda.device_count() > 7, reason="the device is there")
def test_an_absent_device_is_absent_again_afterwards():
    with gt.dry_run():
        kept = gt.zeros(2, device="cuda:7")
    with pytest.raises(gt.DeviceError):
        gt.zeros(2, device="cuda:7")
    with pytest.raises(gt.DryRunError):
        kept + 1


READS = [
    *(gt.Tensor.item, gt.Tensor.tolist, gt.Tensor.numpy, bool, float, np.asarray, pickle.dumps),
    "{:.2f}".format,
]


@pytest.mark.parametrize("read", READS)
def test_reading_is_refused_inside_and_afterwards(read):
    with gt.dry_run():
        x = gt.ones(1, device="cuda")
        with pytest.raises(gt.DryRunError, match="has no values"):
            read(x)
    with pytest.raises(gt.DryRunError, match="has no values"):
        read(x)
    assert "dry run" in repr(x)


def test_a_shape_that_values_decide_is_refused_by_the_operations_name():
    with gt.dry_run(), pytest.raises(gt.DryRunError, match=r"^nonzero: .* depends on values"):
        gt.nonzero(gt.ones(3))


def test_outside_no_write_mixes_real_and_dry():
    real, layer = gt.ones(2), nn.Linear(2, 2)
    with gt.dry_run():
        dry, weights = gt.zeros(2), nn.Linear(2, 2).state_dict()
    for write in (
        lambda: real.assign(dry),
        lambda: dry.assign(real),
        lambda: gt.relu(dry, out=real),
        lambda: gt.relu(real, out=dry),
        lambda: layer.load_state_dict(weights),
    ):
        with pytest.raises(gt.DryRunError):
            write()
    assert real.tolist() == [1, 1]
    assert layer(real).isfinite().all()


def test_a_real_tensor_can_be_read_until_it_is_written():
    x = gt.ones(1)
    with gt.dry_run():
        assert x.item() == 1
        x.assign(x + 1)
        with pytest.raises(gt.DryRunError, match="written to in this dry run"):
            x.item()
    assert x.item() == 1


def _train(model, optimizer, schedule):
    optimizer.zero_grad()
    model(gt.randn(4, 3, device=model[0].weight.device)).square().sum().backward()
    optimizer.step()
    schedule.step()


@pytest.mark.parametrize("warm", [0, 2])
@pytest.mark.parametrize("fails", [False, True])
def test_training_goes_on_bit_for_bit_after_a_dry_step(warm, fails):
    def outcome(interrupted):
        gt.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3, momentum=None), nn.Dropout())
        optimizer = gt.optim.AdamW(model.parameters(), 0.1)
        parts = model, optimizer, gt.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        for _ in range(warm):
            _train(*parts)
        if interrupted:
            try:
                with gt.dry_run():
                    _train(*parts)
                    model.load_state_dict(copy.deepcopy(model).state_dict())
                    model.to("cuda").freeze()
                    assert not fails
            except AssertionError:
                assert fails
        gradients = [p.grad is not None and p.grad.tolist() for p in model.parameters()]
        _train(*parts)
        return gradients, [x.tolist() for x in model.state_dict().values()]

    assert outcome(True) == outcome(False)


def test_a_real_graph_survives_a_dry_backward_pass_and_dry_writes():
    w = gt.tensor([1.0, 2.0], requires_grad=True)
    y = w.exp()
    loss = (w * w + y).sum()
    with gt.dry_run():
        loss.backward()
        assert w.grad.shape == (2,)
        w.assign(w * 0)
        gt.relu(w, out=y)
    assert w.grad is None
    loss.backward()
    np.testing.assert_allclose(w.grad.numpy(), [2 + np.e, 4 + np.e**2], rtol=1e-6)


def test_what_a_module_kept_of_a_dry_call_is_gone():
    class Caching(nn.Module):
        def __init__(self):
            self.seen, self.count = [], 0

        def forward(self, x):
            self.seen.append(x * 2)
            self.count += 1
            self.last = x + 1

    module = Caching()
    seen = module.seen
    with gt.dry_run():
        module(gt.ones(1))
    assert (module.seen is seen, seen, module.count) == (True, [], 0)
    assert not hasattr(module, "last")


def test_blocks_nest_and_other_threads_compute():
    found = []
    with gt.dry_run():
        with gt.dry_run(), gt.detect_anomaly():
            gt.ones(1).log()
        thread = threading.Thread(target=lambda: found.append((gt.ones(1) + 1).item()))
        thread.start()
        thread.join()
        with pytest.raises(gt.DryRunError):
            gt.ones(1).item()
    assert found == [2]
    assert not any_interceptor


def test_second_derivatives_run_dry():
    with gt.dry_run():
        x = gt.randn(batch=2, feature=3, device="cuda", requires_grad=True)
        slope = gt.grad(gt.layer_norm(x, 3).softmax("feature").prod(), x, create_graph=True)
        assert gt.grad(slope.sum(), x).names == ("batch", "feature")
