"""What the table cannot say of volumes, grids, bags and splits: refusals, slabs and odd values."""

import math

import numpy as np
import pytest
from scipy import ndimage, signal

import gradten as gt
from gradten import ArgumentError, DTypeError, OutOfRangeError, ShapeError, nn
from gradten._backend.windows import WindowsBackend
from gradten._core.dispatch import clear_plans
from gradten.testing import gradcheck

OPERANDS = {
    "gt": gt,
    "nn": nn,
    "ones": gt.ones,
    "tensor": gt.tensor,
    "images": gt.ones(batch=2, channel=4, row=5, column=5),
    "table": gt.ones(5, 3),
    "words": gt.tensor([0, 1, 2]),
}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("gt.conv3d(images[0], ones(2, 4, 1, 1, 1))", ShapeError, "channel, depth, height, width]"),
        ("nn.BatchNorm3d(4)(images)", ShapeError, "[batch, channel, depth, height, width]"),
        ("gt.avg_pool2d(images, 2, divisor_override=0)", ArgumentError, "cannot be 0"),
        ("gt.max_unpool1d(ones(1, 3), words[None] + 4, 2)", OutOfRangeError, "index 6 is out"),
        ("gt.max_unpool1d(ones(1, 3), words[None], 2, None, 0, [8])", ShapeError, "from 6, got 8"),
        ("gt.interpolate(images, 2, antialias=True)", ArgumentError, "antialias needs the mode"),
        ("gt.grid_sample(images, ones(2, 2, 5, 5))", ShapeError, "grid.movedim(1, -1)"),
        ("gt.grid_sample(images, ones(1, 5, 5, 2))", ShapeError, "batch dims differ"),
        ("gt.grid_sample(images, ones(2, 5, 5, 2), 'linear')", ArgumentError, "mean 'bilinear'?"),
        ("gt.affine_grid(ones(2, 3, 3), images.shape)", ShapeError, "must be [batch, 2, 3]"),
        ("gt.embedding_bag(table, words)", DTypeError, "the indices come first"),
        ("gt.embedding_bag(words, table)", ArgumentError, "needs offsets"),
        ("gt.embedding_bag(words, table, tensor([0, 2, 1]))", ArgumentError, "rise to at most 3"),
        ("gt.embedding_bag(words, table, tensor([1]))", ArgumentError, "must start at 0"),
        ("gt.embedding_bag(words + 3, table, tensor([0]))", OutOfRangeError, "index 5 is out"),
        ("ones(3).scatter_reduce(0, words, ones(3), 'max')", ArgumentError, "mean 'amax'?"),
        ("gt.tensordot(images, ones(row=5, z=5))", ShapeError, "column=5 and z=5"),
        ("gt.hsplit(images, 3)", ShapeError, "use tensor_split"),
        ("nn.ReflectionPad2d((1, 1))", ArgumentError, "1 or 4 amounts"),
        ("gt.gaussian_nll_loss(table, table, -table)", ArgumentError, "var cannot be negative"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error) as caught:
        eval(call, OPERANDS)
    assert words in str(caught.value)


@pytest.mark.parametrize("budget", [1, 100, 400])
def test_a_convolution_in_slabs_is_the_whole_one(monkeypatch, budget):
    monkeypatch.setattr(WindowsBackend, "budget", lambda self, sizes: budget)
    clear_plans()
    rng = np.random.default_rng(0)
    volumes, filters = rng.standard_normal((3, 1, 7, 2, 3)), rng.standard_normal((1, 1, 3, 2, 2))
    x, weight = (gt.tensor(array, requires_grad=True) for array in (volumes, filters))

    def convolve(x, weight):
        return gt.conv3d(x, weight, None, (2, 1, 1), (4, 0, 0))

    try:
        padded = np.pad(volumes, [(0, 0), (0, 0), (4, 4), (0, 0), (0, 0)])
        expected = signal.correlate(padded, filters, "valid", "direct")[:, :, ::2]
        np.testing.assert_allclose(convolve(x, weight).numpy(), expected, atol=1e-12)
        gradcheck(convolve, (x, weight))
    finally:
        clear_plans()


@pytest.mark.parametrize("points", [5, 700], ids=["composed", "compiled"])
def test_grid_sample_agrees_with_scipy_and_keeps_nan_visible(points):
    rng = np.random.default_rng(0)
    images, grid = rng.standard_normal((2, 9, 4, 6)), rng.uniform(-1.5, 1.5, (2, 1, points, 2))
    places = (grid[..., ::-1] + 1) / 2 * (3, 5)
    expected = np.array(
        [
            [
                ndimage.map_coordinates(x, np.moveaxis(at, -1, 0), order=1, mode="grid-constant")
                for x in image
            ]
            for image, at in zip(images, places, strict=True)
        ]
    )
    grid[0, 0, :3, 0], expected[0, :, 0, :3] = (math.nan, math.inf, -1e30), (math.nan, 0, 0)
    y = gt.grid_sample(gt.tensor(images).float(), gt.tensor(grid).float(), align_corners=True)
    np.testing.assert_allclose(y.numpy(), expected, atol=1e-5)


def test_an_element_that_is_left_out_takes_no_share_of_a_tie():
    source = gt.zeros(2, requires_grad=True)
    y = gt.zeros(1).scatter_reduce(0, gt.tensor([0, 0]), source, "amax", include_self=False)
    assert gt.grad(y.sum(), source).tolist() == [0.5, 0.5]


def test_max_norm_scales_only_the_rows_that_are_looked_up():
    layer = nn.Embedding.from_pretrained(gt.tensor([[3.0, 4], [6, 8], [0, 1]]), False, max_norm=2.5)
    layer(gt.tensor([0, 2, 0])).sum().backward()
    np.testing.assert_allclose(layer.weight.numpy(), [[1.5, 2], [6, 8], [0, 1]], 1e-6)
    assert layer.weight.grad.tolist() == [[2, 2], [0, 0], [1, 1]]


def test_a_sparse_bag_has_a_gradient_for_its_rows_alone():
    layer = nn.EmbeddingBag(4, 1, sparse=True)
    layer(gt.tensor([[3, 3], [0, 3]])).sum().backward()
    assert layer.weight.grad.layout is gt.Sparse
    assert layer.weight.grad.to_dense().tolist() == [[0.5], [0], [0], [1.5]]


def test_a_write_to_a_section_reaches_the_tensor():
    x = gt.zeros(5)
    x.tensor_split(gt.tensor([1, 3]))[1].fill_(1)
    assert x.tolist() == [0, 1, 1, 0, 0]


def test_a_subclass_of_batch_norm_is_not_converted_and_nothing_changes():
    class WithActivation(nn.BatchNorm2d):
        pass

    model = nn.Sequential(nn.BatchNorm2d(2), WithActivation(2))
    with pytest.raises(ArgumentError, match="1 is a WithActivation"):
        nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert type(model[0]) is nn.BatchNorm2d
