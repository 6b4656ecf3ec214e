"""Slices, concatenation and indexing."""

from typing import Protocol


class SlicingBackend(Protocol):
    """The conventions are those of `protocol`."""
