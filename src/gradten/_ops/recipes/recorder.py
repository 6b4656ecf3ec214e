"""Listing the kernel calls of some code, which runs on tensors that have no values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gradten._backend.protocol import Array
from gradten._core.dispatch import Host, wrap
from gradten._core.interception import Interceptor, KernelCall, execute
from gradten._core.storage import Meta, NoData
from gradten._core.type_aliases import Tensor

MOST_STEPS = 1000

LARGEST_CONSTANT = 1 << 16
"""A result of more bytes is computed at each call, even if it depends on no argument."""


class Unrecordable(BaseException):
    """No recipe can stand in for the code. This is no `Exception`, which the code might catch."""


def require(condition: object) -> None:
    if not condition:
        raise Unrecordable


class Placeholder(NoData):
    """Stands for an array while a recipe is recorded. Any look at the array ends the recording.

    `owner` is the placeholder, or the constant array, whose memory the array may be using.
    """

    def __init__(self, meta: Meta, viewed: object = None) -> None:
        require(meta.device == "cpu" and not meta.sparse)
        self.meta = meta
        self.owner: object = self if viewed is None else owner_of(viewed)

    def _stop(self, *arguments: object, **keywords: object) -> NoReturn:
        raise Unrecordable

    __getattr__ = __getitem__ = __array__ = __array_ufunc__ = __array_function__ = _stop


def owner_of(data: object) -> object:
    return data.owner if isinstance(data, Placeholder) else data


class RecipeStep(NamedTuple):
    """`results = function(*arguments)`. An argument is a `Placeholder` or a constant."""

    function: Callable[..., object]
    arguments: tuple[object, ...]
    results: tuple[Placeholder, ...]


class RecipeRecorder(Interceptor):
    """Lists the kernel calls and the checks of values. A small constant is computed at once."""

    def __init__(self) -> None:
        self.steps: list[RecipeStep] = []
        self.draws = False
        """Whether a step takes random numbers."""

    def run(self, call: KernelCall) -> Array:
        plan = call.plan
        require(call.target is None and not plan.collective and not hasattr(plan, "writes"))
        varies = False
        for operand, data in zip(call.operands, call.data, strict=True):
            if type(data) is np.random.Generator:
                self.draws = varies = True
            elif isinstance(operand, Host):
                require(_is_constant(data))
            else:
                require(isinstance(data, Placeholder | np.ndarray))
                varies |= isinstance(data, Placeholder)
        viewed = call.data[0] if plan.view else None
        results = tuple([Placeholder(meta, viewed) for meta in plan.metas])
        if not varies and all(y.size * y.dtype.itemsize <= LARGEST_CONSTANT for y in plan.metas):
            return execute(call)
        # A kernel may give the array of a host operand as its result.
        require(varies or not any(isinstance(data, np.ndarray) for data in call.data))
        self._add(RecipeStep(plan.kernel, call.data, results))
        return results if len(results) > 1 else results[0]

    def takes_validation(self, check: Callable[..., object], tensors: tuple[Tensor, ...]) -> bool:
        metas = [x._meta for x in tensors]

        def run_check(*arrays: Array) -> None:
            check(*map(wrap, metas, arrays))

        self._add(RecipeStep(run_check, tuple([x._value.data for x in tensors]), ()))
        return True

    def _add(self, step: RecipeStep) -> None:
        require(len(self.steps) < MOST_STEPS)
        self.steps.append(step)

    def on_read(self, x: Tensor, operation: str, sizing: bool) -> None:
        require(not isinstance(x._value.data, Placeholder))

    def on_repeat(self, action: Callable[[], object]) -> None:
        raise Unrecordable

    def on_bypass(self, deed: str) -> None:
        raise Unrecordable


def _is_constant(data: Any) -> bool:
    """Whether a host operand holds only what follows from the arguments that are not tensors."""
    if isinstance(data, tuple | list):
        return all(map(_is_constant, data))
    kinds = int, float, complex, str, range, slice, np.generic, np.ndarray
    return data is None or data is ... or isinstance(data, kinds)
