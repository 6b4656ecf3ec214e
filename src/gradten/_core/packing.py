"""How a view would lie in memory if its root were contiguous.

Some results lie in memory in another order than PyTorch's. Whether `contiguous` or `reshape` copies
a part of such a result decides where a write lands, so that decision needs PyTorch's order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gradten._backend.common import numpy_dtype
from gradten._backend.protocol import Array
from gradten._core.plans import Host
from gradten._core.storage import Meta, meta_of
from gradten._spec.kinds import CPU

if TYPE_CHECKING:
    from gradten._core.aliases import ViewStep


class Packing(NamedTuple):
    """What some view steps give when they start from a contiguous tensor."""

    strides: tuple[int, ...]
    is_contiguous: bool
    is_view: bool


@lru_cache(1024)
def _on_host(meta: Meta) -> Meta:
    return meta_of(replace(meta.spec, device=CPU()))


def packing_after(steps: Sequence[ViewStep]) -> Packing:
    """Try the steps on uninitialised host memory.

    The value of an index tensor does not affect the strides, so zero stands for that value.
    """
    root = steps[0].meta.array_type
    memory = np.empty(root.shape, numpy_dtype(root.dtype))
    array: Array = memory
    for op, meta, indices, options in steps:
        types = [i._meta if isinstance(i, Host) else _on_host(i._meta) for i in indices]
        values = [
            i._value.data if isinstance(i, Host) else np.zeros_like(0, i._value.data.dtype)
            for i in indices
        ]
        array = op.plan(_on_host(meta), *types, *options).kernel(array, *values)
    return Packing(array.strides, array.flags.c_contiguous, np.may_share_memory(array, memory))
