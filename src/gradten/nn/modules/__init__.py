"""The private helpers that model code imports from `torch.nn.modules`. The layers are in `nn`."""

from typing import TYPE_CHECKING

from gradten._lazy import submodule_getter

if TYPE_CHECKING:
    from gradten.nn.modules import batchnorm as batchnorm
    from gradten.nn.modules import utils as utils
else:
    # A type checker that saw this function would accept every misspelt name.
    __getattr__ = submodule_getter(__name__)
