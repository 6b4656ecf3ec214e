"""Optimisers, schedules of the learning rate, gradient clipping and loss scaling."""

from gradten.optim import lr_scheduler, optimizer
from gradten.optim._adaptive import Adadelta, Adagrad, Adamax, NAdam, RAdam, RMSprop
from gradten.optim._algorithms import SGD, Adam, AdamW
from gradten.optim._clipping import clip_grad_norm_, clip_grad_value_
from gradten.optim._grad_scaler import GradScaler
from gradten.optim._lbfgs import LBFGS
from gradten.optim._muon import Muon
from gradten.optim._optimizer import Optimizer

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "GradScaler",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "clip_grad_norm_",
    "clip_grad_value_",
    "lr_scheduler",
    "optimizer",
]
