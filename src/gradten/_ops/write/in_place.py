"""`+=` and the other augmented assignments, and the methods whose names end in an underscore.

Most are derived from the operation of the same name, and write what that operation would return.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import gradten as gt
from gradten._core.arguments import freeze, number, operand
from gradten._core.boundary import public
from gradten._core.checks import check_mixed
from gradten._core.direct_updates import combine_directly
from gradten._core.dispatch import Op
from gradten._core.places import locate
from gradten._core.type_aliases import DimLike, Tensor, TensorT
from gradten._core.writing import update
from gradten._ops.create.generators import Generator
from gradten._ops.index import masks, scatter, scatter_reduce
from gradten._ops.linalg import diagonals
from gradten._ops.linalg.diagonals import diagonal
from gradten._ops.pointwise import (
    activations,
    arithmetic,
    clamping,
    comparison,
    exp_log,
    gamma,
    logic,
    rounding,
    special,
    statistical,
    trigonometry,
)
from gradten._ops.reduce.cumulative import cumprod, cumsum
from gradten._ops.training import state
from gradten._ops.write import assignment
from gradten._rules.common.fitting import check_positive
from gradten._rules.common.operands import float_function
from gradten._rules.common.selection import position
from gradten._rules.common.table import Rule
from gradten._rules.index import gather as gather_rules
from gradten._rules.index import scatter as scatter_rules
from gradten._rules.write import assignment as assignment_rules
from gradten.errors import ArgumentError, ShapeError, TensorError

_P = ParamSpec("_P")
_T = TypeVar("_T", bound="Tensor")


def _in_place(
    function: Callable[Concatenate[Any, _P], object], op: Op | None = None
) -> Callable[Concatenate[_T, _P], _T]:
    """The method that writes the result of `function` to its first operand, and returns that.

    `op` is what `function` applies when it is given just two operands.
    """
    writer = f"{function.__name__}_"

    def method(target: Any, /, *arguments: Any, **keywords: Any) -> Any:
        is_plain = len(arguments) == 1 and not keywords
        if op and is_plain and combine_directly(op, target, operand(arguments[0], target), writer):
            return target
        if "out" in keywords:
            raise ArgumentError("a write in place takes no out").during(writer)
        update(locate(target, writer), function, *arguments, **keywords)  # type: ignore[arg-type]
        return target

    method.__name__ = method.__qualname__ = writer
    method.__doc__ = f"`{function.__name__}`, written to this tensor."
    return public(method)


def _as_numbers(
    function: Callable[Concatenate[Any, _P], Tensor],
) -> Callable[Concatenate[Any, _P], Tensor]:
    """A function that gives bools, with its result as zeros and ones of its operand's dtype."""

    @wraps(function)
    def converted(x: Tensor, /, *arguments: _P.args, **keywords: _P.kwargs) -> Tensor:
        return function(x, *arguments, **keywords).to(x.dtype)

    return converted


def _operator(
    symbol: str, function: Callable[..., Tensor], op: Op | None = None
) -> Callable[[_T, Tensor | complex], _T]:
    """The method behind `target += other` or the like. `op` is what `function` applies."""

    def method(target: Any, other: Tensor | complex, /) -> Any:
        if op and combine_directly(op, target, operand(other, target), symbol):
            return target
        names = update(locate(target, symbol, keeps_result=True), function, other).names
        # The name is bound to the result, so it gets the dims' names that `target + other` has.
        return target if names == target._meta.names else target.named(*names)

    method.__name__ = method.__qualname__ = symbol
    return public(method)


@public
def clamp_(
    target: TensorT, /, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> TensorT:
    """`clamp`, written to this tensor."""
    update(locate(target, "clamp_"), clamping.clamp, min, max)
    return target


@public
def clamp_min_(target: TensorT, /, min: Tensor | float) -> TensorT:
    """`clamp_min`, written to this tensor."""
    update(locate(target, "clamp_min_"), clamping.clamp_min, min)
    return target


@public
def clamp_max_(target: TensorT, /, max: Tensor | float) -> TensorT:
    """`clamp_max`, written to this tensor."""
    update(locate(target, "clamp_max_"), clamping.clamp_max, max)
    return target


@public
def masked_fill_(target: TensorT, /, mask: Tensor, value: Tensor | complex) -> TensorT:
    """`masked_fill`, written to this tensor."""
    update(locate(target, "masked_fill_"), masks.masked_fill, mask, value)
    return target


@public
def masked_scatter_(target: TensorT, /, mask: Tensor, source: Tensor) -> TensorT:
    """`masked_scatter`, written to this tensor."""
    update(locate(target, "masked_scatter_"), masks.masked_scatter, mask, source)
    return target


# These cost what the elements that they write cost, however large the target is.


@public
def scatter_(
    target: TensorT,
    /,
    dim: DimLike,
    index: Tensor,
    src: Tensor | complex | None = None,
    *,
    value: float | None = None,
) -> TensorT:
    """`scatter`, written to this tensor. A number may also be given as `value`.

    >>> gt.zeros(2, 2).scatter_(1, gt.tensor([[1], [0]]), 1.0).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    source = value if src is None else src
    if source is None or (src is not None and value is not None):
        raise ArgumentError("give either src or value").during("scatter_")
    _, placement = scatter.prepare_scatter(target, dim, index, source, add=False)
    assignment.put(locate(target, "scatter_"), placement)
    return target


@public
def scatter_add_(target: TensorT, /, dim: DimLike, index: Tensor, src: Tensor | complex) -> TensorT:
    """`scatter_add`, written to this tensor."""
    _, placement = scatter.prepare_scatter(target, dim, index, src, add=True)
    assignment.put(locate(target, "scatter_add_"), placement)
    return target


@public
def index_add_(
    target: TensorT, /, dim: DimLike, index: Tensor, source: Tensor, *, alpha: float = 1
) -> TensorT:
    """`index_add`, written to this tensor."""
    _, placement = scatter.prepare_index_add(target, dim, index, source, alpha)
    assignment.put(locate(target, "index_add_"), placement)
    return target


_INDEX_COPY, _INDEX_FILL, _INDEX_PUT = (
    Rule(name, assignment_rules.assigned) for name in ("index_copy_", "index_fill_", "index_put_")
)


def _along(target: Tensor, dim: DimLike, index: Tensor) -> tuple[object, ...]:
    """The key for which `target[key]` is `target.index_select(dim, index)`."""
    check_mixed(gather_rules.index_select, target, freeze(dim), index)
    axis = position(target._meta.spec.shape, freeze(dim))
    return (*[slice(None)] * axis, index.unnamed().reshape(-1))


@public
def index_copy_(target: TensorT, /, dim: DimLike, index: Tensor, source: Tensor) -> TensorT:
    """Write the slices of `source` along `dim` where `index_select` would read."""
    check_mixed(scatter_rules.index_copy, target, freeze(dim), index, source)
    assignment.put_at(target, _along(target, dim, index), source, False, _INDEX_COPY)
    return target


@public
def index_fill_(
    target: TensorT, /, dim: DimLike, index: Tensor, value: Tensor | complex
) -> TensorT:
    """Write `value` where `index_select` would read."""
    assignment.put_at(target, _along(target, dim, index), value, False, _INDEX_FILL)
    return target


@public
def index_put_(
    target: TensorT,
    /,
    indices: Sequence[Tensor],
    values: Tensor | complex,
    accumulate: bool = False,
) -> TensorT:
    """`index_put`, written to this tensor."""
    _, items = scatter.check_index_put(target, indices, values, accumulate)
    assignment.put_at(target, items, values, accumulate, _INDEX_PUT)
    return target


@public
def fill_diagonal_(target: TensorT, /, fill_value: float) -> TensorT:
    """Write `fill_value` to the main diagonal of a matrix."""
    if target.ndim != 2:
        error = ShapeError(f"expected a matrix, got {target.ndim} dims")
        raise error.during("fill_diagonal_", target._as_operand())
    assignment.fill(diagonal(target.unnamed()), fill_value, "fill_diagonal_")
    return target


def _generator_for(target: Tensor, generator: Generator | None) -> Generator | None:
    """The generator of a random write to `target`.

    In a job, all ranks must draw the same weights, so parameters and buffers get the shared stream.
    For any other tensor, each rank draws its own numbers.
    """
    if generator is None and isinstance(target, gt.Tensor):
        root = locate(target, "a random write").root
        if state.is_trainable(root) or state.is_buffer(root):
            return gt.default_generator
    return generator


def _draw(target: _T, writer: str, sampler: Callable[[Tensor], Tensor]) -> _T:
    """Write what `sampler` makes of a tensor like the target, in float32 or float64."""
    place = locate(target, writer)
    try:
        float_function(target._meta.spec)
        wide = gt.float64 if target.dtype is gt.float64 else gt.float32
        like = gt.zeros((), dtype=wide, device=target.device).expand(target.shape)
        values = sampler(like)
    except TensorError as error:
        raise place.blame(error) from None
    assignment.fill(target, values, writer)
    return target


@public
def normal_(
    target: TensorT, /, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> TensorT:
    """Write normal samples."""

    def sample(like: Tensor) -> Tensor:
        check_positive("std", number(std), or_zero=True)
        return gt.randn_like(like, generator=_generator_for(target, generator)).mul_(std).add_(mean)

    if isinstance(target, gt.Tensor) and target.is_complex():
        # The two parts share the variance.
        gt.view_as_real(target).normal_(mean, number(std) * math.sqrt(0.5), generator=generator)
        return target
    return _draw(target, "normal_", sample)


@public
def uniform_(
    target: TensorT, /, from_: float = 0, to: float = 1, *, generator: Generator | None = None
) -> TensorT:
    """Write uniform samples from the interval between `from_` and `to`."""

    def sample(like: Tensor) -> Tensor:
        check_positive("to - from_", number(to) - number(from_), or_zero=True)
        return (
            gt.rand_like(like, generator=_generator_for(target, generator))
            .mul_(to - from_)
            .add_(from_)
        )

    if isinstance(target, gt.Tensor) and target.is_complex():
        gt.view_as_real(target).uniform_(from_, to, generator=generator)
        return target
    return _draw(target, "uniform_", sample)


@public
def exponential_(
    target: TensorT, /, lambd: float = 1, *, generator: Generator | None = None
) -> TensorT:
    """Write exponential samples of the rate `lambd`. None is zero, so each has a logarithm."""

    def sample(like: Tensor) -> Tensor:
        check_positive("lambd", number(lambd))
        draws = (
            gt.rand_like(like, generator=_generator_for(target, generator))
            .neg_()
            .log1p_()
            .div_(-lambd)
        )
        return draws.clamp_min_(gt.finfo(target.dtype).tiny)

    return _draw(target, "exponential_", sample)


@public
def bernoulli_(
    target: TensorT, /, p: Tensor | float = 0.5, *, generator: Generator | None = None
) -> TensorT:
    """Write 1 with the probability `p`, and else 0."""
    if not isinstance(p, gt.Tensor):
        if not 0 <= number(p) <= 1:
            raise ArgumentError(f"p must be between 0 and 1, got {p}").during("bernoulli_")
        p = gt.full((), float(p), device=target.device)
    generator = _generator_for(target, generator)
    assignment.fill(target, gt.bernoulli(p.expand_as(target), generator=generator), "bernoulli_")
    return target


@public
def random_(
    target: TensorT, /, from_: int, to: int | None = None, *, generator: Generator | None = None
) -> TensorT:
    """Write whole numbers from `from_` to `to - 1`. One bound alone is `to`."""
    generator = _generator_for(target, generator)
    assignment.fill(target, gt.randint_like(target, from_, to, generator=generator), "random_")
    return target


class Methods:
    __slots__ = ()

    # Hidden, so that a checker reads `x += y` as `x = x + y`, which has the same type.
    if not TYPE_CHECKING:
        __iadd__ = _operator("+=", arithmetic.add, arithmetic.ADD)
        __iand__ = _operator("&=", logic.bitwise_and)
        __ifloordiv__ = _operator("//=", arithmetic.floor_divide)
        __imod__ = _operator("%=", arithmetic.remainder)
        __imul__ = _operator("*=", arithmetic.mul, arithmetic.MUL)
        __ior__ = _operator("|=", logic.bitwise_or)
        __ipow__ = _operator("**=", arithmetic.pow)
        __isub__ = _operator("-=", arithmetic.sub, arithmetic.SUB)
        __itruediv__ = _operator("/=", arithmetic.div, arithmetic.DIV)
        __ixor__ = _operator("^=", logic.bitwise_xor)

    abs_ = _in_place(arithmetic.abs)
    acos_ = _in_place(trigonometry.acos)
    acosh_ = _in_place(trigonometry.acosh)
    add_ = _in_place(arithmetic.add, arithmetic.ADD)
    addcdiv_ = _in_place(arithmetic.addcdiv)
    addcmul_ = _in_place(arithmetic.addcmul)
    asin_ = _in_place(trigonometry.asin)
    asinh_ = _in_place(trigonometry.asinh)
    atan_ = _in_place(trigonometry.atan)
    atan2_ = _in_place(trigonometry.atan2)
    atanh_ = _in_place(trigonometry.atanh)
    bitwise_and_ = _in_place(logic.bitwise_and)
    bitwise_not_ = _in_place(logic.bitwise_not)
    bitwise_or_ = _in_place(logic.bitwise_or)
    bitwise_xor_ = _in_place(logic.bitwise_xor)
    ceil_ = _in_place(rounding.ceil)
    cos_ = _in_place(trigonometry.cos)
    cosh_ = _in_place(trigonometry.cosh)
    cumprod_ = _in_place(cumprod)
    cumsum_ = _in_place(cumsum)
    div_ = _in_place(arithmetic.div, arithmetic.DIV)
    eq_ = _in_place(_as_numbers(comparison.eq))
    digamma_ = _in_place(gamma.digamma)
    erf_ = _in_place(special.erf)
    erfc_ = _in_place(special.erfc)
    erfinv_ = _in_place(special.erfinv)
    exp_ = _in_place(exp_log.exp)
    exp2_ = _in_place(exp_log.exp2)
    expm1_ = _in_place(exp_log.expm1)
    floor_ = _in_place(rounding.floor)
    floor_divide_ = _in_place(arithmetic.floor_divide)
    fmod_ = _in_place(arithmetic.fmod)
    frac_ = _in_place(rounding.frac)
    ge_ = _in_place(_as_numbers(comparison.ge))
    gt_ = _in_place(_as_numbers(comparison.gt))
    le_ = _in_place(_as_numbers(comparison.le))
    lerp_ = _in_place(arithmetic.lerp)
    i0_ = _in_place(statistical.i0)
    lgamma_ = _in_place(special.lgamma)
    log_ = _in_place(exp_log.log)
    log10_ = _in_place(exp_log.log10)
    log1p_ = _in_place(exp_log.log1p)
    log2_ = _in_place(exp_log.log2)
    logical_and_ = _in_place(_as_numbers(logic.logical_and))
    logical_not_ = _in_place(_as_numbers(logic.logical_not))
    logical_or_ = _in_place(_as_numbers(logic.logical_or))
    logical_xor_ = _in_place(_as_numbers(logic.logical_xor))
    logit_ = _in_place(special.logit)
    lt_ = _in_place(_as_numbers(comparison.lt))
    mul_ = _in_place(arithmetic.mul, arithmetic.MUL)
    nan_to_num_ = _in_place(clamping.nan_to_num)
    ne_ = _in_place(_as_numbers(comparison.ne))
    neg_ = _in_place(arithmetic.neg)
    pow_ = _in_place(arithmetic.pow)
    reciprocal_ = _in_place(arithmetic.reciprocal)
    relu_ = _in_place(activations.relu)
    remainder_ = _in_place(arithmetic.remainder)
    round_ = _in_place(rounding.round)
    rsqrt_ = _in_place(arithmetic.rsqrt)
    sigmoid_ = _in_place(activations.sigmoid)
    sign_ = _in_place(arithmetic.sign)
    sin_ = _in_place(trigonometry.sin)
    sinc_ = _in_place(statistical.sinc)
    sinh_ = _in_place(trigonometry.sinh)
    sqrt_ = _in_place(arithmetic.sqrt)
    square_ = _in_place(arithmetic.square)
    sub_ = _in_place(arithmetic.sub, arithmetic.SUB)
    tan_ = _in_place(trigonometry.tan)
    tanh_ = _in_place(activations.tanh)
    tril_ = _in_place(diagonals.tril)
    triu_ = _in_place(diagonals.triu)
    trunc_ = _in_place(rounding.trunc)
    xlogy_ = _in_place(exp_log.xlogy)

    bernoulli_ = bernoulli_
    clamp_ = clamp_
    clamp_max_ = clamp_max_
    clamp_min_ = clamp_min_
    exponential_ = exponential_
    fill_diagonal_ = fill_diagonal_
    index_add_ = index_add_
    index_copy_ = index_copy_
    index_fill_ = index_fill_
    index_put_ = index_put_
    index_reduce_ = _in_place(scatter_reduce.index_reduce)
    masked_fill_ = masked_fill_
    masked_scatter_ = masked_scatter_
    normal_ = normal_
    random_ = random_
    scatter_ = scatter_
    scatter_add_ = scatter_add_
    scatter_reduce_ = _in_place(scatter_reduce.scatter_reduce)
    uniform_ = uniform_
    clip_ = clamp_
