"""Copies, and the short forms of `to`."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from gradten._backend.protocol import Array
from gradten._core.aliases import counts_as_packed, view
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Op, Plan, apply, check, has_data, operation
from gradten._core.storage import Meta
from gradten._ops.conversions import copier, to
from gradten._rules import templates as rules
from gradten._rules.elementwise import positive as positive_rule
from gradten._spec import dtypes
from gradten._spec.dtypes import DType

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DeviceLike, Tensor, TensorT

_PASS_ON = Derivative(lambda gradient: gradient)
_CLONE = Op(rules.clone, lambda result, x: Plan(copier(x, result), _PASS_ON))


@public
def clone(input: TensorT) -> TensorT:
    """A copy in memory of its own, through which the gradient flows.

    >>> gt.clone(gt.ones(batch=2)).names
    ('batch',)
    """
    no_out: TensorT | None = None
    return apply(_CLONE, (input,), (), no_out)


@public
def positive(input: TensorT) -> TensorT:
    """`+input`: the same tensor.

    >>> (+gt.tensor([-1, 2])).tolist()
    [-1, 2]
    """
    check(positive_rule, (input,))
    return input


@operation(rules.contiguous)
def _CONTIGUOUS(result: Meta, x: Meta) -> Plan:
    backend = x.backend

    def kernel(data: Array) -> Array:
        # Flattening copies, unless one stride reaches every element.
        flat = backend.reshape(data, (x.size,))
        if not flat.flags.c_contiguous:
            flat = backend.astype(flat, x.array_type.dtype)
        return backend.reshape(flat, x.shape)

    return Plan(kernel, _PASS_ON, view=True, write_back=backend.write)


@public
def contiguous(x: TensorT, /) -> TensorT:
    """The same values in row-major memory. No operation needs this, though one may run faster.

    The result is `x` itself if that lies in this order already, and otherwise a copy.

    >>> gt.ones(2, 3).T.contiguous().numpy().flags.c_contiguous
    True
    """
    check(rules.contiguous, (x,))
    value = x._value
    no_out: TensorT | None = None
    if value.had_gaps:
        return clone(x)
    if not has_data(x) or value.data.flags.c_contiguous:
        return x
    if counts_as_packed(value):
        return cast("TensorT", view(_CONTIGUOUS, (x,), (), may_copy=False))
    return apply(_CONTIGUOUS, (x,), (), no_out)


def _converted(x: Tensor, dtype: DType) -> Tensor:
    return x if check(rules.CONVERSIONS[dtype], (x,)) is x._meta else to(x, dtype)


@public
def to_float16(x: Tensor, /) -> Tensor:
    """`x.to(gt.float16)`."""
    return _converted(x, dtypes.float16)


@public
def to_bfloat16(x: Tensor, /) -> Tensor:
    """`x.to(gt.bfloat16)`."""
    return _converted(x, dtypes.bfloat16)


@public
def to_float32(x: Tensor, /) -> Tensor:
    """`x.to(gt.float32)`."""
    return _converted(x, dtypes.float32)


@public
def to_float64(x: Tensor, /) -> Tensor:
    """`x.to(gt.float64)`."""
    return _converted(x, dtypes.float64)


@public
def to_int32(x: Tensor, /) -> Tensor:
    """`x.to(gt.int32)`."""
    return _converted(x, dtypes.int32)


@public
def to_int64(x: Tensor, /) -> Tensor:
    """`x.to(gt.int64)`."""
    return _converted(x, dtypes.int64)


@public
def to_bool(x: Tensor, /) -> Tensor:
    """`x.to(gt.bool)`."""
    return _converted(x, dtypes.bool)


@public
def type_as(x: Tensor, /, other: Tensor) -> Tensor:
    """The tensor in the dtype of `other`, and on its device.

    >>> gt.tensor([1, 2]).type_as(gt.ones(1)).dtype
    gradten.float32
    """
    check(rules.type_as, (x, other))
    return to(x, other.dtype, other.device)


@public
def cpu(x: Tensor, /) -> Tensor:
    """`x.to("cpu")`."""
    return to(x, "cpu")


@public
def cuda(x: Tensor, /, device: int | DeviceLike | None = None) -> Tensor:
    """The tensor on a GPU: the current one, or that with the index or name `device`."""
    return to(x, rules.cuda(x._meta.spec, device).device or "cuda")
