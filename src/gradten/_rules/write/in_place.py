"""Rules for the operations in `_ops/write/in_place.py`."""

from dataclasses import replace
from functools import cache

from gradten._rules.common.fitting import match_shapes
from gradten._rules.common.table import Rule
from gradten._spec.matching import check_kinds, narrow_kinds
from gradten._spec.printing import show_dtype
from gradten._spec.spec import ANY_NAME, Axis, Item, Spec
from gradten.errors import DTypeError, GradientError

_REBIND = "to get a new tensor, write x = x + y in place of x += y"


def write_to_trainable() -> GradientError:
    """The refusal of a write to a leaf of the graph, which no backward pass could follow."""
    return GradientError(
        "a trainable tensor, or a view of one, is written to while gradients are recorded",
        remedy="write within `with gt.no_grad():`, or write to a .clone()",
    )


def fits(target: Spec, result: Spec) -> None:
    """The `result` of an operation in place must be able to replace the values of its `target`."""
    if not target.dtype & result.dtype:
        raise DTypeError(
            f"a write cannot change the dtype from {show_dtype(target.dtype)} "
            f"to {show_dtype(result.dtype)}",
            remedy=_REBIND,
        )
    refusal = "a write cannot change the shape from {} to {}"
    match_shapes(target.shape, result.shape, refusal, _REBIND)
    check_kinds(Spec(layout=target.layout, device=target.device), result)


@cache
def fitting(writer: str) -> Rule[None]:
    """The rule `fits`, with errors that name the write, such as "+="."""
    return Rule(writer, fits)


def augmented(symbol: str, operation: Rule[object]) -> Rule[Spec]:
    """The rule of `target += other` or the like, whose `operation` is that of `target + other`."""

    def update(target: Spec, other: object) -> Spec:
        result = operation(target, other)
        assert isinstance(result, Spec)
        fitting(symbol)(target, result)
        kinds = replace(narrow_kinds(target, result), gradient=result.gradient)
        if target.rank is None or result.rank is None:
            is_alike = list(map(type, target.shape)) == list(map(type, result.shape))
            if not is_alike:
                return kinds.shaped(map(_loosen_name, target.shape))
        return kinds.shaped(map(_updated_item, target.shape, result.shape))

    return Rule(symbol, update)


def _updated_item(before: Item, result: Item) -> Item:
    """A dim keeps its size and its name, and takes the operand's name if it had none."""
    if not isinstance(before, Axis) or not isinstance(result, Axis):
        return before if before == result else _loosen_name(before)
    name = before.name if isinstance(before.name, str) else result.name
    return Axis(name, result.size if before.size is None else before.size)


def _loosen_name(item: Item) -> Item:
    if isinstance(item, Axis):
        return replace(item, name=item.name or ANY_NAME)
    return replace(item, nameless=False)
