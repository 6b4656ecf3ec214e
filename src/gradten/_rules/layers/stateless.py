"""Rules for the layers that are one operation with its options, and for `nn.PReLU`."""

from gradten._rules.common.fitting import last_axes, maybe_batched
from gradten._rules.common.operands import require_dense
from gradten._rules.common.table import Rule
from gradten._rules.common.values import check_number
from gradten._rules.layers.parts import functional, layer, parameter
from gradten._rules.losses import classification, ctc, likelihoods, margins, regression
from gradten._rules.neural import dropout, fold, interpolate, local_response, pooling, unpooling
from gradten._rules.neural.windows import whole_number
from gradten._rules.pointwise import activations, shrinking
from gradten._rules.reduce import distances, softmax
from gradten._rules.shape import einops, pixel_shuffle, reshape
from gradten._spec.printing import show_item
from gradten._spec.sizes import floor_divide, multiply
from gradten._spec.spec import UNCHECKED, Axis, Spec
from gradten.errors import ShapeError

functional("CELU", activations.celu)
functional("ELU", activations.elu)
functional("GELU", activations.gelu)
functional("Hardswish", activations.hardswish)
functional("Hardtanh", activations.hardtanh)
functional("LeakyReLU", activations.leaky_relu)
functional("LogSoftmax", softmax.log_softmax)
functional("ReLU", activations.relu)
functional("SELU", activations.selu)
functional("Sigmoid", activations.sigmoid)
functional("Softmax", softmax.softmax)
functional("Tanh", activations.tanh)
functional("Threshold", activations.threshold)
functional("Hardsigmoid", activations.hardsigmoid)
functional("LogSigmoid", activations.logsigmoid)
functional("Mish", activations.mish)
functional("SiLU", activations.silu)
functional("Softsign", activations.softsign)
functional("ReLU6", activations.relu6)
functional("Softplus", activations.softplus)
functional("GLU", activations.glu)
functional("AdaptiveAvgPool1d", pooling.adaptive_avg_pool1d)
functional("AdaptiveAvgPool2d", pooling.adaptive_avg_pool2d)
functional("AdaptiveMaxPool1d", pooling.adaptive_max_pool1d)
functional("AdaptiveMaxPool2d", pooling.adaptive_max_pool2d)
functional("AvgPool1d", pooling.avg_pool1d)
functional("AvgPool2d", pooling.avg_pool2d)
functional("Upsample", interpolate.interpolate)
functional("MaxPool1d", pooling.max_pool1d)
functional("MaxPool2d", pooling.max_pool2d)
functional("LPPool1d", pooling.lp_pool1d)
functional("MaxUnpool1d", unpooling.max_unpool1d, 2)
functional("LPPool2d", pooling.lp_pool2d)
functional("MaxUnpool2d", unpooling.max_unpool2d, 2)
functional("MaxPool3d", pooling.max_pool3d)
functional("AvgPool3d", pooling.avg_pool3d)
functional("LPPool3d", pooling.lp_pool3d)
functional("AdaptiveMaxPool3d", pooling.adaptive_max_pool3d)
functional("AdaptiveAvgPool3d", pooling.adaptive_avg_pool3d)
functional("MaxUnpool3d", unpooling.max_unpool3d, 2)
functional("Dropout", dropout.dropout)
functional("Dropout1d", dropout.dropout1d)
functional("Dropout2d", dropout.dropout2d)
functional("Dropout3d", dropout.dropout3d)
functional("AlphaDropout", dropout.alpha_dropout)
functional("FeatureAlphaDropout", dropout.feature_alpha_dropout)
functional("PixelUnshuffle", pixel_shuffle.pixel_unshuffle)
functional("ChannelShuffle", pixel_shuffle.channel_shuffle)
functional("Softmin", softmax.softmin)
functional("Hardshrink", shrinking.hardshrink)
functional("Softshrink", shrinking.softshrink)
functional("Tanhshrink", shrinking.tanhshrink)
functional("RReLU", dropout.rrelu)
functional("CosineSimilarity", distances.cosine_similarity, 2)
functional("PairwiseDistance", distances.pairwise_distance, 2)
functional("LocalResponseNorm", local_response.local_response_norm)
functional("GaussianNLLLoss", likelihoods.gaussian_nll_loss, 3)
functional("PoissonNLLLoss", likelihoods.poisson_nll_loss, 2)
functional("SoftMarginLoss", margins.soft_margin_loss, 2)
functional("HingeEmbeddingLoss", margins.hinge_embedding_loss, 2)
functional("MultiMarginLoss", margins.multi_margin_loss, 2, ["weight"])
functional("MultiLabelSoftMarginLoss", margins.multilabel_soft_margin_loss, 2, ["weight"])

functional("BCELoss", classification.binary_cross_entropy, 2, ["weight"])
functional(
    "BCEWithLogitsLoss",
    classification.binary_cross_entropy_with_logits,
    2,
    ["weight", "pos_weight"],
)
functional("CosineEmbeddingLoss", margins.cosine_embedding_loss, 3)
functional("CrossEntropyLoss", classification.cross_entropy, 2, ["weight"])
functional("HuberLoss", regression.huber_loss, 2)
functional("KLDivLoss", classification.kl_div, 2)
functional("L1Loss", regression.l1_loss, 2)
functional("CTCLoss", ctc.ctc_loss, 4)
functional("Fold", fold.fold)
functional("Unfold", fold.unfold_images)
functional("MSELoss", regression.mse_loss, 2)
functional("MarginRankingLoss", margins.margin_ranking_loss, 3)
functional("NLLLoss", classification.nll_loss, 2, ["weight"])
functional("SmoothL1Loss", regression.smooth_l1_loss, 2)
functional("TripletMarginLoss", margins.triplet_margin_loss, 3)


def _identity(input: Spec) -> Spec:
    return input


def _flatten(input: Spec, start_dim: object = 1, end_dim: object = -1) -> Spec:
    return reshape.flatten.function(input, start_dim, end_dim)


def _unflatten(input: Spec, dim: object, unflattened_size: object) -> Spec:
    return reshape.unflatten.function(input, dim, unflattened_size)


def _shuffle(input: Spec, upscale_factor: object) -> Spec:
    require_dense(input)
    factor = whole_number("upscale_factor", upscale_factor, 1)
    area = multiply(factor, factor)
    leading, (channels, *plane) = last_axes(input, 3, "input")
    if isinstance(channels.size, int) and isinstance(area, int) and channels.size % area:
        raise ShapeError(
            f"the channels, {show_item(channels)}, are no multiple of {area}, the factor's square"
        )
    grown = [Axis(axis.name, multiply(axis.size, factor)) for axis in plane]
    return input.shaped((*leading, Axis(channels.name, floor_divide(channels.size, area)), *grown))


def _upsample_nearest(input: Spec, size: object = None, scale_factor: object = None) -> Spec:
    return interpolate.interpolate.function(input, size, scale_factor)


def _upsample_bilinear(input: Spec, size: object = None, scale_factor: object = None) -> Spec:
    return interpolate.interpolate.function(input, size, scale_factor, "bilinear")


def _softmax_of_channels(input: Spec) -> Spec:
    maybe_batched(input, "channel", "height", "width")
    return softmax.softmax.function(input, -3)


def _slopes(num_parameters: object = 1) -> Spec:
    return parameter(whole_number("num_parameters", num_parameters, 1))


def _new_prelu(num_parameters: object = 1, init: object = 0.25, dim: object = 1) -> None:
    check_number("init", init)
    activations.prelu.function(UNCHECKED, _slopes(num_parameters), dim)


def _prelu(input: Spec, num_parameters: object = 1, dim: object = 1) -> Spec:
    if whole_number("num_parameters", num_parameters, 1) in (1, None):
        return activations.prelu(input, parameter())
    return activations.prelu(input, _slopes(num_parameters), dim)


layer("Identity", _identity)
functional("Rearrange", einops.rearrange)
functional("Reduce", einops.reduce)
functional("Flatten", Rule("flatten", _flatten))
functional("Unflatten", Rule("unflatten", _unflatten))
functional("PixelShuffle", Rule("nn.PixelShuffle", _shuffle))
functional("UpsamplingNearest2d", Rule("interpolate", _upsample_nearest))
functional("UpsamplingBilinear2d", Rule("interpolate", _upsample_bilinear))
functional("Softmax2d", Rule("nn.Softmax2d", _softmax_of_channels))
layer("PReLU", _prelu, __init__=_new_prelu, weight=_slopes)
