"""Copies of a tensor: `clone` and `contiguous`."""

from __future__ import annotations

from typing import cast

from gradten._backend.protocol import Array
from gradten._core.aliases import counts_as_packed, packing_in_pytorch, view
from gradten._core.batching import leading
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Op, Plan, apply, check, has_data, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import TensorT
from gradten._ops.convert.dtype_device import copier
from gradten._rules.convert import copies as rules
from gradten._spec import memory_formats as formats

__all__ = ["clone"]

_PASS_ON = Derivative(lambda gradient: gradient)
_CLONE = Op(rules.clone, lambda result, x: Plan(copier(x, result), _PASS_ON, batch=leading()))


@public
def clone(input: TensorT, *, memory_format: formats.memory_format | None = None) -> TensorT:
    """A copy in memory of its own, through which the gradient flows.

    >>> gt.clone(gt.ones(batch=2)).names
    ('batch',)
    """
    no_out: TensorT | None = None
    if memory_format is formats.contiguous_format:
        input = contiguous(input)
    return apply(_CLONE, (input,), (), no_out)


@operation(rules.contiguous)
def _CONTIGUOUS(result: Meta, x: Meta) -> Plan:
    backend = x.backend

    def kernel(data: Array) -> Array:
        # Flattening makes a copy, except of evenly spaced elements, which may still have gaps.
        flat = backend.reshape(data, (x.size,))
        if not flat.flags.c_contiguous:
            flat = backend.astype(flat, x.array_type.dtype)
        return backend.reshape(flat, x.shape)

    return Plan(kernel, _PASS_ON, view=True, write_back=backend.write, batch=leading())


@public
def contiguous(x: TensorT, /, memory_format: formats.memory_format | None = None) -> TensorT:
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
    packing = None if value.root is None else packing_in_pytorch(value)
    if packing and not packing.is_contiguous:
        return apply(_CONTIGUOUS, (x,), (), no_out)
    if not has_data(x) or value.data.flags.c_contiguous:
        return x
    if packing or counts_as_packed(value):
        return cast("TensorT", view(_CONTIGUOUS, (x,), (), may_copy=False))
    return apply(_CONTIGUOUS, (x,), (), no_out)


class Methods:
    __slots__ = ()

    clone = clone
    contiguous = contiguous
