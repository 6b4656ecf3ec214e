"""Asking which GPUs there are."""

from gradten._backend.cuda import device_count

__all__ = ["device_count", "is_available"]


def is_available() -> bool:
    """Whether `device="cuda"` works: CuPy, a driver and a GPU are all present.

    >>> gt.zeros(1, device="cuda" if gt.cuda.is_available() else "cpu").tolist()
    [0.0]
    """
    return device_count() > 0
