"""What the rest of the library knows of `vmap`: a batched tensor's data, and batching rules.

Within `vmap`, a tensor has the type of one *example*, and its data is a `Batched`, which holds all
the examples. Each kernel call on such data goes to the `batch` rule of its plan. A rule only
computes values: gradients come from the plan's own derivatives, which are batched in turn. A plan
without a rule runs once for each example, and a pointwise plan needs no rule.

The functions here make the usual rules. Each of them calls the operation's `lower` function again,
on types with a further first dim. So `lower` must take every size from those types.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from gradten._rules.transforms import unreadable
from gradten.errors import TransformError

if TYPE_CHECKING:
    from gradten._backend.protocol import Array
    from gradten._core.type_aliases import Tensor
    from gradten._transforms.calls import BatchedCall

BatchRule: TypeAlias = Callable[["BatchedCall"], "Tensor | Sequence[Tensor]"]
"""Gives each result of a call, with the examples along a first dim. It may be in any shape."""


def leading(*options: object, core: Sequence[int] = ()) -> BatchRule:
    """The rule of an operation that takes any leading dims, which every operand then gets.

    The `options`, if any, replace the call's first ones. If the operands' leading dims broadcast,
    `core` must give for each operand the number of its other dims.
    """
    return lambda call: call.with_leading_dim(options, core)


def along(axes: int | Sequence[int]) -> BatchRule:
    """`leading`, for an operation whose first option selects these `axes`, counted from 0."""
    return lambda call: call.along(axes)


def merged(call: BatchedCall) -> list[Tensor]:
    """The rule of an operation whose operands and results all have one batch dim, the first."""
    return call.merged()


def elementwise(call: BatchedCall) -> list[Tensor]:
    """The rule of an operation whose operands broadcast to its result, as a random draw's do."""
    return call.elementwise()


def like(call: BatchedCall) -> list[Tensor]:
    """The rule of a random draw that uses nothing of its first operand but the type."""
    return call.elementwise()


def first_operand(call: BatchedCall) -> Tensor:
    """The rule of an operation whose result has the elements of its first operand, in order."""
    return call.whole(0)


def composed(function: Callable[..., Tensor | Sequence[Tensor]]) -> BatchRule:
    """The rule that calls `function(*operands)`, which computes one example by other operations."""
    return lambda call: call.composed(function)


def through_kernel(call: BatchedCall) -> list[Tensor]:
    """The rule of a kernel that only wraps its arrays as tensors and calls operations on those."""
    return call.through_kernel()


class Summable:
    """A rule whose results are large, with a cheaper way to get just their sum over the examples.

    The gradient of a weight that all examples share is such a sum. `total` is used only if all
    operands are batched.
    """

    def __init__(self, rule: BatchRule, total: Callable[[BatchedCall], Tensor]) -> None:
        self.rule, self.total = rule, total

    def __call__(self, call: BatchedCall) -> Tensor | Sequence[Tensor]:
        return self.rule(call)


def _escaped() -> TransformError:
    return TransformError(
        "a batched tensor is used outside the vmap that made it",
        remedy="return the tensor from the mapped function, in place of storing it",
    )


class Level:
    """One call of `vmap`. It outlives the call if a backward pass may have to batch its graph."""

    def __init__(self, size: int, randomness: str, first: int = 0) -> None:
        self.size = size
        self.first = first
        """The number of the first example, which is not 0 in a later chunk."""

        self.randomness = randomness
        self.batched_nodes: set[int] = set()
        """The `order` of each finished node whose gradient has the examples along a first dim."""

        self.open_blocks = 0


class Batched:
    """The data of a batched tensor. `whole` has the examples along its first dim, and no names.

    Nothing writes to `whole`: a write gives the tensor another `Batched`. The attributes of an
    array that decide what is a view describe one example. Any other use is refused.
    """

    base = None

    def __init__(self, level: Level, whole: Tensor) -> None:
        self.level = level
        self.whole = whole

    @property
    def shape(self) -> tuple[int, ...]:
        return self.whole._meta.shape[1:]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        strides: tuple[int, ...] = self.whole._value.data.strides
        return strides[1:]

    @property
    def flags(self) -> Any:
        return example_of(self).flags if self.level.size else SimpleNamespace(c_contiguous=True)

    def refusal(self, sizing: bool = False) -> TransformError:
        """The error for a read of the values, which with `sizing` would decide a shape."""
        return unreadable(sizing) if self.level.open_blocks else _escaped()

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise self.refusal()

    __getattr__ = __getitem__ = __array__ = __array_ufunc__ = __array_function__ = _refuse


def whole_array(data: Array) -> Array:
    """The array that holds `data`, with a first dim for each `vmap` that batches it."""
    while isinstance(data, Batched):
        data = data.whole._value.data
    return data


def example_of(data: Array) -> Array:
    """An array that lies in memory as each example of `data` does."""
    if not isinstance(data, Batched):
        return data
    array = example_of(data.whole._value.data)
    return array[0, ...] if len(array) else array


def is_batched(x: Any) -> bool:
    """Whether an operand differs between the examples of some `vmap`."""
    return isinstance(x._value.data, Batched)
