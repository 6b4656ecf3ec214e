"""Stopping at the first operation that gives a NaN."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from gradten import _ops
from gradten._core.autograd import Node, Recording, backpropagate
from gradten._core.batching import Batched
from gradten._core.boundary import Line, during, public, user_line
from gradten._core.dispatch import copy_of, has_data
from gradten._core.interception import Interceptor, KernelCall, intercept, suspend_interceptors
from gradten._core.storage import is_tensor
from gradten._ops.training import gradients
from gradten._ops.write import assignment, in_place
from gradten._rules.common.table import RULES, SUBMODULES
from gradten._rules.common.values import as_flag
from gradten._tensor import Tensor
from gradten.errors import AnomalyError

_Rows = list[tuple[str, str]]


@public
def detect_anomaly(enabled: bool = True) -> AbstractContextManager[None]:
    """Raise `AnomalyError` at the first operation, forward or backward, that gives a NaN.

    The message has the operation and the line that called it. Each result is inspected, so the
    block is slow, and waits for a GPU at every step. It holds for this thread or task only.

    >>> try:
    ...     with gt.detect_anomaly():
    ...         gt.tensor([0.0, 4.0], requires_grad=True).sqrt()[1].backward()
    ... except gt.AnomalyError as error:
    ...     print(error.operation, error.reason, sep=": ")
    sqrt: its backward pass made NaN in 1 of 2 elements
    """
    with during("detect_anomaly"):
        as_flag("enabled", enabled)
    return intercept(_Detector()) if enabled else nullcontext()


class _CallSite(NamedTuple):
    """The public operation that a kernel ran for, and where that was called."""

    operation: str
    rows: _Rows
    line: Line


def _count(x: object, test: str) -> int:
    """How many elements of a float tensor pass `test`, which is "isnan" or "isinf"."""
    with suspend_interceptors(), Recording(False):
        if not (is_tensor(x) and x.dtype.is_inexact and has_data(x)):
            return 0
        while isinstance(data := x._value.data, Batched):
            x = data.whole
        return int(getattr(x.values() if x._meta.sparse else x, test)().sum())


def _tensors(label: str, item: object) -> Iterator[tuple[str, Tensor]]:
    if is_tensor(item):
        yield label, item
    elif isinstance(item, tuple | list):
        for index, member in enumerate(item):
            if is_tensor(member):
                yield f"{label}[{index}]", member


def _describe_values(x: Tensor) -> str:
    held = [word for word, test in (("NaN", "isnan"), ("infinity", "isinf")) if _count(x, test)]
    return x._describe() + (f", holds {' and '.join(held)}" if held else "")


def operation_name(function: Any) -> str:
    """The name of a public function, with that of its submodule if its rule is named so."""
    name: str = function.__name__
    for submodule in SUBMODULES:
        exported = getattr(sys.modules.get(f"gradten.{submodule}"), name, None)
        if f"{submodule}.{name}" in RULES and getattr(exported, "__wrapped__", None) is function:
            return f"{submodule}.{name}"
    return name


def is_operation(callee: Any) -> bool:
    """Whether `callee` is a public function that computes, unlike one that handles the graph."""
    module: str = getattr(callee, "__module__", "")
    return module.startswith(_ops.__name__) and module != gradients.__name__


def _is_judged_whole(callee: Any) -> bool:
    """Whether only the result of `callee` is checked, as it may make a NaN inside and mask it."""
    return is_operation(callee) or callee is _BACKWARD_PASS


_WRITE_MODULES = (assignment.__name__, in_place.__name__)
_BACKWARD_PASS = vars(backpropagate)["__wrapped__"]


class _Detector(Interceptor):
    """Checks the result of each outermost public operation, and each share of a backward pass."""

    def __init__(self) -> None:
        self._open_calls: list[tuple[str, Mapping[Any, object]]] = []
        self._operation = ""
        """The public name of the operation that the last kernel ran for."""
        self._layers: list[object] = []
        self._node: Node | None = None
        """The node whose derivative is running. Under `create_graph`, that is recorded too."""

    def on_enter(self, callee: Any, arguments: Mapping[Any, object]) -> None:
        if hasattr(callee, "named_modules"):
            self._layers.append(callee)
        elif _is_judged_whole(callee):
            if callee.__module__ in _WRITE_MODULES:
                with suspend_interceptors():  # The message shows the operands as before the write.
                    arguments = {k: copy_of(x) if is_tensor(x) else x for k, x in arguments.items()}
            self._open_calls.append((operation_name(callee), arguments))

    def on_exit(self, callee: Any, result: object) -> None:
        if hasattr(callee, "named_modules"):
            self._layers.pop()
        elif _is_judged_whole(callee):
            name, arguments = self._open_calls.pop()
            if not self._open_calls:
                is_named = name in RULES or callee.__module__ in _WRITE_MODULES
                self._check(name if is_named else self._operation, arguments, result)

    def on_backward(self, node: Node | None) -> None:
        self._node = node

    def on_result(self, call: KernelCall, result: Tensor) -> None:
        # The function of an operator such as `+` has no rule's name, so the plan's name serves.
        names = [name for name, _ in self._open_calls if name in RULES]
        self._operation = names[0] if names else call.plan.operation
        if (node := result._value.node) is not None and not hasattr(node, "origin"):
            node.origin = self._origin()
        written = [call.operands[i] for i in getattr(call.plan, "writes", ())]
        if not self._open_calls or ((written or call.target is not None) and self._node is None):
            given = [x for x in call.operands if all(x is not y for y in (result, *written))]
            self._check(self._operation, {"operands": given}, written or result)

    def on_node(self, node: Node) -> None:
        node.origin = _CallSite(node.operation, self._layer(), user_line())

    def _origin(self) -> _CallSite:
        if self._node is None:
            return _CallSite(self._operation, self._layer(), user_line())
        origin = _origin_of(self._node)
        return origin._replace(operation=f"the gradient of {origin.operation}")

    def _layer(self) -> _Rows:
        return [("in", type(layer).__name__) for layer in self._layers[-1:]]

    def _check(self, operation: str, arguments: Mapping[Any, object], result: object) -> None:
        for _, y in _tensors("result", result):
            if count := _count(y, "isnan"):
                given = [pair for key, x in arguments.items() for pair in _tensors(str(key), x)]
                given = [(label, x) for label, x in given if label != "out"]
                inherited = not given or any(_count(x, "isnan") for _, x in given)
                rows = [(label, _describe_values(x)) for label, x in given[:_SHOWN]]
                raise AnomalyError(
                    f"{'passed on' if inherited else 'made'} {_amount(count, y)}",
                    remedy=_FROM_OUTSIDE if inherited else None,
                ).during(operation, [*rows, *self._layer(), ("at", str(user_line()))])

    def on_gradient(self, node: Node, gradient: object, share: object, total: object) -> None:
        count = _count(total, "isnan")
        if not count or not is_tensor(total):
            return
        operation, rows, line = _origin_of(node)
        remedy = None
        if not _count(share, "isnan"):
            reason = f"adding its gradient to others made {_amount(count, total)}"
        elif _count(gradient, "isnan"):
            reason, remedy = f"its backward pass passed on {_amount(count, total)}", _FROM_OUTSIDE
        else:
            reason = f"its backward pass made {_amount(count, total)}"
        given = [("gradient", _describe_values(gradient))] if is_tensor(gradient) else []
        at = str(line) if line.number else "a line outside the block"
        raise AnomalyError(reason, remedy=remedy).during(operation, [*given, *rows, ("at", at)])


_FROM_OUTSIDE = "the NaN is in the data, or was made outside gt.detect_anomaly()"
_SHOWN = 8


def _origin_of(node: Node) -> _CallSite:
    origin = getattr(node, "origin", None)
    return origin if isinstance(origin, _CallSite) else _CallSite(node.operation, [], Line("", 0))


def _amount(count: int, x: Tensor) -> str:
    return f"NaN in {count:,} of {x.numel():,} elements" if x.numel() > 1 else "NaN"
