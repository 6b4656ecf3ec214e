"""Asking which GPUs there are, and waiting for one."""

from typing import TYPE_CHECKING

import gradten as gt
from gradten._backend.cuda import current_device, device_count, empty_cache
from gradten._core.boundary import public
from gradten._core.type_aliases import DeviceLike
from gradten._lazy import submodule_getter
from gradten._ops.create.typed import tensor_type

__all__ = [
    "FloatTensor",
    "LongTensor",
    "current_device",
    "device_count",
    "empty_cache",
    "is_available",
    "manual_seed",
    "manual_seed_all",
    "synchronize",
]

if TYPE_CHECKING:
    from gradten.cuda import amp as amp

    FloatTensor = gt.Tensor
    LongTensor = gt.Tensor
else:
    FloatTensor = tensor_type("FloatTensor", __name__)
    LongTensor = tensor_type("LongTensor", __name__)
    # A type checker that saw this function would accept every misspelt name.
    __getattr__ = submodule_getter(__name__)


def is_available() -> bool:
    """Whether `device="cuda"` works: CuPy, a driver and a GPU are all present.

    >>> gt.zeros(1, device="cuda" if gt.cuda.is_available() else "cpu").tolist()
    [0.0]
    """
    return device_count() > 0


@public
def manual_seed(seed: int) -> None:
    """`gt.manual_seed`, whose one stream serves every device. Without a GPU it does nothing."""
    if is_available():
        gt.manual_seed(seed)


manual_seed_all = manual_seed


@public
def synchronize(device: int | DeviceLike | None = None) -> None:
    """Wait until a GPU has done the work that this thread has given it."""
    gt.zeros(1).cuda(device).add(1).item()
