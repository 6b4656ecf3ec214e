"""What a user meets at a GPU's limits: other devices, too little memory, and very large tensors."""

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten._backend.cuda import losses, norms
from tests import emulator
from tests.emulator import arrays


def assert_usable(device):
    assert (gt.ones(2, 3, device=device) @ gt.ones(3, device=device)).tolist() == [3, 3]


@pytest.mark.parametrize(
    "call",
    [
        lambda x, other: x + other,
        lambda x, other: x @ other,
        lambda x, other: gt.linear(x, x, other[0]),
        lambda x, other: gt.layer_norm(x, 2, other[0]),
        lambda x, other: gt.cross_entropy(x.bfloat16(), other[0].long(), 1),
        lambda x, other: gt.scaled_dot_product_attention(x, x, x, other),
        lambda x, other: gt.conv1d(x, other[None]),
        lambda x, other: nn.Linear(2, 2).to(other.device)(x),
    ],
)
def test_mixed_devices_are_named(device, call):
    for other in {"cpu", "cuda:0"} - {device}:
        with pytest.raises(gt.DeviceError, match=f"(?s)(?=.*{device})(?=.*{other})"):
            call(gt.ones(2, 2, device=device), gt.ones(2, 2, device=other))
    assert_usable(device)


def test_a_device_that_does_not_exist(device):
    absent = f"cuda:{gt.cuda.device_count()}"
    for call in (lambda: gt.ones(1, device=absent), lambda: nn.Linear(2, 2).to(absent)):
        with pytest.raises(gt.DeviceError, match=f"there is no device {absent}"):
            call()
    assert_usable(device)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("matmul", lambda x: x[0, :, :1] @ x[0, :, :1].mT),
        ("layer_norm", lambda x: gt.layer_norm(x, 16)),
        ("scaled_dot_product_attention", lambda x: gt.scaled_dot_product_attention(x, x, x)),
    ],
)
def test_running_out_of_memory(device, name, call):
    huge = gt.ones(16, device=device).expand(2**14, 2**20, 16)
    with pytest.raises(gt.AllocationError, match=f"{name}: cannot allocate .* on {device}"):
        call(huge)
    assert_usable(device)


def test_running_out_of_memory_in_the_backward_pass(device, monkeypatch):
    if not emulator.installed():
        pytest.skip("only the emulator's memory can be shrunk")
    x = gt.zeros(4, 64, device=device, requires_grad=True)
    loss = gt.cross_entropy(x, gt.arange(4, device=device), 1)
    with monkeypatch.context() as patch:
        patch.setattr(arrays, "CAPACITY", 1000)
        with pytest.raises(gt.AllocationError, match="cannot allocate 1,024 bytes"):
            loss.backward()
    gt.cross_entropy(x, gt.arange(4, device=device), 1).backward()
    assert x.grad[0, 0].item() == pytest.approx((1 / 64 - 1) / 4)


def test_operands_that_lie_2_to_the_31_elements_apart(device):
    values = gt.randn(2, 16, generator=gt.Generator(0)).half().to(device)
    backend = values._meta.backend
    with backend._device.context:
        try:
            spread = backend.xp.zeros((2, 2**31), "float16")[:, :16]
        except MemoryError:
            pytest.skip("needs 8 GiB")
    backend.write(spread, values._value.data)
    far = values + 0
    far._value.data = spread
    for call in (lambda x: x @ x.mT, lambda x: gt.scaled_dot_product_attention(x, x, x)):
        np.testing.assert_allclose(call(far).numpy(), call(values).numpy(), 2e-3)


@pytest.mark.parametrize(("rows", "length"), [(2**31 + 5, 4), (2**22 + 1, 1024), (2**16, 50257)])
def test_launches_cover_more_than_2_to_the_31_elements(rows, length):
    launches = [losses.rows_launch(rows, length, 2)]
    if chosen := norms.row_variant(rows, length, "float16"):
        variant, launch = chosen
        assert launch.threads[0] * variant.packs * variant.width >= length
        launches.append(launch)
    for blocks, (_, stacked) in launches:
        assert blocks < 2**31
        assert blocks * stacked >= rows


def test_the_last_rows_of_more_than_2_to_the_31_elements(device):
    if emulator.installed():
        pytest.skip("the emulator would take hours")

    def results(x):
        x, labels = gt.parameter(x), gt.zeros(len(x), dtype=gt.int64, device=device)
        yield gt.grad(gt.cross_entropy(x, labels, 1, reduction="sum"), x)[-2:].numpy()
        x = x.detach()
        for call in (gt.relu, lambda x: gt.softmax(x, 1), lambda x: gt.layer_norm(x, 1024)):
            yield call(x)[-2:].numpy()
        yield x.sum(1)[-2:].numpy()
        yield (x @ x[-8:].mT / 1024)[-2:].numpy()

    try:
        x = gt.randn(2**21 + 2, 1024, dtype=gt.float16, device=device)
        for actual, expected in zip(results(x), results(x[-8:] + 0), strict=True):
            np.testing.assert_allclose(actual, expected, 4e-3, 1e-4)
    except MemoryError:
        pytest.skip("needs 16 GiB")
