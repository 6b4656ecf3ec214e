"""Asking for a GPU under the names that `torch.accelerator` has for any kind of accelerator."""

from gradten._spec.kinds import CUDA
from gradten.cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]


def current_accelerator(check_available: bool = False) -> CUDA | None:
    """The device "cuda" if there is a GPU, and otherwise `None`.

    >>> gt.zeros(1, device=gt.accelerator.current_accelerator() or "cpu").tolist()
    [0.0]
    """
    return CUDA() if is_available() else None
