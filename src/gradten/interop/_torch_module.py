"""A gradten function as a PyTorch module, and one call of it as a node of PyTorch's graph.

Arguments, results and gradients are copied, as in `_from_torch`. Only a module's state is shared.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import gradten as gt
from gradten._core.autograd import Node, Recording, ancestors
from gradten._core.boundary import public
from gradten._ops.convert.other_libraries import require_torch
from gradten._ops.training.gradients import gradients_of, writable_alias
from gradten.errors import GradientError
from gradten.interop._nested import find_nested, map_nested
from gradten.interop._shared_state import SharedState

torch = require_torch()


class GradtenModule(torch.nn.Module):  # type: ignore[misc, name-defined]
    """What `as_torch` returns."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__()
        owner = getattr(function, "__self__", function)
        module = owner if isinstance(owner, gt.nn.Module) else gt.nn.Module()
        self._function, self._state = function, SharedState(module)
        self.training = module.training
        self._state.reconcile(self)

    @public
    def forward(self, *arguments: object, **keywords: object) -> Any:
        pairs = self._state.reconcile(self)
        parameters = [theirs for theirs, _ in pairs]

        given: list[tuple[Any, gt.Tensor, int]] = []

        def convert_argument(tensor: Any) -> gt.Tensor:
            pairs.append((tensor, gt.from_torch(tensor, requires_grad=tensor.requires_grad)))
            x = writable_alias(pairs[-1][1])
            given.append((tensor, x, x._value.version))
            return x

        arguments, keywords = map_nested((arguments, keywords), torch.Tensor, convert_argument)
        with Recording(torch.is_grad_enabled()):
            result = self._function(*arguments, **keywords)
        self._state.reconcile(self)  # A buffer may have been replaced.
        # An argument that was written to is copied back to PyTorch, like a result.
        written = [(tensor, x) for tensor, x, version in given if x._value.version != version]
        outputs: list[gt.Tensor] = [*find_nested(result, gt.Tensor), *(x for _, x in written)]
        pairs = self._pairs_with_gradient(pairs, outputs) if torch.is_grad_enabled() else []
        if pairs:
            call = _RecordedCall([x for _, x in pairs], outputs)
            converted = iter(_TorchNode.apply(call, parameters, *[theirs for theirs, _ in pairs]))
        else:
            converted = map(gt.to_torch, outputs)
        result = map_nested(result, gt.Tensor, lambda _: next(converted))
        for (tensor, _), values in zip(written, converted, strict=True):
            tensor.copy_(values)
        return result

    def _pairs_with_gradient(
        self, pairs: list[tuple[Any, gt.Tensor]], outputs: list[gt.Tensor]
    ) -> list[tuple[Any, gt.Tensor]]:
        """Of the pairs of PyTorch's and gradten's tensors, those that need and get a gradient."""
        root = Node("as_torch", [], [])
        reached = {
            node for y in outputs for node in ancestors(y._value.node or root) if node.keeps_grad
        }
        if {node for node in reached if not node.edges} - {x._value.leaf for _, x in pairs}:
            raise GradientError(
                "the result depends on a tensor with a gradient that PyTorch could not train",
                remedy="pass the gt.nn.Module that holds it to as_torch, or freeze or detach it",
            ).during(self.extra_repr())
        return [(t, x) for t, x in pairs if t.requires_grad and x._value.leaf in reached]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self._state.module.train(mode)
        return self

    def extra_repr(self) -> str:
        return getattr(self._function, "__qualname__", type(self._function).__name__)

    def __repr__(self) -> str:
        return f"as_torch({self.extra_repr()})"

    # PyTorch moves, saves, loads and copies a module through these.

    def _apply(self, *arguments: object, **keywords: object) -> Self:
        self._state.reconcile(self)
        super()._apply(*arguments, **keywords)
        self._state.reconcile(self)
        return self

    def _save_to_state_dict(self, *arguments: object, **keywords: object) -> None:
        self._state.reconcile(self)
        super()._save_to_state_dict(*arguments, **keywords)

    def _load_from_state_dict(self, *arguments: object, **keywords: object) -> None:
        self._state.reconcile(self)
        super()._load_from_state_dict(*arguments, **keywords)

    def __getstate__(self) -> object:
        self._state.reconcile(self)
        return super().__getstate__()

    def __setstate__(self, state: object) -> None:
        super().__setstate__(state)
        self._state.reconcile(self)


class _RecordedCall:
    def __init__(self, inputs: list[gt.Tensor], outputs: list[gt.Tensor]) -> None:
        self.inputs, self.outputs = inputs, outputs

    def gradients(self, given: Sequence[Any]) -> list[Any]:
        """The inputs' gradients, from the outputs' gradients. `None` means no dependence."""
        started = [(y, g) for y, g in zip(self.outputs, given, strict=True) if g is not None]
        if not started:
            return [None] * len(self.inputs)
        seeded = [(y, gt.from_torch(g)) for y, g in started]
        inputs = {f"input {index}": x for index, x in enumerate(self.inputs)}
        found = gradients_of(seeded, inputs.values(), retain=True, create=False)
        return [
            None if gradient is None else _to_torch_gradient(x, gradient)
            for x, gradient in zip(self.inputs, found, strict=True)
        ]


def _to_torch_gradient(x: gt.Tensor, gradient: gt.Tensor) -> Any:
    """Most of PyTorch's optimisers refuse a sparse gradient of a dense tensor."""
    return gt.to_torch(gradient if x.layout is gt.Sparse else gradient.to_dense())


class _TorchNode(torch.autograd.Function):  # type: ignore[misc, name-defined]
    @staticmethod
    def forward(
        context: Any, call: _RecordedCall, parameters: list[Any], *_: object
    ) -> tuple[Any, ...]:
        context.call = call
        # gradten's graph reads their memory, so PyTorch must refuse a pass after a write to it.
        context.save_for_backward(*parameters)
        context.set_materialize_grads(False)
        results = tuple(map(gt.to_torch, call.outputs))
        pairs = zip(results, call.outputs, strict=True)
        context.mark_non_differentiable(*[theirs for theirs, y in pairs if y._value.node is None])
        return results

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise GradientError(
                "a second derivative does not cross from PyTorch",
                remedy="take it within gradten, or leave out create_graph=True",
            ).during("as_torch")
        context.saved_tensors  # noqa: B018  # Reading them makes PyTorch check for writes.
        if context.call is None:
            raise GradientError(
                "an earlier backward pass freed the graph",
                remedy="compute the result again, or pass retain_graph=True the first time",
            ).during("as_torch")
        found = context.call.gradients(gradients)
        # Without this private query, the graph lives as long as PyTorch's result does.
        if not getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)():
            context.call = None
        return None, None, *found
