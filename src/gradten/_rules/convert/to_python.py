"""Rules for the operations in `_ops/convert/to_python.py`."""

from gradten._rules.common.operands import require_dense, require_dtype
from gradten._rules.common.table import Rule, register, rule
from gradten._spec import dtypes
from gradten._spec.printing import show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import Axis, Spec
from gradten.errors import ShapeError


def _readable(input: Spec) -> None:
    require_dense(input)


numpy = register("numpy", _readable)
tolist = register("tolist", _readable)


@rule
def item(input: Spec) -> None:
    require_dense(input)
    if any(isinstance(a, Axis) and not agree(a.size, 1) for a in input.shape):
        raise ShapeError(
            f"expected exactly one element, got {show_shape(input.shape)}",
            remedy="reduce it first, as with .sum() or .mean(), or use .tolist()",
        )


def _truth(tensor: Spec) -> None:
    if any(isinstance(a, Axis) and not agree(a.size, 1) for a in tensor.shape):
        raise ShapeError(
            "only a tensor of one element is true or false",
            remedy="reduce it first, as with .any() or .all(), or test `is None`",
        )


truth = Rule("bool", _truth)


def _real_number(tensor: Spec) -> None:
    require_dtype(tensor, dtypes.ORDERED, "the tensor")


real_number = Rule("conversion to a number", _real_number)
