"""Tools that have the same import paths as those of `torch.utils`."""

from typing import TYPE_CHECKING

from gradten._lazy import submodule_getter

__all__: list[str] = []

if TYPE_CHECKING:
    from gradten.utils import checkpoint as checkpoint
    from gradten.utils import data as data
    from gradten.utils import hooks as hooks
else:
    # A type checker that saw this function would accept every misspelt name.
    __getattr__ = submodule_getter(__name__)
