"""Gradients under the names that they have in `torch.autograd`."""

from typing import TYPE_CHECKING

from gradten._lazy import submodule_getter
from gradten.autograd._grad import grad
from gradten.autograd._variable import Variable

__all__ = ["Variable", "grad"]

if TYPE_CHECKING:
    from gradten.autograd import functional as functional
else:
    # A type checker that saw this function would accept every misspelt name.
    __getattr__ = submodule_getter(__name__)
