"""Random tensors, and the generators that make them repeatable."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from gradten._ops.arguments import frozen, number, pairs
from gradten._ops.dispatch import Host, Op, Plan, apply, operation
from gradten._public import public
from gradten._rules import creation as rules
from gradten._spec.dtypes import DType
from gradten._storage import Meta, pin_device
from gradten.errors import ArgumentError

if TYPE_CHECKING:
    from numpy.random import Generator as NumPyGenerator

    from gradten._aliases import DeviceLike, NewTensor, SizesLike

__all__ = ["Generator", "manual_seed", "rand", "randint", "randn"]


class Generator:
    """A stream of random numbers. The same seed gives the same tensors on the same kind of device.

    >>> a, b = (gt.rand(2, generator=gt.Generator(0)) for _ in range(2))
    >>> a.tolist() == b.tolist()
    True
    """

    @public
    def __init__(self, seed: int | None = None) -> None:
        self._rng: NumPyGenerator | None = None
        if seed is not None:
            self.manual_seed(seed)

    @public
    def manual_seed(self, seed: int) -> Self:
        """Restart the stream from `seed`."""
        if type(value := number(seed)) is not int:
            raise ArgumentError(f"seed must be an int, got {seed!r}").during("manual_seed")
        self._rng = np.random.default_rng(value if value >= 0 else value % 2**64)
        return self

    def _stream(self) -> NumPyGenerator:
        # Made on first use, since importing numpy.random takes a while.
        if self._rng is None:
            self._rng = np.random.default_rng()
        return self._rng


_DEFAULT = Generator()


@public
def manual_seed(seed: int) -> Generator:
    """Seed the generator that is used when none is passed."""
    return _DEFAULT.manual_seed(seed)


def stream(generator: Generator | None, operation: str) -> Host:
    """The generator as an operand."""
    if generator is not None and not isinstance(generator, Generator):
        raise ArgumentError(
            f"generator must be a gt.Generator, got {type(generator).__name__}"
        ).during(operation)
    return Host((generator or _DEFAULT)._stream())


_RAND = Op(rules.rand, lambda x, *_: Plan(partial(x.backend.uniform, x.array_type)))
_RANDN = Op(rules.randn, lambda x, *_: Plan(partial(x.backend.normal, x.array_type)))


@public
def rand(
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    generator: Generator | None = None,
    **named: int,
) -> NewTensor:
    """Uniform samples from [0, 1), with dims given as for `zeros`."""
    options = (frozen(size), pairs(named), dtype, pin_device(device), requires_grad)
    return apply(_RAND, (stream(generator, "rand"),), options)


@public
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
    options = (frozen(size), pairs(named), dtype, pin_device(device), requires_grad)
    return apply(_RANDN, (stream(generator, "randn"),), options)


@operation(rules.randint)
def _RANDINT(result: Meta, low: int, high: int, *_: object) -> Plan:
    return Plan(lambda rng: result.backend.integers(result.array_type, rng, low, high))


@public
def randint(
    low: int,
    high: int,
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    generator: Generator | None = None,
    **named: int,
) -> NewTensor:
    """Integers from `low` to `high - 1`, with dims given as for `zeros`.

    >>> gt.randint(0, 50, batch=2, seq=7).dtype
    gradten.int64
    """
    options = (number(low), number(high), frozen(size), pairs(named), dtype, pin_device(device))
    return apply(_RANDINT, (stream(generator, "randint"),), options)
