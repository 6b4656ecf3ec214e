"""A row for each way to make and call a layer. Operands are those of the operation table."""

import inspect
from functools import partial

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten._rules.layers.parts import Made
from tests.ops.running import tensor
from tests.ops.table import INF, Operand, exact, floats, ints


class Row:
    """`nn.<source>`, called with these keywords. `torch` is PyTorch's source, if it differs."""

    def __init__(self, source, /, *, torch=None, random=False, **arguments):
        self.source, self.torch, self.random = source, torch or source, random
        self.name = source.partition("(")[0]
        self.arguments = arguments

    def given(self):
        """The constructor's arguments, by name."""
        bind = inspect.signature(getattr(nn, self.name)).bind
        names = {name: partial(_made, name) for name in nn.__all__}
        given = eval(self.source, names | {self.name: bind, "vector": _vector}).arguments
        return given | ({"lengths": tuple(given["lengths"].items())} if "lengths" in given else {})

    def layer(self):
        gt.manual_seed(0)
        return eval(self.source, vars(nn) | {"np": np, "vector": _vector})

    def inputs(self, make=None, dtype="float32", device="cpu"):
        """The arguments of the call. An operand that is given twice is one tensor."""
        made = {}

        def convert(value):
            if isinstance(value, tuple):
                return tuple(map(convert, value))
            if isinstance(value, Operand) and id(value) not in made:
                values = value.array(len(made))
                made[id(value)] = (make or tensor)(value, values, dtype, device)
            return made.get(id(value), value)

        return {name: convert(value) for name, value in self.arguments.items()}


def _made(name, *arguments, **keywords):
    """A layer that is an argument, as the checker passes it."""
    given = inspect.signature(getattr(nn, name)).bind(*arguments, **keywords).arguments
    return Made(name, tuple(given.items()))


def _vector(*values):
    return gt.tensor(values)


def each_row(condition=lambda row: True):
    chosen = [row for row in ROWS if condition(row)]
    return pytest.mark.parametrize("row", chosen, ids=[row.source for row in chosen])


def _on(input, *sources, **options):
    return [Row(source, input=input, **options) for source in sources]


def _attending(source, x, **options):
    return Row(f"MultiheadAttention({source})", query=x, key=x, value=x, **options)


MATRIX = floats("batch=3 feature=4", -7, 7)
SIGNAL = floats("batch=2 channel=4 time=7")
IMAGE = floats("batch=2 channel=4 height=5 width=6")
VOLUME = floats("batch=2 channel=2 depth=3 height=4 width=4")
BATCHES = floats("batch=2 seq=3 feature=4")
STEPS = floats("seq=3 batch=2 feature=4")
SINGLE = floats("seq=3 feature=4")
LATER = exact(np.triu(np.ones((3, 3), bool), 1))
PADDING = exact([[False, False, True], [False, True, True]], ("batch", "seq"))
PAIR = {"input": floats("batch=3 feature=4"), "target": floats("batch=3 feature=4")}
LABELS = {"input": MATRIX, "target": exact([0, 3, 1], ("batch",))}
CHANCES = {"input": floats("3 4", 0.1, 0.9), "target": floats("3 4", 0.1, 0.9, grad=False)}
SIGNS = exact([1.0, -1.0, -1.0], grad=False)

ROWS = [
    *_on(BATCHES, "Linear(4, 5)", "Linear(4, 1, bias=False)"),
    Row("Bilinear(4, 2, 5)", input1=MATRIX, input2=floats("batch=3 2")),
    *_on(
        ints("batch=3 seq=4", 0, 5),
        "Embedding(5, 2)",
        "Embedding(5, 2, -1, scale_grad_by_freq=True)",
        "Embedding(5, 2, sparse=True)",
        "EmbeddingBag(5, 2, mode='max', padding_idx=1)",
    ),
    Row("Rearrange('b (n p) -> p b n', p=2)", input=floats("3 4")),
    Row("Reduce('b (n p) -> b n', 'max', p=2)", input=floats("3 4")),
    Row("EmbeddingBag(5, 2)", input=ints("6", 0, 5), offsets=exact([0, 2], ("batch",))),
    *_on(MATRIX, "Identity()", "Identity(3, bias=False)", "Unflatten(1, (2, -1))"),
    *_on(IMAGE, "Flatten()", "Flatten(0, 2)", "PixelShuffle(2)"),
    Row("Flatten('height')", torch="Flatten(2)", input=IMAGE),
    *_on(
        MATRIX,
        *("ReLU()", "ReLU6()", "LeakyReLU(0.2)", "ELU(0.5)", "CELU(0.5)", "SELU()", "SiLU()"),
        *("GELU()", "GELU('tanh')", "Mish()", "Sigmoid()", "LogSigmoid()", "Tanh()", "Softsign()"),
        *("Hardtanh(-2.0, 3.0)", "Hardsigmoid()", "Hardswish()", "Softplus(2.0, 5.0)"),
        *("Threshold(1.0, 9.0)", "GLU(-1)", "Softmax(0)", "LogSoftmax(-1)"),
    ),
    Row("Softmax('feature')", torch="Softmax(1)", input=MATRIX),
    *_on(IMAGE, "PReLU()", "PReLU(4, 0.1)"),
    *_on(SIGNAL, "Dropout(0.25)", "Dropout1d()", random=True),
    Row("Dropout2d()", input=IMAGE, random=True),
    *_on(
        BATCHES,
        *("LayerNorm(4)", "LayerNorm((3, 4), 0.1, bias=False)", "LayerNorm(4, 0.1, False)"),
        *("RMSNorm(4)", "RMSNorm([3, 4], 0.1, False)"),
    ),
    *_on(IMAGE, "GroupNorm(2, 4)", "GroupNorm(1, 4, 0.1, False)", "GroupNorm(4, 4, bias=False)"),
    *_on(MATRIX, "BatchNorm1d(4)", "BatchNorm1d(4, momentum=None)"),
    *_on(SIGNAL, "BatchNorm1d(4, 0.1, 0.5, False)", "InstanceNorm1d(4)"),
    *_on(IMAGE, "BatchNorm2d(4)", "BatchNorm2d(4, track_running_stats=False, bias=False)"),
    *_on(IMAGE, "InstanceNorm2d(4)", "InstanceNorm2d(4, 0.1, 0.5, True, True)"),
    Row("InstanceNorm1d(3, affine=True)", input=floats("channel=3 time=5")),
    *_on(
        SIGNAL,
        *("Conv1d(4, 3, 2)", "Conv1d(4, 6, 3, 2, 1, 2, 2, False)"),
        *(
            "Conv1d(4, 2, 4, padding='same', padding_mode='circular')",
            "ConvTranspose1d(4, 3, 3, 2)",
        ),
        *(
            "MaxPool1d(2)",
            "MaxPool1d(3, 2, 1, 2, ceil_mode=True)",
            "AvgPool1d(3, 2, 1, True, False)",
        ),
        *("AdaptiveAvgPool1d(3)", "AdaptiveMaxPool1d(3)", "Upsample(9, mode='linear')"),
    ),
    *_on(
        IMAGE,
        *("Conv2d(4, 3, 3, padding='same')", "Conv2d(4, 4, (2, 3), (2, 1), (0, 1), groups=4)"),
        "Conv2d(4, 2, 3, padding=(1, 2), padding_mode='reflect')",
        "Conv2d(4, 2, 3, padding='valid', padding_mode='replicate')",
        *(
            "ConvTranspose2d(4, 6, 3, 2, 1, 1, 2)",
            "ConvTranspose2d(4, 1, 2, dilation=2, bias=False)",
        ),
        *("MaxPool2d(2)", "MaxPool2d((3, 2), 1, 1)", "AvgPool2d(2)", "AvgPool2d(3, 2, 1)"),
        *("AdaptiveAvgPool2d(1)", "AdaptiveMaxPool2d((2, None))", "Upsample(scale_factor=2)"),
        "Upsample((3, 8), mode='bilinear', align_corners=True)",
    ),
    *_on(
        VOLUME,
        *("Conv3d(2, 3, (1, 3, 3), padding=1, padding_mode='replicate')", "BatchNorm3d(2)"),
        *("ConvTranspose3d(2, 1, 2, 2)", "InstanceNorm3d(2, affine=True)", "LPPool3d(2, 2)"),
        *("MaxPool3d(2)", "AvgPool3d(2, divisor_override=3)", "AdaptiveAvgPool3d((None, 1, 1))"),
        "AdaptiveMaxPool3d(2)",
    ),
    *_on(VOLUME, "Dropout3d()", "AlphaDropout()", "FeatureAlphaDropout()", random=True),
    Row("LPPool1d(2, 3, 2)", input=SIGNAL),
    *_on(IMAGE, "LPPool2d(2, 2)", "MaxPool2d(2, return_indices=True)"),
    Row("MaxUnpool1d(2)", input=floats("1 2"), indices=exact([[1, 2]])),
    Row("MaxUnpool2d(2)", input=floats("1 1 1"), indices=exact([[[4]]]), output_size=(3, 3)),
    Row("MaxUnpool3d(2)", input=floats("1 1 1 1"), indices=exact([[[[5]]]])),
    *_on(
        SIGNAL,
        "ZeroPad1d(1)",
        "ConstantPad1d((2, -1), 3.5)",
        "ReflectionPad1d(2)",
        "ReplicationPad1d((0, 3))",
        "CircularPad1d(1)",
    ),
    *_on(
        IMAGE,
        "ZeroPad2d((1, 0, 1, 0))",
        "ConstantPad2d(1, 2.0)",
        "ReflectionPad2d(1)",
        "ReplicationPad2d(1)",
        "CircularPad2d(2)",
    ),
    *_on(
        VOLUME,
        "ZeroPad3d(1)",
        "ConstantPad3d(1, -1.0)",
        "ReflectionPad3d(1)",
        "ReplicationPad3d((0, 0, 0, 0, 2, 0))",
        "CircularPad3d(1)",
    ),
    *_on(
        IMAGE,
        "ChannelShuffle(2)",
        "Softmax2d()",
        "LocalResponseNorm(3, 0.5)",
        "SyncBatchNorm(4)",
        "UpsamplingNearest2d((3, 8))",
        "UpsamplingBilinear2d(scale_factor=2)",
    ),
    Row("PixelUnshuffle(2)", input=VOLUME),
    *_on(MATRIX, "Hardshrink(2.0)", "Softshrink()", "Tanhshrink()", "Softmin(1)"),
    Row("RReLU()", input=MATRIX, random=True),
    *[
        Row(source, x1=MATRIX, x2=floats("4"))
        for source in ("CosineSimilarity(1)", "PairwiseDistance()")
    ],
    Row("GaussianNLLLoss(full=True)", **PAIR, var=floats("3 1", 0.5, 2)),
    Row("PoissonNLLLoss()", **CHANCES),
    Row("MultiLabelSoftMarginLoss(vector(1., 2., 3., 4.))", **CHANCES),
    Row("MultiMarginLoss(2, 0.5)", **LABELS),
    *[
        Row(source, input=floats("3"), target=SIGNS)
        for source in ("SoftMarginLoss()", "HingeEmbeddingLoss(0.5)")
    ],
    Row("Conv2d(2, 3, 2)", input=floats("channel=2 height=3 width=3")),
    Row("ConvTranspose2d(4, 2, 3, 2, 1)", input=IMAGE, output_size=(2, 2, 10, 11)),
    _attending("4, 2", STEPS),
    _attending("4, 1, bias=False", SINGLE, key_padding_mask=exact([False, True, False])),
    _attending("4, 2, batch_first=True", BATCHES, key_padding_mask=PADDING, attn_mask=LATER),
    _attending("4, 4", STEPS, attn_mask=floats("8 3 3"), average_attn_weights=False),
    _attending("4, 2, 0.0", SINGLE, attn_mask=floats("2 3 3"), average_attn_weights=False),
    _attending("4, 2, 0.0, True", STEPS, attn_mask=LATER, is_causal=True, need_weights=False),
    _attending("4, 1", STEPS, key_padding_mask=exact([[0, -INF, 1]] * 2), need_weights=False),
    _attending("4, 2, 0.5", STEPS, random=True),
    Row(
        "MultiheadAttention(4, 2, kdim=3, vdim=6, batch_first=True)",
        query=BATCHES,
        key=floats("batch=2 source=5 3"),
        value=floats("batch=2 source=5 6"),
    ),
    Row(
        "MultiheadAttention(4, 2, kdim=4)", query=STEPS, key=floats("5 2 4"), value=floats("5 2 4")
    ),
    Row("TransformerEncoderLayer(4, 2, 6, 0.0)", src=STEPS, src_mask=LATER, is_causal=True),
    Row("TransformerEncoderLayer(4, 1, 3, 0.5, 'gelu', 0.1, bias=False)", src=SINGLE, random=True),
    Row(
        "TransformerDecoderLayer(4, 2, 6, 0.0, batch_first=True, norm_first=True)",
        tgt=BATCHES,
        memory=floats("batch=2 source=5 4"),
        memory_mask=floats("4 3 5"),
        tgt_key_padding_mask=PADDING,
    ),
    Row(
        "TransformerEncoder(TransformerEncoderLayer(4, 2, 6, 0.0), 2, LayerNorm(4), False)",
        src=STEPS,
        mask=LATER,
        src_key_padding_mask=PADDING,
    ),
    Row(
        "TransformerDecoder(TransformerDecoderLayer(4, 2, 6, 0.0), 2)",
        tgt=floats("target=2 batch=2 4"),
        memory=STEPS,
        memory_key_padding_mask=PADDING,
    ),
    Row(
        "Transformer(4, 2, 1, 2, 6, 0.0, batch_first=True)",
        src=floats("batch=2 source=3 4"),
        tgt=BATCHES,
        tgt_mask=LATER,
        src_key_padding_mask=exact([[False, False, True], [False] * 3]),
    ),
    *_on(STEPS, "RNN(4, 5)", "GRU(4, 5)", "LSTM(4, 5)", "LSTM(4, 5, 2, False, proj_size=3)"),
    *_on(SINGLE, "RNN(4, 2, 2, 'relu', False)", "LSTM(4, 2, batch_first=True, bidirectional=True)"),
    Row("GRU(4, 5, 2, True, True, 0.0, True)", input=BATCHES, hx=floats("4 batch=2 5")),
    Row("RNN(4, 5, bidirectional=True)", input=SINGLE, hx=floats("2 5")),
    Row(
        "LSTM(4, 5, 2, batch_first=True, bidirectional=True, proj_size=3)",
        input=BATCHES,
        hx=(floats("4 2 3"), floats("4 2 5")),
    ),
    Row("GRU(4, 5, 2, dropout=0.5)", input=STEPS, random=True),
    *_on(MATRIX, "RNNCell(4, 5)", "GRUCell(4, 5, False)", "LSTMCell(4, 5)"),
    Row("RNNCell(4, 2, True, 'relu')", input=floats("4"), hx=floats("2")),
    Row("GRUCell(4, 2)", input=MATRIX, hx=floats("batch=3 2")),
    Row("LSTMCell(4, 2)", input=MATRIX, hx=(floats("3 2"), floats("3 2"))),
    *_on(IMAGE, "Unfold(2)", "Unfold((3, 2), (1, 2), (1, 0), 2)"),
    Row("Fold((3, 4), 2, padding=(0, 1), stride=2)", input=floats("batch=2 8 3")),
    Row(
        "CTCLoss(3, 'none')",
        log_probs=floats("time=3 batch=2 4", -3, -1),
        targets=exact([[1, 1], [2, 0]]),
        input_lengths=exact([3, 2]),
        target_lengths=exact([2, 1]),
    ),
    Row("MSELoss()", **PAIR),
    Row("L1Loss(reduction='none')", **PAIR),
    Row("SmoothL1Loss(reduction='sum', beta=0.5)", **PAIR),
    Row("HuberLoss('none', 0.5)", **PAIR),
    Row("CrossEntropyLoss('feature')", torch="CrossEntropyLoss()", **LABELS),
    Row(
        "CrossEntropyLoss(1, weight=vector(1., 2., 3., 4.), ignore_index=3, label_smoothing=0.1)",
        torch="CrossEntropyLoss(vector(1., 2., 3., 4.), ignore_index=3, label_smoothing=0.1)",
        **LABELS,
    ),
    Row("NLLLoss(-1, reduction='none')", torch="NLLLoss(reduction='none')", **LABELS),
    Row("BCELoss(vector(1., 2., 3., 4.))", **CHANCES),
    Row("BCEWithLogitsLoss(pos_weight=vector(1., 2., 3., 4.), reduction='none')", **CHANCES),
    Row("KLDivLoss(reduction='batchmean', log_target=True)", **CHANCES),
    Row("MarginRankingLoss(0.5)", input1=floats("3"), input2=floats("3"), target=SIGNS),
    Row(
        "CosineEmbeddingLoss(1, margin=-0.5)",
        torch="CosineEmbeddingLoss(-0.5)",
        input1=floats("3 4"),
        input2=floats("3 4"),
        target=SIGNS,
    ),
    Row(
        "TripletMarginLoss(1, margin=2.0, p=1.0, swap=True)",
        torch="TripletMarginLoss(2.0, 1.0, swap=True)",
        anchor=floats("3 4"),
        positive=floats("3 4"),
        negative=floats("3 4"),
    ),
]
