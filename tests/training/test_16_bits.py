"""float16 and bfloat16, forward and backward. `tests/ops` has the operations on the CPU.

The emulator compiles slowly, so it runs one model. A real GPU runs every operation and layer, and
so does the emulator with `GRADTEN_TEST_ALL=1`.
"""

import copy
import os

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten._backend import cuda
from tests.nn.layers import each_row
from tests.ops.running import TOLERANCES, a_gpu, assert_same, direction, flat, rows, run, tensor

each_dtype = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
# In a stack of layers of width 4, rounding flips a ReLU. Its layer has rows of its own.
each_layer = each_row(lambda row: "sparse" not in row.source and row.name != "TransformerEncoder")
EVERYTHING = bool(os.environ.get("GRADTEN_TEST_ALL") or cuda.device_count())


@pytest.fixture(scope="module")
def gpu():
    with a_gpu() as name:
        yield name


def passed_through(layer, inputs):
    """The results, and the gradients of the parameters and inputs."""
    results = [y for y in flat(layer(**inputs)) if y is not None]
    for index, y in enumerate(y for y in results if y.requires_grad):
        seed = gt.tensor(direction(index, y.shape), dtype=y.dtype, device=y.device)
        y.backward(seed, retain_graph=True)
    given = [x for x in flat(list(inputs.values())) if isinstance(x, gt.Tensor) and x.requires_grad]
    return results + [x.grad for x in (*layer.parameters(), *given) if x.grad is not None]


def assert_follows_float32(layer, inputs, dtype, device):
    """`inputs(dtype, device)` must give values that 16 bits hold."""
    layer.to(getattr(gt, dtype))
    expected = passed_through(copy.deepcopy(layer).to(gt.float32), inputs("float32", "cpu"))
    for x, y in zip(passed_through(layer.to(device), inputs(dtype, device)), expected, strict=True):
        if not y.dtype.is_floating_point:
            assert (x.dtype, x.device, x.tolist()) == (y.dtype, device, y.tolist())
            continue
        assert (x.dtype.__name__, x.device) == (dtype, device)
        error, size = (np.linalg.norm(each.numpy()) for each in (x.float().cpu() - y, y))
        assert error <= 2 * TOLERANCES[dtype] * max(size, 1)


def check_row(row, dtype, device):
    def rounded(operand, values, *target):
        return tensor(operand, tensor(operand, values, dtype).numpy(), *target)

    layer = row.layer().train(not row.random and "dropout" not in row.source.lower())
    assert_follows_float32(layer, lambda *target: row.inputs(rounded, *target), dtype, device)


@each_layer
@each_dtype
def test_a_layer_on_the_cpu(row, dtype):
    check_row(row, dtype, "cpu")


@each_dtype
def test_a_model_on_a_gpu(gpu, dtype):
    def inputs(_, device):
        return {"input": gt.tensor([[0, 2], [3, 2]], device=device)}

    gt.manual_seed(0)
    model = nn.Sequential(nn.Embedding(4, 4), nn.Linear(4, 4), nn.GELU(), nn.LogSoftmax(-1))
    assert_follows_float32(model, inputs, dtype, gpu)


if EVERYTHING:

    @each_layer
    @each_dtype
    def test_a_layer_on_a_gpu(row, dtype, gpu):
        check_row(row, dtype, gpu)

    @rows(lambda case: case.half and not any(x.sparse for x in case.operands.values()))
    @each_dtype
    def test_an_operation_on_a_gpu(case, dtype, gpu):
        assert_same(case, run(case, dtype, gpu), run(case, dtype), dtype)
