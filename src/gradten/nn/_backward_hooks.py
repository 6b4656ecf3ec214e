"""A module's backward hooks, which run in nodes around the graph of one call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gradten._core.autograd import Recording, recording
from gradten._core.storage import is_tensor
from gradten._extending.calls import CustomCall, nodes_of
from gradten._ops.training.second_order import is_recorded_pass
from gradten._tensor import Tensor
from gradten.errors import GradientError

_Gradients = tuple[Tensor | None, ...]
_Step = Callable[[_Gradients], _Gradients]
_Hooks = Sequence[Callable[..., Any]]


class _Boundary(CustomCall):
    """Passes values on as they are, and their gradients through `on_gradients`.

    With `fills`, a tensor that has got no gradient gets zeros.
    """

    def __init__(
        self, name: str, values: Sequence[object], on_gradients: _Step, fills: bool = False
    ) -> None:
        super().__init__(name, [(f"item {place}", x) for place, x in enumerate(values)])
        self._on_gradients, self._fills = on_gradients, fills

    def pass_on(self, values: Sequence[object]) -> list[Any]:
        parents = nodes_of(values)
        linked = self.link(parents, values, (), [i for i, node in enumerate(parents) if not node])
        return [
            new if node else old for old, new, node in zip(values, linked, parents, strict=True)
        ]

    def backward(self, gradients: list[Tensor | None], saved: list[Tensor]) -> Sequence[object]:
        with Recording(is_recorded_pass()):
            return self._on_gradients(
                tuple(self.with_zeros(gradients) if self._fills else gradients)
            )


class WatchedCall:
    """One call of a module. Its positional arguments go through `enter`, its result `leave`."""

    def __init__(self, module: object, pre_hooks: _Hooks, hooks: _Hooks) -> None:
        self._module, self._pre_hooks, self._hooks = module, pre_hooks, hooks
        self._name = f"a backward hook of {type(module).__name__}"
        self._grad_output: _Gradients | None = None
        self._count = 0
        self._stand_ins: list[tuple[Tensor, Tensor]] = []
        self._has_inputs = False

    def enter(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self._count = len(args)
        self._has_inputs = bool(self._hooks) and recording.get() and any(nodes_of(args))
        if not self._has_inputs:
            return args
        given = _Boundary(self._name, args, self._at_inputs, fills=True).pass_on(args)
        self._stand_ins = [(x, y) for x, y in zip(args, given, strict=True) if x is not y]
        return tuple(given)

    def leave(self, result: object) -> object:
        # A module that works in place has written to a stand-in, and the caller must see that.
        stand_ins, self._stand_ins = self._stand_ins, []
        values = result if isinstance(result, tuple) else (result,)
        linked = list(values)
        if recording.get() and any(nodes_of(values)):
            linked = _Boundary(self._name, values, self._at_outputs).pass_on(values)
        elif recording.get() and isinstance(result, list | dict) and _has_graph(result):
            raise GradientError(
                f"the module returns a {type(result).__name__}, so the hook would never run",
                remedy="return a tensor or a tuple, or call register_hook on the tensors",
            ).during(self._name)
        for x, stand_in in stand_ins:
            if stand_in._value.version:
                x.copy_(
                    next(
                        (y for v, y in zip(values, linked, strict=True) if v is stand_in), stand_in
                    )
                )
        if not isinstance(result, tuple):
            return linked[0]
        return getattr(type(result), "_make", tuple)(linked)

    def _at_outputs(self, gradients: _Gradients) -> _Gradients:
        for hook in self._pre_hooks:
            gradients = self._replaced(gradients, hook(self._module, gradients))
        if self._has_inputs:
            self._grad_output = gradients
        else:
            for hook in self._hooks:
                hook(self._module, (None,) * self._count, gradients)
        return gradients

    def _at_inputs(self, gradients: _Gradients) -> _Gradients:
        grad_output, self._grad_output = self._grad_output, None
        # A pass that starts within the module, or at a gradient, has not come by the outputs.
        for hook in () if grad_output is None else self._hooks:
            gradients = self._replaced(gradients, hook(self._module, gradients, grad_output))
        return gradients

    def _replaced(self, old: _Gradients, new: object) -> _Gradients:
        if new is None:
            return old
        if not isinstance(new, tuple | list) or len(new) != len(old):
            got = len(new) if isinstance(new, tuple | list) else f"a {type(new).__name__}"
            raise GradientError(
                f"the hook must return None or a tuple of length {len(old)}, got {got}"
            ).during(self._name)
        return tuple(new)


def _has_graph(items: list[object] | dict[object, object]) -> bool:
    values = items.values() if isinstance(items, dict) else items
    return any(is_tensor(x) and x.requires_grad for x in values)
