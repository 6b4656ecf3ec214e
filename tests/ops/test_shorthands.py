import ml_dtypes
import numpy as np
import pytest

import gradten as gt


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_the_limits_of_floats_are_numpys(name):
    ours, theirs = gt.finfo(getattr(gt, name)), ml_dtypes.finfo(name)
    assert ours._asdict() == {field: float(getattr(theirs, field)) for field in ours._fields}


@pytest.mark.parametrize("name", ["uint8", "int8", "int16", "int32", "int64"])
def test_the_limits_of_integers_are_numpys(name):
    theirs = np.iinfo(name)
    assert gt.iinfo(getattr(gt, name)) == (theirs.bits, theirs.min, theirs.max)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gt.finfo(gt.int64), "expected a float dtype"),
        (lambda: gt.iinfo(gt.bool), "expected an integer dtype"),
        (lambda: gt.cross(gt.ones(3, 2), gt.ones(3, 2), 1), "must have 3 elements, got 2"),
        (lambda: gt.cross(gt.ones(2, 3), gt.ones(3), -1), "the ranks differ"),
        (lambda: gt.mv(gt.ones(2, 3), gt.ones(3, 1)), "vec must have 1 dim, got 2"),
        (lambda: gt.div(gt.ones(2), 2, rounding_mode="ceil"), "rounding_mode must be one of"),
        (lambda: gt.add(gt.arange(2), 1, alpha=0.5), "add: a float scalar needs a float tensor"),
        (lambda: gt.sub(gt.ones(2), 1, alpha="2"), "sub: alpha must be a number"),
        (lambda: gt.ones(2).mean(dtype=gt.int64), "mean: input must have a float dtype"),
        (lambda: gt.ones(2).softmax(0, dtype="float32"), "softmax: 'float32' is no gradten dtype"),
        (lambda: gt.ones(2).flip(0, dims=0), "flip: the dims are given twice"),
        (lambda: gt.cross_entropy(*gt.ones(2, 3), 0, ignore_index=1), "needs class indices"),
        (lambda: gt.nn.GRU(0, 5), "input_size must be at least 1"),
        (lambda: gt.randint(0, (2,)), "randint: low must be less than high"),
        (lambda: gt.ones((1,) * 65), "ones: a tensor has at most 64 dims, got 65"),
        (lambda: gt.ones((1,) * 64)[None], "a tensor has at most 64 dims, got 65"),
        (lambda: gt.where(gt.ones(2) > 0, 1.0), "both input and other, or neither"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gt.TensorError, match=words):
        call()


def test_index_select_names_the_dim_after_a_named_index():
    x = gt.zeros(node=3, feature=2)
    assert x.index_select("node", gt.arange(2, name="edge")).names == ("edge", "feature")
    assert x.index_select("node", gt.arange(2)).names == ("node", "feature")


def test_cat_offers_to_rename_unless_the_dims_are_swapped():
    skip = gt.zeros(c=1, h=2, w=2)
    with pytest.raises(gt.ShapeError, match=r'use \.rename\(h0="h", w0="w"\)'):
        gt.cat([skip, gt.zeros(c=3, h0=2, w0=2)], 0)
    for other in (gt.zeros(c=3, w=2, h=2), gt.zeros(c=3, h0=4, w0=2)):
        with pytest.raises(gt.ShapeError) as caught:
            gt.cat([skip, other], 0)
        assert caught.value.remedy is None


def test_an_option_may_be_a_float():
    x = gt.tensor([1.0, 3.0, 5.0])
    assert gt.div(x, 0.75, rounding_mode="trunc").tolist() == [1, 4, 6]
    assert gt.div(-4.5, x, rounding_mode="floor").tolist() == [-5, -2, -1]
    assert gt.std_mean(x, correction=2.5)[0].item() == 4


def test_a_truncated_quotient_is_flat_even_where_it_is_infinite():
    x, y = gt.parameter(gt.tensor([1.0, 0.0, np.inf])), gt.parameter(gt.tensor([0.0, 0.0, 2.0]))
    gradients = gt.grad(gt.div(x, y, rounding_mode="trunc").sum(), [x, y])
    assert [gradient.tolist() for gradient in gradients] == [[0, 0, 0]] * 2


def test_a_margin_that_is_nan_passes_no_gradient():
    x = gt.parameter(gt.tensor([np.nan, 1.0]))
    loss = gt.margin_ranking_loss(x, gt.ones(2), gt.ones(2), reduction="sum")
    assert gt.grad(loss, x).tolist() == [0, -1]
