"""Modules: the base class, the layers, and the initialisers in `init`."""

from gradten.nn import init
from gradten.nn._activations import ReLU, ReLU6, LeakyReLU, PReLU, ELU, CELU, SELU, GELU, SiLU, Mish, Sigmoid, LogSigmoid, Tanh, Hardtanh, Hardsigmoid, Hardswish, Softplus, Softsign, Threshold, GLU, Softmax, LogSoftmax, Dropout, Dropout1d, Dropout2d
from gradten.nn._attention import MultiheadAttention
from gradten.nn._containers import Sequential, ModuleList, ModuleDict
from gradten.nn._convolution import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from gradten.nn._linear import Linear, Bilinear, Embedding
from gradten.nn._losses import MSELoss, L1Loss, SmoothL1Loss, HuberLoss, CrossEntropyLoss, NLLLoss, BCELoss, BCEWithLogitsLoss, KLDivLoss, MarginRankingLoss, CosineEmbeddingLoss, TripletMarginLoss
from gradten.nn._module import Module
from gradten.nn._normalization import LayerNorm, RMSNorm, GroupNorm, BatchNorm1d, BatchNorm2d, InstanceNorm1d, InstanceNorm2d
from gradten.nn._recurrent import RNNCell, GRUCell, LSTMCell, RNN, GRU, LSTM
from gradten.nn._resizing import MaxPool1d, AvgPool1d, AdaptiveMaxPool1d, AdaptiveAvgPool1d, MaxPool2d, AvgPool2d, AdaptiveMaxPool2d, AdaptiveAvgPool2d, Upsample, PixelShuffle, Flatten, Unflatten, Identity

__all__ = ['init', 'ReLU', 'ReLU6', 'LeakyReLU', 'PReLU', 'ELU', 'CELU', 'SELU', 'GELU', 'SiLU', 'Mish', 'Sigmoid', 'LogSigmoid', 'Tanh', 'Hardtanh', 'Hardsigmoid', 'Hardswish', 'Softplus', 'Softsign', 'Threshold', 'GLU', 'Softmax', 'LogSoftmax', 'Dropout', 'Dropout1d', 'Dropout2d', 'MultiheadAttention', 'Sequential', 'ModuleList', 'ModuleDict', 'Conv1d', 'Conv2d', 'ConvTranspose1d', 'ConvTranspose2d', 'Linear', 'Bilinear', 'Embedding', 'MSELoss', 'L1Loss', 'SmoothL1Loss', 'HuberLoss', 'CrossEntropyLoss', 'NLLLoss', 'BCELoss', 'BCEWithLogitsLoss', 'KLDivLoss', 'MarginRankingLoss', 'CosineEmbeddingLoss', 'TripletMarginLoss', 'Module', 'LayerNorm', 'RMSNorm', 'GroupNorm', 'BatchNorm1d', 'BatchNorm2d', 'InstanceNorm1d', 'InstanceNorm2d', 'RNNCell', 'GRUCell', 'LSTMCell', 'RNN', 'GRU', 'LSTM', 'MaxPool1d', 'AvgPool1d', 'AdaptiveMaxPool1d', 'AdaptiveAvgPool1d', 'MaxPool2d', 'AvgPool2d', 'AdaptiveMaxPool2d', 'AdaptiveAvgPool2d', 'Upsample', 'PixelShuffle', 'Flatten', 'Unflatten', 'Identity']
