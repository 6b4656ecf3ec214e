"""Data-parallel training on MPI. Without `mpiexec`, a program is the only rank of its job."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from itertools import zip_longest

import gradten as gt
from gradten._backend import job
from gradten._core.boundary import during, public
from gradten._core.interception import announce_bypass, is_computing, repeat_on_replay
from gradten._core.type_aliases import DeviceLike
from gradten._ops.convert.sparse import without_entries
from gradten._ops.training.collectives import all_reduce, broadcast, describe_type, shard
from gradten._ops.training.state import is_frozen, is_trainable
from gradten._ops.training.updates import wide_dtype
from gradten._rules.common.shapes import as_count
from gradten._rules.common.values import as_device
from gradten._spec.printing import count
from gradten._tensor import Tensor
from gradten.errors import DeviceError, DistributedError
from gradten.nn._module import require_module
from gradten.optim._parameters import write_gradient
from gradten.optim._scaling_cycles import share_cycle

__all__ = [
    "all_reduce",
    "average_gradients",
    "barrier",
    "broadcast",
    "broadcast_parameters",
    "init",
    "rank",
    "shard",
    "world_size",
]

_MOST_LISTED = 5


@public
def init(device: DeviceLike = "cpu") -> gt.CPU | gt.CUDA:
    """Join the job, and give this rank's device: for "cuda", a GPU that no other rank has.

    In a job, that GPU becomes the thread's current one, which a bare "cuda" means. From here on, a
    rank that fails ends the job. The ranks of a machine share its cores.

    >>> gt.distributed.init() == "cpu"
    True
    """
    with during("init"):
        ranks = job.current()
        if ranks.local_size > 1:
            share = max(1, (os.cpu_count() or 1) // ranks.local_size)
            gt.set_num_threads(min(gt.get_num_threads(), share))
        if as_device(device, None) == gt.CUDA() and ranks.size > 1:
            device = _choose_gpu(ranks)
        chosen = as_device(device, None)
        if ranks.size > 1 and isinstance(chosen, gt.CUDA) and chosen.index is not None:
            from gradten._backend.cuda.nccl import make_current

            make_current(chosen.index)
    return gt.zeros(0, device=device).device


def _choose_gpu(ranks: job.RankGroup) -> DeviceLike:
    gpus = gt.cuda.device_count()
    # A scheduler may show each rank only its own GPU.
    if gpus == 0 or (gpus == 1 and "CUDA_VISIBLE_DEVICES" in os.environ):
        return "cuda"
    if ranks.local_size > gpus:
        raise DeviceError(
            f"this machine has {ranks.local_size} ranks, and {count(gpus, 'GPU')}",
            remedy="start one rank for each GPU",
        )
    return f"cuda:{ranks.local_rank}"


@public
def rank() -> int:
    """This process's number in the job, from 0.

    >>> gt.distributed.rank()
    0
    """
    return job.current().rank


@public
def world_size() -> int:
    """The number of ranks.

    >>> gt.distributed.world_size()
    1
    """
    return job.current().size


@public
def barrier() -> None:
    """Wait until every rank has come here, as after rank 0 has written a file.

    >>> gt.distributed.barrier()
    """
    if is_computing():
        repeat_on_replay(lambda: job.current().agree("barrier"))


@public
def broadcast_parameters(module: gt.nn.Module) -> None:
    """Give each rank the parameters and buffers of rank 0. Mismatched models are refused.

    >>> gt.distributed.broadcast_parameters(gt.nn.Linear(2, 3))
    """
    require_module(module, "broadcast_parameters")
    ranks, state = job.current(), [*module.named_parameters(), *module.named_buffers()]
    if ranks.size == 1 or not is_computing():
        return
    announce_bypass("compares the ranks' models")
    ranks.agree("broadcast_parameters")
    streams = ranks.gather(gt.default_generator.state_dict()["pcg64"].tolist())
    ranks.draws_alike = all(stream == streams[0] for stream in streams)
    models = ranks.gather([f"{path}: {describe_type(x._meta)}, {_role(x)}" for path, x in state])
    for other, model in enumerate(models):
        pairs = [(a, b) for a, b in zip_longest(models[0], model, fillvalue="nothing") if a != b]
        if pairs:
            labels = ("rank 0", f"rank {other}")
            raise DistributedError(
                f"the models of ranks 0 and {other} differ in {count(len(pairs), 'tensor')}",
                remedy="build the same model on every rank",
            ).during(
                "broadcast_parameters",
                [row for pair in pairs[:_MOST_LISTED] for row in zip(labels, pair, strict=True)],
            )
    for _, x in state:
        values = broadcast(x)
        if ranks.rank:
            x.assign(values)


def _role(x: Tensor) -> str:
    return "frozen" if is_frozen(x) else "trained" if is_trainable(x) else "buffer"


@public
def average_gradients(module: gt.nn.Module, *, bucket_bytes: int = 1 << 25) -> None:
    """Replace each parameter's `.grad` by its mean over the ranks, before an optimiser's step.

    A missing gradient counts as zeros, unless all ranks lack it. Small gradients are sent together,
    in buckets of up to `bucket_bytes`, and 16-bit gradients are sent as float32.

    >>> layer = gt.nn.Linear(2, 1)
    >>> layer(gt.ones(2)).sum().backward()
    >>> gt.distributed.average_gradients(layer)
    >>> layer.bias.grad.tolist()
    [1.0]
    """
    require_module(module, "average_gradients")
    with during("average_gradients"):
        as_count("bucket_bytes", bucket_bytes, 1)
    if job.current().size == 1:
        return
    parameters = list(module.parameters())
    dense: list[Tensor] = []
    for x, layout in zip(parameters, _agree_on_layouts(parameters), strict=True):
        if layout == "dense":
            dense.append(x)
        elif layout == "sparse":
            write_gradient(x, all_reduce(without_entries(x) if x.grad is None else x.grad, "mean"))
    for bucket in _buckets(dense, bucket_bytes):
        sizes = [x.numel() for x in bucket]
        mean = all_reduce(gt.cat([*map(_flat_gradient, bucket)], 0), "mean")
        for x, part in zip(bucket, mean.split(sizes, 0), strict=True):
            write_gradient(x, part.reshape(x.shape).to(x.dtype))
    share_cycle(parameters)


def _agree_on_layouts(parameters: list[Tensor]) -> list[str]:
    """For each parameter, the layout of its mean gradient: "dense", "sparse", or "" for none."""
    gradients = [x.grad for x in parameters]
    local = ["" if g is None else "sparse" if g.layout is gt.Sparse else "dense" for g in gradients]
    if not is_computing():
        return local
    ranks, types = job.current(), repr([x._meta.array_type for x in parameters])
    model = f"{count(len(local), 'parameter')} (hash of types: {zlib.crc32(types.encode()):08x})"
    agreed: list[str] = []

    # A compiled function repeats this exchange at each call, since another rank may be tracing.
    def exchange() -> None:
        ranks.agree(f"average_gradients of {model}")
        everyone = zip(*ranks.gather(local), strict=True)
        found = ["dense" if "dense" in each else max(each) for each in everyone]
        if agreed and found != agreed:
            raise DistributedError(
                "other ranks have other gradients than when this one's step was traced",
                remedy="call average_gradients outside the compiled function",
            ).during("average_gradients")
        agreed[:] = found

    repeat_on_replay(exchange)
    return agreed


def _flat_gradient(x: Tensor) -> Tensor:
    if x.grad is None:
        return gt.zeros(x.numel(), dtype=wide_dtype(x.dtype), device=x.device)
    return x.grad.detach().to_dense().unnamed().reshape(x.numel()).to(wide_dtype(x.dtype))


def _buckets(parameters: list[Tensor], most_bytes: int) -> Iterator[list[Tensor]]:
    groups: dict[object, list[Tensor]] = {}
    for x in parameters:
        groups.setdefault((x.device, wide_dtype(x.dtype)), []).append(x)
    for group in groups.values():
        bucket: list[Tensor] = []
        filled = 0
        for x in group:
            size = x.numel() * wide_dtype(x.dtype).itemsize
            if bucket and filled + size > most_bytes:
                yield bucket
                bucket, filled = [], 0
            bucket.append(x)
            filled += size
        yield bucket
