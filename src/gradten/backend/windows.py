"""Sliding windows, as in convolution and pooling."""

from typing import Protocol


class WindowsBackend(Protocol):
    """The conventions are those of `protocol`."""
