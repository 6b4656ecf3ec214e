"""Reading a tensor's values as Python numbers or as a NumPy array: `item`, `tolist`, `numpy`."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._core.aliases import ancestry
from gradten._core.boundary import public
from gradten._core.dispatch import check, is_small_part, reveal, stable_data
from gradten._core.type_aliases import Tensor
from gradten._rules.convert import to_python as rules
from gradten._spec.kinds import CPU

numpy_guards: ContextVar[tuple[Callable[[Tensor], None], ...]] = ContextVar(
    "gradten.numpy_guards", default=()
)
"""For each running transform such as `grad`, a check that refuses the tensors that it follows."""


@public
def numpy(x: Tensor, /) -> NDArray[Any]:
    """A read-only array that keeps today's values, whatever is written to `x` later."""
    check(rules.numpy, (x,))
    for guard in numpy_guards.get():
        guard(x)
    array = read(x, "numpy")
    if isinstance(x._meta.device, CPU):
        is_part = x._value.root is not None and is_small_part(x.numel(), ancestry(x)[0].numel())
        array = array.copy() if is_part else stable_data(x)
    array = array.view()
    array.setflags(write=False)
    return array


def read(x: Tensor, operation: str = "read", sizing: bool = False) -> NDArray[Any]:
    """The values as a NumPy array, which the caller must not keep: a later write may change it."""
    data = reveal(x, operation, sizing)
    return x._meta.backend.to_host(data)


@public
def item(x: Tensor, /) -> float:
    """The only element, as a Python number: a float, int, bool or complex, as the dtype is."""
    check(rules.item, (x,))
    data = reveal(x, "item")
    number: float = (data if type(data) is np.ndarray else x._meta.backend.to_host(data)).item()
    return number


@public
def tolist(x: Tensor, /) -> Any:
    """The values as nested lists of Python numbers."""
    check(rules.tolist, (x,))
    return read(x, "tolist").tolist()


class Methods:
    __slots__ = ()

    item = item
    numpy = numpy
    tolist = tolist
