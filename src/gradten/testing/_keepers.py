"""Sandboxes that keep from one call to the next what must not follow the varied inputs."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from gradten._backend.protocol import Array
from gradten._core.interception import KernelCall
from gradten._core.storage import is_tensor
from gradten._spec import dtypes
from gradten._tensor import Tensor
from gradten.testing._sandbox import Sandbox, StepKey


class NoiseKeeper(Sandbox):
    """A sandbox in which a random element stays what it was, unless its own parameters change.

    A sampler such as that of the gamma distribution uses more random numbers for some parameters
    than for others, which would shift all later draws. The first call fills `kept` for the others.
    """

    def __init__(self, kept: dict[StepKey, Any], traces_steps: bool = False) -> None:
        super().__init__(traces_steps)
        self._kept = kept

    def compute(self, call: KernelCall, key: StepKey) -> Array:
        result, meta = super().compute(call, key), call.plan.meta
        streams = [x for x in call.data if isinstance(x, np.random.Generator)]
        given = [x._value.data for x in call.operands if is_tensor(x)]
        if (
            not (streams and given)
            or len(call.plan.metas) > 1
            or any(x.shape != meta.shape for x in given)
        ):
            return result
        now = (
            [np.array(meta.backend.to_host(x)) for x in (result, *given)],
            streams[0].bit_generator.state,
        )
        (old, *parameters), streams[0].bit_generator.state = self._kept.setdefault(key, now)
        if old.shape != meta.shape:
            return result
        new, *own = now[0]
        is_same = np.all([a == b for a, b in zip(own, parameters, strict=True)], axis=0)
        return meta.backend.from_host(np.where(is_same, old, new))


class MaskKeeper(NoiseKeeper):
    """A sandbox in which a mask that the model derives from its inputs stays what it was.

    A model may find its padding by `tokens == 0`, or by a loss's `ignore_index`. The first call
    fills `kept` with the operands of such kernels, and later calls use those in place of their own.
    """

    def __init__(
        self, inputs: Collection[Tensor], kept: dict[StepKey, Any], traces_steps: bool = False
    ) -> None:
        super().__init__(kept, traces_steps)
        # The inputs, and what is computed from them without any weights.
        self._raw = {id(x._value.data): x._value.data for x in inputs}

    def compute(self, call: KernelCall, key: StepKey) -> Array:
        raw = [k for k, array in enumerate(call.data) if id(array) in self._raw]
        is_loss = any("ignore_index" in arguments for _, arguments in self._open_calls)
        is_loss = is_loss or hasattr(self._layers[-1] if self._layers else None, "ignore_index")
        is_test = call.plan.meta.dtype is dtypes.bool
        is_draw = any(isinstance(x, np.random.Generator) for x in call.data)
        if (
            len(raw) == 1
            and not is_draw
            and (is_test or (is_loss and call.data[raw[0]].dtype.kind == "i"))
        ):
            data, own = list(call.data), call.data[raw[0]]
            kept: Array = self._kept.setdefault(key, own.copy())
            data[raw[0]] = kept.copy() if kept.shape == own.shape else own
            return super().compute(call._replace(data=tuple(data)), key)
        result = super().compute(call, key)
        meta = call.plan.meta
        if raw and len(call.plan.metas) == 1 and not (meta.requires_grad or meta.sparse or is_test):
            self._raw[id(result)] = result
        return result
