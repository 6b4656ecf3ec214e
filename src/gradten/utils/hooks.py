"""The handle that each `register_..._hook` method returns."""

from gradten._core.hooks import RemovableHandle

__all__ = ["RemovableHandle"]
