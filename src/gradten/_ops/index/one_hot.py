"""`one_hot`, which turns class indices into rows of zeros with a single one."""

from __future__ import annotations

import numpy as np

from gradten._backend import retention
from gradten._backend.protocol import ArrayType
from gradten._core.arguments import freeze
from gradten._core.batching import leading
from gradten._core.checks import SizedByValues
from gradten._core.dispatch import Plan, apply, check, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import Constant, Tensor
from gradten._ops.convert.to_python import read
from gradten._ops.recipes import pure
from gradten._rules.index import one_hot as rules
from gradten.errors import ArgumentError

__all__ = ["one_hot"]

_CHECK_ONE_HOT = SizedByValues(rules.one_hot)


@operation(rules.one_hot)
def _ONE_HOT(result: Meta, x: Meta, classes: int) -> Plan:
    backend, vector = x.backend, ArrayType((x.size,), "int64")
    table, one = ArrayType((x.size, result.shape[-1]), "int64"), ArrayType((), "int64")
    put = backend.slicing.put(table, [vector, x.array_type._replace(shape=vector.shape)], 0, False)
    zeros = backend.broadcast(backend.full(one, 0), table.shape)
    ones = backend.broadcast(backend.full(one, 1), vector.shape)
    rows = retention.constant(lambda: backend.from_host(np.arange(x.size)), 8 * x.size)
    flatten, unflatten = backend.reshaper(vector.shape), backend.reshaper(result.shape)
    return Plan(lambda data: unflatten(put(zeros, ones, rows(), flatten(data))), batch=leading())


@pure
def one_hot(input: Tensor, num_classes: int = -1) -> Constant:
    """A new last dim of int64 zeros, with a 1 at each index. -1 classes means the largest plus 1.

    >>> gt.one_hot(gt.tensor([2, 0]), 3).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    classes = freeze(num_classes)
    check(_CHECK_ONE_HOT, (input,), classes)
    if classes == -1:
        if not input._meta.size:
            raise ArgumentError(
                "an empty tensor does not tell the number of classes", remedy="pass num_classes"
            ).during("one_hot", input._as_operand())
        classes = max(int(read(input, "one_hot", sizing=True).max()) + 1, 1)
    return apply(_ONE_HOT, (input,), (classes,))
