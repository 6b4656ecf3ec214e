"""`one_hot`, which turns class indices into rows of zeros with a single one."""

from __future__ import annotations

from gradten._core.arguments import freeze
from gradten._core.checks import SizedByValues
from gradten._core.dispatch import check
from gradten._core.type_aliases import Constant, Tensor
from gradten._ops.compose import finish
from gradten._ops.convert.to_python import read
from gradten._ops.create.primitives import positions_along, repeat_number
from gradten._ops.index.primitives import Lookup
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import to_shape
from gradten._rules.index import one_hot as rules
from gradten.errors import ArgumentError

__all__ = ["one_hot"]

_ONE_HOT = Lookup("one_hot")
_CHECK_ONE_HOT = SizedByValues(rules.one_hot)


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
    result = check(rules.one_hot, (input,), classes)
    rows = input._meta.size
    numbers = positions_along(input._meta, (rows,), 0)
    zeros, ones = (
        repeat_number(numbers, (rows, result.shape[-1]), 0),
        repeat_number(numbers, (rows,), 1),
    )
    marked = _ONE_HOT.put(zeros, ones, [numbers, to_shape(input, (rows,))], 0, add=False)
    return finish(to_shape(marked, result.shape), result)
