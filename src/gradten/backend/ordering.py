"""Extremes, running sums and sorting."""

from typing import Protocol


class OrderingBackend(Protocol):
    """The conventions are those of `protocol`."""
