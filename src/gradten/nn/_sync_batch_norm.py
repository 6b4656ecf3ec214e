"""Batch normalization by the statistics of all the ranks of a job."""

from __future__ import annotations

import math
from typing import TypeVar

import gradten as gt
from gradten._backend import job
from gradten._core.boundary import public
from gradten._core.dispatch import check
from gradten._ops.compose import ensure_shape, finish, prepare
from gradten._ops.training.collectives import all_reduce
from gradten._rules.neural import normalization as rules
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.nn._layer import check_call
from gradten.nn._module import Module
from gradten.nn._normalization import BatchNorm1d, BatchNorm2d, BatchNorm3d, _BatchNorm

_Module = TypeVar("_Module", bound=Module)


def _over_all_ranks(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    _training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    """`batch_norm` in training. The ranks' batches may differ in size."""
    # The running statistics stand in for the input's own, of which one rank may have too few.
    statistics = (input.new_zeros(input.shape[1]),) * 2
    result = check(rules.batch_norm, (input, *statistics, weight, bias), False, momentum, eps)
    batch, channels, *rest = input.shape
    x = ensure_shape(prepare(input), (batch, channels, math.prod(rest)))
    totals = all_reduce(gt.cat([x.sum((0, 2)), x.new_full((1,), batch * math.prod(rest))]))
    count = totals[-1].detach()
    mean = totals[:-1] / count
    centred = x - mean[:, None]
    squares = all_reduce((centred * centred).sum((0, 2)))
    for old, new in (running_mean, mean), (running_var, squares / (count - 1).clamp(min=1)):
        if old is not None:
            old.assign((prepare(old) * (1 - momentum) + new.detach() * momentum).to(old.dtype))
    scale = (squares / count + eps).rsqrt()
    y = centred * (scale if weight is None else scale * prepare(weight))[:, None]
    return finish(y if bias is None else y + prepare(bias)[:, None], result)


class SyncBatchNorm(_BatchNorm):
    """As `BatchNorm1d`, for `[batch, num_features, ...]` and with the batches of all ranks as one.

    In training, every rank must call the layer and run the backward pass. In `eval`, and in a
    process that runs alone, nothing is exchanged.
    """

    def forward(self, input: Tensor) -> Tensor:
        check_call(self, {"input": input})
        is_shared = self.training and job.current().size > 1
        return self._normalize(_over_all_ranks if is_shared else gt.batch_norm, input)

    @classmethod
    @public
    def convert_sync_batchnorm(cls, module: _Module) -> _Module:
        """Turn each batch norm in `module` into a `SyncBatchNorm`, in place, and return `module`.

        The layers keep their tensors, so an optimiser that has those stays valid.

        >>> model = gt.nn.Sequential(gt.nn.Linear(2, 3), gt.nn.BatchNorm1d(3))
        >>> type(gt.nn.SyncBatchNorm.convert_sync_batchnorm(model)[1]).__name__
        'SyncBatchNorm'
        """
        kinds = BatchNorm1d, BatchNorm2d, BatchNorm3d
        found = {name: x for name, x in module.named_modules() if isinstance(x, kinds)}
        for name, layer in found.items():
            if type(layer) not in kinds:
                raise ArgumentError(
                    f"{name or 'the module'} is a {type(layer).__name__}, whose code would be lost",
                    remedy="derive that class from nn.SyncBatchNorm",
                ).during("convert_sync_batchnorm")
        for each in found.values():
            object.__setattr__(each, "__class__", cls)
        return module
