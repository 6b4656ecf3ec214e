"""The activations. Most can write their result into `out`, or with `inplace` into the input."""

from __future__ import annotations

from functools import partial

from gradten._backend.cpu import buffers
from gradten._backend.protocol import Array, Kernel
from gradten._core.arguments import freeze, number
from gradten._core.batching import along
from gradten._core.boundary import public
from gradten._core.dispatch import Joint, Op, Plan, apply, check, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimLike, Tensor, TensorT
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise import activations as formulas
from gradten._ops.compose import finish, fuse, prepare, relabel
from gradten._ops.pointwise.lowering import formula_op, option_op, pointwise
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import to_shape, window_along
from gradten._ops.shape.splitting import chunk
from gradten._ops.write.overwriting import overwrite_input
from gradten._rules.common.selection import position
from gradten._rules.common.table import Rule, comparing_sizes
from gradten._rules.pointwise import activations as rules

__all__ = [
    "celu",
    "elu",
    "gelu",
    "gelu_new",
    "glu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softplus",
    "softsign",
    "tanh",
    "threshold",
]

_GELU_NEW = formula_op(rules.gelu_new, formulas.GELU_TANH)
_HARDSWISH = formula_op(rules.hardswish, formulas.HARDSWISH)
_SELU = formula_op(rules.selu, formulas.SELU)
_SIGMOID = formula_op(rules.sigmoid, formulas.SIGMOID)
_TANH = formula_op(rules.tanh, formulas.TANH)
_SILU = formula_op(rules.silu, formulas.SILU)
_LOGSIGMOID = formula_op(rules.logsigmoid, formulas.LOGSIGMOID)
_MISH = formula_op(rules.mish, formulas.MISH)
_HARDSIGMOID = formula_op(rules.hardsigmoid, formulas.HARDSIGMOID)
_SOFTSIGN = formula_op(rules.softsign, formulas.SOFTSIGN)
_PRELU = formula_op(rules.prelu, formulas.PRELU)
_THRESHOLD = option_op(rules.threshold, formulas.THRESHOLD)
_LEAKY_RELU = option_op(rules.leaky_relu, formulas.PRELU)
_SOFTPLUS = option_op(rules.softplus, formulas.SOFTPLUS)


@public
def threshold(
    input: TensorT,
    threshold: float,
    value: float,
    inplace: bool = False,
    *,
    out: TensorT | None = None,
) -> TensorT:
    """`value` where `input <= threshold`, and `input` elsewhere.

    >>> gt.threshold(gt.tensor([1.0, 2.0]), 1.0, 7.0).tolist()
    [7.0, 2.0]
    """
    if inplace:
        return overwrite_input(_threshold, input, threshold, value, out=out)
    return apply(_THRESHOLD, (input,), (number(threshold), number(value)), out)


# Within that function, a parameter hides its name.
_threshold = threshold


@operation(comparing_sizes(rules.relu))
def _RELU(result: Meta, x: Meta, inclusive: bool) -> Plan:
    return pointwise(formulas.RELU_INCLUSIVE if inclusive else formulas.RELU, result, x)


@public
def relu(
    input: TensorT, inplace: bool = False, *, inclusive: bool = False, out: TensorT | None = None
) -> TensorT:
    """`max(0, input)`. The gradient at 0 is 0, or 1 with `inclusive`.

    >>> gt.relu(gt.tensor([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """
    if inplace:
        return overwrite_input(relu, input, inclusive=inclusive, out=out)
    return apply(_RELU, (input,), (inclusive,), out)


@operation(comparing_sizes(rules.gelu))
def _GELU(result: Meta, x: Meta, approximate: str) -> Plan:
    return pointwise(formulas.GELU_TANH if approximate == "tanh" else formulas.GELU, result, x)


@public
def gelu(input: TensorT, approximate: str = "none", *, out: TensorT | None = None) -> TensorT:
    """`input` times the normal distribution's CDF; `approximate="tanh"` is `gelu_new`.

    >>> round(gt.gelu(gt.tensor(0.5)).item(), 6)
    0.345731
    """
    return apply(_GELU, (input,), (approximate,), out)


@public
def gelu_new(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The tanh form of GELU: `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))`.

    >>> round(gt.gelu_new(gt.tensor(0.5)).item(), 6)
    0.345714
    """
    return apply(_GELU_NEW, (input,), (), out)


@operation(rules.hardtanh)
def _HARDTANH(result: Meta, x: Meta, low: float, high: float, inclusive: bool) -> Plan:
    formula = formulas.HARDTANH_INCLUSIVE if inclusive else formulas.HARDTANH
    return pointwise(formula, result, x, constants=(low, high))


@pure
def hardtanh(
    input: TensorT,
    min_val: float = -1.0,
    max_val: float = 1.0,
    inplace: bool = False,
    *,
    inclusive: bool = False,
    out: TensorT | None = None,
) -> TensorT:
    """`input` clipped to the limits. The gradient at a limit is 0, or 1 with `inclusive`.

    >>> gt.hardtanh(gt.tensor([-2.0, 0.5, 2.0])).tolist()
    [-1.0, 0.5, 1.0]
    """
    if inplace:
        return overwrite_input(hardtanh, input, min_val, max_val, inclusive=inclusive, out=out)
    return apply(_HARDTANH, (input,), (number(min_val), number(max_val), inclusive), out)


@public
def hardswish(input: TensorT, inplace: bool = False, *, out: TensorT | None = None) -> TensorT:
    """`x * min(max(x + 3, 0), 6) / 6`.

    >>> gt.hardswish(gt.tensor([1.5, 4.0])).tolist()
    [1.125, 4.0]
    """
    if inplace:
        return overwrite_input(hardswish, input, out=out)
    return apply(_HARDSWISH, (input,), (), out)


def _lower_elu(formula: Formula, result: Meta, x: Meta, alpha: float) -> Plan:
    if alpha == 1:
        return pointwise(formulas.UNIT_ELU, result, x)
    return pointwise(formula, result, x, constants=(alpha,))


_ELU = Op(rules.elu, partial(_lower_elu, formulas.ELU))
_CELU = Op(rules.celu, partial(_lower_elu, formulas.CELU))


@public
def elu(
    input: TensorT, alpha: float = 1.0, inplace: bool = False, *, out: TensorT | None = None
) -> TensorT:
    """`x` above 0, and `alpha * (exp(x) - 1)` elsewhere.

    >>> round(gt.elu(gt.tensor(-1.0)).item(), 4)
    -0.6321
    """
    if inplace:
        return overwrite_input(elu, input, alpha, out=out)
    return apply(_ELU, (input,), (number(alpha),), out)


@public
def selu(input: TensorT, inplace: bool = False, *, out: TensorT | None = None) -> TensorT:
    """`1.0507 * elu(x, 1.6733)`, with the constants of self-normalising networks.

    >>> round(gt.selu(gt.tensor(1.0)).item(), 4)
    1.0507
    """
    if inplace:
        return overwrite_input(selu, input, out=out)
    return apply(_SELU, (input,), (), out)


@public
def celu(
    input: TensorT, alpha: float = 1.0, inplace: bool = False, *, out: TensorT | None = None
) -> TensorT:
    """`x` above 0, and `alpha * (exp(x / alpha) - 1)` elsewhere.

    >>> round(gt.celu(gt.tensor(-1.0), 0.5).item(), 4)
    -0.4323
    """
    if inplace:
        return overwrite_input(celu, input, alpha, out=out)
    return apply(_CELU, (input,), (number(alpha),), out)


@public
def leaky_relu(
    input: TensorT,
    negative_slope: float = 0.01,
    inplace: bool = False,
    *,
    out: TensorT | None = None,
) -> TensorT:
    """`x` above 0, and `negative_slope * x` elsewhere.

    >>> gt.leaky_relu(gt.tensor([-2.0, 2.0]), 0.25).tolist()
    [-0.5, 2.0]
    """
    if inplace:
        return overwrite_input(leaky_relu, input, negative_slope, out=out)
    return apply(_LEAKY_RELU, (input,), (number(negative_slope),), out)


@public
def prelu(
    input: Tensor, weight: Tensor, dim: DimLike | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`leaky_relu` with learnt slopes.

    `weight` broadcasts to `input`, or, with `dim`, is a vector of one slope for each index there.

    >>> gt.prelu(-gt.ones(channel=2, time=2), gt.tensor([0.25, 0.5]), "channel").tolist()
    [[-0.25, -0.25], [-0.5, -0.5]]
    """
    if dim is not None:
        selector = freeze(dim)
        result = check(rules.prelu, (input, weight), selector)
        axis = position(result.spec.shape, selector)
        sizes = [weight._meta.size if i == axis else 1 for i in range(len(result.shape))]
        # With the input's names, the weight adds none of its own to the result.
        weight = relabel(to_shape(weight, tuple(sizes)), result.names)
    return apply(_PRELU, (input, weight), (), out)


@public
def sigmoid(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`1 / (1 + exp(-x))`.

    >>> gt.sigmoid(gt.tensor(0.0)).item()
    0.5
    """
    return apply(_SIGMOID, (input,), (), out)


@public
def tanh(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The hyperbolic tangent.

    >>> round(gt.tanh(gt.tensor(1.0)).item(), 4)
    0.7616
    """
    return apply(_TANH, (input,), (), out)


@public
def silu(input: TensorT, inplace: bool = False, *, out: TensorT | None = None) -> TensorT:
    """`x * sigmoid(x)`, also called swish.

    >>> round(gt.silu(gt.tensor(1.0)).item(), 4)
    0.7311
    """
    if inplace:
        return overwrite_input(silu, input, out=out)
    return apply(_SILU, (input,), (), out)


@public
def logsigmoid(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`log(sigmoid(x))`, finite for every finite `x`.

    >>> round(gt.logsigmoid(gt.tensor(-200.0)).item(), 4)
    -200.0
    """
    return apply(_LOGSIGMOID, (input,), (), out)


@public
def mish(input: TensorT, inplace: bool = False, *, out: TensorT | None = None) -> TensorT:
    """`x * tanh(softplus(x))`.

    >>> round(gt.mish(gt.tensor(1.0)).item(), 4)
    0.8651
    """
    if inplace:
        return overwrite_input(mish, input, out=out)
    return apply(_MISH, (input,), (), out)


@public
def hardsigmoid(input: TensorT, inplace: bool = False, *, out: TensorT | None = None) -> TensorT:
    """`min(max(x + 3, 0), 6) / 6`.

    >>> round(gt.hardsigmoid(gt.tensor(1.5)).item(), 4)
    0.75
    """
    if inplace:
        return overwrite_input(hardsigmoid, input, out=out)
    return apply(_HARDSIGMOID, (input,), (), out)


@public
def softsign(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`x / (1 + abs(x))`.

    >>> round(gt.softsign(gt.tensor(3.0)).item(), 4)
    0.75
    """
    return apply(_SOFTSIGN, (input,), (), out)


@operation(rules.relu6)
def _RELU6(result: Meta, x: Meta) -> Plan:
    return pointwise(formulas.HARDTANH, result, x, constants=(0, 6))


@public
def relu6(input: TensorT, inplace: bool = False, *, out: TensorT | None = None) -> TensorT:
    """`min(max(x, 0), 6)`.

    >>> gt.relu6(gt.tensor([-1.0, 3.0, 7.0])).tolist()
    [0.0, 3.0, 6.0]
    """
    if inplace:
        return overwrite_input(relu6, input, out=out)
    return apply(_RELU6, (input,), (), out)


@public
def softplus(
    input: TensorT, beta: float = 1.0, threshold: float = 20.0, *, out: TensorT | None = None
) -> TensorT:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x > threshold`.

    >>> round(gt.softplus(gt.tensor(0.0)).item(), 4)
    0.6931
    """
    return apply(_SOFTPLUS, (input,), (number(beta), number(threshold)), out)


_gated = fuse(formulas.GLU)
# From this size on, joining the gradients of the two halves is a pass worth saving.
_IN_ONE_STEP_FROM = 1 << 16


def _halves(x: Meta, axis: int) -> list[Kernel]:
    middle = x.shape[axis] // 2
    parts = range(middle), range(middle, 2 * middle)
    return [x.backend.slicing.view(window_along(x.shape, axis, part)) for part in parts]


@operation(rules.glu)
def _GLU(result: Meta, x: Meta, axis: int) -> Plan:
    (values, gates), half = _halves(x, axis), result.array_type
    gate = x.backend.pointwise(formulas.GLU, [half, half], half.dtype, half)
    joint = Joint(
        lambda gradient, _, input: [apply(_GLU_BACKWARD, (input, gradient), (axis,))],
        (0,),
        lambda input: _gated(*chunk(input, 2, axis)),
    )
    return Plan(lambda data: gate(values(data), gates(data)), joint=joint, batch=along(axis))


@operation(Rule("backward", lambda x, gradient, axis: x))
def _GLU_BACKWARD(result: Meta, x: Meta, gradient: Meta, axis: int) -> Plan:
    (values, gates), half = _halves(x, axis), gradient.array_type
    of_values, of_gates = (
        x.backend.pointwise(share, [half] * len(share.inputs), half.dtype, half)
        for share in (formulas.GLU.derivatives["x"], formulas.GLU.derivatives["gate"])
    )

    def kernel(data: Array, g: Array) -> Array:
        out = buffers.empty(x.shape, data.dtype)
        of_values(g, gates(data), out=values(out))
        of_gates(g, values(data), gates(data), out=gates(out))
        return out

    return Plan(kernel, batch=along(axis))


@pure
def glu(input: Tensor, dim: DimLike) -> Tensor:
    """`a * sigmoid(b)`, where `a` and `b` are the two halves of `dim`.

    >>> gt.glu(gt.tensor([4.0, 0.0]), 0).tolist()
    [2.0]
    """
    selector = freeze(dim)
    result = check(rules.glu, (input,), selector)
    x, axis = prepare(input), position(input._meta.spec.shape, selector)
    if x._meta.size >= _IN_ONE_STEP_FROM and x.device == "cpu":
        return finish(apply(_GLU, (x,), (axis,)), result)
    return finish(_gated(*chunk(x, 2, axis)), result)


class Methods:
    __slots__ = ()

    relu = relu
    sigmoid = sigmoid
    tanh = tanh
