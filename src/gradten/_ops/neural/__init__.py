"""The operations that layers are made of."""

from gradten._ops.neural.affine import bilinear, glu, linear
from gradten._ops.neural.attention import scaled_dot_product_attention
from gradten._ops.neural.batching import pad_sequence
from gradten._ops.neural.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from gradten._ops.neural.ctc import ctc_loss
from gradten._ops.neural.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    nll_loss,
    smooth_l1_loss,
)
from gradten._ops.neural.margins import (
    cosine_embedding_loss,
    margin_ranking_loss,
    triplet_margin_loss,
)
from gradten._ops.neural.noise import dropout, dropout1d, dropout2d, gumbel_softmax
from gradten._ops.neural.normalization import (
    batch_norm,
    group_norm,
    instance_norm,
    layer_norm,
    rms_norm,
)
from gradten._ops.neural.patches import fold
from gradten._ops.neural.patches import unfold_images as unfold
from gradten._ops.neural.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from gradten._ops.neural.resampling import interpolate

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "bilinear",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cosine_embedding_loss",
    "ctc_loss",
    "dropout",
    "dropout1d",
    "dropout2d",
    "fold",
    "glu",
    "group_norm",
    "gumbel_softmax",
    "huber_loss",
    "instance_norm",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "linear",
    "margin_ranking_loss",
    "max_pool1d",
    "max_pool2d",
    "nll_loss",
    "pad_sequence",
    "rms_norm",
    "scaled_dot_product_attention",
    "smooth_l1_loss",
    "triplet_margin_loss",
    "unfold",
]


class Methods:
    __slots__ = ()
