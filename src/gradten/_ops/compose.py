"""The toolkit for writing an operation in terms of other operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

from gradten._backend.protocol import Array
from gradten._core.dispatch import RESULT, Derivative, Op, Plan, apply, check, handle, wrap
from gradten._core.storage import Meta, meta_of, unnamed_axes
from gradten._formulas.formula import Formula
from gradten._ops.pointwise.lowering import formula_op, like_first
from gradten._ops.reduce.primitives import over
from gradten._ops.shape.primitives import view_as
from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.operands import any_gradient
from gradten._rules.common.table import Rule
from gradten._rules.convert import names as names_rules
from gradten._spec import dtypes
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


def relabel(x: Tensor, names: tuple[str | None, ...]) -> Tensor:
    """The same tensor under other names."""
    return x if x._meta.names == names else handle(check(names_rules.named, (x,), names), x._value)


def nameless(x: Tensor) -> Tensor:
    """`x` as an operand within a composed operation, whose own rule has checked the names."""
    return relabel(x, (None,) * len(x._meta.shape))


def wide(x: Tensor) -> Tensor:
    """`x` without names, and as float32 if it is a 16-bit float."""
    dtype = x._meta.dtype
    return nameless(x.to(dtypes.float32) if dtype.is_floating_point and dtype.itemsize == 2 else x)


def shaped(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`x` under `shape`, without names."""
    return nameless(x) if x._meta.shape == shape else view_as(x, shape)


def finish(x: Tensor, result: Meta) -> Tensor:
    """`x` with the dtype, shape and names that the rule gave."""
    if x._meta.dtype is not result.dtype:
        x = x.to(result.dtype)
    x._value.counts_as_packed = True
    return relabel(x if x._meta.shape == result.shape else view_as(x, result.shape), result.names)


def stretched_spec(*operands: object) -> Spec:
    """The rule of a formula over checked operands. The first gives the result its dtype."""
    tensors = [x for x in operands if isinstance(x, Spec)]
    first, shape = tensors[0], reduce(broadcast, (x.shape for x in tensors))
    return Spec(any_gradient(tensors), first.layout, first.device, first.dtype, shape)


def fused_op(formula: Formula) -> Op:
    """A formula as an operation within a composed one, on nameless operands."""
    return formula_op(Rule(formula.name, stretched_spec), formula)


def widened(x: Tensor) -> Tensor:
    """A 16-bit float as float32, and anything else as it is."""
    return x.to(dtypes.float32) if x._meta.dtype in (dtypes.float16, dtypes.bfloat16) else x


def shaped_as(x: Tensor, result: Meta) -> Tensor:
    """The elements of `x` under the sizes and names that a rule gave."""
    return relabel(x if x._meta.shape == result.shape else view_as(x, result.shape), result.names)


def fused(formula: Formula) -> Callable[..., Tensor]:
    """`formula` as one pass over tensors without names, or numbers as `Host(number, None)`.

    The first operand gives its kinds to the result.
    """
    op = formula_op(Rule(formula.name, like_first), formula)
    return lambda *operands: apply(op, operands)


def reduction(
    rule: Rule[Spec],
    forward: Callable[..., Sequence[Tensor]],
    backward: Callable[..., Tensor],
    *,
    statistics: int = 0,
    needs_result: bool = True,
) -> Op:
    """A float reduction that is one node of the graph, and keeps no large intermediate alive.

    `forward(x, over, *options)` gives the result `y` and so many `statistics`, each in the shape
    `over.kept`. `backward(gradient, x, y, *statistics, over, *options)` gives the gradient; without
    `needs_result` it takes no `y`. Both see 16-bit floats as float32. The rule takes
    `(input, dim, keepdim, *options)`. With statistics, the call is `apply_several`.
    """

    def with_statistics(input: Spec, dim: object, *options: object) -> tuple[Spec, ...]:
        result, x = rule(input, dim, *options), meta_of(input)
        dtype = dtypes.only(dtypes.float32) if x.dtype.itemsize == 2 else input.dtype
        shape = unnamed_axes(over(x, dim).kept)
        return result, *[replace(result, gradient=False, dtype=dtype, shape=shape)] * statistics

    def lower(results: Any, x: Meta, dim: object, keepdim: bool, *options: object) -> Plan:
        span, result = over(x, dim), results[0] if statistics else results

        def kernel(data: Array) -> Array:
            y, *others = forward(widened(wrap(x.plain, data)), span, *options)
            data = x.backend.reshape(y.to(result.dtype)._value.data, result.shape)
            return (data, *[other._value.data for other in others]) if others else data

        def derivative(gradient: Tensor, input: Tensor, *saved: Tensor) -> Tensor:
            wide, found = widened(input), list(saved)
            if needs_result and wide is input:
                found[0] = view_as(found[0], span.kept)
            elif needs_result:
                # A result that was rounded to 16 bits is too coarse to be divided by.
                found[0] = forward(wide, span, *options)[0]
            if statistics and input._meta.requires_grad:
                # This pass is being recorded, and the saved statistics are not in the graph.
                found[needs_result:] = forward(wide, span, *options)[1:]
            spread = widened(view_as(gradient, span.kept))
            return backward(spread, wide, *found, span, *options).to(x.dtype)

        needs = range(RESULT if needs_result else RESULT - 1, RESULT - 1 - statistics, -1)
        return Plan(kernel, Derivative(derivative, (0, *needs)))

    return Op(Rule(rule.name, with_statistics) if statistics else rule, lower)


def labelled(x: Tensor, meta: Meta) -> Tensor:
    """A composition's result under the spec that its rule gave."""
    x._value.counts_as_packed = True
    return handle(meta, x._value)
