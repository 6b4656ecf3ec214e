"""Mixed precision, under the older import path that it has in PyTorch."""

from gradten._core.boundary import public
from gradten._ops.training import autocast as general
from gradten._spec.dtypes import DType
from gradten.optim import GradScaler

__all__ = ["GradScaler", "autocast"]


@public
def autocast(
    enabled: bool = True, dtype: DType | None = None, cache_enabled: bool = True
) -> general.Unchanged:
    """`gt.autocast("cuda", ...)`, which is accepted only with `enabled=False`."""
    return general.autocast("cuda", dtype, enabled, cache_enabled)
