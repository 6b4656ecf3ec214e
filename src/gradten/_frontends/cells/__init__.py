"""Notebook cells as Python text. Every step keeps each line at its number."""

from typing import Any


def live(description: str) -> Any:
    """In the text that mypy gets, a kernel's variable. The plugin reads the description."""
    raise NotImplementedError("this call is only ever checked")
