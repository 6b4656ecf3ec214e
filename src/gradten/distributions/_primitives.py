"""The steps that the checker does not follow, but knows by a rule or a model of the same name.

The rules are in `_rules/distributions.py`, and the models in the checker's `distributions.py`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeAlias, TypeVar, overload

import numpy as np

import gradten as gt
from gradten import Tensor
from gradten._core.arguments import freeze, number
from gradten._core.boundary import public as public
from gradten._core.checks import check_mixed
from gradten._core.dispatch import check, run_rule
from gradten._core.interception import may_check_values, validate
from gradten._core.storage import Meta
from gradten._ops.compose import conform, drop_names, prepare, require_range
from gradten._ops.create.rejection import log_gamma_samples as log_gamma_samples
from gradten._rules import distributions as rules
from gradten.errors import ArgumentError

if TYPE_CHECKING:
    from gradten.distributions.constraints import Constraint
    from gradten.distributions.distribution import Distribution

_T = TypeVar("_T")
Shape = tuple[int, ...]
SampleShape: TypeAlias = Any
"""Sizes, or a dict of names and sizes. With `Any`, an override may declare a narrower type."""


class derived(Generic[_T]):
    """A property that gives way to an attribute of the same name, as `probs` does if it was given.

    The value is not kept, so it never holds the graph of an earlier step.
    """

    def __init__(self, function: Callable[[Any], _T]) -> None:
        self._function, self.__doc__ = function, function.__doc__

    @overload
    def __get__(self, instance: None, owner: object = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: object = None) -> _T: ...
    def __get__(self, instance: object, owner: object = None) -> Self | _T:
        return self if instance is None else self._function(instance)


def _operation(owner: object, method: str = "") -> str:
    name = owner if isinstance(owner, str) else type(owner).__name__
    return f"{name}.{method}" if method else name


def refuse(owner: object, reason: str) -> NoReturn:
    """Raise an `ArgumentError` in the name of a distribution or a function."""
    raise ArgumentError(reason).during(_operation(owner))


def parameters(owner: object, event_dims: int, given: Mapping[str, object]) -> tuple[Tensor, ...]:
    """The given tensors and numbers, as tensors of one shape with the same names."""
    rule = rules.parameters_of(_operation(owner), tuple(given), event_dims)
    joint: Any = run_rule(rule, tuple(map(_key, given.values())))
    values = [
        x
        if isinstance(x, Tensor)
        else gt.full((), number(x), dtype=joint.dtype, device=joint.device)
        for x in given.values()
    ]
    return tuple([_stretched(x, joint) for x in values])


def _key(value: object) -> object:
    """The rule sees each number that is not negative as 1.0, so that one entry serves them all."""
    if isinstance(value, Tensor):
        return value._meta
    given = number(value)
    return 1.0 if isinstance(given, int | float) and not given < 0 else given


def _stretched(x: Tensor, result: Meta) -> Tensor:
    """A view with the result's dims. It follows `x` when an optimiser changes that."""
    if x._meta.shape != result.shape:
        x = x.expand(result.shape)
    return x if x._meta.names == result.names else x.unnamed().named(*result.names)


def check_value(owner: object, method: str, value: Tensor, batch: Shape, event: Shape) -> None:
    """Refuse a value whose shape does not fit a distribution's batch and event shapes."""
    rule = rules.under_name(rules.check_value, _operation(owner, method))
    check(rule, (value,), tuple(batch), tuple(event))


def joint_shape(
    owner: object, first: Shape, second: Shape, event_dims: int = 0, parts: str = "elements"
) -> Shape:
    """The broadcast shape. The last `event_dims` sizes, which count `parts`, must be equal."""
    rule = rules.under_name(rules.joint_shape, _operation(owner))
    result: Meta = check(rule, (), tuple(first), tuple(second), event_dims, parts)
    return result.shape


def as_sizes(shape: SampleShape) -> Shape:
    """The sizes of a sample shape, without any names."""
    result: Meta = check(rules.as_sizes, (), freeze(shape))
    return result.shape


def lead(input: Tensor, sample_shape: SampleShape) -> Tensor:
    """`input`, repeated along new first dims."""
    return _stretched(input, check(rules.lead, (input,), freeze(sample_shape)))


def draw_indices(probs: Tensor, sample_shape: SampleShape) -> Tensor:
    """Indices into the last dim, drawn with these probabilities. One of 0 is never drawn."""
    result: Meta = check(rules.draw_indices, (probs,), freeze(sample_shape))
    totals = drop_names(probs.detach()).double().cumsum(-1)
    batch = totals.shape[:-1]
    count = math.prod(result.shape[: len(result.shape) - len(batch)])
    whole = totals[..., -1:]
    uniform = gt.rand_like(whole.expand(*batch, count))
    # After the division each row ends in exactly 1, which no draw reaches.
    drawn = gt.searchsorted(totals / whole, uniform, right=True)
    return conform(drawn.movedim(-1, 0).contiguous(), result)


def draw_counts(probs: Tensor, total_count: int, sample_shape: SampleShape) -> Tensor:
    """How often each entry of the last dim comes up in `total_count` draws."""
    result: Meta = check(rules.draw_counts, (probs,), total_count, freeze(sample_shape))
    drawn = drop_names(draw_indices(probs, (total_count, *as_sizes(sample_shape)))).movedim(0, -1)
    counts = drawn.new_zeros(result.shape).scatter_add(-1, drawn, gt.ones_like(drawn))
    return conform(counts, result)


def pick(input: Tensor, index: Tensor, event_dims: int) -> Tensor:
    """The entries of `input` along the dim before its last `event_dims`. The index broadcasts."""
    result: Meta = check(rules.pick, (input, index), event_dims)
    dim = len(result.shape) - event_dims
    batch, event = result.shape[:dim], result.shape[dim:]
    own, choices = input.shape[: -1 - event_dims], input.shape[-1 - event_dims]
    if own == batch:
        spread = drop_names(index).expand(batch).reshape(*batch, *[1] * (event_dims + 1))
        return conform(drop_names(input).gather(dim, spread.expand(*batch, 1, *event)), result)
    require_range("log_prob", "value", index, choices - 1)
    # With one table of rows, the gradient is no larger than `input`, however many samples ask.
    rows = drop_names(input).reshape(math.prod(own) * choices, *event)
    starts = gt.arange(math.prod(own), device=input.device).reshape(own) * choices
    return conform(rows[starts + drop_names(index)], result)


def one_hot_like(index: Tensor, like: Tensor) -> Tensor:
    """One-hot vectors with the dtype and the last dim of `like`."""
    result: Meta = check(rules.one_hot_like, (index, like))
    return conform(gt.one_hot(drop_names(index), like.shape[-1]), result)


def gaussian(owner: object, loc: Tensor, matrix: Tensor) -> Tensor:
    """`loc`, with the batch dims of both parameters."""
    rule = rules.under_name(rules.gaussian, _operation(owner))
    return _stretched(loc, check_mixed(rule, loc, matrix))


def factorise(matrix: Tensor, name: str) -> Tensor:
    """The lower Cholesky factor of the covariance, from the parameter of this name."""
    result: Meta = check(rules.factorise, (matrix,), name)
    is_precision = name == "precision_matrix"
    # In reverse order, the precision's factor is the inverse of the covariance's, transposed.
    wide = prepare(matrix).flip((-2, -1)) if is_precision else prepare(matrix)
    factor, info = gt.linalg.cholesky_ex(wide)
    if may_check_values():
        validate(
            partial(_refuse_entry, "MultivariateNormal", name, "positive definite", ""), info == 0
        )
    if is_precision:
        factor = _triangular_inverse(factor.flip((-2, -1)).mT)
    return conform(factor, result)


def _triangular_inverse(lower: Tensor) -> Tensor:
    identity = gt.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device)
    return gt.linalg.solve_triangular(lower, identity, upper=False)


def apply_matrix(matrix: Tensor, vector: Tensor, inverse: bool) -> Tensor:
    """The products of vectors with lower triangular matrices, or with their inverses."""
    result: Meta = check(rules.apply_matrix, (matrix, vector), inverse)
    # The vectors that share a matrix become the columns of one product, so no matrix is copied.
    sizes = (1,) * (len(result.shape) + 1 - matrix.ndim) + matrix.shape[:-2]
    own = [dim for dim, size in enumerate(sizes) if size != 1]
    shared = [dim for dim, size in enumerate(sizes) if size == 1]
    order, kept = [*own, len(sizes), *shared], [sizes[dim] for dim in own]
    columns = prepare(vector).expand(result.shape).permute(order)
    width, count = result.shape[-1], math.prod([result.shape[dim] for dim in shared])
    left, right = prepare(matrix).reshape(*kept, width, width), columns.reshape(*kept, width, count)
    found = gt.linalg.solve_triangular(left, right, upper=False) if inverse else left @ right
    back = sorted(range(len(order)), key=order.__getitem__)
    return conform(found.reshape(columns.shape).permute(back).contiguous(), result)


def gram(matrix: Tensor, inverse: bool) -> Tensor:
    """`matrix @ matrix.mT` for a lower triangular matrix, or the inverse of that."""
    half = _triangular_inverse(prepare(matrix)).mT if inverse else prepare(matrix)
    return conform(half @ half.mT, check(rules.gram, (matrix,), inverse))


def diagonal_of(matrix: Tensor, like: Tensor) -> Tensor:
    """The matrices' diagonals, with the dims of `like`."""
    diagonal = drop_names(matrix).diagonal(0, -2, -1)
    return _stretched(diagonal, check(rules.diagonal_of, (matrix, like)))


def matrices_like(matrix: Tensor, like: Tensor) -> Tensor:
    """A matrix for each vector of `like`."""
    return _stretched(matrix, check(rules.matrices_like, (matrix, like)))


def squared_ratio(first: Tensor, second: Tensor) -> Tensor:
    """The sum of the squares of `inverse(second) @ first`, for lower triangular matrices."""
    result: Meta = check(rules.squared_ratio, (first, second))
    ratio = gt.linalg.solve_triangular(prepare(second), prepare(first), upper=False)
    return conform(ratio.square().sum((-2, -1)), result)


def check_parameters(owner: Distribution) -> None:
    """Refuse a parameter that breaks its entry in `arg_constraints`."""
    for name, constraint in owner.arg_constraints.items() if owner._validate_args else ():
        is_computed = isinstance(getattr(type(owner), name, None), derived | cached_property)
        if constraint.is_checkable and (name in vars(owner) or not is_computed):
            require(owner, "", name, getattr(owner, name), constraint)


def require(owner: object, method: str, name: str, value: Tensor, constraint: Constraint) -> None:
    """Refuse the first entry of `value` that breaks the constraint. This waits for a GPU."""
    if may_check_values() and constraint.is_checkable:
        value = gt.as_tensor(value).detach()
        remedy = _OUTSIDE if method else _REMEDIES.get(name, "")
        refusal = partial(_refuse_entry, _operation(owner, method), name, constraint.wanted, remedy)
        validate(refusal, constraint.check(value), value)


_OUTSIDE = "to evaluate the formula outside the support, pass validate_args=False"
_REMEDIES = {
    "probs": "if these are logits, pass them as logits=",
    "scale": "if this is a logarithm or a layer's output, apply exp or softplus first",
}


def _refuse_entry(
    operation: str, name: str, wanted: str, remedy: str, fits: Tensor, value: Tensor | None = None
) -> None:
    if fits.all():
        return
    place = np.unravel_index(np.argmin(fits.cpu().numpy()), fits.shape)
    labels = [f"{dim}={at}" if dim else str(at) for dim, at in zip(fits.names, place, strict=True)]
    entry = f"{name}[{', '.join(labels)}]" if labels else name
    found = "not"
    if value is not None and value.ndim <= fits.ndim:
        found = f"{drop_names(value).expand(fits.shape)[tuple(map(int, place))].item():.8g}"
    reason = f"{name} must be {wanted}, but {entry} is {found}"
    hint = None if found == "nan" else remedy
    raise ArgumentError(reason, remedy=hint or None).during(operation)


def find_divergence(
    tables: tuple[Mapping[tuple[type, type], _T], ...], p: Distribution, q: Distribution
) -> _T:
    """The function for the most specific pair of classes. A later table overrides an earlier."""
    merged = {pair: function for table in tables for pair, function in table.items()}
    pair = rules.closest_pair(merged, type(p).__mro__, type(q).__mro__)
    if pair is None:
        raise NotImplementedError(rules.no_divergence(type(p).__name__, type(q).__name__))
    return merged[pair]


def lacks(owner: object, member: str) -> NoReturn:
    """Raise the error for a method or a property that a class does not define."""
    raise NotImplementedError(rules.no_member(type(owner).__name__, member))


def are_numbers(given: Mapping[str, object]) -> bool:
    return not any(isinstance(value, Tensor) for value in given.values())


def split_batch(owner: object, shape: Shape, count: int) -> tuple[Shape, Shape]:
    """A batch shape without its last `count` sizes, and those sizes."""
    check(rules.under_name(rules.split_batch, _operation(owner)), (), tuple(shape), number(count))
    return shape[: len(shape) - count], shape[len(shape) - count :]


def is_same(a: Tensor, b: Tensor) -> bool:
    """`a is b`, which the checker takes to be false: a cache never changes a result's type."""
    return a is b


def differ(a: Shape, b: Shape) -> bool:
    """`a != b`, which the checker decides also for a shape whose number of dims is not known."""
    return a != b
