"""A refusal has the usual form, changes no tensor, and its traceback ends at the caller."""

import sys
import traceback

import numpy as np
import pytest

import gradten as gt
from gradten._backend import cuda
from tests.ops.running import a_gpu


def operands():
    rng = gt.Generator(0)
    return {
        "x": gt.randn(batch=2, feature=3, generator=rng, requires_grad=True),
        "twins": gt.ones(2, 2).named("seq", "seq"),
        "table": gt.randn(vocab=5, feature=3, generator=rng, requires_grad=True),
        "wide": gt.ones(batch=2, feature=3, dtype=gt.float64),
        "out": gt.ones(batch=2, feature=3, requires_grad=True),
        "sparse": gt.ones(batch=2, feature=3).to_sparse(),
        "ids": gt.tensor([0, 4], names=("batch",)),
    }


def refusal(call, kind, **extra):
    """The message with which a call is refused."""
    tensors = operands()
    with pytest.raises(kind) as caught:
        eval(compile(call, "user.py", "eval"), {"gt": gt, "np": np, **tensors, **extra})
    error = caught.value
    assert traceback.extract_tb(error.__traceback__)[-1].filename == "user.py"
    assert "gradten/_" not in "".join(traceback.format_exception(error))
    assert isinstance(error, gt.TensorError)
    for name, fresh in operands().items():
        assert tensors[name].to_dense().tolist() == fresh.to_dense().tolist()
        assert tensors[name].grad is None
    return str(error)


MESSAGES = {
    "gt.softmax(x, 'featur', out=out)": (
        gt.ShapeError,
        "softmax: no dim named 'featur' in [batch=2, feature=3]",
        "  input  float32[batch=2, feature=3] with gradient",
        "  did you mean 'feature'?",
    ),
    "x @ table": (
        gt.ShapeError,
        "matmul: inner dims differ: feature=3 and vocab=5",
        "  left   float32[batch=2, feature=3] with gradient",
        "  right  float32[vocab=5, feature=3] with gradient",
        "  is the right operand missing a .mT?",
    ),
    "gt.embedding(table, ids - 1)": (
        IndexError,
        "embedding: index -1 is out of range for size 5",
        "  weight   float32[vocab=5, feature=3] with gradient",
        "  indices  int64[batch=2]",
        "  indices in a tensor do not count from the end",
    ),
}


@pytest.mark.parametrize("call", MESSAGES)
def test_a_message_gives_the_operation_the_clash_the_operands_and_a_remedy(call):
    kind, *lines = MESSAGES[call]
    assert refusal(call, kind).splitlines() == lines


REFUSALS = [
    ("gt.log_softmax(x, 2)", gt.ShapeError, "log_softmax: no dim 2 in"),
    ("x.softmax(-3)", gt.ShapeError, "softmax: no dim -3 in"),
    ("x.softmax(True)", gt.ShapeError, "softmax: a dim is selected by a name or an index"),
    ("gt.softmax(twins, 'seq')", gt.ShapeError, "softmax: 2 dims are named 'seq'"),
    ("x.sum(('batch', 0))", gt.ShapeError, "sum: dim 0 is selected twice"),
    ("gt.cross_entropy(x, ids, 'label')", gt.ShapeError, "cross_entropy: no dim named 'label'"),
    ("gt.embedding(x.flatten(), ids)", gt.ShapeError, "embedding: weight must have exactly 2"),
    ("gt.embedding(ids, table)", gt.ShapeError, "embedding: weight must have exactly 2"),
    ("gt.prelu(x, x, 'feature')", gt.ShapeError, "prelu: with dim, weight must have 1 dim"),
    ("gt.prelu(x, gt.ones(1, 1, 1))", gt.ShapeError, "prelu: weight has 3 dims"),
    ("gt.embedding(table, x)", gt.DTypeError, "embedding: indices must have int64 or int32"),
    ("gt.embedding(table, ids, padding_idx=5)", IndexError, "embedding: padding_idx 5 is out"),
    ("x + wide", gt.DTypeError, "add: dtypes differ: float32 and float64"),
    ("wide @ x.mT", gt.DTypeError, "matmul: dtypes differ: float64 and float32"),
    ("gt.mse_loss(x, wide)", gt.DTypeError, "mse_loss: dtypes differ"),
    ("ids * 0.5", gt.DTypeError, "mul: a float scalar needs a float tensor"),
    ("ids + 2**63", gt.DTypeError, "add: 9223372036854775808 does not fit int64"),
    ("gt.where(ids > 0, 2**63, 0)", gt.DTypeError, "where: 9223372036854775808 does not fit"),
    ("(ids > 0) + 1", gt.DTypeError, "add: a bool tensor takes part in no arithmetic"),
    ("gt.gelu(ids)", gt.DTypeError, "gelu: input must have a float dtype"),
    ("gt.relu(sparse, out=out)", gt.LayoutError, "relu: expected a dense tensor"),
    ("gt.softmax(sparse, 1)", gt.LayoutError, "softmax: expected a dense tensor"),
    ("sparse + x", gt.LayoutError, "add: expected a dense tensor"),
    ("sparse + 1", gt.LayoutError, "add: expected a dense tensor"),
    ("x.mT @ sparse", gt.LayoutError, "matmul: only the left operand may be sparse"),
    ("sparse.numpy()", gt.LayoutError, "numpy: expected a dense tensor"),
    ("gt.hardtanh(x, 1, -1, out=x)", ValueError, "hardtanh: min_val is greater than max_val"),
    ("gt.celu(x, 0)", ValueError, "celu: alpha cannot be 0"),
    ("gt.gelu(x, 'tan')", ValueError, "gelu: approximate must be one of"),
    ("x.checked('batch= 3')", gt.ShapeError, "checked: "),
    ("x.checked('*a *b')", gt.ShapeError, "checked: "),
    ("gt.zeros(2**40, 2**18)", MemoryError, "zeros: cannot allocate 1,152,921,504,606,846,976"),
    ("gt.randn(2**62, 2**62)", MemoryError, "randn: cannot allocate"),
    ("gt.arange(2**58)", MemoryError, "arange: cannot allocate"),
    ("gt.eye(2**29)", MemoryError, "eye: cannot allocate"),
    ("gt.ones(2**29, 0) @ gt.ones(0, 2**29)", MemoryError, "matmul: cannot allocate"),
    ("gt.ones(2**29, 0, 2**29).sum(1)", MemoryError, "sum: cannot allocate"),
    ("gt.ones(0, 2**62, 2**62)", MemoryError, "ones: cannot allocate"),
    (
        "gt.nn.Linear(gt.ones(2), 4)",
        gt.ShapeError,
        "nn.Linear: in_features must be an int, got a tensor float32[2]",
    ),
    ("gt.zeros(-1)", gt.ShapeError, "zeros: a size cannot be negative"),
    ("gt.zeros(True)", gt.ShapeError, "zeros: a size must be an int"),
    ("gt.randn(3, seed=0)", TypeError, "randn: the keyword 'seed' is reserved"),
    ("gt.tensor([[1], [1, 2]])", gt.ShapeError, "tensor: the rows of data differ in shape"),
    ("gt.tensor([300], dtype=gt.uint8)", gt.DTypeError, "tensor: 300 does not fit uint8"),
    ("gt.from_numpy(np.ones(1, np.uint16))", gt.DTypeError, "from_numpy: NumPy's uint16"),
    ("gt.relu(np.ones(2))", TypeError, "relu: input must be a tensor, got ndarray"),
    ("np.ones(3) * x", TypeError, "mul: expected a tensor or a number"),
    ("x.to(np.float32)", gt.DTypeError, "to: <class 'numpy.float32'> is no gradten dtype"),
    ("x.to('gpu')", gt.DeviceError, "to: 'gpu' is no device"),
    ("x + x.mT", gt.ShapeError, "add: sizes differ"),
    ("x + x.rename(batch='seq')", gt.ShapeError, "add: names differ"),
    ("twins / twins.sum(1)", gt.ShapeError, "div: it is unclear which of two dims"),
    ("gt.mse_loss(x, x.sum(0))", gt.ShapeError, "mse_loss: "),
    ("x.reshape(feature=3, batch=2)", gt.ShapeError, "reshape: [feature=3, batch=2] would move"),
    ("x.reshape(4, -1)", gt.ShapeError, "reshape: 6 elements cannot be divided by 4"),
    ("x.item()", gt.ShapeError, "item: expected exactly one element"),
    ("out.assign(wide)", gt.DTypeError, "assign: dtypes differ"),
    ("x.backward()", gt.ShapeError, "backward: expected a scalar"),
    ("x.backward(wide)", gt.DTypeError, "backward: dtypes differ"),
    ("wide.sum().backward()", gt.GradientError, "backward: the tensor has no gradient"),
    ("gt.grad(x.sum(), [x, wide])", gt.GradientError, "grad: inputs[1] has no gradient"),
    ("gt.vjp(x, gt.relu)", TypeError, "vjp: func must be a function"),
]


@pytest.mark.parametrize(("call", "kind", "start"), REFUSALS, ids=[row[0] for row in REFUSALS])
def test_bad_input_is_refused(call, kind, start):
    assert refusal(call, kind).startswith(start)


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("index", [-1, 5, 2**40])
@pytest.mark.parametrize(
    "call",
    [
        "gt.embedding(table, bad)",
        "gt.embedding(table.to_sparse(), bad)",
        "gt.cross_entropy(gt.ones(2, 5), bad, 1)",
        "gt.cross_entropy(gt.ones(2, 5), bad, 1, weight=gt.ones(5))",
    ],
)
def test_an_index_out_of_range_is_refused(call, index):
    name = call[3 : call.index("(")]
    message = refusal(call, IndexError, bad=gt.tensor([0, index]))
    assert message.startswith(f"{name}: index {index} is out of range for size 5")


def test_on_a_gpu_an_index_out_of_range_is_refused_by_the_next_read():
    with a_gpu() as device:
        far = {"w": gt.ones(2, 2, device=device), "bad": gt.tensor([0, 2], device=device)}
        for name, rest in {"embedding": "", "cross_entropy": ", 1"}.items():
            message = refusal(f"gt.{name}(w, bad{rest}).tolist()", IndexError, **far)
            assert message.startswith(f"{name}: index 2 is out of range for size 2")


def test_a_malformed_shape_in_an_annotation_is_refused():
    assert "a + " in refusal("gt.Float[gt.Tensor, 'a + ']", gt.ShapeError)


def test_mixed_devices_are_refused():
    with a_gpu() as device:
        for name, call in {
            "add": "x + far",
            "matmul": "x.mT @ far",
            "prelu": "gt.prelu(x, far)",
            "embedding": "gt.embedding(far, ids)",
            "cross_entropy": "gt.cross_entropy(far, ids, 1)",
            "assign": "out.assign(far)",
            "relu": "gt.relu(far, out=x.detach())",
        }.items():
            far = gt.tensor(np.ones((2, 3), np.float32), device=device)
            first_line = refusal(call, gt.DeviceError, far=far).splitlines()[0]
            assert first_line.startswith(f"{name}: ")
            assert "cpu" in first_line
            assert device in first_line


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("zeros", "gt.zeros(7, device='cuda')"),
        ("randn", "gt.randn(7, device='cuda:5')"),
        ("tensor", "gt.tensor([1.0], device='cuda')"),
        ("to", "x.to('cuda')"),
        ("to", "x.to(device='cuda:5')"),
    ],
)
def test_cuda_without_cupy_says_what_to_install(name, call, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(cuda, "_backends", {})
    message = refusal(call, gt.DeviceError)
    assert message.startswith(f"{name}: CUDA needs CuPy, which is not installed")
    assert 'pip install ".[cuda12]"' in message


def test_an_equal_argument_of_another_type_does_not_reuse_a_plan():
    x = gt.ones(1, 2)
    assert x.sum(1, True).shape == x.reshape(1, 2).sum((1,), True).shape
    for call in (lambda: x.sum(1.0, True), lambda: x.sum(1, 1), lambda: x.reshape(True, 2)):
        with pytest.raises(gt.TensorError):
            call()
    assert [str(gt.full((), zero).item()) for zero in (0.0, -0.0, 0)] == ["0.0", "-0.0", "0"]


def test_a_bad_index_of_the_functional_embedding_lists_both_operands():
    with pytest.raises(gt.OutOfRangeError, match=r"(?s)float32\[2, 3\].*int64\[1\]"):
        gt.nn.functional.embedding(gt.tensor([5]), gt.zeros(2, 3))
