"""A user's forward and backward functions, as one operation of the graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from gradten._core.aliases import DETACH
from gradten._core.autograd import Recording
from gradten._core.dispatch import apply
from gradten._core.storage import is_tensor
from gradten._extending.calls import CustomCall, nodes_of, zeros_of
from gradten._spec.printing import count
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, GradientError

_Position = int | str
"""Where an argument stands in a call: its position, or its keyword."""


def bind(
    signature: inspect.Signature, arguments: Sequence[object], keywords: Mapping[str, object]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise ArgumentError(str(error)) from None


def with_backward(
    forward: Callable[..., object], backward: Callable[..., object]
) -> Callable[..., Any]:
    """Wrap `forward` so that it runs outside the graph, and `backward` gives its gradients."""
    signature = inspect.signature(forward)
    names = [
        name
        for name, each in signature.parameters.items()
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    declared = {name for name, p in signature.parameters.items() if "Tensor" in str(p.annotation)}

    def label(position: _Position) -> str:
        if isinstance(position, str):
            return position
        return names[position] if position < len(names) else f"argument {position}"

    @wraps(forward)
    def call(*arguments: object, **keywords: object) -> Any:
        bound = bind(signature, arguments, keywords)
        bound.apply_defaults()
        values: dict[_Position, object] = {**dict(enumerate(bound.args))}
        values.update(bound.kwargs.items())
        tensors = {position: x for position, x in values.items() if is_tensor(x)}
        for position, value in values.items():
            if position not in tensors and _holds_tensor(value):
                raise ArgumentError(
                    f"{label(position)} holds a tensor, which backward could give no gradient",
                    remedy="pass each tensor as an argument of its own, as in *tensors",
                )
        # The function gets detached tensors, so that a write to one with a gradient can be noticed
        # and refused. A write to any other reaches the caller's tensor.
        guarded = {
            position: apply(DETACH, (x,))
            for position, x in tensors.items()
            if x._meta.requires_grad
        }
        detached = {**tensors, **guarded}
        with Recording(False):
            result = _invoke(forward, (), {**values, **detached})
        for position in [position for position, x in guarded.items() if x._value.version][:1]:
            raise GradientError(
                f"the function writes to {label(position)}, which has a gradient",
                remedy="write to a .clone()",
            )
        results = _results_in(result)
        labelled = {
            at: (label(at), value)
            for at, value in values.items()
            if at in tensors or (value is None and label(at) in declared)
        }
        others = {at: None if at in tensors else value for at, value in values.items()}
        pack = getattr(type(result), "_make", tuple) if isinstance(result, tuple) else None
        record = _CustomBackward(forward.__name__, backward, others, labelled, pack)
        parents = nodes_of([value for _, value in labelled.values()])
        return record.packed(record.link(parents, results, [*results, *tensors.values()]))

    return call


def _results_in(result: object) -> Sequence[Tensor]:
    results = result if isinstance(result, tuple) and result else (result,)
    for y in results:
        if not is_tensor(y):
            raise ArgumentError(
                f"the result must be a tensor or a tuple of tensors, got {type(y).__name__}",
                remedy="make one with gt.tensor or gt.from_numpy",
            )
        if y._meta.requires_grad:
            raise GradientError(
                "the result depends on a tensor with a gradient that is no argument",
                remedy="pass that tensor as an argument, or .detach() it",
            )
    return results


def _holds_tensor(value: object) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    return any(map(_holds_tensor, value)) if isinstance(value, tuple | list) else is_tensor(value)


def _invoke(
    function: Callable[..., object], first: Sequence[object], values: Mapping[_Position, object]
) -> object:
    positional = [value for position, value in values.items() if isinstance(position, int)]
    keywords = {position: value for position, value in values.items() if isinstance(position, str)}
    return function(*first, *positional, **keywords)


class _CustomBackward(CustomCall):
    """The backward function of one call, which has saved its results and then its tensors.

    `labelled` has the tensor arguments, and the optional ones that are absent. `pack` makes the
    tuple of several results.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., object],
        values: dict[_Position, object],
        labelled: dict[_Position, tuple[str, object]],
        pack: Callable[[Sequence[object]], object] | None,
    ) -> None:
        super().__init__(name, list(labelled.values()))
        self._function, self._values, self._pack = function, values, pack
        self._positions = list(labelled)
        self._tensors = [at for at, (_, x) in labelled.items() if x is not None]

    def packed(self, items: Sequence[object]) -> object:
        return self._pack(items) if self._pack else items[0]

    def _for_replay(self) -> tuple[object, tuple[object, ...]]:
        return self._function, tuple(self._values.values())

    def backward(self, gradients: list[Tensor | None], saved: list[Tensor]) -> Sequence[object]:
        results = saved[: len(gradients)]
        tensors = dict(zip(self._tensors, saved[len(gradients) :], strict=True))
        first = self.packed(self.with_zeros(gradients)), self.packed(results)
        returned = _invoke(self._function, first, {**self._values, **tensors})
        shares = list(returned) if isinstance(returned, tuple | list) else [returned]
        positions = self._tensors if len(shares) == len(self._tensors) else self._positions
        if len(shares) != len(positions):
            labels = ", ".join(label for label, _ in self.inputs)
            raise GradientError(
                f"backward returned {count(len(shares), 'value')} for "
                f"{count(len(self.inputs), 'tensor argument')} ({labels})",
                remedy="return a gradient or None for each tensor, and nothing for other arguments",
            ).during(self.name)
        found = dict(zip(positions, shares, strict=True))
        return [
            zeros_of(meta)
            if found.get(at) is None and meta and meta.requires_grad
            else found.get(at)
            for at, (_, meta) in zip(self._positions, self.inputs, strict=True)
        ]
