"""The rules of the neural operations, on the symbolic sizes that the checker has."""

from itertools import product

import pytest

from gradten._rules.common.table import load_rules
from gradten._rules.common.values import UNKNOWN, Repeated, Unknown
from gradten._spec import dtypes
from gradten._spec.grammar import parse_shape
from gradten._spec.printing import show_shape
from gradten._spec.sizes import substitute
from gradten._spec.spec import Axis, Spec
from gradten.errors import ShapeError

RULES = load_rules()
ATTENTION = "scaled_dot_product_attention"


def spec(text):
    """A float tensor, whose dims have no names but those written as `name=size`."""
    items = [
        Axis(None, item.size) if isinstance(item, Axis) and not isinstance(item.name, str) else item
        for item in parse_shape(text)
    ]
    return Spec(dtype=dtypes.FLOATS, shape=tuple(items))


def size(text):
    return parse_shape(text)[0].size


def inferred(name, operands, **options):
    return RULES[name](*map(spec, operands.split(",")), **options).shape


@pytest.mark.parametrize(
    ("name", "operands", "options", "expected"),
    [
        ("linear", "*batch d,hidden=4*d d", {}, "[*batch, hidden=4*d]"),
        ("linear", "...,8 4", {}, "[..., 8]"),
        ("bilinear", "*batch m,*batch n,o m n", {}, "[*batch, o]"),
        ("glu", "*batch 2*d", {"dim": -1}, "[*batch, d]"),
        ("conv2d", "b rgb=c row=h w,o c 3 3", {"padding": 1}, "[b, o, row=h, w]"),
        ("conv2d", "b c h w,o c 3 3", {"stride": 2, "padding": 1}, "[b, o, (h+1)//2, (w+1)//2]"),
        ("conv2d", "*b c h w,o c p p", {"stride": size("p")}, "[*b, o, h//p, w//p]"),
        ("conv2d", "c h w,c 1 k k", {"padding": "same", "groups": size("c")}, "[c, h, w]"),
        ("conv2d", "...,o c 3 3", {}, "[..., o, ?, ?]"),
        ("conv2d", "b c h w,o c 3 3", {"stride": Repeated(Unknown(int))}, "[b, o, ?, ?]"),
        ("conv3d", "b c d h w,o c 3 3 3", {"padding": (0, 1, 1)}, "[b, o, d-2, h, w]"),
        ("grid_sample", "b c h w,b row=m n 2", {}, "[b, c, row=m, n]"),
        ("affine_grid", "b 3 4", {"size": UNKNOWN}, "[b, ?, ?, ?, 3]"),
        ("tensordot", "*b m n,m n k", {}, "[*b, k]"),
        ("conv1d", "b c t,o c//g 3", {"groups": size("g")}, "[b, o, t-2]"),
        ("conv1d", "b c t,o c 3", {"padding": size("d"), "dilation": size("d")}, "[b, o, t]"),
        ("conv1d", "b c time=t,o c k", {"padding": size("k//2")}, "[b, o, time=?]"),
        ("conv1d", "b c t,o c k", {"padding": size("(k-1)//2")}, "[b, o, ?]"),
        ("conv1d", "b c t,o c 2*r+1", {"padding": size("(2*r+1)//2")}, "[b, o, t]"),
        ("conv_transpose1d", "b c t,c o 4", {"stride": 2, "padding": 1}, "[b, o, 2*t]"),
        ("max_pool2d", "b c h w", {"kernel_size": 2}, "[b, c, h//2, w//2]"),
        ("avg_pool1d", "c t", {"kernel_size": 2, "ceil_mode": True}, "[c, (t+1)//2]"),
        ("adaptive_avg_pool2d", "b c h w", {"output_size": (1, None)}, "[b, c, 1, w]"),
        ("interpolate", "b c h w", {"scale_factor": (2.0, 0.5)}, "[b, c, 2*h, w//2]"),
        ("interpolate", "b c t", {"scale_factor": 1 / 3}, "[b, c, ?]"),
        ("interpolate", "b c ...", {"size": (size("n"), 4)}, "[b, c, n, 4]"),
        ("interpolate", "b c t", {"size": UNKNOWN, "scale_factor": UNKNOWN}, "[b, c, ?]"),
        ("layer_norm", "*batch d,d", {"normalized_shape": size("d")}, "[*batch, d]"),
        ("batch_norm", "b c *rest,c,c", {}, "[b, c, *rest]"),
        (ATTENTION, "*b seq=t d,*b seq=t d,*b seq=t e,t t", {}, "[*b, seq=t, e]"),
        (ATTENTION, "b h query=n d,b h key=m d,b h m e,b 1 1 key=m", {}, "[b, h, query=n, e]"),
        (ATTENTION, "b h n d,b g m d,b g m d,h n m", {"enable_gqa": True}, "[b, h, n, d]"),
        ("nll_loss", "b c t", {"target": Spec(), "dim": 1, "reduction": "none"}, "[b, t]"),
    ],
)
def test_inferred_shape(name, operands, options, expected):
    assert show_shape(inferred(name, operands, **options)) == expected


@pytest.mark.parametrize(
    ("name", "operands", "options", "words"),
    [
        ("linear", "*batch d,d 4*d", {}, "differ: d and 4*d"),
        ("conv2d", "b h w c,o c 3 3", {}, "channels of input and weight differ: h and c"),
        ("conv1d", "a b *more c t,o c 3", {}, "input must be [batch, channel, length]"),
        ("layer_norm", "b d t", {"normalized_shape": size("d")}, "last dims, [t], got [d]"),
        ("batch_norm", "b t d,d,d", {}, "one entry per channel"),
        (ATTENTION, "b n d,b m d,b n d", {}, "positions of key and value differ: m and n"),
        (ATTENTION, "b h t d,b h t d,b h t d,b t", {}, "does not line up"),
        (ATTENTION, "b h t d,b h t d,b h t d,b t t", {}, "does not line up"),
        (ATTENTION, "n d,m d,m d,m n", {}, "does not line up"),
        (ATTENTION, "b h t d,b g t d,b g t d", {}, "enable_gqa=True"),
        ("binary_cross_entropy_with_logits", "b c,b c,b", {}, "weight does not fit"),
    ],
)
def test_variables_reveal_a_mistake(name, operands, options, words):
    with pytest.raises(ShapeError) as refusal:
        inferred(name, operands, **options)
    assert words in str(refusal.value)


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_a_symbolic_size_counts_the_windows_for_every_length(ceil_mode):
    for kernel, stride, padding in product(range(2, 6), range(1, 5), range(2)):
        options = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode}
        claim = inferred("max_pool1d", "c t", kernel_size=kernel, **options)[-1].size
        for length in range(kernel, 12):
            # Rounding up admits one window that overhangs, unless it starts in the padding.
            end = length + padding + (stride - 1) * ceil_mode
            starts = [at for at in range(-padding, length, stride) if at + kernel <= end]
            assert substitute(claim, lambda _, length=length: length) == len(starts)
