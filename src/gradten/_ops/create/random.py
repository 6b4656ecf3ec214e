"""Random tensors: `rand`, `randn`, `randint`, their `_like` forms, and other distributions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from gradten._backend.common import compute_dtype
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._core.arguments import as_float, freeze, number, pairs
from gradten._core.batching import elementwise, like
from gradten._core.dispatch import Host, Op, Operand, Plan, apply, check, operation
from gradten._core.interception import validate
from gradten._core.storage import Meta, is_tensor, pin_device
from gradten._core.type_aliases import Constant, DeviceLike, NewTensor, SizesLike, Tensor
from gradten._formulas.create import random as formulas
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise.arithmetic import MUL
from gradten._ops.compose import conform, drop_names, fuse
from gradten._ops.create.generators import Generator, stream
from gradten._ops.recipes import pure
from gradten._ops.reduce.cumulative import cumsum
from gradten._ops.reduce.min_max import amax, amin
from gradten._ops.reduce.searching import searchsorted
from gradten._ops.reduce.sorting import sorting_indices
from gradten._rules.create import random as rules
from gradten._spec import dtypes
from gradten._spec import memory_formats as formats
from gradten._spec.dtypes import DType
from gradten.errors import ArgumentError

__all__ = [
    "bernoulli",
    "multinomial",
    "normal",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
]


def _sampler(result: Meta, normal: bool) -> Kernel:
    """`kernel(rng)` draws uniform or normal samples. A complex normal one has the variance 1."""
    backend = result.backend
    draw = backend.normal if normal else backend.uniform
    if not result.dtype.is_complex:
        return partial(draw, result.array_type)
    parts = ArrayType((*result.shape, 2), result.dtype.to_real().__name__)
    scale, factor = backend.pointwise(MUL, [parts, None], parts.dtype, parts), math.sqrt(0.5)

    def kernel(rng: Any) -> Array:
        drawn = draw(parts, rng)
        return backend.complex.from_pairs(scale(drawn, factor, out=drawn) if normal else drawn)

    return kernel


def _lower_like(normal: bool, result: Meta, *_: object) -> Plan:
    draw = _sampler(result, normal)
    return Plan(lambda _, rng: draw(rng), batch=like)


_RAND = Op(rules.rand, lambda result, *_: Plan(_sampler(result, normal=False), batch=elementwise))
_RANDN = Op(rules.randn, lambda result, *_: Plan(_sampler(result, normal=True), batch=elementwise))


@pure
def rand(
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    generator: Generator | None = None,
    **named: int,
) -> NewTensor:
    """Uniform samples from [0, 1), with dims given as for `zeros`."""
    options = (freeze(size), pairs(named), dtype, pin_device(device), requires_grad)
    return apply(_RAND, (stream(generator, "rand"),), options)


@pure
def randn(
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    generator: Generator | None = None,
    **named: int,
) -> NewTensor:
    """Standard normal samples, with dims given as for `zeros`.

    >>> gt.randn(batch=32, feature=8).shape
    (32, 8)
    """
    options = (freeze(size), pairs(named), dtype, pin_device(device), requires_grad)
    return apply(_RANDN, (stream(generator, "randn"),), options)


@operation(rules.randint)
def _RANDINT(result: Meta, low: int, high: int, *_: object) -> Plan:
    return Plan(
        lambda rng: result.backend.integers(result.array_type, rng, low, high), batch=elementwise
    )


@pure
def randint(
    low: int,
    high: SizesLike | None = None,
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    generator: Generator | None = None,
    **named: int,
) -> NewTensor:
    """Integers from `low` to `high - 1`, with dims given as for `zeros`.

    `low` may be left out, and is then 0, if the sizes are one sequence or keywords.

    >>> gt.randint(0, 50, batch=2, seq=7).dtype, gt.randint(50, (2, 7)).shape
    (gradten.int64, (2, 7))
    """
    if high is None:
        low, high = 0, low
    elif not size and isinstance(high, (tuple, list, Mapping)):
        low, high, size = 0, low, (high,)
    options = (number(low), number(high), freeze(size), pairs(named), dtype, pin_device(device))
    return apply(_RANDINT, (stream(generator, "randint"),), options)


_RAND_LIKE = Op(rules.rand_like, partial(_lower_like, False))
_RANDN_LIKE = Op(rules.randn_like, partial(_lower_like, True))


@pure
def rand_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    generator: Generator | None = None,
    memory_format: formats.memory_format | None = None,
) -> NewTensor:
    """Uniform samples from [0, 1), made as by `zeros_like`.

    >>> gt.rand_like(gt.zeros(batch=2)).names
    ('batch',)
    """
    return apply(
        _RAND_LIKE,
        (input, stream(generator, "rand_like")),
        (dtype, pin_device(device), requires_grad),
    )


@pure
def randn_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    generator: Generator | None = None,
    memory_format: formats.memory_format | None = None,
) -> NewTensor:
    """Standard normal samples, made as by `zeros_like`.

    >>> gt.randn_like(gt.zeros(2, 3)).shape
    (2, 3)
    """
    return apply(
        _RANDN_LIKE,
        (input, stream(generator, "randn_like")),
        (dtype, pin_device(device), requires_grad),
    )


@operation(rules.randint_like)
def _RANDINT_LIKE(result: Meta, x: Meta, low: int, high: int | None, *_: object) -> Plan:
    backend, wanted = result.backend, result.array_type
    bounds = (0, low) if high is None else (low, high)
    if not result.dtype.is_floating_point:
        return Plan(lambda _, rng: backend.integers(wanted, rng, *bounds), batch=like)
    drawn = ArrayType(result.shape, "int64")
    return Plan(
        lambda _, rng: backend.astype(backend.integers(drawn, rng, *bounds), wanted.dtype),
        batch=like,
    )


@pure
def randint_like(
    input: Tensor,
    low: int,
    high: int | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    generator: Generator | None = None,
    memory_format: formats.memory_format | None = None,
) -> NewTensor:
    """Whole numbers from `low` to `high - 1`, made as by `zeros_like`. One bound alone is `high`.

    >>> gt.randint_like(gt.tensor([7, 7]), 1).tolist()
    [0, 0]
    """
    options = (number(low), number(high), dtype, pin_device(device))
    return apply(_RANDINT_LIKE, (input, stream(generator, "randint_like")), options)


@operation(rules.randperm)
def _RANDPERM(result: Meta, n: int, *_: object) -> Plan:
    backend, dtype = result.backend, result.array_type.dtype
    draw = backend.fused.permutation(n) or (lambda rng: rng.permutation(n))
    return Plan(lambda rng: backend.from_host(draw(rng).astype(dtype, copy=False)))


@pure
def randperm(
    n: int,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    generator: Generator | None = None,
) -> NewTensor:
    """The integers below `n` in a random order, along a dim `name`. They are drawn on the CPU.

    >>> sorted(gt.randperm(3).tolist())
    [0, 1, 2]
    """
    options = (freeze(n), freeze(name), dtype, pin_device(device))
    return apply(_RANDPERM, (stream(generator, "randperm"),), options)


def _plan_transform(
    formula: Formula, draw: Callable[..., Array], result: Meta, *parameters: object
) -> Plan:
    """The plan of `formula` on the parameters and a random draw, which has at least 32 bits."""
    drawn = ArrayType(result.shape, compute_dtype(result.array_type.dtype))
    types = [x.array_type if isinstance(x, Meta) else None for x in parameters]
    kernel = result.backend.pointwise(formula, [*types, drawn], drawn.dtype, result.array_type)
    return Plan(lambda *values: kernel(*values[:-1], draw(drawn, values[-1])), batch=elementwise)


@operation(rules.bernoulli)
def _BERNOULLI(result: Meta, p: Meta) -> Plan:
    return _plan_transform(formulas.BERNOULLI, result.backend.uniform, result, p)


@pure
def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Constant:
    """1 with the probability `input` and else 0, in its dtype; NaN where it is outside [0, 1].

    >>> gt.bernoulli(gt.tensor([0.0, 1.0])).tolist()
    [0.0, 1.0]
    """
    return apply(_BERNOULLI, (input, stream(generator, "bernoulli")))


@operation(rules.normal)
def _NORMAL(result: Meta, mean: object, std: object, *_: object) -> Plan:
    return _plan_transform(formulas.NORMAL, result.backend.normal, result, mean, std)


def _parameter(value: object) -> Operand:
    """A mean or deviation as an operand.

    The rule sees each number that is not negative as 1.0, so that one plan serves all of them.
    """
    if is_tensor(value):
        return value
    given = number(value)
    if not isinstance(given, int | float):
        return Host(given, given)
    return Host(as_float(given), 1.0 if given >= 0 else given)


@pure
def normal(
    mean: Tensor | float,
    std: Tensor | float,
    size: SizesLike | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    generator: Generator | None = None,
) -> Constant:
    """Normal samples: of the shape that `mean` and `std` broadcast to, or for numbers, of `size`.

    A negative element of `std` gives NaN. The result has no gradient; for one that has, write
    `mean + std * gt.randn_like(mean)`.

    >>> gt.normal(3.0, 0.0, (2,)).tolist()
    [3.0, 3.0]
    """
    operands = (_parameter(mean), _parameter(std), stream(generator, "normal"))
    return apply(_NORMAL, operands, (freeze(size), dtype, pin_device(device)))


_drawable = fuse(formulas.DRAWABLE)
_race_keys, _logarithmic_race_keys = fuse(formulas.RACE_KEYS), fuse(formulas.LOGARITHMIC_RACE_KEYS)


@pure
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Indices into the last dim, drawn in proportion to the weights there.

    Weights need not sum to 1, but must be finite and not negative; checking that waits for a GPU.
    A category of weight 0 is never drawn.

    >>> gt.multinomial(gt.tensor([[0.0, 3.0, 0.0]]), 2, replacement=True).tolist()
    [[1, 1]]
    """
    result: Meta = check(rules.multinomial, (input,), number(num_samples), replacement)
    stream(generator, "multinomial")
    weights = drop_names(input.detach()).to(dtypes.float64)
    samples, last = result.shape[-1], len(result.shape) - 1
    validate(partial(_check_weights, 1 if replacement else max(samples, 1)), weights)

    def uniform(shape: tuple[int, ...]) -> Tensor:
        return rand(shape, dtype=dtypes.float64, device=input.device, generator=generator)

    if replacement or samples == 1:
        # Scaled first, so that the sum cannot overflow. Each row then ends in exactly 1.
        totals = cumsum(weights / amax(weights, last, True), last)
        drawn = searchsorted(totals / amax(totals, last, True), uniform(result.shape), right=True)
    else:
        keys = _race_keys if input.dtype is not dtypes.float64 else _logarithmic_race_keys
        drawn = sorting_indices(keys(weights, uniform(weights.shape)), last, True, stop=samples)
    return conform(drawn, result)


def _check_weights(needed: int, weights: Tensor) -> None:
    if not weights._meta.size:
        return
    if amin(_drawable(weights).sum(-1)).item() >= needed:
        return
    lowest, highest, positive = amin(weights), amax(weights), amin((weights > 0).sum(-1))
    remedy = None
    if math.isnan(lowest.item()):
        reason = "a weight is NaN"
    elif lowest.item() < 0:
        reason = f"a weight is negative: {lowest.item():g}"
        remedy = "if these are logits, apply softmax first"
    elif highest.item() == math.inf:
        reason = "a weight is infinite"
    elif positive.item() == 0:
        reason = "all weights of a row are 0"
    else:
        reason = f"cannot draw {needed} samples where only {positive.item()} can be drawn"
        remedy = "a weight of 0 is never drawn: pass replacement=True, or draw fewer"
    raise ArgumentError(reason, remedy=remedy).during("multinomial")


class Methods:
    __slots__ = ()

    bernoulli = bernoulli
    multinomial = multinomial
