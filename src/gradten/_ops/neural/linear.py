"""The affine maps: `linear` and `bilinear`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce

from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._core.batching import through_kernel
from gradten._core.dispatch import Derivative, Plan, apply, check, operation, wrap
from gradten._core.interception import any_interceptor
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._formulas.pointwise.arithmetic import ADD
from gradten._ops import batch_rules
from gradten._ops.compose import block_size, ensure_shape, finish, prepare
from gradten._ops.pointwise.primitives import conjugate
from gradten._ops.recipes import pure
from gradten._ops.shape.joining import cat
from gradten._rules.common.operands import combine
from gradten._rules.common.table import Rule
from gradten._rules.neural import linear as rules
from gradten._spec.spec import Spec

__all__ = ["bilinear", "linear"]

_has_gradient = operator.attrgetter("_meta.requires_grad")
_data_of = operator.attrgetter("_value.data")


def _rows(x: Tensor) -> Tensor:
    *leading, features = x._meta.shape
    return ensure_shape(x, (math.prod(leading), features))


_OF_LINEAR = (
    Derivative(lambda gradient, weight: gradient @ conjugate(weight), (1,)),
    Derivative(lambda gradient, x: _rows(gradient).mT @ _rows(conjugate(x)), (0,)),
    Derivative(lambda gradient: _rows(gradient).sum(0)),
)


def _direct_derivatives(result: Meta, x: Meta, weight: Meta, bias: Meta | None) -> list[Derivative]:
    """`_OF_LINEAR`, which call their kernels themselves in a pass that nothing records or observes.

    That spares each new batch size four plans, and each pass a view.
    """
    backend, (outputs, inputs), dtype = x.backend, weight.shape, x.array_type.dtype
    rows = result.size // outputs

    def of_x() -> Kernel:
        return backend.matmul(result.array_type, weight.array_type, x.array_type)

    def of_weight() -> Kernel:
        factors = ArrayType((outputs, rows), dtype), ArrayType((rows, inputs), dtype)
        product = backend.matmul(*factors, weight.array_type)
        return lambda g, x: product(as_rows(g, outputs).T, as_rows(x, inputs))

    def of_bias() -> Kernel:
        types = ArrayType((rows, outputs), dtype), ArrayType((outputs,), dtype)
        total = backend.reduce("sum", types[0], (0,), types[1])
        return lambda g: total(as_rows(g, outputs))

    def as_rows(array: Array, width: int) -> Array:
        return array if array.ndim == 2 else backend.reshape(array, (rows, width))

    makers = zip(_OF_LINEAR, (of_x, of_weight, of_bias), (x, weight, bias), strict=True)
    return [_direct(general, make, operand) for general, make, operand in makers if operand]


def _direct(general: Derivative, make: Callable[[], Kernel], operand: Meta) -> Derivative:
    kernel: Kernel | None = None

    def derivative(*given: Tensor) -> Tensor:
        nonlocal kernel
        if not (any_interceptor or any(map(_has_gradient, given))):
            try:
                kernel = kernel or make()
                return wrap(operand.plain, kernel(*map(_data_of, given)))
            except MemoryError:
                pass  # The operations raise this again, and say what did not fit.
        return general.function(*given)

    return Derivative(derivative, general.needs)


@operation(rules.linear)
def _LINEAR(result: Meta, x: Meta, weight: Meta, bias: Meta | None = None) -> Plan:
    backend, (_, dtype) = result.backend, result.array_type
    plan_of = partial(Plan, flops=2 * result.size * weight.shape[-1], batch=batch_rules.linear)
    if result.size and weight.size and not result.dtype.is_complex:
        whole = backend.fused.linear(x.array_type, weight.array_type, result.array_type)
        if whole is not None:
            if not result.requires_grad or result.device != "cpu":
                return plan_of(whole, *_OF_LINEAR)
            return plan_of(whole, *_direct_derivatives(result, x, weight, bias))
    product = backend.matmul(x.array_type, ArrayType(weight.shape[::-1], dtype), result.array_type)
    permute = backend.permute
    if bias is None:
        return plan_of(lambda x, weight: product(x, permute(weight, (1, 0))), *_OF_LINEAR)
    add = backend.pointwise(ADD, [result.array_type, bias.array_type], dtype, result.array_type)

    def kernel(x: Array, weight: Array, bias: Array) -> Array:
        y = product(x, permute(weight, (1, 0)))
        return add(y, bias, out=y)

    return plan_of(kernel, *_OF_LINEAR)


@pure
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for a weight `[out, in]`, whose first dim becomes the last.

    >>> gt.linear(gt.ones(batch=2, feature=3), gt.ones(hidden=4, feature=3)).names
    ('batch', 'hidden')
    """
    return apply(_LINEAR, (input, weight) if bias is None else (input, weight, bias))


# Two batches of rows, a weight and a batch of results form one sum that is linear in each of the
# four. So the derivatives of the next two operations are these operations again.


def _bilinear(left: Tensor, right: Tensor, weight: Tensor, *order: int) -> Tensor:
    return apply(_BILINEAR, (left, right, weight.permute(order)))


def _runs(weight: tuple[int, ...], *operands: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The operands in runs of rows, short enough that the intermediate products fit a block."""
    rows = max(block_size(operands[0].device) // max(1, weight[0] * weight[1]), weight[2], 1)
    return zip(*[x.split(rows) if len(x) else [x] for x in operands], strict=True)


def _responses(left: Spec, right: Spec, weight: Spec) -> Spec:
    return combine(left, right, weight).shaped((left.shape[0], weight.shape[0]))


@operation(Rule("bilinear", _responses))
def _BILINEAR(result: Meta, *operands: Meta) -> Plan:
    outputs, first, second = shape = operands[2].shape

    def kernel(*data: Array) -> Array:
        left, right, weight = (wrap(x.plain, each) for x, each in zip(operands, data, strict=True))
        matrix, parts = _rows(weight).mT, []
        for u, v in _runs(shape, left, right):
            halfway = ensure_shape(v @ matrix, (len(v), outputs, first))
            parts.append(
                ensure_shape(halfway @ ensure_shape(u, (len(u), first, 1)), (len(u), outputs))
            )
        return cat(parts)._value.data

    return Plan(
        kernel,
        Derivative(lambda g, right, weight: _bilinear(g, right, weight, 1, 0, 2), (1, 2)),
        Derivative(lambda g, left, weight: _bilinear(g, left, weight, 2, 0, 1), (0, 2)),
        Derivative(lambda g, left, right: apply(_OUTER_SUM, (g, left, right)), (0, 1)),
        flops=2 * result.size * first * (second + 1),
        batch=through_kernel,
    )


@operation(Rule("backward", lambda *rows: combine(*rows).shaped(tuple(x.shape[1] for x in rows))))
def _OUTER_SUM(result: Meta, *operands: Meta) -> Plan:
    """The sum over the rows of the outer product of three vectors."""
    outputs, first, _ = result.shape

    def kernel(*data: Array) -> Array:
        rows = (wrap(x.plain, each) for x, each in zip(operands, data, strict=True))
        shares = (
            ensure_shape(g.unsqueeze(2) * u.unsqueeze(1), (len(g), outputs * first)).mT @ v
            for g, u, v in _runs(result.shape, *rows)
        )
        return ensure_shape(reduce(operator.add, shares), result.shape)._value.data

    return Plan(
        kernel,
        Derivative(lambda h, left, right: _bilinear(left, right, h, 0, 1, 2), (1, 2)),
        Derivative(lambda h, g, right: _bilinear(g, right, h, 1, 0, 2), (0, 2)),
        Derivative(lambda h, g, left: _bilinear(g, left, h, 2, 0, 1), (0, 1)),
        flops=2 * result.size * operands[0].shape[0],
        batch=through_kernel,
    )


@pure
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each `k`, with a weight `[out, in1, in2]`.

    >>> gt.bilinear(gt.ones(5, 2), gt.ones(5, 3), gt.ones(4, 2, 3)).shape
    (5, 4)
    """
    result = check(rules.bilinear, (input1, input2, weight, bias))
    left, right = _rows(prepare(input1)), _rows(prepare(input2))
    product: Tensor = apply(_BILINEAR, (left, right, prepare(weight)))
    return finish(product if bias is None else product + prepare(bias), result)
