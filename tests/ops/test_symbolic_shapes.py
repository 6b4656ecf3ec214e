"""The rules on what the checker knows: variables, groups and sequences of unknown length."""

import pytest

import gradten as gt
from gradten._rules.common.table import load_rules
from gradten._rules.common.values import Repeated, Slice, Unknown
from gradten._spec import dtypes, sizes
from gradten._spec.printing import show_shape
from gradten._spec.spec import UNCHECKED, Axis, Group, Spec

RULES = load_rules()
ALL, SOME = Slice(), Unknown(int)


def size(text):
    """A literal, `?`, a variable, or a sum of multiples of those."""
    total = 0
    for term in text.replace("-", "+-1*").strip("+").split("+"):
        factors = [
            None if f == "?" else sizes.variable(sizes.Var(f, "test")) if f.isalpha() else int(f)
            for f in term.split("*")
        ]
        total = sizes.add(total, sizes.product(factors))
    return total


def x(text, dtype=gt.float32):
    def item(word):
        if word.startswith("*"):
            return Group(sizes.Var(word[1:], "test"))
        name, _, value = word.rpartition("=")
        return Axis(name or None, size(value))

    return Spec(dtype=dtypes.only(dtype), shape=tuple(map(item, text.split())))


def ints(text):
    return x(text, gt.int64)


def shown(result):
    if isinstance(result, Repeated):
        return f"many {shown(result.item)}"
    return " ".join(map(shown, result)) if isinstance(result, tuple) else show_shape(result.shape)


a, n, width = size("a"), size("n"), size("width")
third = sizes.floor_divide(n, 3)

RESULTS = [
    ("__getitem__", x("seq=t d"), Slice(None, n), "[seq=min(n,t), d]"),
    ("__getitem__", x("t"), Slice(None, 16), "[min(16,t)]"),
    ("__getitem__", x("t+n"), Slice(None, n), "[n]"),
    ("__getitem__", x("t"), Slice(None, size("t+1")), "[t]"),
    ("__getitem__", x("t"), Slice(size("t+1")), "[0]"),
    ("__getitem__", x("t"), Slice(3, 2), "[0]"),
    ("__getitem__", x("t"), Slice(a, size("a+1")), "[1]"),
    ("__getitem__", x("n"), Slice(None, sizes.floor_divide(n, 2)), "[n//2]"),
    ("__getitem__", x("n"), Slice(None, sizes.floor_divide(n, a)), "[n//a]"),
    ("__getitem__", x("n"), Slice(third, sizes.multiply(2, third)), "[n//3]"),
    ("__getitem__", x("n"), Slice(None, sizes.multiply(4, third)), "[min(4*(n//3),n)]"),
    ("__getitem__", x("n"), Slice(None, sizes.minimum(a, n)), "[min(a,n)]"),
    ("__getitem__", x("t"), Slice(1), "[t-1]"),
    ("__getitem__", x("b t"), (ALL, Slice(None, -1)), "[b, t-1]"),
    ("__getitem__", x("t"), Slice(a, size("a+n")), "[min(n,t-a)]"),
    ("__getitem__", x("?"), Slice(None, 3), "[?]"),
    ("__getitem__", x("b t"), (ALL, Slice(size("-n"))), "[b, ?]"),
    ("__getitem__", x("t+1"), Slice(-1), "[1]"),
    ("__getitem__", x("8"), Slice(-20), "[8]"),
    ("__getitem__", x("t"), Slice(None, size("-n")), "[?]"),
    ("__getitem__", x("2*d"), Slice(1, None, 2), "[d]"),
    ("__getitem__", x("t"), Slice(None, None, -1), "[t]"),
    ("__getitem__", x("b t d"), (ALL, SOME), "[b, d]"),
    ("__getitem__", x("*b t d"), (..., -1, None, ALL), "[*b, 1, d]"),
    ("__getitem__", x("*b t d"), 0, "[..., d]"),
    ("__getitem__", x("*b d"), None, "[1, *b, d]"),
    ("__getitem__", x("v d"), ints("*b"), "[*b, d]"),
    ("__getitem__", x("n c"), (ints("n"), ints("n")), "[n]"),
    ("__getitem__", x("row=n d"), x("n", gt.bool), "[row=?, d]"),
    ("__getitem__", x("*b d"), x("*b", gt.bool), "[?, d]"),
    ("__getitem__", x("n d"), UNCHECKED, "[...]"),
    ("__iter__", x("t b d"), "many [b, d]"),
    ("chunk", x("*b 3*width"), 3, -1, "[*b, width] [*b, width] [*b, width]"),
    ("chunk", x("b n*d"), n, 1, "many [b, d]"),
    ("chunk", UNCHECKED, 2, 0, "[...] [...]"),
    ("split", x("b 3*width"), width, -1, "[b, width] [b, width] [b, width]"),
    ("split", x("a+n"), (a, n), "[a] [n]"),
    ("split", x("t d"), 32, "many [?, d]"),
    ("split", x("5"), 2, "[2] [2] [1]"),
    ("split", x("6400"), 64, "many [64]"),
    ("unbind", x("b t d"), 1, "many [b, d]"),
    ("unbind", x("*b 2"), -1, "[*b] [*b]"),
    ("cat", (x("b past d"), x("b t d")), 1, "[b, past+t, d]"),
    ("cat", (x("*b a"), x("*b n")), -1, "[*b, a+n]"),
    ("cat", (x("b 1 d"), x("b seq=t d")), "seq", "[b, seq=t+1, d]"),
    ("cat", (x("b key=s"), x("b query=t")), 1, "[b, s+t]"),
    ("cat", Repeated(x("b seq=t d")), "seq", "[b, seq=?, d]"),
    ("cat", (x("b t"), UNCHECKED), 1, "[b, ?]"),
    ("stack", Repeated(x("b d")), 1, "[b, ?, d]"),
    ("stack", (x("*b"), x("*b")), -1, "[*b, 2]"),
    ("squeeze", x("b n ?"), (1, 2), "[b]"),
    ("unsqueeze", x("*b d"), -2, "[*b, 1, d]"),
    ("permute", x("b t d"), (SOME, 0, 1), "[?, ?, ?]"),
    ("movedim", x("c *b"), 0, -1, "[*b, c]"),
    ("unflatten", x("*b n*d"), -1, (n, -1), "[*b, n, d]"),
    ("expand", x("1 t"), (n, -1), "[n, t]"),
    ("expand_as", x("d"), x("*b d"), "[*b, d]"),
    ("align_as", x("channel=c"), x("batch=b channel=c h w"), "[batch=1, channel=c, 1, 1]"),
    ("repeat", x("t d"), (n, 2, 1), "[n, 2*t, d]"),
    ("tile", x("*b d"), (2,), "[*b, 2*d]"),
    ("repeat_interleave", x("b h t"), n, 1, "[b, h*n, t]"),
    ("pad", x("*b t"), (size("n-1"), 0), "[*b, n+t-1]"),
    ("roll", x("b t"), SOME, SOME, "[b, t]"),
    ("narrow", x("b t"), 1, SOME, n, "[b, n]"),
    ("gather", x("*b v"), -1, ints("*b 1"), "[*b, 1]"),
    ("take_along_dim", x("b t d"), ints("b k 1"), 1, "[b, k, d]"),
    ("index_select", x("*b t"), -1, ints("k"), "[*b, k]"),
    ("one_hot", ints("*b"), n, "[*b, n]"),
    ("nonzero", x("b t"), "[?, 2]"),
    ("diagonal", x("*b n n"), 0, -2, -1, "[*b, n]"),
    ("diag_embed", x("*b n"), "[*b, n, n]"),
    ("meshgrid", (x("h"), x("w")), "xy", "[w, h] [w, h]"),
    ("unfold", x("b t"), 1, n, 1, "[b, t+1-n, n]"),
    ("pixel_shuffle", x("b 4*c h w"), 2, "[b, c, 2*h, 2*w]"),
    ("sparse_coo_tensor", ints("2 e"), x("e"), (n, n), "[n, n]"),
]


@pytest.mark.parametrize("row", RESULTS, ids=lambda row: f"{row[0]}-{row[-1]}")
def test_result(row):
    name, *arguments, expected = row
    assert shown(RULES[name](*arguments)) == expected


def test_every_other_element_agrees_with_half():
    half = sizes.floor_divide(size("d"), 2)
    for start in (None, 1):
        (axis,) = RULES["__getitem__"](x("d"), Slice(start, None, 2)).shape
        assert axis.size is not None
        assert sizes.agree(axis.size, half)


REFUSALS = [
    ("__getitem__", x("t"), size("t"), "out of range"),
    ("__getitem__", x("b t"), x("t", gt.bool), "does not match"),
    ("cat", (x("b t d"), x("b t e")), 1, "shapes differ outside dim 1"),
    ("split", x("3*width"), (width, width), "add up to 2*width"),
    ("expand", x("n"), (a,), "only a dim of size 1"),
    ("expand_as", x("n"), x("n n"), "unclear"),
    ("unflatten", x("width"), 0, (n, a), "cannot be split"),
    ("gather", x("b t v"), -1, ints("t b 1"), "must match"),
    ("index_add", x("n d"), 0, ints("e"), x("n d"), "source must have the shape [e, d]"),
]


@pytest.mark.parametrize("row", REFUSALS, ids=lambda row: f"{row[0]}-{row[-1]}")
def test_refusal(row):
    name, *arguments, words = row
    with pytest.raises(gt.ShapeError) as caught:
        RULES[name](*arguments)
    assert words in str(caught.value)
