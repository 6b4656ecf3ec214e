"""Modules: the base class, the layers, and the initialisers in `init`."""

from typing import TYPE_CHECKING

from gradten._lazy import submodule_getter as _submodule_getter
from gradten._spec.absent import IN_NN as _IN_NN
from gradten.nn import functional as functional
from gradten.nn import init as init
from gradten.nn import modules as modules
from gradten.nn import parameter as parameter
from gradten.nn._activations import CELU as CELU
from gradten.nn._activations import ELU as ELU
from gradten.nn._activations import GELU as GELU
from gradten.nn._activations import GLU as GLU
from gradten.nn._activations import SELU as SELU
from gradten.nn._activations import Hardshrink as Hardshrink
from gradten.nn._activations import Hardsigmoid as Hardsigmoid
from gradten.nn._activations import Hardswish as Hardswish
from gradten.nn._activations import Hardtanh as Hardtanh
from gradten.nn._activations import LeakyReLU as LeakyReLU
from gradten.nn._activations import LogSigmoid as LogSigmoid
from gradten.nn._activations import LogSoftmax as LogSoftmax
from gradten.nn._activations import Mish as Mish
from gradten.nn._activations import PReLU as PReLU
from gradten.nn._activations import ReLU as ReLU
from gradten.nn._activations import ReLU6 as ReLU6
from gradten.nn._activations import RReLU as RReLU
from gradten.nn._activations import Sigmoid as Sigmoid
from gradten.nn._activations import SiLU as SiLU
from gradten.nn._activations import Softmax as Softmax
from gradten.nn._activations import Softmax2d as Softmax2d
from gradten.nn._activations import Softmin as Softmin
from gradten.nn._activations import Softplus as Softplus
from gradten.nn._activations import Softshrink as Softshrink
from gradten.nn._activations import Softsign as Softsign
from gradten.nn._activations import Tanh as Tanh
from gradten.nn._activations import Tanhshrink as Tanhshrink
from gradten.nn._activations import Threshold as Threshold
from gradten.nn._attention import MultiheadAttention as MultiheadAttention
from gradten.nn._containers import ModuleDict as ModuleDict
from gradten.nn._containers import ModuleList as ModuleList
from gradten.nn._containers import ParameterDict as ParameterDict
from gradten.nn._containers import ParameterList as ParameterList
from gradten.nn._containers import Sequential as Sequential
from gradten.nn._convolution import Conv1d as Conv1d
from gradten.nn._convolution import Conv2d as Conv2d
from gradten.nn._convolution import Conv3d as Conv3d
from gradten.nn._convolution import ConvTranspose1d as ConvTranspose1d
from gradten.nn._convolution import ConvTranspose2d as ConvTranspose2d
from gradten.nn._convolution import ConvTranspose3d as ConvTranspose3d
from gradten.nn._distances import CosineSimilarity as CosineSimilarity
from gradten.nn._distances import PairwiseDistance as PairwiseDistance
from gradten.nn._dropout import AlphaDropout as AlphaDropout
from gradten.nn._dropout import Dropout as Dropout
from gradten.nn._dropout import Dropout1d as Dropout1d
from gradten.nn._dropout import Dropout2d as Dropout2d
from gradten.nn._dropout import Dropout3d as Dropout3d
from gradten.nn._dropout import FeatureAlphaDropout as FeatureAlphaDropout
from gradten.nn._embedding import Embedding as Embedding
from gradten.nn._embedding import EmbeddingBag as EmbeddingBag
from gradten.nn._linear import Bilinear as Bilinear
from gradten.nn._linear import Linear as Linear
from gradten.nn._losses import BCELoss as BCELoss
from gradten.nn._losses import BCEWithLogitsLoss as BCEWithLogitsLoss
from gradten.nn._losses import CosineEmbeddingLoss as CosineEmbeddingLoss
from gradten.nn._losses import CrossEntropyLoss as CrossEntropyLoss
from gradten.nn._losses import CTCLoss as CTCLoss
from gradten.nn._losses import GaussianNLLLoss as GaussianNLLLoss
from gradten.nn._losses import HingeEmbeddingLoss as HingeEmbeddingLoss
from gradten.nn._losses import HuberLoss as HuberLoss
from gradten.nn._losses import KLDivLoss as KLDivLoss
from gradten.nn._losses import L1Loss as L1Loss
from gradten.nn._losses import MarginRankingLoss as MarginRankingLoss
from gradten.nn._losses import MSELoss as MSELoss
from gradten.nn._losses import MultiLabelSoftMarginLoss as MultiLabelSoftMarginLoss
from gradten.nn._losses import MultiMarginLoss as MultiMarginLoss
from gradten.nn._losses import NLLLoss as NLLLoss
from gradten.nn._losses import PoissonNLLLoss as PoissonNLLLoss
from gradten.nn._losses import SmoothL1Loss as SmoothL1Loss
from gradten.nn._losses import SoftMarginLoss as SoftMarginLoss
from gradten.nn._losses import TripletMarginLoss as TripletMarginLoss
from gradten.nn._module import Module as Module
from gradten.nn._normalization import BatchNorm1d as BatchNorm1d
from gradten.nn._normalization import BatchNorm2d as BatchNorm2d
from gradten.nn._normalization import BatchNorm3d as BatchNorm3d
from gradten.nn._normalization import GroupNorm as GroupNorm
from gradten.nn._normalization import InstanceNorm1d as InstanceNorm1d
from gradten.nn._normalization import InstanceNorm2d as InstanceNorm2d
from gradten.nn._normalization import InstanceNorm3d as InstanceNorm3d
from gradten.nn._normalization import LayerNorm as LayerNorm
from gradten.nn._normalization import LocalResponseNorm as LocalResponseNorm
from gradten.nn._normalization import RMSNorm as RMSNorm
from gradten.nn._padding import CircularPad1d as CircularPad1d
from gradten.nn._padding import CircularPad2d as CircularPad2d
from gradten.nn._padding import CircularPad3d as CircularPad3d
from gradten.nn._padding import ConstantPad1d as ConstantPad1d
from gradten.nn._padding import ConstantPad2d as ConstantPad2d
from gradten.nn._padding import ConstantPad3d as ConstantPad3d
from gradten.nn._padding import ReflectionPad1d as ReflectionPad1d
from gradten.nn._padding import ReflectionPad2d as ReflectionPad2d
from gradten.nn._padding import ReflectionPad3d as ReflectionPad3d
from gradten.nn._padding import ReplicationPad1d as ReplicationPad1d
from gradten.nn._padding import ReplicationPad2d as ReplicationPad2d
from gradten.nn._padding import ReplicationPad3d as ReplicationPad3d
from gradten.nn._padding import ZeroPad1d as ZeroPad1d
from gradten.nn._padding import ZeroPad2d as ZeroPad2d
from gradten.nn._padding import ZeroPad3d as ZeroPad3d
from gradten.nn._pooling import AdaptiveAvgPool1d as AdaptiveAvgPool1d
from gradten.nn._pooling import AdaptiveAvgPool2d as AdaptiveAvgPool2d
from gradten.nn._pooling import AdaptiveAvgPool3d as AdaptiveAvgPool3d
from gradten.nn._pooling import AdaptiveMaxPool1d as AdaptiveMaxPool1d
from gradten.nn._pooling import AdaptiveMaxPool2d as AdaptiveMaxPool2d
from gradten.nn._pooling import AdaptiveMaxPool3d as AdaptiveMaxPool3d
from gradten.nn._pooling import AvgPool1d as AvgPool1d
from gradten.nn._pooling import AvgPool2d as AvgPool2d
from gradten.nn._pooling import AvgPool3d as AvgPool3d
from gradten.nn._pooling import LPPool1d as LPPool1d
from gradten.nn._pooling import LPPool2d as LPPool2d
from gradten.nn._pooling import LPPool3d as LPPool3d
from gradten.nn._pooling import MaxPool1d as MaxPool1d
from gradten.nn._pooling import MaxPool2d as MaxPool2d
from gradten.nn._pooling import MaxPool3d as MaxPool3d
from gradten.nn._pooling import MaxUnpool1d as MaxUnpool1d
from gradten.nn._pooling import MaxUnpool2d as MaxUnpool2d
from gradten.nn._pooling import MaxUnpool3d as MaxUnpool3d
from gradten.nn._recurrent import GRU as GRU
from gradten.nn._recurrent import LSTM as LSTM
from gradten.nn._recurrent import RNN as RNN
from gradten.nn._recurrent import GRUCell as GRUCell
from gradten.nn._recurrent import LSTMCell as LSTMCell
from gradten.nn._recurrent import RNNCell as RNNCell
from gradten.nn._reshaping import ChannelShuffle as ChannelShuffle
from gradten.nn._reshaping import Flatten as Flatten
from gradten.nn._reshaping import Fold as Fold
from gradten.nn._reshaping import Identity as Identity
from gradten.nn._reshaping import PixelShuffle as PixelShuffle
from gradten.nn._reshaping import PixelUnshuffle as PixelUnshuffle
from gradten.nn._reshaping import Rearrange as Rearrange
from gradten.nn._reshaping import Reduce as Reduce
from gradten.nn._reshaping import Unflatten as Unflatten
from gradten.nn._reshaping import Unfold as Unfold
from gradten.nn._reshaping import Upsample as Upsample
from gradten.nn._reshaping import UpsamplingBilinear2d as UpsamplingBilinear2d
from gradten.nn._reshaping import UpsamplingNearest2d as UpsamplingNearest2d
from gradten.nn._skip_init import skip_init as skip_init
from gradten.nn._sync_batch_norm import SyncBatchNorm as SyncBatchNorm
from gradten.nn._transformer import Transformer as Transformer
from gradten.nn._transformer import TransformerDecoder as TransformerDecoder
from gradten.nn._transformer import TransformerDecoderLayer as TransformerDecoderLayer
from gradten.nn._transformer import TransformerEncoder as TransformerEncoder
from gradten.nn._transformer import TransformerEncoderLayer as TransformerEncoderLayer
from gradten.nn.parameter import Buffer as Buffer
from gradten.nn.parameter import Parameter as Parameter

if TYPE_CHECKING:
    from gradten.nn import utils as utils
else:
    # Type checkers need no list, since they take each `X as X` above for an export.
    __all__ = [name for name in dir() if name[0] != "_" and name != "TYPE_CHECKING"]

    # A type checker that saw this function would accept every misspelt name.
    def __getattr__(name):
        if name == "utils":
            return _submodule_getter(__name__)(name)
        remedy = f": {_IN_NN[name]}" if name in _IN_NN else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{remedy}")
