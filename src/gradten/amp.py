"""Mixed precision, under the import path that it has in PyTorch."""

from gradten._ops.training.autocast import autocast
from gradten.optim import GradScaler

__all__ = ["GradScaler", "autocast"]
