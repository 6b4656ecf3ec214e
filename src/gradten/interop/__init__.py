"""Adopting gradten a part at a time: gradients to and from PyTorch, and checks for a package."""

from gradten.interop._as_torch import as_torch
from gradten.interop._from_torch import from_torch_function
from gradten.interop._import_hook import ImportHook, install_import_hook

__all__ = ["ImportHook", "as_torch", "from_torch_function", "install_import_hook"]
