"""The rule of `einsum`."""

from collections.abc import Sequence

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.fitting import same_dim
from gradten._rules.common.notation import ELLIPSIS, Equation, Term, parse_equation, quote
from gradten._rules.common.operands import ARITHMETIC, combine, require_dtype
from gradten._rules.common.placing import as_text, lay_over, within_limits
from gradten._rules.common.table import rule
from gradten._rules.common.values import Repeated, Unknown
from gradten._spec.printing import count
from gradten._spec.spec import ANY_NAME, UNCHECKED, Axis, Dims, Item, Loose, Name, Spec
from gradten.errors import ArgumentError, ShapeError


@rule
def einsum(equation: object, operands: tuple[object, ...] = ()) -> Spec:
    text = as_text("equation", equation)
    parsed = None if text is None else parse_equation(text)
    if len(operands) == 1 and isinstance(operands[0], tuple):
        operands = operands[0]
    elif len(operands) == 1 and operands[0] in (UNCHECKED, Unknown()):
        # An argument of which nothing is known may be the list of all operands.
        operands = (Repeated(UNCHECKED),)
    if not operands:
        raise ArgumentError("there must be at least one operand")
    written = [_operand(x) for x in operands if not isinstance(x, Repeated)]
    others = [_operand(x.item) for x in operands if isinstance(x, Repeated)]
    # Beside other operands, a sequence of unknown length may be empty.
    alone = len(operands) == 1
    result = combine(*written, *(others if alone else [UNCHECKED] * len(others)))
    require_dtype(result, ARITHMETIC, "the operands")
    if parsed is None:
        return result
    if others:
        written = [UNCHECKED] * len(parsed.inputs)
    elif len(written) != len(parsed.inputs):
        raise ShapeError(
            f"the equation has {count(len(parsed.inputs), 'term')}, "
            f"but got {count(len(written), 'operand')}"
        )
    return result.shaped(within_limits(_shape(parsed, written), written))


def _operand(value: object) -> Spec:
    if isinstance(value, Unknown):
        return UNCHECKED
    if not isinstance(value, Spec):
        raise ArgumentError(f"an operand must be a tensor, got {value!r}")
    return value


def _shape(equation: Equation, operands: Sequence[Spec]) -> Dims:
    dims: dict[str, Axis] = {}
    batch: Dims = ()
    for index, (term, x) in enumerate(zip(equation.inputs, operands, strict=True)):
        labels, rest = _label_axes(term, x.shape, index)
        batch = broadcast(batch, rest)
        for label, axis in labels.items():
            dims[label] = same_dim(dims.get(label, axis), axis, f"the dims of {quote(label)}")
    shape: list[Item] = []
    for label in equation.output:
        shape += batch if label == ELLIPSIS else [dims[label]]
    return tuple(shape)


def _label_axes(term: Term, shape: Dims, index: int) -> tuple[dict[str, Axis], Dims]:
    """One operand's dims by label, and those under `...`."""
    labels = [label for label in term if label != ELLIPSIS]
    spelt = len(labels) > len(shape) > 0 and all(len(label) == 1 for label in labels)
    axes, rest = lay_over(
        shape,
        [None if label == ELLIPSIS else [label] for label in term],
        f"for {quote(' '.join(term))}, operand {index}",
        "labels are single letters, unless a term has a space" if spelt else None,
    )
    found: dict[str, list[Axis]] = {}
    for label, axis in zip(labels, axes, strict=True):
        found.setdefault(label, []).append(axis)
    return {label: _diagonal(label, same) for label, same in found.items()}, rest


def _diagonal(label: str, axes: list[Axis]) -> Axis:
    """The dim along the diagonal of some. Where their names differ, it has none."""
    merged = Axis(None, None)
    for axis in axes:
        merged = same_dim(merged, Axis(None, axis.size), f"the dims of {quote(label)}")
    names: set[Name] = {axis.name for axis in axes if axis.name is not None}
    if len(names) <= 1:
        return Axis(next(iter(names), None), merged.size)
    return Axis(ANY_NAME if any(isinstance(name, Loose) for name in names) else None, merged.size)
