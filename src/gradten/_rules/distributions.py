"""Rules for the steps in `distributions/_primitives.py`.

The checker follows the rest of that package as it follows the user's code. So a distribution's
class is the only description of its shapes.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, reduce
from typing import TypeVar

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.fitting import around, floats
from gradten._rules.common.operands import as_indices, combine, require_dtype
from gradten._rules.common.shapes import as_int
from gradten._rules.common.table import Rule
from gradten._rules.common.values import UNKNOWN, Unknown, number_type
from gradten._rules.create.constants import FLOAT32, new, requested_shape
from gradten._spec import dtypes
from gradten._spec.printing import show, show_item, show_shape
from gradten._spec.sizes import Poly, agree
from gradten._spec.spec import ANY_SHAPE, UNCHECKED, Axis, Dims, Spec, split
from gradten._spec.unify import unify_axes
from gradten.errors import ArgumentError, ShapeError, TensorError

_Class = TypeVar("_Class")

NEVER_NEGATIVE = ("scale", "rate", "concentration", "df", "total_count", "temperature", "probs")
"""The beginnings of the names of the parameters that cannot be negative."""


@cache
def under_name(function: Callable[..., Spec], operation: str) -> Rule[Spec]:
    """A rule whose refusals name `operation`, such as "Normal.log_prob"."""
    return Rule(operation, function)


def _shape(sizes: object) -> Dims:
    return requested_shape((sizes,), ())


def _sample_shape(sizes: object) -> Dims:
    if isinstance(sizes, int | Poly):
        raise ArgumentError(
            f"sample_shape must be a tuple, got {sizes}",
            remedy="write (n,) for n samples, and () for one",
        )
    return _shape(sizes)


def _joined(front: Dims, back: Dims) -> Dims:
    """The dims of both, as far as a shape, which has at most one group, can say."""
    _, group, tail = split(back)
    return (*ANY_SHAPE, *tail) if group and split(front)[1] else (*front, *back)


def parameters(names: tuple[str, ...], values: tuple[object, ...], event_dims: int) -> Spec:
    """The type to which a distribution's parameters, which are tensors and numbers, broadcast."""
    for name, value in zip(names, values, strict=True):
        if isinstance(value, Spec):
            require_dtype(value, dtypes.FLOATS, name, remedy="convert it with .float()")
            around(value.shape, 0, event_dims, name)
        elif value != UNKNOWN and (event_dims or not _is_number(value)):
            wanted = "a tensor" if event_dims else "a tensor or a number"
            remedy = "make one with gt.tensor or gt.from_numpy"
            raise ArgumentError(f"{name} must be {wanted}, got {value!r}", remedy=remedy)
        elif isinstance(value, int | float) and value < 0 and name.startswith(NEVER_NEGATIVE):
            raise ArgumentError(f"{name} cannot be negative, got {value:g}")
    specs = [x if isinstance(x, Spec) else UNCHECKED for x in values if _may_be_tensor(x)]
    if not specs:
        return new((), FLOAT32, None, False)
    return floats(*specs).shaped(reduce(broadcast, (x.shape for x in specs)))


def _may_be_tensor(value: object) -> bool:
    return isinstance(value, Spec) or value == UNKNOWN


def _is_number(value: object) -> bool:
    return isinstance(value, Unknown) or number_type(value) is not None


@cache
def parameters_of(operation: str, names: tuple[str, ...], event_dims: int) -> Rule[Spec]:
    """The rule that takes the values of these parameters, and shows them by name in a refusal."""

    def check(values: tuple[object, ...]) -> Spec:
        try:
            return parameters(names, values, event_dims)
        except TensorError as error:
            pairs = zip(names, values, strict=True)
            shown = [(name, show(x)) for name, x in pairs if isinstance(x, Spec)]
            raise error.during(operation, shown) from None

    return Rule(operation, check)


def _broadcast_batches(
    a: Dims, b: Dims, event_dims: object, role: str, parts: object = "elements"
) -> Dims:
    """Two shapes end in the same `event_dims` dims, which never stretch. The others broadcast."""
    if not isinstance(event_dims, int):
        return ANY_SHAPE
    _, front, event = around(a, 0, event_dims, role)
    _, other_front, other_event = around(b, 0, event_dims, role)
    for x, y in zip(event, other_event, strict=True):
        if not agree(x.size, y.size):
            raise ShapeError(f"the numbers of {parts} differ: {show_item(x)} and {show_item(y)}")
    return (*broadcast(front, other_front), *map(unify_axes, event, other_event))


def check_value(value: Spec, batch_shape: object, event_shape: object) -> Spec:
    batch, event = _shape(batch_shape), _shape(event_shape)
    rank = None if split(event)[1] else len(event)
    try:
        return value.shaped(_broadcast_batches(value.shape, _joined(batch, event), rank, "value"))
    except ShapeError as error:
        shapes = f"the batch shape is {show_shape(batch)}, and the event shape {show_shape(event)}"
        raise ShapeError(error.reason, remedy=shapes) from None


def joint_shape(first: object, second: object, event_dims: object, parts: object) -> Spec:
    a, b = _shape(first), _shape(second)
    try:
        return new(_broadcast_batches(a, b, event_dims, "each shape", parts), FLOAT32, None, False)
    except ShapeError as error:
        shapes = f"the shapes are {show_shape(a)} and {show_shape(b)}"
        raise ShapeError(error.reason, remedy=shapes) from None


def split_batch(shape: object, count: object) -> Spec:
    dims = _shape(shape)
    as_int("the number of event dims", count)
    if isinstance(count, int):
        if count < 0:
            raise ArgumentError(f"the number of event dims cannot be negative, got {count}")
        around(dims, 0, count, "the batch shape")
    return new(dims, FLOAT32, None, False)


def _lead(input: Spec, sample_shape: object) -> Spec:
    return input.shaped(_joined(_sample_shape(sample_shape), input.shape))


def _as_sizes(sample_shape: object) -> Spec:
    return new(_sample_shape(sample_shape), FLOAT32, None, False)


def _draw_counts(probs: Spec, total_count: object, sample_shape: object) -> Spec:
    return replace(_lead(probs, sample_shape), gradient=False)


def _draw_indices(probs: Spec, sample_shape: object) -> Spec:
    _, batch, _ = around(probs.shape, 0, 1, "probs")
    return as_indices(probs).shaped(_joined(_sample_shape(sample_shape), batch))


def _pick(input: Spec, index: Spec, event_dims: object) -> Spec:
    kinds = combine(input, index, dtype=input.dtype)
    if not isinstance(event_dims, int):
        return kinds
    _, batch, (_, *event) = around(input.shape, 0, event_dims + 1, "input")
    return kinds.shaped((*broadcast(batch, index.shape), *event))


def gaussian(loc: Spec, matrix: Spec) -> Spec:
    """`loc` with the batch dims of both parameters of a multivariate normal distribution."""
    floats(loc, matrix)
    _, batch, (size,) = around(loc.shape, 0, 1, "loc")
    _, other_batch, (rows, columns) = around(matrix.shape, 0, 2, "the matrix")
    if not agree(rows.size, columns.size):
        raise ShapeError(f"the matrix must be square, got {show_shape(matrix.shape)}")
    if not (agree(size.size, rows.size) and agree(size.size, columns.size)):
        raise ShapeError(f"the sizes of an event differ: {show_item(size)} and {show_item(rows)}")
    return loc.shaped((*broadcast(batch, other_batch), size))


def _apply_matrix(matrix: Spec, vector: Spec, inverse: object) -> Spec:
    return floats(vector, matrix).shaped(gaussian(vector, matrix).shape)


def _factorise(matrix: Spec, name: object) -> Spec:
    return matrix


def _gram(matrix: Spec, inverse: object) -> Spec:
    return matrix


def _diagonal_of(matrix: Spec, like: Spec) -> Spec:
    return matrix.shaped(like.shape)


def _matrices_like(matrix: Spec, like: Spec) -> Spec:
    _, batch, _ = around(like.shape, 0, 1, "loc")
    return matrix.shaped((*batch, *around(matrix.shape, 0, 2, "the matrix")[2]))


def _squared_ratio(first: Spec, second: Spec) -> Spec:
    batches = (around(x.shape, 0, 2, "the matrix")[1] for x in (first, second))
    return floats(first, second).shaped(broadcast(*batches))


def _one_hot_like(index: Spec, like: Spec) -> Spec:
    classes: Axis = around(like.shape, 0, 1, "probs")[2][0]
    return replace(like, gradient=False).shaped((*index.shape, classes))


as_sizes = Rule("sample", _as_sizes)
draw_counts = Rule("sample", _draw_counts)
lead = Rule("sample", _lead)
draw_indices = Rule("sample", _draw_indices)
pick = Rule("log_prob", _pick)
one_hot_like = Rule("one_hot", _one_hot_like)
apply_matrix = Rule("MultivariateNormal", _apply_matrix)
factorise = Rule("MultivariateNormal", _factorise)
gram = Rule("MultivariateNormal", _gram)
diagonal_of = Rule("MultivariateNormal", _diagonal_of)
matrices_like = Rule("MultivariateNormal", _matrices_like)
squared_ratio = Rule("kl_divergence", _squared_ratio)


def closest_pair(
    pairs: Iterable[tuple[_Class, _Class]], first: Sequence[_Class], second: Sequence[_Class]
) -> tuple[_Class, _Class] | None:
    """The most specific of the pairs of classes, for two classes with these lists of ancestors."""
    fitting = [(a, b) for a, b in pairs if a in first and b in second]
    return min(fitting, key=lambda x: (first.index(x[0]), second.index(x[1])), default=None)


def no_divergence(first: str, second: str) -> str:
    return (
        f"kl_divergence: there is no formula for {first} and {second}\n"
        "  add one with register_kl, or average p.log_prob(x) - q.log_prob(x) over samples of p"
    )


def no_member(owner: str, member: str) -> str:
    remedy = {
        "rsample": "use sample(), and weight its log_prob by the reward",
        "entropy": "estimate it as minus the log_prob of samples",
    }.get(member)
    return f"{owner} has no formula for {member}" + (f"\n  {remedy}" if remedy else "")
