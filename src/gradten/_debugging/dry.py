"""Running code on types alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from gradten._backend.protocol import Array
from gradten._core.autograd import Node
from gradten._core.interception import Interceptor, KernelCall, intercept
from gradten._core.storage import NoData, Value, is_tensor
from gradten._ops.training.state import moment
from gradten._tensor import Tensor
from gradten.errors import DryRunError

_ABSENT = object()


def dry_run() -> AbstractContextManager[None]:
    """Within this block, tensors have a type and no values, on any device, present or not.

    Operations check their arguments and record gradients, but compute and allocate nothing.
    Real tensors may be operands, and are as they were when the block ends. The block holds for
    this thread or task only.

    >>> with gt.dry_run():
    ...     w = gt.randn(feature=65_536, out=65_536, device="cuda", requires_grad=True)
    ...     (gt.ones(batch=8, feature=65_536, device="cuda") @ w).sum().backward()
    ...     w.grad.shape
    (65536, 65536)
    """
    return run_dry(DryRun())


@contextmanager
def run_dry(run: DryRun) -> Iterator[None]:
    """Install `run` for a block, and undo its changes afterwards."""
    try:
        with intercept(run):
            yield
    finally:
        run.undo()


class DryRun(Interceptor):
    """Calls no kernel, and notes each change to a real object so that `undo` can reverse it."""

    computes = False
    checks_values = False

    def __init__(self) -> None:
        self._start = moment()
        self._attributes: dict[tuple[int, str], tuple[object, object]] = {}
        self._contents: dict[int, tuple[Any, Any]] = {}
        self._written: set[Value] = set()

    def run(self, call: KernelCall) -> Array:
        if call.target is not None:
            self._written.add(call.target._value)
        results = tuple(NoData() for _ in call.plan.metas)
        return results if len(results) > 1 else results[0]

    def on_read(self, x: Tensor, operation: str, sizing: bool) -> None:
        root = x._value.root or x._value
        if root in self._written or any(value.twin is root for value in self._written):
            raise DryRunError(
                "the tensor was written to in this dry run, and its new values are not known",
                remedy="after the block it has its old values again",
            ).during(operation, x._as_operand())

    def on_enter(self, callee: Any, arguments: Mapping[Any, object]) -> None:
        # A module may store what it computes, as in a cache, without announcing that.
        if hasattr(callee, "named_modules"):
            self._keep_contents(vars(callee))

    def on_change(self, holder: Any, attributes: tuple[str, ...]) -> None:
        value = holder._value if is_tensor(holder) else holder
        if isinstance(value, Value) and type((value.root or value).data) is NoData:
            return
        if isinstance(holder, Node) and holder.order > self._start:
            return
        for name in attributes:
            if (id(holder), name) not in self._attributes:
                old = getattr(holder, name, _ABSENT)
                self._attributes[id(holder), name] = holder, old
                self._keep_contents(old)

    def _keep_contents(self, item: object) -> None:
        if isinstance(item, dict | list | set) and id(item) not in self._contents:
            self._contents[id(item)] = item, item.copy()
        elif not isinstance(item, tuple):
            return
        for member in item.values() if isinstance(item, dict) else item:
            self._keep_contents(member)

    def undo(self) -> None:
        for (_, name), (holder, old) in self._attributes.items():
            if old is not _ABSENT:
                setattr(holder, name, old)
            elif hasattr(holder, name):
                delattr(holder, name)
        for container, old in self._contents.values():
            _refill(container, old)
        self._attributes, self._contents, self._written = {}, {}, set()


def _refill(container: Any, old: Any) -> None:
    """Give `container` its old contents in place, since other objects may refer to it."""
    if isinstance(container, list):
        container[:] = old
    elif isinstance(container, set):
        container &= old
        container |= old
    else:
        for key in container.keys() - old.keys():
            del container[key]
        for key, item in old.items():
            container[key] = item
