"""PyTorch's second names and older spellings."""

import copy
import pickle

import numpy as np
import pytest

import gradten as gt
from gradten.autograd import Variable
from gradten.nn import functional as F


@pytest.mark.parametrize(
    ("arguments", "name"),
    [(("cpu",), "cpu"), (("cuda:1",), "cuda:1"), (("cuda", 2), "cuda:2"), ((3,), "cuda:3")],
)
def test_a_device_is_made_from_its_name(arguments, name):
    device = gt.device(*arguments)
    for each in (device, gt.device(device), copy.copy(device), pickle.loads(pickle.dumps(device))):
        assert isinstance(each, gt.device)
        assert (each, each.type) == (name, name[:4])
        assert each.index == (None if name == "cpu" else int(name[-1]))


def test_an_unknown_device_is_refused():
    with pytest.raises(gt.DeviceError, match="'mps' is no device"):
        gt.device("mps")


def test_the_class_takes_sizes_or_data():
    assert gt.Tensor(2, np.int64(1)).tolist() == [[0.0], [0.0]]
    assert gt.Tensor().shape == (0,)
    assert gt.Tensor([2, 1]).tolist() == [2.0, 1.0]
    assert gt.LongTensor(np.array([2.0])).tolist() == [2]
    assert gt.ByteTensor(3).dtype is gt.uint8


@pytest.mark.parametrize("make", [gt.Tensor, gt.LongTensor, gt.ones(1).new])
def test_a_tuple_of_ints_is_not_guessed_to_be_a_shape_or_data(make):
    with pytest.raises(gt.ArgumentError, match=r"unpack it with \*"):
        make(gt.ones(2, 3).shape)


def test_the_class_of_a_tensor_follows_its_dtype_and_device(device):
    x = gt.ones(2, dtype=gt.long, device=device)
    assert isinstance(x, gt.cuda.LongTensor)
    assert not isinstance(x, gt.cuda.FloatTensor | gt.LongTensor)
    for target in (x.type(), gt.cuda.LongTensor, x.type().replace("gradten", "torch")):
        y = gt.ones(1).type(target)
        assert (y.dtype, y.device.type) == (gt.int64, "cuda")
    assert x.type(gt.Tensor).type() == "gradten.FloatTensor"
    with pytest.raises(gt.DTypeError, match=r"gradten\.LongTensor"):
        x.type("gradten.LongTenser")


def test_a_variable_is_a_new_leaf():
    result = gt.ones(2, requires_grad=True) * 2
    assert not Variable(result).requires_grad
    leaf = Variable(result, requires_grad=True)
    (leaf * leaf).sum().backward()
    assert leaf.grad.tolist() == [4.0, 4.0]
    assert isinstance(result, Variable)


@pytest.mark.parametrize(
    ("call", "expected", "slopes"),
    [
        (lambda x: F.relu(x, True), [0.0, 2.0], [0.0, 1.0]),
        (lambda x: F.leaky_relu(x, 0.5, inplace=True), [-0.5, 2.0], [0.5, 1.0]),
        (lambda x: F.threshold(x, 0.0, 7.0, True), [7.0, 2.0], [0.0, 1.0]),
        (lambda x: F.hardtanh(x, -2.0, 1.0, True), [-1.0, 1.0], [1.0, 0.0]),
        (lambda x: F.dropout(x, 1.0, True, True), [0.0, 0.0], [0.0, 0.0]),
    ],
)
def test_inplace_writes_to_the_input(call, expected, slopes):
    leaf = gt.tensor([-1.0, 2.0], requires_grad=True)
    x = leaf * 1
    assert call(x) is x
    x.sum().backward()
    assert (x.tolist(), leaf.grad.tolist()) == (expected, slopes)


def test_set_grad_enabled_is_a_call_a_block_or_a_decorator():
    @gt.set_grad_enabled(False)
    def decorated():
        return gt.is_grad_enabled()

    assert gt.is_grad_enabled()
    assert not decorated()
    with gt.set_grad_enabled(False):
        assert not gt.is_grad_enabled()
        gt.set_grad_enabled(True)
        assert gt.is_grad_enabled()
        gt.set_grad_enabled(False)
    assert gt.is_grad_enabled()


@pytest.mark.parametrize("decorator", [gt.no_grad, gt.inference_mode, gt.inference_mode()])
def test_a_decorator_needs_no_parentheses(decorator):
    assert decorator(gt.is_grad_enabled)() is False


@pytest.mark.parametrize("enter", [lambda: gt.amp.autocast("cpu"), gt.cuda.amp.autocast])
def test_autocast_cannot_be_turned_on(enter):
    with pytest.raises(gt.ArgumentError, match=r"model\.to"):
        enter()


def test_masked_scatter_needs_an_element_for_each_place():
    with pytest.raises(gt.ShapeError, match="marks 3 places, but source has 2"):
        gt.zeros(3).masked_scatter(gt.tensor([True]), gt.ones(2))


def test_the_size_of_a_triangle_is_known_for_every_diagonal():
    for rows, columns, offset in np.ndindex(4, 4, 11):
        for name in ("tril_indices", "triu_indices"):
            expected = np.array(getattr(np, name)(rows, offset - 5, columns))
            found = getattr(gt, name)(rows, columns, offset - 5)
            assert (found.shape, found.tolist()) == (expected.shape, expected.tolist())


def test_a_gpu_can_be_waited_for(device):
    x = gt.ones(2).cuda(non_blocking=True)
    gt.cuda.synchronize()
    gt.cuda.empty_cache()
    assert x.is_cuda
    assert x.device.index == gt.cuda.current_device()


def test_a_call_of_size_gives_a_shape():
    assert (gt.Size(), gt.Size([2, np.int64(3)])) == ((), (2, 3))


def test_a_contiguous_clone_lies_in_row_major_order():
    x = gt.arange(6).reshape(2, 3).T.clone(memory_format=gt.contiguous_format)
    assert x.is_contiguous()
    x.reshape(-1)[1] = 9
    assert x.tolist() == [[0, 9], [1, 4], [2, 5]]


def test_a_misspelt_requires_grad_is_refused_with_the_right_name():
    with pytest.raises(AttributeError, match="did you mean requires_grad"):
        gt.ones(1).require_grad = False
