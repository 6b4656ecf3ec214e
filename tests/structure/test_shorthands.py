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
