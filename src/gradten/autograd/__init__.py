"""Gradients under the names that they have in `torch.autograd`."""

from typing import TYPE_CHECKING

from gradten._lazy import submodule_getter
from gradten.autograd import function as function
from gradten.autograd._checking import gradcheck, gradgradcheck
from gradten.autograd._grad import backward, grad
from gradten.autograd._variable import Variable
from gradten.autograd.function import Function

__all__ = ["Function", "Variable", "backward", "grad", "gradcheck", "gradgradcheck"]

if TYPE_CHECKING:
    from gradten.autograd import functional as functional
else:
    # A type checker that saw this function would accept every misspelt name.
    __getattr__ = submodule_getter(__name__)
