"""Tools for modules and their parameters, under the names that they have in `torch.nn.utils`."""

from gradten.nn.utils import parametrizations as parametrizations
from gradten.nn.utils import parametrize as parametrize
from gradten.nn.utils import rnn as rnn
from gradten.nn.utils._norms import (
    remove_spectral_norm,
    remove_weight_norm,
    spectral_norm,
    weight_norm,
)
from gradten.nn.utils._parameters import parameters_to_vector, skip_init, vector_to_parameters
from gradten.optim import clip_grad_norm_, clip_grad_value_

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_spectral_norm",
    "remove_weight_norm",
    "skip_init",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]
