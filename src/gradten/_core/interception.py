"""Hooks by which a block of code sees, or replaces, everything that is done to tensors' data.

Dry runs, the search for NaNs, second derivatives, `vmap` and `gt.compile` each have an
`Interceptor`. The rest of the library reports to the active ones through the functions here.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

if TYPE_CHECKING:
    from gradten._backend.protocol import Array
    from gradten._core.autograd import Node
    from gradten._core.plans import Operand, Plan
    from gradten._core.type_aliases import Tensor

_T = TypeVar("_T")

any_interceptor: list[None] = []
"""Has an item for each open block in any thread. Hot paths test only whether it is empty."""

ambient_state: list[Callable[[], Hashable]] = []
"""Functions that each return some global state of the library, which no guard can reach.

A trace is replayed only while they return what they did when the traced call began.
"""

_stack: ContextVar[tuple[Interceptor, ...]] = ContextVar("gradten.interceptors", default=())


class KernelCall(NamedTuple):
    """One call of a kernel. `data` has the arrays of the `operands`.

    For a write, `target` is the tensor that gets the kernel's result as its data. `out` is then the
    target's array, or `None` if that array must stay as it is.
    """

    plan: Plan
    operands: tuple[Operand, ...]
    options: tuple[object, ...]
    data: tuple[Array, ...]
    target: Tensor | None = None
    out: Array | None = None


class Interceptor:
    """The hooks that `intercept` installs. By default they change nothing."""

    computes: ClassVar[bool] = True
    """Whether kernels run. If not, plans have no back end, and `run` must not call kernels."""

    checks_values: ClassVar[bool] = True
    """Whether operations may read their operands in order to refuse bad values."""

    traces: ClassVar[bool] = False
    """Whether it records calls for a replay, so that `hide_from_traces` applies to it."""

    _open = False

    def run(self, call: KernelCall) -> Array:
        """Give the kernel's result, or a tuple of several. Only outer interceptors are active."""
        return execute(call)

    def on_result(self, call: KernelCall, result: Tensor) -> None:
        """The call's first result has been made, and is in the graph."""

    def on_node(self, node: Node) -> None:
        """A user's operation has been given `node`, to which no one kernel call belongs."""

    def on_read(self, x: Tensor, operation: str, sizing: bool) -> None:
        """Python is about to see the values of `x`; with `sizing`, to find a result's shape."""

    def on_change(self, holder: object, attributes: tuple[str, ...]) -> None:
        """These attributes of `holder`, which may outlive the block, are about to be set."""

    def on_enter(self, callee: object, arguments: Mapping[Any, object]) -> None:
        """A public function or a module is about to be called."""

    def on_exit(self, callee: object, result: object) -> None:
        """The call of `callee` has ended. If it has failed, `result` is `None`."""

    def on_gradient(self, node: Node, gradient: object, share: object, total: object) -> None:
        """`node` has turned its `gradient` into a parent's `share`, whose sum is now `total`."""

    def on_grad_read(self, node: Node) -> None:
        """The `grad` of a leaf is about to be read."""

    def on_repeat(self, action: Callable[[], object]) -> None:
        """`repeat_on_replay` has run `action`."""

    def on_validate(self, check: Callable[..., object], tensors: tuple[Tensor, ...]) -> None:
        """`validate` has run `check` on these tensors, and they have passed."""

    def takes_validation(self, check: Callable[..., object], tensors: tuple[Tensor, ...]) -> bool:
        """Whether this has done the work of `validate`. Only outer interceptors are active."""
        return False

    def on_bypass(self, deed: str) -> None:
        """Data is about to come from something other than a kernel. `deed` says from what."""

    def on_backward(self, node: Node | None) -> None:
        """A backward pass is at `node`. `None` says that the pass has ended or failed."""


@contextmanager
def intercept(interceptor: Interceptor) -> Iterator[None]:
    """Install `interceptor` in this thread or task, inside those that are already active."""
    before = _stack.get()
    any_interceptor.append(None)
    try:
        _stack.set((*interceptors(), interceptor))
        interceptor._open = True
        yield
    finally:
        interceptor._open = False
        _stack.set(before)
        any_interceptor.pop()


@contextmanager
def suspend_interceptors() -> Iterator[None]:
    """Hide a block from every interceptor."""
    token = _stack.set(())
    try:
        yield
    finally:
        _stack.reset(token)


class AnnouncedCall:
    """A `with` block that announces a call of `callee`. Pass the result to `set_result`.

    A wrapper would add a frame, which would mislead a function that inspects its caller.
    """

    def __init__(self, callee: object, arguments: Mapping[Any, object]) -> None:
        self._callee, self._arguments = callee, arguments
        self._result: object = None

    def __enter__(self) -> AnnouncedCall:
        self._told = interceptors()
        for each in self._told:
            each.on_enter(self._callee, self._arguments)
        return self

    def set_result(self, result: _T) -> _T:
        self._result = result
        return result

    def __exit__(self, *_: object) -> None:
        if len(self._told) == 1:
            self._told[0].on_exit(self._callee, self._result)
            return
        # Every interceptor must be told, even if another one raises an error.
        with ExitStack() as stack:
            for each in self._told:
                stack.callback(each.on_exit, self._callee, self._result)


def interceptors() -> tuple[Interceptor, ...]:
    """The active interceptors of this thread or task, outermost first."""
    # An asyncio task inherits the stack of its creator, and may outlive the blocks on it.
    return tuple([each for each in _stack.get() if each._open]) if any_interceptor else ()


def execute(call: KernelCall) -> Array:
    """Hand `call` to the innermost interceptor, or to its kernel if there is none."""
    stack = interceptors()
    if not stack:
        kernel = call.plan.kernel
        return kernel(*call.data) if call.target is None else kernel(*call.data, out=call.out)
    token = _stack.set(stack[:-1])
    try:
        return stack[-1].run(call)
    finally:
        _stack.reset(token)


def is_computing() -> bool:
    """Whether kernels run, as they do outside a dry run."""
    return not any_interceptor or all(each.computes for each in interceptors())


def may_check_values() -> bool:
    """Whether an operation may read its operands just to refuse bad ones. See `validate`."""
    return not any_interceptor or all(each.checks_values for each in interceptors())


def validate(check: Callable[..., object], *tensors: Tensor) -> None:
    """Run `check(*tensors)`, which reads their values and raises an error for bad ones.

    Each replay of a trace runs `check` too, on the replay's values. So it must use no other tensor,
    and must not keep a module alive.
    """
    if not any_interceptor:
        check(*tensors)
    elif may_check_values() and not _is_validation_taken(check, tensors):
        with hide_from_traces():
            check(*tensors)
        for each in interceptors():
            each.on_validate(check, tensors)


def _is_validation_taken(check: Callable[..., object], tensors: tuple[Tensor, ...]) -> bool:
    stack = interceptors()
    for depth in reversed(range(len(stack))):
        token = _stack.set(stack[:depth])
        try:
            if stack[depth].takes_validation(check, tensors):
                return True
        finally:
            _stack.reset(token)
    return False


def announce_change(holder: object, *attributes: str) -> None:
    """Announce that these attributes are about to be set, so that a dry run can restore them."""
    for each in interceptors():
        each.on_change(holder, attributes)


def announce_grad_read(node: Node) -> None:
    """Announce that the `grad` of a leaf is about to be read."""
    for each in interceptors():
        each.on_grad_read(node)


def announce_bypass(deed: str) -> None:
    """Announce data that no kernel makes, which a trace must not take for a constant."""
    for each in interceptors():
        each.on_bypass(deed)


@contextmanager
def hide_from_traces() -> Iterator[None]:
    """Keep operations that set something up once, such as an optimiser's state, out of traces."""
    token = _stack.set(tuple([each for each in interceptors() if not each.traces]))
    try:
        yield
    finally:
        _stack.reset(token)


def repeat_on_replay(action: Callable[[], object]) -> None:
    """Run Python code that each replay of a trace must run too, such as a schedule's step."""
    if not any_interceptor:
        action()
        return
    with hide_from_traces():
        action()
    for each in interceptors():
        each.on_repeat(action)
