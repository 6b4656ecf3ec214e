"""The text and HTML forms of tensors."""

import base64
import io
import re
import tracemalloc
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import gradten as gt
from gradten._display import html as _html
from tests.emulator.fixtures import DTYPES, gpu  # noqa: F401

ORANGE, BLUE, NAN, INFINITE = (240, 140, 0), (51, 154, 240), (194, 37, 92), (35, 128, 58)


class Page(HTMLParser):
    """What a browser would make of a tensor."""

    def __init__(self, x):
        super().__init__()
        self.text, self.elements, self._open = "", [], []
        self.feed(x if isinstance(x, str) else x._repr_html_())
        assert not self._open

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        self._open += [tag] * (tag != "img")

    def handle_endtag(self, tag):
        assert self._open.pop() == tag
        self.text += " " * (tag == "div")

    def handle_data(self, data):
        self.text += data * ("style" not in self._open)

    def fact(self, label):
        return float(re.search(rf"\b{label} (\S+)", self.text)[1].replace(",", ""))

    @property
    def pixels(self):
        (source,) = (attributes["src"] for tag, attributes in self.elements if tag == "img")
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))

    @property
    def bars(self):
        return [int(a["title"].replace(",", "")) for _, a in self.elements if "title" in a]


def _random(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("float32")


@pytest.mark.parametrize("shape", [(), (0, 3), (4, 5), (1001,), (40, 50), (7, 6, 30), (2, 1, 700)])
def test_the_text_is_the_type_and_numpys_values(shape):
    array = _random(*shape)
    kind, values = repr(gt.from_numpy(array, requires_grad=True)).split("\n", 1)
    assert kind == f"float32{list(shape)} with gradient"
    assert values == np.array2string(array, precision=4, separator=", ")


def test_more_dims_show_less_of_each():
    array = _random(8, 3, 32, 32)
    expected = np.array2string(array, precision=4, separator=", ", edgeitems=2)
    assert repr(gt.from_numpy(array)).endswith(expected)
    many = repr(gt.arange(2**12).reshape([2] * 12))
    assert "at [0, 0, 0, 0, 0, ...]:" in many
    assert re.findall(r"\d+", many.partition(":")[2]) == [*map(str, range(128))]


def test_numpys_threshold_shows_everything():
    with np.printoptions(threshold=2000):
        assert "..." not in repr(gt.arange(2000))


def test_a_sparse_tensor_lists_its_entries():
    x = gt.tensor([[0.0, 2.5], [-1.0, 0.0]], names=("a", "b")).to_sparse()
    assert repr(x) == "float32[a=2, b=2] sparse\n2 of 4 entries stored\n[0, 1]: 2.5\n[1, 0]: -1."
    lines = repr(gt.eye(20).to_sparse()).splitlines()
    assert lines[5:8] == ["[3, 3]: 1.", "...", "[16, 16]: 1."]
    page = Page(x)
    assert [page.fact(k) for k in ("stored", "min", "max", "mean")] == [2, -1, 2.5, 0.75]
    assert page.pixels[..., 3].tolist() == [[0, 255], [102, 0]]


def test_the_statistics_are_those_of_the_finite_values():
    array = _random(30, 40)
    array[0, :3], array[5, 5], array[6, 6] = np.nan, np.inf, -np.inf
    page, finite = Page(gt.from_numpy(array)), array[np.isfinite(array)].astype(float)
    expected = [finite.min(), finite.max(), finite.mean(), finite.std(), 3, 2]
    found = [page.fact(label) for label in ("min", "max", "mean", "std", "NaN", "inf")]
    assert found == pytest.approx(expected, rel=1e-3)
    assert page.bars == np.histogram(finite, 32)[0].tolist()
    assert "sample" not in page.text


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1.0] * 5000, gt.bfloat16, "min 1 max 1 mean 1 std 0"),
        ([60000.0] * 5000, gt.float16, "mean 6e+04 std 0"),
        ([1.7e308, -1.7e308] * 9, gt.float64, "mean 0 std 1.7e+308"),
        ([1e-300, 3e-300] * 9, gt.float64, "mean 2e-300 std 1e-300"),
        ([5e-324, 0.0] * 9, gt.float64, "max 4.941e-324"),
        ([-(2**63), 2**63 - 1] * 9, gt.int64, f"min {-(2**63)} max {2**63 - 1}"),
        ([2**62, 2**62 + 1] * 9, gt.int64, f"min {2**62} max {2**62 + 1}"),
        ([-128, 127] * 9, gt.int8, "min -128 max 127 mean -0.5"),
        ([True, False, True], gt.bool, "true 2 false 1"),
        ([np.nan, np.inf], gt.float32, "] NaN 1 inf 1"),
    ],
)
def test_extreme_values(values, dtype, expected):
    assert expected in Page(gt.tensor(values, dtype=dtype)).text


def test_integer_bins_are_equally_wide():
    assert Page(gt.arange(50)).bars == [2] * 25


def test_the_heat_map_has_a_pixel_for_each_value_and_named_axes():
    plane = [[-2.0, 0.0, 1.0], [np.nan, -np.inf, 2.0]]
    page = Page(gt.tensor([plane, [[9.0] * 3] * 2], names=("head", "query", None)))
    assert page.pixels.tolist() == [
        [[*BLUE, 255], [*ORANGE, 0], [*ORANGE, 128]],
        [[*NAN, 255], [*INFINITE, 255], [*ORANGE, 255]],
    ]
    assert "query (2)\xa0↓ dim 2 (3)\xa0→" in page.text
    assert "at head = 0" in page.text


def test_one_odd_value_shows_in_a_large_map():
    array = np.zeros((640, 960), "float32")
    array[15, 27], array[639, 959] = np.nan, -5
    pixels = Page(gt.from_numpy(array)).pixels
    assert np.argwhere(pixels[..., 3]).tolist() == [[1, 2], [63, 95]]
    assert pixels[[1, 63], [2, 95], :3].tolist() == [[*NAN], [*BLUE]]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (1, 1), (0, 10**9), (3,), (1, 40, 1), (2, 3, 4, 5)])
def test_every_dtype_and_shape_shows_its_text(dtype, shape):
    x = (gt.rand(shape) * 9).to(getattr(gt, dtype))
    for each in [x, x.to_sparse()] if dtype in ("float32", "bool") else [x]:
        kind, values = repr(each).split("\n", 1)
        assert Page(each).text.startswith(kind)
        assert values in Page(each).text


@pytest.mark.parametrize("shape", [(2**50,), (10**5,) * 3, (2,) * 50, (3, 10**9)])
def test_a_huge_tensor_is_sampled_and_says_so(shape):
    x = gt.ones((), dtype=gt.bfloat16).expand(shape)
    tracemalloc.start()
    try:
        text, html = repr(x), x._repr_html_()
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()
    assert (len(text) < 5000, len(html) < 40_000) == (True, True)
    assert f"of the {x.numel():,} values" in Page(html).text


def test_a_sample_spans_the_tensor():
    page = Page(gt.arange(5_000_000))
    assert (page.fact("max"), page.fact("mean")) == pytest.approx((5e6, 2.5e6), rel=1e-3)
    assert sum(page.bars) == page.fact("sample of")
    assert Page(gt.arange(2**23) % 2).fact("mean") == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", '" onerror="x', "&lt;", "</style>"])
def test_names_stay_text(name):
    x = gt.ones(2, 2, 2)
    page, harmless = Page(x.named(name, name, name)), Page(x.named("NAME", "NAME", "NAME"))
    assert page.text == harmless.text.replace("NAME", name)
    assert [(t, [*a]) for t, a in page.elements] == [(t, [*a]) for t, a in harmless.elements]
    assert Page(_html.output(_html.table([name], [[name]], [name]))).text.strip() == name * 3


def test_a_name_that_is_no_unicode_can_be_sent():
    assert gt.ones(2).named("\ud800")._repr_html_().encode().count(rb"\ud800") == 3


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("kind", ["small", "large", "bfloat16", "sparse", "0-d"])
def test_a_gpu_shows_what_the_cpu_does(kind):
    x = gt.from_numpy(_random(40, 50))
    x = {
        "small": x[:3, :4],
        "large": x.mT,
        "bfloat16": x.to(gt.bfloat16),
        "sparse": gt.relu(x).to_sparse(),
        "0-d": x[0, 0],
    }[kind]
    assert x.to("cuda:0")._repr_html_().replace(" on cuda:0", "") == x._repr_html_()


def test_a_dry_run_shows_types_and_still_the_values_of_real_tensors():
    real = gt.from_numpy(_random(40, 50))
    expected = real._repr_html_()
    with gt.dry_run():
        dry = gt.zeros(batch=8, device="cuda:3")
        assert real._repr_html_() == expected
    assert repr(dry) == "float32[batch=8] on cuda:3\nno values: made in a dry run"
    assert Page(dry).text.split() == repr(dry).split()
