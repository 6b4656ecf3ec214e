"""What each of two ranks runs: `mpiexec -n 2 python -m tests.distributed.ranks DEVICE`."""

import copy
import sys

import numpy as np
import pytest

import gradten as gt
from gradten import distributed as dist
from gradten import nn
from gradten._backend import job
from gradten._core.interception import Interceptor, intercept


class Exchanges(Interceptor):
    def __init__(self):
        self.seen = []

    def on_result(self, call, result):
        if call.plan.operation == "all_reduce":
            self.seen.append((result.numel(), result.dtype))


def check_collectives(device, rank):
    x = gt.tensor([[1.0, 5.0], [3.0, 0.0]] if rank else [[2.0, 1.0], [4.0, 8.0]], device=device)
    x = x.named("row", "column").T
    assert dist.all_reduce(x).names == ("column", "row")
    assert dist.all_reduce(x, "mean").tolist() == [[1.5, 3.5], [3, 4]]
    assert dist.all_reduce(x.long(), "max").tolist() == [[2, 4], [5, 8]]
    assert dist.all_reduce(x.double().sum(), "min").item() == 9
    assert dist.all_reduce(x[:0]).shape == (0, 2)
    assert dist.broadcast(x.bfloat16(), 1).tolist() == [[1, 3], [5, 0]]
    assert dist.broadcast(x[1, 1] > 0).item() is True
    assert dist.broadcast(x.to_sparse(), 1).to_dense().tolist() == [[1, 3], [5, 0]]
    assert dist.shard(gt.arange(4, name="batch"), "batch").tolist() == [2 * rank, 2 * rank + 1]
    # The ranks' losses are 1 and 2 times the mean.
    w = gt.ones(1, device=device, requires_grad=True)
    assert gt.grad(dist.all_reduce(w, "mean").sum() * (rank + 1), w).item() == 1.5


def of_both(x):
    return [dist.broadcast(x, source).tolist() for source in (0, 1)]


def check_extremes_are_the_same_on_all_ranks(device, rank):
    nan, inf = np.nan, np.inf
    values = np.array([[nan, 1, nan, -inf, 0.0, 2, inf], [1, nan, inf, -3, -0.0, 5, nan]])
    for op, reference in ("max", np.max), ("min", np.min):
        for dtype in gt.float64, gt.float16:
            got = dist.all_reduce(gt.tensor(values[rank], dtype=dtype, device=device), op)
            np.testing.assert_array_equal(got.numpy(), reference(values, 0))
            assert (got.dtype, np.signbit(got.numpy()[4])) == (dtype, False)
    assert device == "cpu" or gt.zeros(1, device="cuda").device == device


def check_sync_batch_norm_equals_one_batch(device, rank):
    rng = np.random.default_rng(0)
    x, seed = (gt.tensor(3 + rng.standard_normal((5, 2, 3)), device=device) for _ in range(2))
    whole = nn.BatchNorm1d(2, device=device, dtype=gt.float64)
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole))
    own = slice(1, 5) if rank else slice(1)
    found = []
    for layer, part in (whole, slice(5)), (synced, own):
        given = x[part].clone().requires_grad_()
        y = layer(given)
        of_input, of_weight = gt.grad((y * seed[part]).sum(), (given, layer.weight))
        if layer is whole:
            y, of_input = y[own], of_input[own]
        else:
            of_weight = dist.all_reduce(of_weight)
        found.append([y, of_input, of_weight, layer.running_mean, layer.running_var])
    for expected, actual in zip(*found, strict=True):
        np.testing.assert_allclose(actual.cpu().numpy(), expected.cpu().numpy(), 1e-10)


def check_shards_cover_each_row_once(device, rank):
    def loader():
        return gt.data.batches(gt.arange(41), batch_size=4, shard=(rank, 2))

    def counts(batches):
        return dist.all_reduce(gt.bincount(gt.cat(batches, 0), minlength=41)).tolist()

    gt.manual_seed(rank)
    first, second = loader(), loader()
    if rank == 0:
        next(iter(first))
    loop = iter(first)
    begun = [next(loop), next(loop)]
    second.load_state_dict({key: dist.broadcast(x) for key, x in first.state_dict().items()})
    dist.broadcast_parameters(nn.Linear(1, 1))
    parts = [dist.shard(x) for x in gt.data.batches(gt.arange(1, 41), batch_size=4)]
    assert counts(parts) == [0] + [1] * 40
    assert counts([*begun, *second]) == counts([*begun, *loop]) == counts([*first]) == [1] * 41


def check_noise_differs_and_the_shared_stream_stays_in_step(device, rank):
    gt.manual_seed(0)
    x = gt.full((64,), 0.5, device=device)
    compiled = gt.compile(lambda x: gt.dropout(x))
    for draw in gt.dropout, gt.randn_like, gt.bernoulli, compiled, lambda x: x.clone().normal_():
        noise = [tuple(each) for _ in range(4) for each in of_both(draw(x))]
        assert len(set(noise)) == 8
    gt.dropout(gt.ones(10 + rank, device=device))
    layer = nn.Linear(3, 3)
    layer.bias.data.normal_()
    for shared in layer.weight, layer.bias, gt.randperm(20), gt.randn(3, device=device):
        first, second = of_both(shared)
        assert first == second
    state = {key: dist.broadcast(x) for key, x in gt.default_generator.state_dict().items()}
    expected = gt.dropout(x).tolist()
    gt.manual_seed(rank)
    gt.default_generator.load_state_dict(state)
    assert gt.dropout(x).tolist() == expected


def check_clipping_knows_the_loss_scale_of_a_gradient_from_another_rank(device, rank):
    model = nn.Module()
    model.a, model.b = (gt.parameter(gt.zeros(1, device=device)) for _ in range(2))
    optimizer, scaler = gt.optim.SGD(model.parameters(), 1), gt.optim.GradScaler()
    scaler.scale((8 * model.b if rank else 6 * model.a).sum()).backward()
    held = model.b.grad if rank else model.a.grad
    dist.average_gradients(model)
    assert held.item() == (3 + rank) * scaler.get_scale()
    assert gt.optim.clip_grad_norm_(model.parameters(), 1).item() == 5
    scaler.step(optimizer)
    scaler.update()
    assert [model.a.item(), model.b.item()] == pytest.approx([-0.6, -0.8])


def check_the_loss_follows_one_process(device, rank):
    gt.manual_seed(rank)
    model = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3)).to(device)
    model.count = gt.buffer(gt.tensor(rank, device=device))
    dist.broadcast_parameters(model)
    assert model.count.item() == 0
    gt.manual_seed(2)
    data = gt.randn(32, 5), gt.randint(0, 3, 32)

    def losses(model, ranks, wrap=lambda step: step):
        optimizer = gt.optim.Adam(model.parameters(), 0.05)
        shard = (rank, 2) if ranks == 2 else None
        loader = gt.data.batches(
            *data, batch_size=8 // ranks, shard=shard, generator=gt.Generator(0), device=device
        )

        @wrap
        def step(x, y):
            optimizer.zero_grad()
            (loss := gt.cross_entropy(model(x), y, -1)).backward()
            if shard:
                dist.average_gradients(model, bucket_bytes=128)
                loss = dist.all_reduce(loss.detach(), "mean")
            optimizer.step()
            return loss

        return [step(x, y).item() for x, y in [*loader, *loader, *loader]]

    alone = losses(copy.deepcopy(model), 1)
    compiled = losses(copy.deepcopy(model), 2, gt.compile)
    np.testing.assert_allclose([losses(model, 2), compiled], [alone] * 2, rtol=0, atol=1e-5)
    assert sum(alone[-4:]) < sum(alone[:4])
    assert all(gt.equal(x.detach(), dist.broadcast(x)) for x in model.parameters())


def check_every_kind_of_gradient(device, rank):
    def dense(*values, dtype=gt.float32):
        return gt.tensor(values, dtype=dtype, device=device)

    def sparse(*values):
        return dense(*values).to_sparse()

    # Each rank's gradient, and the mean. In float16, the sum would overflow.
    cases = {
        "both": (dense(1, 2), dense(3, 6), [2, 4]),
        "one": (None, dense(3, 6), [1.5, 3]),
        "none": (None, None, None),
        "sparse": (sparse(1, 0), sparse(3, 4), [2, 2]),
        "one_sparse": (sparse(1, 0), None, [0.5, 0]),
        "mixed": (sparse(1, 0), dense(3, 4), [2, 2]),
        "half": (dense(6e4, 1, dtype=gt.float16), dense(6e4, 2, dtype=gt.float16), [6e4, 1.5]),
        "brain": (dense(1, 2, dtype=gt.bfloat16), None, [0.5, 1]),
        "double": (None, dense(2e-300, 0, dtype=gt.float64), [1e-300, 0]),
    }
    model = nn.Module()
    for name, (first, second, _) in cases.items():
        dtype = next((g.dtype for g in (first, second) if g is not None), None)
        setattr(model, name, x := gt.parameter(gt.zeros(n=2, dtype=dtype, device=device)))
        x.grad = second if rank else first
    with intercept(exchanges := Exchanges()):
        dist.average_gradients(model, bucket_bytes=24)
    for name, x in model.named_parameters():
        assert (None if x.grad is None else x.grad.to_dense().tolist()) == cases[name][2], name
        assert x.grad is None or (x.grad.layout is gt.Sparse) == ("sparse" in name)
    assert exchanges.seen[2:] == [(6, gt.float32), (4, gt.float32), (2, gt.float64)]


def check_one_rank_traces_while_another_replays(device, rank):
    model = nn.Linear(1, 1).to(device)

    @gt.compile
    def step(x):
        model.zero_grad()
        model(x).sum().backward()
        dist.average_gradients(model)
        dist.barrier()

    total = gt.compile(lambda x: dist.all_reduce(x.sum()))
    for rows in 1, 1, 3, 1, 5:
        x = gt.ones(rows if rank else 1, 1, device=device, requires_grad=True)
        step(x.detach())
        assert model.bias.grad.item() == (1 + rows) / 2
        assert gt.grad(total(x), x).tolist() == [[2]] * len(x)


def check_refusals_reach_all_ranks(device, rank):
    for model, words in [
        (nn.Linear(2, 3 + rank), r"2 tensors\n  rank 0  weight: float32\[3, 2\].*\n  rank 1  w"),
        (nn.Linear(2, 3, bias=rank == 0), "rank 1  nothing"),
        (nn.Linear(2, 3).freeze() if rank else nn.Linear(2, 3), "frozen"),
    ]:
        before = model.to(device).weight.tolist()
        with pytest.raises(gt.DistributedError, match=words):
            dist.broadcast_parameters(model)
        assert model.weight.tolist() == before
    with pytest.raises(gt.DistributedError, match="average_gradients: the ranks are not at"):
        dist.average_gradients(nn.Linear(2, 3 + rank))
    with pytest.raises(gt.DistributedError, match=r"rank 1  all_reduce \(sum\) of float32\[2\]"):
        dist.all_reduce(gt.ones(1 + rank, device=device))
    with pytest.raises(gt.ShapeError, match="batch=3 is not a multiple of the 2 ranks"):
        dist.shard(gt.ones(batch=3))
    dist.barrier()


def main(device):
    if device == "emulated":
        from tests.emulator import nccl

        nccl.install()
    device, rank = dist.init("cpu" if device == "cpu" else "cuda"), dist.rank()
    assert dist.world_size() == 2
    job._MOST_ELEMENTS = 3  # So that arrays are sent in parts.
    checks = [value for name, value in globals().items() if name.startswith("check_")]
    for check in checks:
        check(device, rank)
    if sys.argv[1] == "emulated":
        assert (6, "f4") in nccl.calls
    sys.stdout.write(f"{len(checks)} checks on {device}\n")


if __name__ == "__main__":
    main(sys.argv[1])
