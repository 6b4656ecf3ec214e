"""`+=` and its kin, and the methods whose names end in an underscore.

Each is derived from the operation of the same name, and gives its target what that would return.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import gradten as gt
from gradten._core.arguments import frozen, number
from gradten._core.boundary import public
from gradten._core.checks import check_mixed
from gradten._core.places import locate
from gradten._core.writing import update
from gradten._ops import activations, arithmetic, assignment, elementwise, state
from gradten._ops.sampling import Generator
from gradten._ops.statistics.running import cumprod, cumsum
from gradten._ops.structure import picking
from gradten._ops.structure.grids import diagonal
from gradten._rules import writes as rules
from gradten._rules.activations import float_function
from gradten._rules.neural.fitting import check_positive
from gradten._rules.selection import position
from gradten._rules.structure import picking as picking_rules
from gradten._rules.table import Rule
from gradten.errors import ArgumentError, ShapeError, TensorError

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, Tensor, TensorT

_P = ParamSpec("_P")
_T = TypeVar("_T", bound="Tensor")


def _in_place(
    function: Callable[Concatenate[Any, _P], object],
) -> Callable[Concatenate[_T, _P], _T]:
    """The method that writes the result of `function` to its first operand, and returns that."""
    writer = f"{function.__name__}_"

    def method(target: Any, /, *arguments: Any, **keywords: Any) -> Any:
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


def _operator(symbol: str, function: Callable[..., Tensor]) -> Callable[[_T, Tensor | float], _T]:
    """The method behind `target += other` or the like."""

    def method(target: Any, other: Tensor | float, /) -> Any:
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
    update(locate(target, "clamp_"), elementwise.clamp, min, max)
    return target


@public
def clamp_min_(target: TensorT, /, min: Tensor | float) -> TensorT:
    """`clamp_min`, written to this tensor."""
    update(locate(target, "clamp_min_"), elementwise.clamp_min, min)
    return target


@public
def clamp_max_(target: TensorT, /, max: Tensor | float) -> TensorT:
    """`clamp_max`, written to this tensor."""
    update(locate(target, "clamp_max_"), elementwise.clamp_max, max)
    return target


@public
def masked_fill_(target: TensorT, /, mask: Tensor, value: Tensor | float) -> TensorT:
    """`masked_fill`, written to this tensor."""
    update(locate(target, "masked_fill_"), elementwise.masked_fill, mask, value)
    return target


# These cost what the elements that they write cost, however large the target is.


@public
def scatter_(
    target: TensorT,
    /,
    dim: DimLike,
    index: Tensor,
    src: Tensor | float | None = None,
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
    _, placement = picking.scattering(target, dim, index, source, add=False)
    assignment.put(locate(target, "scatter_"), placement)
    return target


@public
def scatter_add_(target: TensorT, /, dim: DimLike, index: Tensor, src: Tensor | float) -> TensorT:
    """`scatter_add`, written to this tensor."""
    _, placement = picking.scattering(target, dim, index, src, add=True)
    assignment.put(locate(target, "scatter_add_"), placement)
    return target


@public
def index_add_(
    target: TensorT, /, dim: DimLike, index: Tensor, source: Tensor, *, alpha: float = 1
) -> TensorT:
    """`index_add`, written to this tensor."""
    _, placement = picking.index_adding(target, dim, index, source, alpha)
    assignment.put(locate(target, "index_add_"), placement)
    return target


_INDEX_COPY, _INDEX_FILL, _INDEX_PUT = (
    Rule(name, rules.assigned) for name in ("index_copy_", "index_fill_", "index_put_")
)


def _along(target: Tensor, dim: DimLike, index: Tensor) -> tuple[object, ...]:
    """The key that `index_select` reads with."""
    check_mixed(picking_rules.index_select, target, frozen(dim), index)
    axis = position(target._meta.spec.shape, frozen(dim))
    return (*[slice(None)] * axis, index.unnamed().reshape(-1))


@public
def index_copy_(target: TensorT, /, dim: DimLike, index: Tensor, source: Tensor) -> TensorT:
    """Write the slices of `source` along `dim` where `index_select` would read."""
    assignment.put_at(target, _along(target, dim, index), source, False, _INDEX_COPY)
    return target


@public
def index_fill_(target: TensorT, /, dim: DimLike, index: Tensor, value: Tensor | float) -> TensorT:
    """Write `value` where `index_select` would read."""
    assignment.put_at(target, _along(target, dim, index), value, False, _INDEX_FILL)
    return target


@public
def index_put_(
    target: TensorT, /, indices: Sequence[Tensor], values: Tensor | float, accumulate: bool = False
) -> TensorT:
    """`index_put`, written to this tensor."""
    _, items = picking.check_index_put(target, indices, values, accumulate)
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
    """The ranks of a job draw a model's weights alike, and other tensors as their own noise."""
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
        __iadd__ = _operator("+=", arithmetic.add)
        __iand__ = _operator("&=", elementwise.bitwise_and)
        __ifloordiv__ = _operator("//=", elementwise.floor_divide)
        __imod__ = _operator("%=", elementwise.remainder)
        __imul__ = _operator("*=", arithmetic.mul)
        __ior__ = _operator("|=", elementwise.bitwise_or)
        __ipow__ = _operator("**=", arithmetic.pow)
        __isub__ = _operator("-=", arithmetic.sub)
        __itruediv__ = _operator("/=", arithmetic.div)
        __ixor__ = _operator("^=", elementwise.bitwise_xor)

    abs_ = _in_place(arithmetic.abs)
    acos_ = _in_place(elementwise.acos)
    acosh_ = _in_place(elementwise.acosh)
    add_ = _in_place(arithmetic.add)
    addcdiv_ = _in_place(elementwise.addcdiv)
    addcmul_ = _in_place(elementwise.addcmul)
    asin_ = _in_place(elementwise.asin)
    asinh_ = _in_place(elementwise.asinh)
    atan_ = _in_place(elementwise.atan)
    atan2_ = _in_place(elementwise.atan2)
    atanh_ = _in_place(elementwise.atanh)
    bitwise_and_ = _in_place(elementwise.bitwise_and)
    bitwise_not_ = _in_place(elementwise.bitwise_not)
    bitwise_or_ = _in_place(elementwise.bitwise_or)
    bitwise_xor_ = _in_place(elementwise.bitwise_xor)
    ceil_ = _in_place(elementwise.ceil)
    cos_ = _in_place(elementwise.cos)
    cosh_ = _in_place(elementwise.cosh)
    cumprod_ = _in_place(cumprod)
    cumsum_ = _in_place(cumsum)
    div_ = _in_place(arithmetic.div)
    eq_ = _in_place(_as_numbers(arithmetic.eq))
    erf_ = _in_place(elementwise.erf)
    erfc_ = _in_place(elementwise.erfc)
    erfinv_ = _in_place(elementwise.erfinv)
    exp_ = _in_place(arithmetic.exp)
    exp2_ = _in_place(elementwise.exp2)
    expm1_ = _in_place(elementwise.expm1)
    floor_ = _in_place(elementwise.floor)
    floor_divide_ = _in_place(elementwise.floor_divide)
    fmod_ = _in_place(elementwise.fmod)
    frac_ = _in_place(elementwise.frac)
    ge_ = _in_place(_as_numbers(arithmetic.ge))
    gt_ = _in_place(_as_numbers(arithmetic.gt))
    le_ = _in_place(_as_numbers(arithmetic.le))
    lerp_ = _in_place(elementwise.lerp)
    lgamma_ = _in_place(elementwise.lgamma)
    log_ = _in_place(arithmetic.log)
    log10_ = _in_place(elementwise.log10)
    log1p_ = _in_place(elementwise.log1p)
    log2_ = _in_place(elementwise.log2)
    logical_and_ = _in_place(_as_numbers(elementwise.logical_and))
    logical_not_ = _in_place(_as_numbers(elementwise.logical_not))
    logical_or_ = _in_place(_as_numbers(elementwise.logical_or))
    logical_xor_ = _in_place(_as_numbers(elementwise.logical_xor))
    logit_ = _in_place(elementwise.logit)
    lt_ = _in_place(_as_numbers(arithmetic.lt))
    mul_ = _in_place(arithmetic.mul)
    nan_to_num_ = _in_place(elementwise.nan_to_num)
    ne_ = _in_place(_as_numbers(arithmetic.ne))
    neg_ = _in_place(arithmetic.neg)
    pow_ = _in_place(arithmetic.pow)
    reciprocal_ = _in_place(elementwise.reciprocal)
    relu_ = _in_place(activations.relu)
    remainder_ = _in_place(elementwise.remainder)
    round_ = _in_place(elementwise.round)
    rsqrt_ = _in_place(elementwise.rsqrt)
    sigmoid_ = _in_place(activations.sigmoid)
    sign_ = _in_place(elementwise.sign)
    sin_ = _in_place(elementwise.sin)
    sinh_ = _in_place(elementwise.sinh)
    sqrt_ = _in_place(arithmetic.sqrt)
    square_ = _in_place(elementwise.square)
    sub_ = _in_place(arithmetic.sub)
    tan_ = _in_place(elementwise.tan)
    tanh_ = _in_place(activations.tanh)
    tril_ = _in_place(elementwise.tril)
    triu_ = _in_place(elementwise.triu)
    trunc_ = _in_place(elementwise.trunc)
    xlogy_ = _in_place(elementwise.xlogy)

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
    masked_fill_ = masked_fill_
    normal_ = normal_
    random_ = random_
    scatter_ = scatter_
    scatter_add_ = scatter_add_
    uniform_ = uniform_
    clip_ = clamp_
