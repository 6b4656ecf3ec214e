"""`all_reduce`, `broadcast` and `shard`. Every rank of a job must call them in the same order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, cast

import numpy as np

import gradten as gt
from gradten._backend import cpu, job
from gradten._backend.protocol import Array, Kernel
from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Plan, apply, check, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import Constant, DimLike, Tensor, TensorT
from gradten._ops.pointwise.primitives import from_pairs, to_pairs
from gradten._rules.common.selection import position
from gradten._rules.training import collectives as rules
from gradten._spec import dtypes
from gradten._spec.kinds import CUDA
from gradten._spec.printing import show
from gradten.errors import DistributedError


def describe_type(meta: Meta) -> str:
    """The type that the ranks must agree on. It omits which GPU, as each rank has its own."""
    device = CUDA() if isinstance(meta.device, CUDA) else meta.device
    return show(replace(meta.plain.spec, device=device))


def _dense(step: str, meta: Meta, exchange: Callable[[Any, Array], Array]) -> Kernel:
    """A kernel that calls `exchange(ranks, array)`. On a GPU, `ranks` is NCCL's communicator."""

    def kernel(array: Array) -> Array:
        ranks = job.current()
        ranks.agree(step)
        if not isinstance(meta.device, CUDA):
            return exchange(ranks, array)
        if ranks.size == 1 or meta.size == 0:
            return meta.backend.astype(array, meta.array_type.dtype)
        from gradten._backend.cuda.nccl import communicator

        return exchange(communicator(meta.device.index or 0), array)

    return kernel


def _sparse(step: str, meta: Meta, senders: slice) -> Kernel:
    """The sum of the entries of some ranks. Their numbers differ, so they go through the host."""

    def kernel(array: Array) -> Array:
        ranks, backend = job.current(), meta.backend
        ranks.agree(step)
        sends = ranks.rank in range(ranks.size)[senders]
        sent = [*map(backend.to_host, backend.sparse.entries(array))] if sends else []
        parts = zip(*ranks.gather(sent)[senders], strict=True)
        coordinates, values = (np.concatenate(part, -1) for part in parts)
        # A GPU adds duplicates in any order, so each rank's sum could be rounded differently.
        total = cpu.BACKEND.sparse.from_entries(coordinates, values, meta.shape)
        coordinates, values = map(backend.from_host, cpu.BACKEND.sparse.entries(total))
        return backend.sparse.from_entries(coordinates, values, meta.shape)

    return kernel


def _plan(kernel: Kernel, *derivatives: Derivative) -> Plan:
    plan = Plan(kernel, *derivatives)
    plan.collective = True
    return plan


@operation(rules.all_reduce)
def _ALL_REDUCE(result: Meta, x: Meta, how: str) -> Plan:
    step = f"all_reduce ({how}) of {describe_type(x)}"
    dense = _dense(step, x, lambda ranks, array: ranks.reduce(array, how))
    return _plan(_sparse(step, x, slice(None)) if x.sparse else dense, Derivative(all_reduce))


@public
def all_reduce(input: TensorT, op: Literal["sum", "mean", "max", "min"] = "sum") -> TensorT:
    """Each element's sum, mean or extreme over all ranks' tensors, of floats or int64.

    Every rank gets the same result, which is NaN where any rank has NaN. A sum or mean passes
    gradients back, so then all ranks must run the backward pass.

    >>> gt.distributed.all_reduce(gt.tensor([1.0, 2.0]), "mean").tolist()
    [1.0, 2.0]
    """
    check(rules.all_reduce, (input,), freeze(op))
    dtype, count = input.dtype, job.current().size
    if dtype.is_complex:
        # NCCL has no complex dtype.
        return cast("TensorT", from_pairs(all_reduce(to_pairs(input), op)))
    wide = input.to(dtypes.float32) if dtype.itemsize == 2 else input
    if op in ("max", "min") and count > 1 and dtype.is_floating_point:
        return cast("TensorT", _float_extreme(wide, op).to(dtype))
    total: Tensor = apply(_ALL_REDUCE, (wide,), ("sum" if op == "mean" else op,))
    return cast("TensorT", (total / count if op == "mean" and count > 1 else total).to(dtype))


def _float_extreme(x: Tensor, how: str) -> Tensor:
    """The maximum or minimum over the ranks, which is NaN wherever some rank has NaN.

    On their own, NCCL would drop a NaN, and MPI would keep whichever operand comes first.
    """
    missing = x.isnan()
    # Adding zero turns -0.0 into 0.0, which is equal to it and so has no order either.
    extreme: Tensor = apply(_ALL_REDUCE, (gt.where(missing, 0.0, x) + 0.0,), (how,))
    ranks_with_nan: Tensor = apply(_ALL_REDUCE, (missing.to(dtypes.float32),), ("sum",))
    return gt.where(ranks_with_nan > 0, math.nan, extreme)


@operation(rules.broadcast)
def _BROADCAST(result: Meta, x: Meta, src: int) -> Plan:
    step = f"broadcast from rank {src} of {describe_type(x)}"
    dense = _dense(step, x, lambda ranks, array: ranks.broadcast(array, src))
    return _plan(_sparse(step, x, slice(src, src + 1)) if x.sparse else dense)


@public
def broadcast(input: Tensor, src: int = 0) -> Constant:
    """The values that `input` has on rank `src`. The others pass a tensor of the same type.

    >>> gt.distributed.broadcast(gt.tensor(7)).item()
    7
    """
    check(rules.broadcast, (input,), root := freeze(src))
    if src >= (size := job.current().size):
        raise DistributedError(f"there is no rank {src} in a job of {size}").during("broadcast")
    return apply(_BROADCAST, (input,), (root,))


@public
def shard(input: Tensor, dim: DimLike = 0) -> Tensor:
    """This rank's part of a batch that all ranks have.

    Nothing is exchanged, unless `broadcast_parameters` has found that the ranks have different
    seeds. Each may then have drawn another batch, so all take their part of rank 0's.

    >>> gt.distributed.shard(gt.zeros(batch=8, feature=3), "batch").shape
    (8, 3)
    """
    ranks, selector = job.current(), freeze(dim)
    part: Meta = check(rules.shard, (input,), selector, ranks.size)
    place = position(part.spec.shape, selector)
    if not ranks.draws_alike and not input._meta.requires_grad:
        input = broadcast(input)
    return input.narrow(place, ranks.rank * part.shape[place], part.shape[place])
