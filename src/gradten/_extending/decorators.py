"""`@pointwise` and `@custom_op`."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import update_wrapper
from typing import Any, TypeAlias, TypeVar, cast, overload

from gradten._annotations.checked.decorator import wrap_checked
from gradten._core.arguments import operand
from gradten._core.boundary import during, public
from gradten._core.dispatch import apply
from gradten._core.storage import is_tensor
from gradten._extending.formulas import LiveFormula
from gradten._extending.graph import with_backward
from gradten._extending.ruled import under_rule
from gradten._formulas.tracing import Expression
from gradten._spec.printing import count
from gradten._spec.spec import Spec
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, TensorError

__all__ = ["Pointwise", "custom_op", "pointwise"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Formula: TypeAlias = Callable[..., Expression | float]
_Slopes: TypeAlias = _Formula | Sequence[_Formula | None] | None
_Backward: TypeAlias = "Callable[..., Tensor | Sequence[Tensor | None] | None]"


class Pointwise:
    """An operation on each element, as `@gt.pointwise` makes it."""

    __module__ = "gradten"

    @public
    def __init__(self, function: _Formula, derivatives: _Slopes = None) -> None:
        self._name = name = getattr(function, "__name__", "pointwise")
        with during(name):
            inputs = _inputs_of(function)
            self._formula = LiveFormula(name, inputs, function, _slopes(derivatives, len(inputs)))
        self._defaults = tuple(each.default for each in inputs)
        self._least = sum(each.default is each.empty for each in inputs)
        update_wrapper(self, function, updated=())

    @public
    def __call__(self, *inputs: Tensor | float) -> Tensor:
        """Float tensors of one dtype, and numbers, are broadcast together."""
        least, most = self._least, len(self._defaults)
        if not least <= len(inputs) <= most:
            wanted = count(most, "input") if least == most else f"{least} to {most} inputs"
            raise ArgumentError(f"expected {wanted}, got {len(inputs)}").during(self._name)
        try:
            op, numbers = self._formula.current()
        except TensorError as error:
            error.during(self._name)
            raise
        first_tensor = next(filter(is_tensor, inputs), None)
        values = (*inputs, *self._defaults[len(inputs) :])
        return apply(op, (*[operand(value, first_tensor) for value in values], *numbers))

    def _for_trace(self, mentioned: object) -> list[object]:
        """The functions that a trace of `gt.compile` watches in place of this object."""
        return self._formula.functions

    def __reduce__(self) -> str:
        """Pickle the operation by its name, as a function is pickled."""
        return getattr(self, "__qualname__", self._name)

    def __repr__(self) -> str:
        return f"<pointwise {self._name}>"


def _inputs_of(function: _Formula) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise ArgumentError(f"expected a function of expressions, got {function!r}") from None
    inputs = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    # A keyword-only parameter with a default, as from `functools.partial`, is a constant.
    if not inputs or any(p.default is p.empty for p in parameters if p not in inputs):
        raise ArgumentError("a formula takes a fixed number of inputs by position, at least one")
    for each in inputs:
        if each.default is not each.empty and not isinstance(each.default, int | float):
            raise ArgumentError(f"the default of {each.name} must be a number")
    return inputs


def _slopes(derivatives: _Slopes, inputs: int) -> Sequence[_Formula | None]:
    if derivatives is None:
        return [None] * inputs
    slopes = derivatives if isinstance(derivatives, Sequence) else [derivatives]
    if len(slopes) != inputs:
        raise ArgumentError(
            f"got {count(len(slopes), 'derivative')} for {count(inputs, 'input')}",
            remedy="give one function for each input, or None to have it derived",
        )
    for slope in slopes:
        if slope is not None and not _takes(slope, inputs):
            raise ArgumentError(f"a derivative must be a function of {count(inputs, 'input')}")
    return slopes


def _takes(function: Callable[..., object], positional: int, *keywords: str) -> bool:
    try:
        inspect.signature(function).bind(*range(positional), **dict.fromkeys(keywords))
    except (TypeError, ValueError):
        return False
    return True


@overload
def pointwise(function: _Formula, /, *, derivatives: _Slopes = ...) -> Pointwise: ...
@overload
def pointwise(*, derivatives: _Slopes = ...) -> Callable[[_Formula], Pointwise]: ...
@public
def pointwise(
    function: _Formula | None = None, /, *, derivatives: _Slopes = None
) -> Pointwise | Callable[[_Formula], Pointwise]:
    """Make an operation of one formula, written with `gradten.formula`, for every device.

    The function runs now, and again whenever something that it reads may have changed. Its
    derivatives are worked out symbolically, unless `derivatives` gives them: for each input, a
    function of all the inputs, or `None`.

    >>> from gradten import formula
    >>> @gt.pointwise(derivatives=lambda x: 1)
    ... def straight_through(x):
    ...     return formula.round(x)
    >>> y, dx = gt.vjp(straight_through, gt.tensor(1.75))
    >>> y.item(), dx.item()
    (2.0, 1.0)
    """
    if function is None:
        return lambda function: Pointwise(function, derivatives)
    return Pointwise(function, derivatives)


def custom_op(
    *,
    backward: _Backward,
    rule: Callable[..., Spec | tuple[Spec, ...] | None] | None = None,
) -> Callable[[_Function], _Function]:
    """Make an operation of a forward function that returns tensors, and its `backward`.

    The signature is verified as by `@gt.checked`. The function gets its tensors without gradients
    and nothing in it is recorded, so it may go through NumPy. `backward(gradient, result,
    *arguments)` returns a gradient, or `None` for zero, for each tensor argument. It sees
    the tensors under the names that they had within the function. If that returns a tuple,
    `gradient` and `result` are tuples too, with zeros for a result that was not used.

    Where a signature cannot say enough, `rule` computes the result's type; see `gradten.rules`.

    >>> @gt.custom_op(backward=lambda gradient, result, x: gradient * (1 - result**2))
    ... def squash(x: gt.Float[gt.Tensor, "n"]) -> gt.Float[gt.Tensor, "n"]:
    ...     return gt.from_numpy(np.tanh(x.numpy()))
    >>> gt.vjp(squash, gt.zeros(1))[1].tolist()
    [1.0]
    """

    @public
    def decorate(forward: _Function) -> _Function:
        # Two frames up is the caller of this function's wrapper.
        namespace = sys._getframe(2).f_locals
        with during(getattr(forward, "__name__", "custom_op")):
            _check_pair(forward, backward)
            checked = wrap_checked(with_backward(forward, backward), namespace)
            return cast(_Function, checked if rule is None else under_rule(checked, rule))

    return decorate


def _check_pair(forward: object, backward: Callable[..., object]) -> None:
    """Refuse a `backward` with the wrong parameters now, and not at the first backward pass."""
    if not inspect.isfunction(forward):
        raise ArgumentError(f"expected a function, got {type(forward).__name__}")
    parameters = inspect.signature(forward).parameters.values()
    places = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    variadic = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
    if not (callable(backward) if variadic else _takes(backward, 2 + len(places), *keywords)):
        wanted = ", ".join(["gradient", "result", *places, *keywords])
        raise ArgumentError(f"backward must be a function of ({wanted})")
