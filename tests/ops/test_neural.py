"""What the table cannot say about the neural operations: refusals, state, noise and names."""

import math

import numpy as np
import pytest

import gradten as gt
from gradten import ArgumentError, DTypeError, GradientError, LayoutError, ShapeError

OPERANDS = {
    "gt": gt,
    "ones": gt.ones,
    "rows": gt.ones(batch=3, feature=4),
    "images": gt.ones(batch=2, channel=4, row=5, column=5),
    "heads": gt.ones(2, 2, 3, 4).named("batch", None, "seq", None),
    "attend": gt.scaled_dot_product_attention,
}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("gt.linear(rows, ones(4, 2))", ShapeError, "is it missing a .mT?"),
        ("gt.linear(rows, ones(out=2, hidden=4))", ShapeError, "feature=4 and hidden=4"),
        ("gt.linear(rows, ones(2, 4), ones(1))", ShapeError, "bias must have one entry per output"),
        ("gt.linear(rows, ones(2, 4, dtype=gt.float64))", DTypeError, "dtypes differ"),
        ("gt.linear(rows.to_sparse(), ones(2, 4))", LayoutError, "to_dense"),
        ("gt.linear(rows, ones(2, 4), 1.0)", ArgumentError, "bias must be a tensor"),
        ("gt.bilinear(rows, ones(1, 4), ones(2, 4, 4))", ShapeError, "leading dims differ"),
        ("gt.glu(rows, 'batch')", ShapeError, "batch=3 is odd"),
        ("gt.conv2d(rows, ones(2, 4, 3, 3))", ShapeError, "[batch, channel, height, width]"),
        ("gt.conv2d(images, None)", ArgumentError, "weight must be a tensor"),
        ("gt.conv2d(images, ones(2, 3, 3, 3))", ShapeError, "channel=4 and 3"),
        ("gt.conv2d(images, ones(3, 2, 3, 3), groups=2)", ShapeError, "no multiple of groups=2"),
        ("gt.conv2d(images, ones(2, 4, 3, 3), dilation=3)", ShapeError, "spans 7 does not fit"),
        ("gt.conv2d(images, ones(2, 4, 3, 3), stride=0)", ArgumentError, "at least 1, got 0"),
        ("gt.conv2d(images, ones(2, 4, 3, 3), stride=1.0)", ArgumentError, "whole numbers"),
        ("gt.conv2d(images, ones(2, 4, 3, 3), padding=(1, 1, 1))", ArgumentError, "3 values"),
        ("gt.conv2d(images, ones(2, 4, 3, 3), padding='sane')", ArgumentError, "mean 'same'?"),
        ("gt.conv2d(images, ones(2, 4, 3, 3), None, 2, 'same')", ArgumentError, "stride of 1"),
        ("gt.conv_transpose2d(images, ones(4, 2, 3, 3), None, 2, 0, 2)", ArgumentError, "below"),
        ("gt.conv_transpose1d(ones(1, 2), ones(1, 1, 1), padding=1)", ShapeError, "no output"),
        ("gt.max_pool2d(images, 2, padding=2)", ArgumentError, "at most half"),
        ("gt.max_pool2d(images.to(gt.int64), 2)", DTypeError, "float dtype"),
        ("gt.adaptive_avg_pool1d(ones(2, 0), 1)", ShapeError, "empty dim"),
        ("gt.interpolate(images)", ArgumentError, "either size or scale_factor"),
        ("gt.interpolate(images, 4, 2.0)", ArgumentError, "either size or scale_factor"),
        ("gt.interpolate(images, 4, mode='linear')", ShapeError, "must have 3 dims"),
        ("gt.interpolate(images, 4, align_corners=True)", ArgumentError, "no meaning"),
        ("gt.interpolate(images, scale_factor=0.1)", ShapeError, "leaves nothing of row=5"),
        ("gt.interpolate(images, scale_factor=(2, True))", ArgumentError, "must be a number"),
        ("gt.layer_norm(rows, 3)", ShapeError, "last dims, [feature=4], got [3]"),
        ("gt.layer_norm(rows, 4, ones(hidden=4))", ShapeError, "got [hidden=4]"),
        ("gt.rms_norm(rows, 4, eps=-1)", ArgumentError, "eps must be at least 0"),
        ("gt.group_norm(images, 3)", ShapeError, "no multiple of 3 groups"),
        ("gt.batch_norm(images, None, None)", ArgumentError, "running_var are needed"),
        ("gt.instance_norm(rows)", ShapeError, "more than 1 value"),
        ("attend(heads, heads, heads.rename(seq='key'))", ShapeError, "seq=3 and key=3"),
        ("attend(heads, heads, heads, ones(batch=2, q=1, seq=3))", ShapeError, "not line up"),
        ("attend(heads, heads, heads, ones(batch=3, seq=3))", ShapeError, "not line up"),
        ("attend(heads, heads, heads, ones(1, 1, 1, 3, 3))", ShapeError, "not line up"),
        ("attend(heads, heads, heads, ones(3, 3, dtype=gt.int64))", DTypeError, "attn_mask != 0"),
        ("attend(ones(3, 3, 4), heads, heads, enable_gqa=True)", ShapeError, "no multiple of 2"),
        ("gt.dropout(rows, 1.5)", ArgumentError, "between 0 and 1"),
        ("gt.dropout(rows, generator=0)", ArgumentError, "gt.Generator"),
        ("gt.dropout2d(ones(2, 3, 4))", ShapeError, "must have 4 dims"),
        ("gt.gumbel_softmax(rows, 0, dim=1)", ArgumentError, "tau must be above 0"),
        ("gt.l1_loss(ones(3, 1), ones(3))", ShapeError, "never broadcasts"),
        ("gt.nll_loss(rows, ones(3), 1)", DTypeError, "int64 or int32"),
        ("gt.nll_loss(rows, gt.tensor([0, 4, 0]), 1)", gt.OutOfRangeError, "4"),
        ("gt.binary_cross_entropy(2 * rows, rows)", ArgumentError, "with_logits"),
        ("gt.binary_cross_entropy(rows, -rows)", ArgumentError, "target must lie between"),
        ("gt.binary_cross_entropy(ones(1), ones(1), weight=ones(3))", ShapeError, "stretch"),
        ("gt.kl_div(rows, rows, reduction='batch_mean')", ArgumentError, "mean 'batchmean'?"),
        ("gt.cosine_embedding_loss(rows, rows, ones(4), 1)", ShapeError, "one entry per pair"),
        ("gt.triplet_margin_loss(rows, rows, rows, 'features')", ShapeError, "mean 'feature'?"),
    ],
)
def test_refusal(call, error, words):
    with pytest.raises(error) as refusal:
        eval(call, OPERANDS)
    assert words in str(refusal.value)
    assert refusal.value.operation == eval(call.partition("(")[0], OPERANDS).__name__


@pytest.mark.parametrize(
    ("call", "names"),
    [
        ("gt.linear(rows, ones(2, 4))", ("batch", None)),
        ("gt.conv2d(images, ones(2, 4, 3, 3))", ("batch", None, "row", "column")),
        ("gt.conv_transpose1d(rows, ones(batch=3, out=2, tap=1))", ("out", "feature")),
        ("gt.adaptive_max_pool2d(images, 1)", ("batch", "channel", "row", "column")),
        ("attend(heads.rename(seq='query'), heads, heads)", ("batch", None, "query", None)),
    ],
)
def test_names(call, names):
    assert eval(call, OPERANDS).names == names


@pytest.mark.parametrize(("name", "axes"), [("batch_norm", (0, 2)), ("instance_norm", 2)])
def test_running_statistics_move_towards_the_batch(name, axes):
    data = np.random.default_rng(0).normal(3, 2, (4, 3, 5))
    mean, var = gt.ones(channel=3, dtype=gt.float64), gt.ones(3, dtype=gt.float64)
    x = gt.tensor(data, dtype=gt.float64, requires_grad=True)
    getattr(gt, name)(x, mean, var, None, None, True, 0.25).sum().backward()
    for running, seen in (mean, data.mean(axes)), (var, data.var(axes, ddof=1)):
        np.testing.assert_allclose(running.numpy(), 0.75 + 0.25 * seen.reshape(-1, 3).mean(0))
        assert not running.requires_grad


def test_running_statistics_stay_unless_a_batch_is_trained_on():
    mean, var = gt.zeros(2), gt.ones(2)
    gt.batch_norm(gt.ones(3, 2), mean, var)
    gt.batch_norm(gt.ones(0, 2), mean, var, training=True)
    with pytest.raises(ShapeError, match="more than 1 value per channel"):
        gt.batch_norm(gt.ones(1, 2), mean, var, training=True)
    with pytest.raises(ShapeError, match="bias must have"):
        gt.batch_norm(gt.ones(3, 2), mean, var, None, gt.ones(3), training=True)
    with pytest.raises(GradientError, match="running_var cannot have a gradient"):
        gt.batch_norm(gt.ones(3, 2), mean, gt.ones(2, requires_grad=True), training=True)
    assert (mean.tolist(), var.tolist()) == ([0, 0], [1, 1])


def test_a_large_mean_does_not_swamp_the_variance():
    y = gt.layer_norm(gt.tensor([1e6 - 1, 1e6 + 1]), 2, eps=0)
    assert y.tolist() == [-1, 1]


@pytest.mark.parametrize(("name", "shared"), [("dropout", 0), ("dropout1d", 1), ("dropout2d", 2)])
def test_dropout_keeps_the_mean_and_routes_the_gradient(name, shared):
    x = gt.ones(40, 50, *(2,) * shared, requires_grad=True)
    y, again = (getattr(gt, name)(x, 0.2, generator=gt.Generator(1)) for _ in range(2))
    y.sum().backward()
    draws = y.numpy().reshape(2000, -1)
    assert set(draws.flat) == {0, 1.25}
    assert draws.mean() == pytest.approx(1, abs=0.04)
    assert (draws == draws[:, :1]).all()
    assert y.tolist() == again.tolist() == x.grad.tolist()


def test_hard_gumbel_samples_follow_the_softmax_and_have_the_soft_gradient():
    chances = [0.1, 0.2, 0.7]
    logits = gt.tensor([np.log(chances).tolist()] * 2000, requires_grad=True)
    soft, hard = (
        gt.gumbel_softmax(logits, 0.5, hard, dim=1, generator=gt.Generator(2))
        for hard in (False, True)
    )
    np.testing.assert_array_equal(hard.numpy(), np.eye(3)[soft.numpy().argmax(1)])
    np.testing.assert_allclose(hard.numpy().mean(0), chances, atol=0.03)
    hard[:, 0].sum().backward()
    y = soft.numpy()
    np.testing.assert_allclose(logits.grad.numpy(), y[:, :1] * ([1, 0, 0] - y) / 0.5, atol=1e-6)


def test_attention_drops_weights():
    blank, value = gt.zeros(4, 1), gt.eye(4)
    y = gt.scaled_dot_product_attention(blank, blank, value, None, 0.5, generator=gt.Generator(0))
    assert set(y.numpy().flat) == {0, 0.5}


def test_a_causal_mask_combines_with_a_given_one():
    blank, value = gt.zeros(3, 1), gt.tensor([[8.0], [2.0], [4.0]])
    padding = gt.tensor([[False, True, True]])
    y = gt.scaled_dot_product_attention(blank, blank, value, padding, is_causal=True)
    assert y.tolist() == [[0], [2], [3]]


@pytest.mark.parametrize("log_target", [False, True])
def test_an_impossible_class_adds_nothing_to_the_divergence(log_target):
    x = gt.tensor([-np.inf, -1.0], requires_grad=True)
    target = gt.tensor([-np.inf, 0.0] if log_target else [0.0, 1.0], requires_grad=True)
    loss = gt.kl_div(x, target, reduction="sum", log_target=log_target)
    loss.backward()
    assert (loss.item(), x.grad.tolist(), target.grad.tolist()) == (1, [0, -1], [0, 2])


def test_the_weights_of_a_logistic_loss_have_gradients():
    weight, boost = (gt.tensor([value], requires_grad=True) for value in (2.0, 3.0))
    x, target = gt.zeros(1), gt.tensor([0.25])
    gt.binary_cross_entropy_with_logits(x, target, weight=weight, pos_weight=boost).backward()
    assert (weight.grad.item(), boost.grad.item()) == pytest.approx(np.log(2) * np.r_[1.5, 0.5])


@pytest.mark.parametrize("odd", [math.inf, math.nan])
def test_a_value_that_is_not_finite_reaches_only_its_own_windows(odd):
    x = gt.parameter(gt.tensor([[[[odd, 1.0, 2.0, 4.0], [1.0, 1.0, 4.0, 6.0]]]]))
    y = gt.avg_pool2d(x, 2)
    np.testing.assert_array_equal(y.flatten().tolist(), [odd, 4])
    y.backward(gt.tensor([[[[4.0, odd]]]]))
    np.testing.assert_array_equal(x.grad[0, 0].tolist(), [[1, 1, odd, odd]] * 2)
    resized = gt.interpolate(x[:, :, 0], 8, mode="linear")
    assert resized.flatten()[3:].tolist() == [1.25, 1.75, 2.5, 3.5, 4]
