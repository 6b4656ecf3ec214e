"""Gradients to and from PyTorch. The oracle is the same model in PyTorch alone."""

import copy
import gc
import io
import weakref

import pytest
import torch

import gradten as gt
from gradten import Float, Int, Tensor, nn
from gradten.interop import as_torch, from_torch_function
from tests.ops.running import a_gpu

close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    gt.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"])
def devices(request, monkeypatch):
    """gradten's device and PyTorch's. Without a GPU, PyTorch's CPU faces the emulated one."""
    if request.param == "cpu" or (torch.cuda.is_available() and gt.cuda.is_available()):
        yield request.param, request.param
        return
    if gt.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    inward, outward = gt.from_torch, gt.to_torch
    with a_gpu() as device:

        def from_torch(tensor, requires_grad=False, copy=None):
            x = inward(tensor, copy=copy)
            data = gt.zeros(0, device=device)._value.data.view_of(x._value.data)
            return gt.from_dlpack(data, requires_grad=requires_grad)

        def to_torch(x, copy=None):
            assert x.device == device
            return outward(x.detach().cpu(), copy=copy)

        monkeypatch.setattr(gt, "from_torch", from_torch)
        monkeypatch.setattr(gt, "to_torch", to_torch)
        yield device, "cpu"


def block(library):
    return library.Sequential(library.Linear(4, 4), library.Tanh(), library.BatchNorm1d(4))


def test_pytorchs_optimiser_trains_a_gradten_module(devices):
    inner = block(nn).to(devices[0])
    mixed, plain = (
        torch.nn.Sequential(torch.nn.Linear(3, 4), middle, torch.nn.ReLU(inplace=True)).to(
            devices[1]
        )
        for middle in (as_torch(inner), block(torch.nn))
    )
    mixed.load_state_dict(plain.state_dict())
    x = torch.randn(8, 3, device=devices[1])
    for model in (mixed, plain):
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            (model(x) - 1).square().mean().backward()
            optimizer.step()
    close(torch.tensor(inner[0].weight.tolist()), plain[1][0].weight.cpu())
    close(mixed.state_dict(), plain.state_dict())
    close(mixed.eval()(x), plain.eval()(x))
    assert not inner[2].training


@gt.checked
def several(
    pair: tuple[Float[Tensor, "n"], Float[Tensor, "n"]], *, power: int, unused: Tensor
) -> dict[str, Tensor]:
    a, b = pair
    return {"sum": a + b, "power": gt.tanh(a) ** power, "same": b, "top": a.argmax("n")}


def test_structures_and_several_results():
    a, b, unused = (torch.randn(3, dtype=torch.float64, requires_grad=True) for _ in range(3))
    wrapped = as_torch(several)
    assert torch.autograd.gradcheck(
        lambda a, b: tuple(wrapped((a, b), power=2, unused=unused).values()), (a, b)
    )
    for _ in range(2):
        wrapped((a, b), power=2, unused=unused)["sum"].sum().backward()
    assert (a.grad.tolist(), b.grad.tolist(), unused.grad) == ([2] * 3, [2] * 3, None)
    with pytest.raises(gt.ShapeError, match=r"several: pair\[1\] does not fit"):
        wrapped((a, b[1:]), power=2, unused=unused)


def test_writes_in_place_corrupt_nothing():
    x = torch.randn(3, requires_grad=True)
    hidden = x * 1
    y = as_torch(lambda h: gt.exp(h * h))(hidden)
    with torch.no_grad():
        hidden.zero_()
    y.mul_(2).sum().backward()
    close(x.grad, 4 * x * (x * x).exp())
    layer = as_torch(nn.Linear(3, 1))
    y = layer(x)
    torch.nn.init.zeros_(layer.weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


class Tied(nn.Module):
    def __init__(self) -> None:
        self.type = nn.Embedding(5, 2, sparse=True)
        self.table = self.type.weight.named("token", None)
        self.frozen = nn.Linear(2, 2).freeze()

    def look_up(self, ids: Int[Tensor, "n"]) -> Float[Tensor, "n 2"]:
        return self.frozen(self.type(ids))


def test_state_follows_either_side():
    inner, ids = Tied(), torch.tensor([1, 1, 4])
    model = as_torch(inner.look_up)
    states = {name: p.requires_grad for name, p in model.named_parameters()}
    assert states == {"type.weight": True, "frozen.weight": False, "frozen.bias": False}
    weight = next(model.parameters())
    model.double()
    assert inner.table.dtype is inner.type.weight.dtype is gt.float64
    inner.table.assign(gt.ones(5, 2, dtype=gt.float64))
    inner.unfreeze()
    model(ids).sum().backward()
    assert (weight.min(), weight.grad.is_sparse, model.frozen.bias.grad[0]) == (1, False, 3)
    inner.to(gt.float32)
    assert model(ids).dtype is weight.dtype is torch.float32


def test_a_snapshot_survives_later_steps():
    inner = nn.Linear(2, 1)
    model = as_torch(inner)
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    snapshots, places = [], []
    for step in range(4):
        if step < 2:
            snapshots.append((inner.state_dict()["bias"], inner.bias.item()))
        model(torch.ones(2)).backward()
        optimizer.step()
        places.append(model.bias.data_ptr())
    assert all(kept.item() == then != inner.bias.item() for kept, then in snapshots)
    assert places[1] == places[2] == places[3] == gt.to_torch(inner.bias, copy=False).data_ptr()


def _reloaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("clone", [copy.deepcopy, _reloaded])
def test_a_copy_has_state_of_its_own(clone):
    model, x = as_torch(nn.Linear(2, 1, bias=False)), torch.ones(2)
    twin, before = clone(model), model(x).item()
    assert twin(x).item() == before
    torch.nn.init.ones_(twin.weight)
    assert (twin(x).item(), model(x).item()) == (2, before)


def test_the_graph_is_freed_by_the_backward_pass():
    kept = []

    def function(x):
        kept.append(weakref.ref((y := gt.exp(x))._value.data))
        return y

    x = torch.ones(2, requires_grad=True)
    loss = as_torch(function)(x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    gc.collect()
    assert kept[0]() is None
    with pytest.raises((gt.GradientError, RuntimeError), match=r"freed"):
        loss.backward()
    with torch.no_grad():
        assert not as_torch(function)(x).requires_grad


def test_as_torch_refuses_what_would_be_lost():
    x, layer = torch.ones(2, requires_grad=True), nn.Linear(2, 2)
    with pytest.raises(gt.GradientError, match="PyTorch could not train"):
        as_torch(lambda x: layer(x))(x)
    with pytest.raises(gt.GradientError, match="second derivative"):
        torch.autograd.grad(as_torch(gt.exp)(x).sum(), x, create_graph=True)
    for wrong in (3, nn.Linear, torch.nn.ReLU()):
        with pytest.raises(gt.ArgumentError, match="as_torch: expected a gradten function"):
            as_torch(wrong)


def test_gradten_trains_through_a_pytorch_module(devices):
    middle = torch.nn.Sequential(torch.nn.ReLU(inplace=True), torch.nn.Linear(4, 2)).to(devices[1])

    @from_torch_function(middle)
    def head(x: Float[Tensor, "batch 4"]) -> Float[Tensor, "batch 2"]: ...

    x = torch.randn(5, 4, requires_grad=True, device=devices[1])
    expected = torch.autograd.grad(middle(x.tanh().clone()).square().sum(), [x, middle[1].weight])
    ours = gt.tensor(x.tolist(), names=("sample", None), device=devices[0], requires_grad=True)
    y = head(gt.tanh(ours))
    assert (y.names, y.device) == (("sample", None), ours.device)
    close(gt.to_torch(gt.grad(y.square().sum(), ours, retain_graph=True)), expected[0])
    assert middle[1].weight.grad is None
    y.square().sum().backward()
    close([gt.to_torch(ours.grad), middle[1].weight.grad], list(expected))
    middle.zero_grad()
    head(gt.tanh(ours.detach())).square().sum().backward()
    close(middle[1].weight.grad, expected[1])


def _several(tensors, unused, *, scale):
    a, b = tensors
    return (a * b * scale).sin(), a.cumsum(0), a.argmax()


@from_torch_function(_several)
def theirs(
    tensors: list[Float[Tensor, "n"]], unused: Tensor, *, scale: float = 2.0
) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"], Int[Tensor, ""]]: ...


def test_a_pytorch_function_with_structures_and_several_results():
    inputs = [gt.randn(3, dtype=gt.float64, requires_grad=True) for _ in range(3)]
    assert gt.testing.gradcheck(lambda a, b, c: gt.mul(*theirs([a, b], c)[:2]), tuple(inputs))
    with gt.no_grad():
        y, _, top = theirs(inputs[:2], inputs[2])
    assert [x._meta.requires_grad for x in (y, top)] == [True, False]
    with pytest.raises(gt.GradientError, match="no graph"):
        y.sum().backward()


def test_sparse_arguments_get_sparse_gradients():
    @from_torch_function(torch.sparse.mm)
    def product(a: Float[Tensor, "n k"], b: Float[Tensor, "k m"]) -> Float[Tensor, "n m"]: ...

    a = gt.parameter(gt.eye(2).to_sparse())
    product(a, gt.tensor([[2.0], [3.0]])).sum().backward()
    assert (a.grad.layout, a.grad.to_dense().tolist()) == (gt.Sparse, [[2, 0], [0, 3]])


def test_from_torch_function_refuses():
    def signature(x: Float[Tensor, "n"]) -> Float[Tensor, "n"]: ...

    x = gt.ones(2, requires_grad=True)
    with pytest.raises(gt.ShapeError, match="signature: result does not fit"):
        from_torch_function(torch.diff)(signature)(x)
    with pytest.raises(gt.ArgumentError, match="signature: PyTorch's function returned no tensor"):
        from_torch_function(len)(signature)(x)
    with pytest.raises(gt.ArgumentError, match="expected a signature, got Tensor"):
        from_torch_function(torch.exp)(x)
    with pytest.raises(gt.ArgumentError, match="expected a PyTorch function"):
        from_torch_function("exp")


def test_two_wrappers_of_one_layer_train_the_same_tensors():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.ones_(layer.weight)
    model = torch.nn.Sequential(gt.interop.as_torch(layer), gt.interop.as_torch(layer.forward))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
    for _ in range(2):
        optimizer.zero_grad()
        model(torch.ones(1)).sum().backward()
        optimizer.step()
    assert layer.weight.item() == 0.25


def test_a_write_to_an_argument_crosses_back_to_pytorch():
    w = torch.ones(1, requires_grad=True)
    x = w * 1
    (gt.interop.as_torch(lambda x: x.mul_(3).square())(x) + x).backward()
    assert (x.item(), w.grad.item()) == (3, 21)


def test_a_write_to_an_argument_crosses_back_to_gradten():
    @from_torch_function(
        lambda x, *stats: torch.nn.functional.batch_norm(x.mul_(3), *stats, None, None, True)
    )
    def normalized(x: Tensor, mean: Tensor, variance: Tensor) -> Tensor: ...

    w, mean = gt.ones(2, 1, requires_grad=True), gt.zeros(1)
    x = w * 1
    normalized(x, mean, gt.ones(1))
    assert (mean.item(), gt.grad(x.sum(), w).tolist()) == (pytest.approx(0.3), [[3], [3]])
