"""The toolkit for writing an operation in terms of other operations.

A composed operation has three steps:

1. `result = check(rules.name, operands, *options)` refuses bad arguments, and gives the result's
   type.
2. Other operations compute the values, and autograd follows them. `drop_names` keeps those steps
   from checking names again, `widen` keeps them from rounding to 16 bits, and `fuse` makes one
   step of a pointwise formula.
3. `conform` or `finish` gives the values the type of `result`.

Under `@pure`, from `recipes/`, repeated calls skip all of that and run only the kernels.

The `primitives.py` of `shape/`, `index/`, `create/` and `reduce/` hold further steps, which check
nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gradten._backend.protocol import Array, Kernel
from gradten._core.batching import along
from gradten._core.dispatch import RESULT, Derivative, Op, Plan, apply, check, handle, reveal, wrap
from gradten._core.interception import validate
from gradten._core.storage import Meta, meta_of, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._formulas.formula import Formula
from gradten._ops.pointwise.lowering import formula_op, like_first
from gradten._ops.recipes import pure
from gradten._ops.reduce.primitives import Span, span_of
from gradten._ops.shape.primitives import to_shape
from gradten._rules.common.table import Rule
from gradten._rules.convert import names as rules
from gradten._spec import dtypes
from gradten._spec.dtypes import DType
from gradten._spec.spec import Spec
from gradten.errors import OutOfRangeError

# A GPU needs larger blocks to be kept busy.
_CPU_BLOCK, _GPU_BLOCK = 1 << 18, 1 << 25


def relabel(x: Tensor, names: tuple[str | None, ...]) -> Tensor:
    """`x` with other names for its dims. The result shares the values and the graph of `x`."""
    return x if x._meta.names == names else handle(check(rules.named, (x,), names), x._value)


def drop_names(x: Tensor) -> Tensor:
    """`x` without names, so that inner steps do not check again what the rule has checked."""
    return relabel(x, (None,) * len(x._meta.shape))


def prepare(x: Tensor) -> Tensor:
    """An operand as the inner steps take it: widened, and without names."""
    return drop_names(widen(x))


def ensure_shape(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`x` without names, and reshaped unless it has this `shape` already."""
    return drop_names(x) if x._meta.shape == shape else to_shape(x, shape)


def conform(x: Tensor, result: Meta) -> Tensor:
    """The elements of `x` in the dtype, shape and names that a rule gave as its `result`."""
    meta = x._meta
    if meta is result:
        return x
    if meta.dtype is not result.dtype:
        x = x.to(result.dtype)
    if meta.shape != result.shape:
        x = to_shape(x, result.shape)
    return handle(result, x._value)


def finish(x: Tensor, result: Meta) -> Tensor:
    """`conform`, for an operation whose result is contiguous in PyTorch.

    `view` and `reshape` then treat the result as contiguous, however its elements lie in memory.
    """
    x = conform(x, result)
    x._value.counts_as_packed = True
    return x


def widen(x: Tensor) -> Tensor:
    """A 16-bit float as float32, so that only the result is rounded. Other dtypes stay."""
    return x.to(dtypes.float32) if x._meta.dtype in (dtypes.float16, dtypes.bfloat16) else x


def fuse(formula: Formula) -> Callable[..., Tensor]:
    """A function that computes `formula` in one pass over its operands.

    The operands are tensors without names, or numbers as `Host(number, None)`. The result has the
    dtype and the device of the first tensor.
    """
    op = formula_op(Rule(formula.name, like_first), formula)
    return lambda *operands: apply(op, operands)


def reduction_op(
    rule: Rule[Spec],
    forward: Callable[..., Sequence[Tensor]],
    backward: Callable[..., Tensor],
    *,
    statistics: int = 0,
    needs_result: bool = True,
    direct: Callable[..., Kernel | None] | None = None,
) -> Op:
    """A reduction of floats that is one node of the graph, and so saves no large intermediate.

    `forward(x, span, *options)` returns the result `y`, and then as many further tensors as
    `statistics` says, each in the shape `span.kept`. `backward(gradient, x, y, *statistics, span,
    *options)` returns the gradient of `x`; without `needs_result` it takes no `y`. Both functions
    see 16-bit floats as float32.

    The rule takes `(input, dim, keepdim, *options)`. Call an operation that has statistics with
    `apply_several`.
    `direct(x's type, span, the result's shape, *options)` may give a kernel to use for `forward`.
    """

    def with_statistics(input: Spec, dim: object, *options: object) -> tuple[Spec, ...]:
        result, x = rule(input, dim, *options), meta_of(input)
        dtype = dtypes.only(dtypes.float32) if x.dtype.itemsize == 2 else input.dtype
        shape = unnamed_axes(span_of(x, dim).kept)
        return result, *[replace(result, gradient=False, dtype=dtype, shape=shape)] * statistics

    @pure
    def reduce(x: Tensor, span: Span, result: DType, *options: object) -> list[Tensor]:
        y, *others = forward(widen(x), span, *options)
        return [y.to(result), *others]

    def lower(results: Any, x: Meta, dim: object, keepdim: bool, *options: object) -> Plan:
        span, result = span_of(x, dim), results[0] if statistics else results

        def kernel(data: Array) -> Array:
            y, *others = reduce(wrap(x.plain, data), span, result.dtype, *options)
            data = x.backend.reshape(y._value.data, result.shape)
            return (data, *[other._value.data for other in others]) if others else data

        def derivative(gradient: Tensor, input: Tensor, *saved: Tensor) -> Tensor:
            wide, found = widen(input), list(saved)
            if needs_result and wide is input:
                found[0] = to_shape(found[0], span.kept)
            elif needs_result:
                # A result that was rounded to 16 bits is too coarse to be divided by.
                found[0] = forward(wide, span, *options)[0]
            if statistics and input._meta.requires_grad:
                # This pass is being recorded, and the saved statistics are not in the graph.
                found[needs_result:] = forward(wide, span, *options)[1:]
            spread = widen(to_shape(gradient, span.kept))
            return backward(spread, wide, *found, span, *options).to(x.dtype)

        needs = range(RESULT if needs_result else RESULT - 1, RESULT - 1 - statistics, -1)
        quick = direct and direct(x, span, result.shape, *options)
        return Plan(
            quick or kernel,
            Derivative(derivative, (0, *needs)),
            packed=True,
            batch=along(span.axes),
        )

    return Op(Rule(rule.name, with_statistics) if statistics else rule, lower)


def bounds_of(x: Tensor, operation: str, sizing: bool = False) -> tuple[float, float]:
    """Read the least and the largest element of a tensor that has some. A NaN is both."""
    data = reveal(x, operation, sizing)
    return x._meta.backend.ordering.bounds(data)


def is_within(x: Tensor, low: float, high: float) -> bool:
    """Read whether all elements lie in a closed range. NaN does not."""
    least, most = bounds_of(x, "validate") if x._meta.size else (low, high)
    return low <= least and most <= high


def require_range(operation: str, name: str, x: Tensor, most: int) -> None:
    """Refuse the argument `x` unless its values lie from 0 to `most`. This waits for a GPU."""

    def refuse_outside(x: Tensor) -> None:
        if not is_within(x, 0, most):
            wrong = (x < 0) | (x > most)
            reason = f"{name} must be between 0 and {most}, got {x[wrong][0].item()}"
            raise OutOfRangeError(reason).during(operation)

    validate(refuse_outside, x)


def block_size(device: object) -> int:
    """The most elements that an operation which works in blocks should hold at once."""
    return _CPU_BLOCK if device == "cpu" else _GPU_BLOCK
