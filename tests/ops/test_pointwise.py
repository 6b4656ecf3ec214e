"""What the operation table cannot say of the pointwise operations: refusals, types and samples."""

import math

import numpy as np
import pytest

import gradten as gt
from gradten._backend.cpu import numba_pointwise
from gradten._formulas import derivatives
from gradten._formulas.index import masks
from gradten._formulas.pointwise import activations, arithmetic, clamping
from gradten._rules.common.table import load_rules
from gradten._rules.common.values import UNKNOWN, Unknown
from gradten._spec import dtypes
from gradten._spec.grammar import parse_shape
from gradten._spec.spec import ANY_SHAPE, UNCHECKED, Spec
from tests.emulator.fixtures import DTYPES

RULES = load_rules()


def operands():
    return {
        "gt": gt,
        "x": gt.ones(batch=2, feature=3),
        "wide": gt.ones(3, dtype=gt.float64),
        "n": gt.tensor([1, 0, 3]),
        "byte": gt.tensor([1, 2], dtype=gt.uint8),
        "m": gt.tensor([True, False, True]),
        "sparse": gt.eye(2).to_sparse(),
    }


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("gt.sin(n)", gt.DTypeError, "sin: input must have a float dtype, got int64"),
        ("gt.sin(1.0)", gt.ArgumentError, "sin: input must be a tensor"),
        ("gt.silu(sparse)", gt.LayoutError, "silu: expected a dense tensor"),
        ("gt.square(byte)", gt.DTypeError, "square: input must have a float or signed"),
        ("gt.floor(m)", gt.DTypeError, "floor: input must have a float or integer"),
        ("+m", gt.DTypeError, "positive: input must have"),
        ("gt.round(n, decimals=1)", gt.DTypeError, "round: input must have a float"),
        ("gt.round(x, decimals=1.5)", gt.ArgumentError, "decimals must be an int"),
        ("gt.round(x, decimals=400)", gt.ArgumentError, "decimals must be from"),
        ("gt.softplus(x, 0)", gt.ArgumentError, "beta cannot be 0"),
        ("gt.logit(x, 0.75)", gt.ArgumentError, "eps must be from 0 to 0.5"),
        ("gt.nan_to_num(x, 'a')", gt.ArgumentError, "nan must be a number"),
        ("gt.maximum(x, wide)", gt.DTypeError, "maximum: dtypes differ: float32 and float64"),
        ("gt.maximum(1, 2)", gt.ArgumentError, "at least one operand must be a tensor"),
        ("gt.atan2(x, [1])", gt.ArgumentError, "expected a tensor or a number, got [1]"),
        ("x.lerp(x, wide)", gt.DTypeError, "lerp: dtypes differ"),
        ("x.clamp()", gt.ArgumentError, "clamp: there is no limit"),
        ("n.clip(max=0.5)", gt.DTypeError, "clip: a float scalar needs a float tensor"),
        ("byte.clamp(-1, 5)", gt.DTypeError, "-1 does not fit uint8"),
        ("x.clamp(max=gt.ones(2))", gt.ShapeError, "clamp: sizes differ"),
        ("gt.clamp(1.0, 0, 2)", gt.ArgumentError, "clamp: input must be a tensor"),
        ("x.clamp_min(None)", gt.ArgumentError, "expected a tensor or a number, got None"),
        ("x.masked_fill(n, 0)", gt.DTypeError, "mask must have bool"),
        ("x.masked_fill(True, 0)", gt.ArgumentError, "mask must be a tensor"),
        ("n.masked_fill(x > 0, 0)", gt.ShapeError, "mask has 2 dims, more than the input"),
        ("gt.ones(2, 1).masked_fill(m, 0)", gt.ShapeError, "mask would stretch the input"),
        ("x.masked_fill(m.named('seq'), 0)", gt.ShapeError, "names differ"),
        ("x.masked_fill(m, x)", gt.ShapeError, "value must be a number or a 0-d tensor"),
        ("n.masked_fill(m, -1e9)", gt.DTypeError, "a float scalar needs a float tensor"),
        ("n.tril()", gt.ShapeError, "tril: input must have at least 2 dims"),
        ("x.triu(True)", gt.ArgumentError, "diagonal must be an int"),
        ("x > 0 & x", gt.DTypeError, "write (a < b) & (c < d)"),
        ("~x", gt.DTypeError, "write ~(a < b)"),
        ("m & n", gt.DTypeError, "dtypes differ: bool and int64"),
        ("m | 2", gt.DTypeError, "2 does not fit bool"),
        ("n ^ 0.5", gt.DTypeError, "a float scalar needs"),
        ("m.logical_and(True)", gt.ArgumentError, "other must be a tensor"),
        ("n // 0", gt.ArgumentError, "floor_divide: an integer is divided by zero"),
        ("7 % n", gt.ArgumentError, "remainder: an integer is divided by zero"),
        ("n % 1.5", gt.DTypeError, "a float scalar needs a float tensor"),
        ("gt.isclose(x, x, -1)", gt.ArgumentError, "rtol cannot be negative"),
        ("gt.allclose(x, wide)", gt.DTypeError, "allclose: dtypes differ"),
        ("gt.allclose(x, 1.0)", gt.ArgumentError, "allclose: other must be a tensor"),
        ("gt.equal(n, m)", gt.DTypeError, "equal: dtypes differ"),
        ("gt.zeros_like([1])", gt.ArgumentError, "zeros_like: input must be a tensor"),
        ("gt.zeros_like(sparse)", gt.LayoutError, "expected a dense tensor"),
        ("gt.ones_like(n, requires_grad=True)", gt.GradientError, "only a float tensor"),
        ("gt.full_like(n, 0.5)", gt.DTypeError, "a float scalar needs a float tensor"),
        ("gt.rand_like(n)", gt.DTypeError, "pass dtype=gt.float32"),
        ("gt.rand_like(x, generator=1)", gt.ArgumentError, "must be a gt.Generator"),
        ("gt.randint_like(n, 3, 3)", gt.ArgumentError, "randint_like: low must be less"),
        ("gt.randint_like(byte, 300)", gt.DTypeError, "299 does not fit uint8"),
        ("gt.randint_like(x.half(), 5000)", gt.DTypeError, "every whole number beyond 2048"),
        ("n.new_full((2,), 0.5)", gt.DTypeError, "new_full: a float scalar needs"),
        ("x.new_zeros(-1)", gt.ShapeError, "new_zeros: a size cannot be negative"),
        ("gt.linspace(0, 1, 2.0)", gt.ShapeError, "a size must be an int"),
        ("gt.linspace(0, 1e999, 2)", gt.ArgumentError, "end must be finite"),
        ("gt.linspace(0, 9, 4, dtype=gt.int64)", gt.DTypeError, "must have a float dtype"),
        ("gt.randperm(300, dtype=gt.int8)", gt.DTypeError, "299 does not fit int8"),
        ("gt.bernoulli(n)", gt.DTypeError, "bernoulli: input must have a float dtype"),
        ("gt.normal(0, 1)", gt.ArgumentError, "size is needed"),
        ("gt.normal(x, -1.0)", gt.ArgumentError, "std cannot be negative"),
        ("gt.normal(x, 1, (2, 3))", gt.ArgumentError, "sets the size"),
        ("gt.normal('a', 1, (2,))", gt.ArgumentError, "mean must be a number"),
        ("sparse.half()", gt.DTypeError, "half: a sparse tensor must have"),
        ("x.type_as(gt.float32)", gt.ArgumentError, "other must be a tensor"),
        ("x.cuda('cpu')", gt.DeviceError, "cuda: expected a CUDA device"),
        ("x.cuda(-1)", gt.DeviceError, "is no device"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error) as caught:
        eval(call, operands())
    assert words in str(caught.value)


def spec(shape, dtype=dtypes.FLOATS, gradient=None):
    return Spec(gradient, dtype=dtype, shape=parse_shape(shape))


def test_a_mask_of_unknown_shape_leaves_the_input_its_own():
    x = spec("*batch n d", gradient=True)
    for mask in (UNCHECKED, spec("n d", dtypes.BOOLS), spec("1 _", dtypes.BOOLS)):
        assert RULES["masked_fill"](x, mask, Unknown(float)) == x


def test_a_mask_may_not_be_ambiguous_or_of_another_variable():
    for mask in ("n", "m n"):
        with pytest.raises(gt.ShapeError):
            RULES["masked_fill"](spec("n n"), spec(mask, dtypes.BOOLS), 0)


def test_an_unknown_limit_may_be_a_tensor_but_a_float_is_not():
    x = spec("*batch d", gradient=False)
    assert RULES["clamp"](x, max=Unknown(float)) == x
    assert RULES["clamp"](x, max=UNKNOWN).gradient is None


def test_like_keeps_variables_and_drops_the_gradient():
    assert RULES["randn_like"](spec("*batch d", gradient=True)).shape == parse_shape("*batch d")
    assert RULES["zeros_like"](UNCHECKED) == Spec(False, gt.Dense, None, dtypes.ALL, ANY_SHAPE)


@pytest.mark.parametrize("dtype", [getattr(gt, name) for name in DTYPES])
def test_selection_and_creation_take_every_dtype(dtype):
    x = gt.ones(row=2, column=2, dtype=dtype)
    lower = x.tril()
    results = [
        (lower, [[1, 0], [1, 1]]),
        (x.masked_fill(lower.bool(), 0), [[0, 1], [0, 0]]),
        (gt.minimum(lower, x.triu()), [[1, 0], [0, 1]]),
        (gt.zeros_like(x), [[0, 0], [0, 0]]),
        (lower.nan_to_num().clone().contiguous(), [[1, 0], [1, 1]]),
    ]
    for y, expected in results:
        assert (y.dtype, y.names, y.tolist()) == (dtype, x.names, expected)
    assert x.equal(x)
    assert x.allclose(x)
    assert not x.allclose(lower)


def test_a_like_tensor_is_a_leaf_only_if_asked():
    x = gt.ones(2, requires_grad=True)
    assert not gt.ones_like(x).requires_grad
    y = gt.full_like(x, 3, requires_grad=True)
    (y * y).sum().backward()
    assert (y.grad.tolist(), x.grad) == ([6, 6], None)


@pytest.mark.parametrize("call", ["x[:2].clone()", "x[::2].contiguous()"])
def test_a_copy_keeps_its_values(call):
    x = gt.ones(4)
    y = eval(call, {"x": x})
    x.assign(gt.zeros(4))
    assert y.tolist() == [1, 1]


def test_contiguous_copies_what_one_stride_reaches():
    for array in (np.arange(8.0)[::2], np.broadcast_to(1.0, (2, 2))):
        y = gt.from_numpy(array, copy=False).contiguous().numpy()
        assert y.flags.c_contiguous
        assert (y == array).all()


def test_out_may_be_the_input():
    x = gt.tensor([-2.0, 0.25, 4.0])
    assert gt.clamp(x, 0.25, 1, out=x) is x
    assert gt.rsqrt(x, out=x).tolist() == [2, 2, 1]


def test_nan_to_num_stays_finite_in_16_bits():
    for dtype, largest in ((gt.float16, 65504), (gt.bfloat16, 255 * 2.0**120)):
        assert gt.tensor([-math.inf], dtype=dtype).nan_to_num().item() == -largest


def test_samples_follow_their_distributions():
    x, keywords = gt.zeros(20_000), {"generator": gt.Generator(0)}
    for sample, mean, std in [
        (gt.rand_like(x, **keywords), 0.5, 12**-0.5),
        (gt.randn_like(x, **keywords), 0, 1),
        (gt.randint_like(x, 2, 4, **keywords), 2.5, 0.5),
        (gt.bernoulli(x + 0.2, **keywords), 0.2, 0.4),
        (gt.normal(x + 5, 0.5, **keywords), 5, 0.5),
        (gt.normal(-1, 0.25, 20_000, **keywords), -1, 0.25),
    ]:
        assert (sample.numpy().mean(), sample.numpy().std()) == pytest.approx((mean, std), abs=0.02)


def test_a_rare_event_keeps_its_rate_in_bfloat16():
    p = gt.full((400_000,), 2.0**-12, dtype=gt.bfloat16)
    assert 60 < gt.bernoulli(p, generator=gt.Generator(0)).float().sum().item() < 140


def test_impossible_parameters_give_nan():
    assert gt.bernoulli(gt.tensor([-0.1, 1.1, math.nan])).isnan().tolist() == [True] * 3
    assert gt.normal(0, gt.tensor([-1.0, 1.0])).isnan().tolist() == [True, False]


def test_randperm_is_a_repeatable_shuffle():
    a, b = (gt.randperm(50, name="row", generator=gt.Generator(1)) for _ in range(2))
    assert a.names == ("row",)
    assert a.tolist() == b.tolist() != sorted(a.tolist()) == list(range(50))


def test_moving_to_a_gpu_and_back(device):
    x = gt.ones(batch=2, requires_grad=True)
    moved = x.cuda(int(device.partition(":")[2]))
    assert (moved.device, x.cuda().device, moved.cpu().device) == (device, "cuda:0", "cpu")
    assert moved.cuda(device) is moved
    for y in (x.type_as(moved), moved.new_ones(1), gt.randn_like(moved)):
        assert y.device == device
    assert gt.linspace(0, 1, 3, device=device).tolist() == [0, 0.5, 1]
    assert sorted(gt.randperm(3, device=device).tolist()) == [0, 1, 2]
    assert gt.grad(moved.sum(), x).tolist() == [1, 1]


def test_the_common_formulas_are_compiled():
    formulas = [activations.SILU, activations.SOFTPLUS, activations.MISH, arithmetic.RSQRT]
    formulas += [clamping.CLAMP, masks.MASKED_FILL]
    formulas += map(derivatives.primitive, ["sin", "cos", "maximum"])
    for each in formulas:
        assert all(map(numba_pointwise.supports, [each, *each.derivatives.values()])), each.name
