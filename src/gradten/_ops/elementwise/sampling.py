"""Random tensors after the model of another, and from given distributions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gradten._backend.common import compute_dtype
from gradten._backend.protocol import Array, ArrayType
from gradten._core.arguments import as_float, frozen, number
from gradten._core.boundary import public
from gradten._core.dispatch import Host, Op, Operand, Plan, apply, operation
from gradten._core.storage import Meta, is_tensor, pin_device
from gradten._formulas import elementwise as formulas
from gradten._formulas.formula import Formula
from gradten._ops.sampling import Generator, stream
from gradten._rules import templates as rules
from gradten._spec.dtypes import DType

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Constant, DeviceLike, NewTensor, SizesLike, Tensor

_RAND_LIKE = Op(
    rules.rand_like, lambda x, *_: Plan(lambda _, rng: x.backend.uniform(x.array_type, rng))
)
_RANDN_LIKE = Op(
    rules.randn_like, lambda x, *_: Plan(lambda _, rng: x.backend.normal(x.array_type, rng))
)


@public
def rand_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    generator: Generator | None = None,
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


@public
def randn_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    generator: Generator | None = None,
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
        return Plan(lambda _, rng: backend.integers(wanted, rng, *bounds))
    drawn = ArrayType(result.shape, "int64")
    return Plan(lambda _, rng: backend.astype(backend.integers(drawn, rng, *bounds), wanted.dtype))


@public
def randint_like(
    input: Tensor,
    low: int,
    high: int | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    generator: Generator | None = None,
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
    return Plan(lambda rng: backend.from_host(rng.permutation(n).astype(dtype, copy=False)))


@public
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
    options = (frozen(n), frozen(name), dtype, pin_device(device))
    return apply(_RANDPERM, (stream(generator, "randperm"),), options)


def _transformed(
    formula: Formula, draw: Callable[..., Array], result: Meta, *parameters: object
) -> Plan:
    """`formula` of the parameters and a draw, which a 16-bit float would make too coarse."""
    drawn = ArrayType(result.shape, compute_dtype(result.array_type.dtype))
    types = [x.array_type if isinstance(x, Meta) else None for x in parameters]
    kernel = result.backend.pointwise(formula, [*types, drawn], drawn.dtype, result.array_type)
    return Plan(lambda *values: kernel(*values[:-1], draw(drawn, values[-1])))


@operation(rules.bernoulli)
def _BERNOULLI(result: Meta, p: Meta) -> Plan:
    return _transformed(formulas.BERNOULLI, result.backend.uniform, result, p)


@public
def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Constant:
    """1 with the probability `input` and else 0, in its dtype; NaN where it is outside [0, 1].

    >>> gt.bernoulli(gt.tensor([0.0, 1.0])).tolist()
    [0.0, 1.0]
    """
    return apply(_BERNOULLI, (input, stream(generator, "bernoulli")))


@operation(rules.normal)
def _NORMAL(result: Meta, mean: object, std: object, *_: object) -> Plan:
    return _transformed(formulas.NORMAL, result.backend.normal, result, mean, std)


def _parameter(value: object) -> Operand:
    """Of a number, the rule sees only whether it is negative, so that one plan serves the rest."""
    if is_tensor(value):
        return value
    given = number(value)
    if not isinstance(given, int | float):
        return Host(given, given)
    return Host(as_float(given), 1.0 if given >= 0 else given)


@public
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
    return apply(_NORMAL, operands, (frozen(size), dtype, pin_device(device)))
