"""Optimisers, schedules of the learning rate, gradient clipping and loss scaling."""

from gradten.optim import lr_scheduler
from gradten.optim._algorithms import SGD, Adam, AdamW
from gradten.optim._clipping import clip_grad_norm_, clip_grad_value_
from gradten.optim._grad_scaler import GradScaler
from gradten.optim._optimizer import Optimizer

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "GradScaler",
    "Optimizer",
    "clip_grad_norm_",
    "clip_grad_value_",
    "lr_scheduler",
]
