"""A repeated view or write takes a quicker way, which must behave as the first call does."""

import numpy as np
import pytest

import gradten as gt

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)

VIEWS = [
    ("x.reshape(6, 4)", "a.reshape(6, 4)"),
    ("x.reshape([4, 6])", "a.reshape(4, 6)"),
    ("x.view(row=2, column=-1)", "a.reshape(2, 12)"),
    ("x.flatten(1)", "a.reshape(2, 12)"),
    ("x.mT", "a.mT"),
    ("x.transpose(0, 2)", "a.swapaxes(0, 2)"),
    ("x.permute(2, 0, 1)", "a.transpose(2, 0, 1)"),
    ("x.unflatten(2, (2, 2))", "a.reshape(2, 3, 2, 2)"),
    ("x.narrow(2, 1, 2)", "a[..., 1:3]"),
    ("x.chunk(2, 2)[1]", "a[..., 2:]"),
    ("x.unbind(1)[2]", "a[:, 2]"),
    ("gt.einops.unpack(x, [[], [3]], 'a b *')[0]", "a[..., 0]"),
    ("gt.rearrange(x, 'a b (c d) -> a b c d', c=2)", "a.reshape(2, 3, 2, 2)"),
]


@pytest.mark.parametrize(("ours", "numpys"), VIEWS)
def test_each_call_gives_a_view_that_follows_its_source(ours, numpys):
    for _ in range(3):
        x, a = gt.tensor(VALUES), VALUES.copy()
        part, expected = eval(ours, {"x": x, "gt": gt}), eval(numpys, {"a": a})
        x += 1
        a += 1
        part *= 2
        expected *= 2
        assert (part.tolist(), x.tolist()) == (expected.tolist(), a.tolist())
        w = gt.ones((), requires_grad=True)
        x *= w
        assert gt.grad(part.sum(), w).item() == expected.sum()


@pytest.mark.parametrize(("ours", "numpys"), VIEWS)
def test_each_call_of_a_view_passes_gradients_unless_recording_is_off(ours, numpys):
    expected = np.zeros_like(VALUES)
    eval(numpys, {"a": expected})[...] = 1
    for _ in range(3):
        x = gt.tensor(VALUES, requires_grad=True)
        assert gt.grad(eval(ours, {"x": x, "gt": gt}).sum(), x).tolist() == expected.tolist()
        with gt.no_grad():
            part = eval(ours, {"x": x, "gt": gt})
        with pytest.raises(gt.GradientError, match="no graph"):
            part.sum().backward()


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("x.reshape(24, 1)", "x.reshape(24.0, 1)"),
        ("x.reshape(24, 1)", "x.reshape(24, True)"),
        ("x.reshape((24, 1))", "x.reshape((24, True))"),
        ("x.reshape(a=24, b=1)", "x.reshape(a=24, b=1.0)"),
        ("x.transpose(0, 1)", "x.transpose(False, True)"),
        ("x.unflatten(2, {'a': 4, 'b': 1})", "x.unflatten(2, {'a': 4, 'b': True})"),
        ("x.chunk(1)", "x.chunk(1.0)"),
        ("x[:1]", "x[:1.0]"),
    ],
)
def test_an_equal_argument_of_a_wrong_type_is_still_refused(good, bad):
    scope = {"x": gt.tensor(VALUES)}
    for _ in range(3):
        eval(good, scope)
    with pytest.raises(gt.TensorError):
        eval(bad, scope)


def test_a_list_of_sizes_may_change_between_calls():
    x, sizes = gt.tensor(VALUES), [6, 4]
    assert x.reshape(sizes).shape == x.reshape(sizes).shape == (6, 4)
    sizes.reverse()
    assert x.reshape(sizes).shape == (4, 6)


def test_a_repeated_reshape_notices_that_it_had_to_copy():
    whole, turned = gt.zeros(3, 2), gt.zeros(2, 3).T
    for _ in range(2):
        whole.reshape(6).add_(1)
        with pytest.raises(gt.WriteError, match="had to copy"):
            turned.reshape(6).add_(1)
    assert whole.tolist() == [[2, 2]] * 3


@pytest.mark.parametrize("size", [3, 200])
def test_arithmetic_in_place_reads_an_overlapping_operand_first(size):
    a = np.arange(size * size, dtype=np.float32).reshape(size, size)
    for other in (lambda x: x.T, lambda x: x.data.T, lambda x: x.detach().T):
        x = gt.tensor(a)
        x -= other(x)
        assert np.array_equal(x.numpy(), a - a.T)


def test_a_copy_between_overlapping_parts_reads_its_source_first():
    for target, source in [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[::2], np.s_[:4]),
        (np.s_[:4], np.s_[::2]),
    ]:
        x, a = gt.arange(8), np.arange(8)
        x[target], a[target] = x[source], a[source].copy()
        assert x.tolist() == a.tolist()


def test_the_windows_of_unfold_keep_their_values_after_the_source_is_gone():
    x = gt.arange(5.0)
    windows = x.unfold(0, 3, 1)
    del x
    windows[0] += 10
    assert windows.tolist() == [[10, 11, 12], [1, 2, 3], [2, 3, 4]]


@pytest.mark.parametrize("write", [lambda x: x.add_(1), lambda x: x.add_(gt.ones(2), alpha=1.0)])
def test_a_write_through_data_leaves_what_the_graph_has_saved(write):
    w = gt.tensor([1.0, 2.0], requires_grad=True)
    write(w.data)
    loss = (w * w).sum()
    write(w.data)
    pending = (w * w).sum()
    write(w.data)
    assert w.tolist() == [4, 5]
    assert (gt.grad(loss, w).tolist(), gt.grad(pending, w).tolist()) == ([4, 6], [6, 8])
