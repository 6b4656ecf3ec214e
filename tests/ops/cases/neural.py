"""Affine maps, normalizations, attention, noise, and the losses beyond the first few."""

from tests.ops.cases.windows import IMAGES, SEQUENCES, alike
from tests.ops.table import INF, Case, bools, exact, floats, ints

TOKENS = floats("batch=2 seq=3 feature=4")
ROWS, OTHER_ROWS = floats("batch=3 feature=4"), floats("3 4")
GAIN = floats("4")

AFFINE = [
    alike("linear(x, w, b)", x=TOKENS, w=floats("out=5 feature=4"), b=floats("5")),
    alike("linear(x, w)", x=GAIN, w=floats("2 4")),
    alike("linear(x, w, b)", x=floats("0 4"), w=floats("2 4"), b=floats("2")),
    alike("linear(x, w, b)", x=floats("3 0"), w=floats("2 0"), b=floats("2")),
    alike("bilinear(x, y, w, b)", x=TOKENS, y=floats("2 3 2"), w=floats("3 4 2"), b=floats("3")),
    alike("bilinear(x, y, w)", x=GAIN, y=floats("2"), w=floats("out=3 4 2")),
    Case("gt.glu(x, 'channel')", "F.glu(x, 1)", x=SEQUENCES),
]

_RUNNING = {"m": floats("4", grad=False), "v": floats("4", 0.5, 2, grad=False)}
NORMALIZATIONS = [
    alike("layer_norm(x, (4,), w, b)", x=TOKENS, w=GAIN, b=GAIN),
    alike("layer_norm(x, [3, 4], eps=0.1)", x=TOKENS),
    Case("gt.layer_norm(x, 4, bias=b)", "F.layer_norm(x, (4,), bias=b)", x=GAIN, b=GAIN),
    alike("layer_norm(x, (4,), w)", x=floats("0 4"), w=GAIN),
    alike("rms_norm(x, (4,), w, 1e-3)", x=TOKENS, w=GAIN),
    alike("rms_norm(x, (3, 4))", x=TOKENS),
    alike("group_norm(x, 2, w, b)", x=IMAGES, w=GAIN, b=GAIN),
    alike("group_norm(x, 1)", x=ROWS),
    alike("batch_norm(x, None, None, w, b, True)", x=IMAGES, w=GAIN, b=GAIN),
    alike("batch_norm(x, None, None, training=True)", x=ROWS),
    alike("batch_norm(x, m, v, w, b)", x=SEQUENCES, w=GAIN, b=GAIN, **_RUNNING),
    alike("instance_norm(x, weight=w, bias=b)", x=IMAGES, w=GAIN, b=GAIN),
    alike("instance_norm(x, m, v, use_input_stats=False)", x=SEQUENCES, **_RUNNING),
]


def _attention(options, **operands):
    heads = {
        "q": floats("batch=2 head=2 query=3 4"),
        "k": floats("batch=2 head=2 key=5 4"),
        "v": floats("batch=2 head=2 key=5 out=2"),
    }
    return alike(f"scaled_dot_product_attention(q, k, v{options})", **heads | operands)


ATTENTION = [
    _attention(""),
    _attention(", is_causal=True", q=TOKENS, k=TOKENS, v=TOKENS),
    _attention(", is_causal=True, scale=0.3"),
    _attention(", m", m=bools("batch=2 1 1 key=5")),
    _attention(", m", m=floats("query=3 key=5")),
    _attention(", m", m=exact([[True] * 5, [False] * 5, [True, False] * 2 + [True]])),
    _attention(", m", m=exact([[0.0] * 5, [-INF] * 5, [-INF, 1.0] * 2 + [0.5]])),
    _attention(", m, enable_gqa=True", q=floats("2 head=6 3 4"), m=floats("6 3 5")),
    _attention("", k=floats("5 4"), v=floats("2 1 5 2")),
    _attention(", m", k=floats("2 2 0 4"), v=floats("2 2 0 2"), m=bools("3 0")),
    _attention(", dropout_p=1.0"),
]

NOISE = [
    alike("dropout(x, 0.3)", x=TOKENS, random=True),
    alike("dropout(x, 0.3, False)", x=TOKENS),
    alike("dropout(x, 0)", x=TOKENS),
    alike("dropout(x, 1.0)", x=floats("")),
    alike("dropout1d(x)", x=SEQUENCES, random=True),
    alike("dropout2d(x)", x=IMAGES, random=True),
    Case("gt.gumbel_softmax(x, dim='seq')", "F.gumbel_softmax(x, dim=1)", x=TOKENS, random=True),
    alike("gumbel_softmax(x, 0.5, True, dim=-1)", x=TOKENS, random=True),
]

_PAIR = {"x": ROWS, "y": OTHER_ROWS}
_CHANCES = floats("3 4", 0.1, 0.9)
_SIGNS = exact([1, -1, -1])
LOSSES = [
    Case("gt.nll_loss(x, t, 'feature')", "F.nll_loss(x, t)", x=ROWS, t=ints("3", 0, 4)),
    Case(
        "gt.nll_loss(x, t, 1, weight=w, ignore_index=2)",
        "F.nll_loss(x, t, w, ignore_index=2)",
        x=SEQUENCES,
        t=ints("2 7", 0, 4),
        w=floats("4", 0.5, 2, grad=False),
    ),
    Case(
        "gt.nll_loss(x, t, -1, reduction='none')",
        "F.nll_loss(x, t, reduction='none')",
        x=exact([[-INF, 0.0], [-1.0, -2.0]]),
        t=exact([-100, 1]),
    ),
    alike("l1_loss(x, y)", **_PAIR),
    alike("l1_loss(x, y, reduction='none')", x=exact([1.0, 2.0]), y=exact([1.0, 3.0])),
    alike("smooth_l1_loss(x, y, beta=0.7, reduction='none')", **_PAIR),
    alike("smooth_l1_loss(x, y, beta=0.0)", **_PAIR),
    alike("huber_loss(x, y, delta=1.5, reduction='sum')", **_PAIR),
    alike("binary_cross_entropy(p, t)", p=_CHANCES, t=_CHANCES),
    alike(
        "binary_cross_entropy(p, t, weight=w, reduction='none')",
        p=exact([0.0, 0.0, 1.0, 1.0]),
        t=exact([0.0, 1.0, 0.0, 1.0], grad=False),
        w=floats("4", grad=False),
        half=False,
        slack=1000,  # PyTorch rounds the floor of the gradient's divisor to float32.
    ),
    alike("binary_cross_entropy_with_logits(x, t)", x=floats("3 4", -30, 30), t=_CHANCES),
    alike(
        "binary_cross_entropy_with_logits(x, t, weight=w, pos_weight=p, reduction='none')",
        x=ROWS,
        t=_CHANCES,
        w=floats("3 1", grad=False),
        p=floats("feature=4", 1, 3, grad=False),
    ),
    alike("kl_div(x, t, reduction='batchmean')", x=ROWS, t=_CHANCES),
    alike("kl_div(x, y, reduction='none', log_target=True)", **_PAIR),
    alike("kl_div(x, t, reduction='sum')", x=floats("2"), t=exact([0.0, 1.0], grad=False)),
    alike("margin_ranking_loss(x, y, t, margin=0.5)", x=floats("3"), y=floats("3"), t=_SIGNS),
    alike("margin_ranking_loss(x, y, t)", x=exact([1.0]), y=exact([1.0]), t=exact([1.0])),
    Case(
        "gt.cosine_embedding_loss(y, x, t, 'feature', margin=-0.3, reduction='none')",
        "F.cosine_embedding_loss(y, x, t, margin=-0.3, reduction='none')",
        t=_SIGNS,
        **_PAIR,
    ),
    Case("gt.triplet_margin_loss(x, y, z, 1)", "F.triplet_margin_loss(x, y, z)", z=ROWS, **_PAIR),
    Case(
        "gt.triplet_margin_loss(x, y, z, 'feature', margin=2, p=3, swap=True, reduction='none')",
        "F.triplet_margin_loss(x, y, z, margin=2, p=3, swap=True, reduction='none')",
        z=ROWS,
        **_PAIR,
    ),
    Case(
        "gt.triplet_margin_loss(x, x, y, 1, margin=9, eps=0)",
        "F.triplet_margin_loss(x, x, y, margin=9, eps=0)",
        **_PAIR,
    ),
]

CASES = AFFINE + NORMALIZATIONS + ATTENTION + NOISE + LOSSES
