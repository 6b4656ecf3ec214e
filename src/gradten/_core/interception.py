"""Hooks by which a block of code sees, or replaces, everything that is done to tensors' data.

Dry runs, the search for NaNs, second derivatives and `gt.compile` are each an `Interceptor`. The
rest of the library reports to the active interceptors through the functions in this module.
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
    from gradten._tensor.type_aliases import Tensor

_T = TypeVar("_T")

anywhere: list[None] = []
"""Has an item for each open block in any thread. Hot paths test only whether it is empty."""

ambient: list[Callable[[], Hashable]] = []
"""Functions that each return some global state of the library, which no guard can reach.

A trace is replayed only while they return what they did when the traced call began.
"""

_stack: ContextVar[tuple[Interceptor, ...]] = ContextVar("gradten.interceptors", default=())


class Call(NamedTuple):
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

    records_gradients: ClassVar[bool] = False
    """Whether it stands for a backward pass with `create_graph`."""

    _open = False

    def run(self, call: Call) -> Array:
        """Give the kernel's result, or a tuple of several. Only outer interceptors are active."""
        return execute(call)

    def finished(self, call: Call, result: Tensor) -> None:
        """The call's first result has been made, and is in the graph."""

    def reading(self, x: Tensor, operation: str, sizing: bool) -> None:
        """Python is about to see the values of `x`; with `sizing`, to find a result's shape."""

    def changing(self, holder: object, attributes: tuple[str, ...]) -> None:
        """These attributes of `holder`, which may outlive the block, are about to be set."""

    def entering(self, callee: object, arguments: Mapping[Any, object]) -> None:
        """A public function or a module is about to be called."""

    def leaving(self, callee: object, result: object) -> None:
        """The call of `callee` has ended. If it has failed, `result` is `None`."""

    def passing(self, node: Node, gradient: object, share: object, total: object) -> None:
        """`node` has turned its `gradient` into a parent's `share`, whose sum is now `total`."""

    def looking(self, node: Node) -> None:
        """The `grad` of a leaf is about to be read."""

    def repeating(self, action: Callable[[], object]) -> None:
        """`repeat_on_replay` has run `action`."""

    def validating(self, check: Callable[..., object], tensors: tuple[Tensor, ...]) -> None:
        """`validate` has run `check` on these tensors, and they have passed."""

    def bypassing(self, deed: str) -> None:
        """Data is about to come from something other than a kernel. `deed` says from what."""

    def differentiating(self, node: Node | None) -> None:
        """A backward pass is at `node`. `None` says that the pass has ended or failed."""


@contextmanager
def intercepting(interceptor: Interceptor) -> Iterator[None]:
    """Install `interceptor` in this thread or task, inside those that are already active."""
    before = _stack.get()
    anywhere.append(None)
    try:
        _stack.set((*interceptors(), interceptor))
        interceptor._open = True
        yield
    finally:
        interceptor._open = False
        _stack.set(before)
        anywhere.pop()


@contextmanager
def suspended() -> Iterator[None]:
    """Hide a block from every interceptor."""
    token = _stack.set(())
    try:
        yield
    finally:
        _stack.reset(token)


class Announced:
    """A `with` block that announces a call of `callee`. Pass the result to `set_result`.

    It is a block and not a wrapper, since an extra frame would mislead a function that inspects its
    caller.
    """

    def __init__(self, callee: object, arguments: Mapping[Any, object]) -> None:
        self._callee, self._arguments = callee, arguments
        self._result: object = None

    def __enter__(self) -> Announced:
        self._told = interceptors()
        for each in self._told:
            each.entering(self._callee, self._arguments)
        return self

    def returning(self, result: _T) -> _T:
        self._result = result
        return result

    def __exit__(self, *_: object) -> None:
        if len(self._told) == 1:
            self._told[0].leaving(self._callee, self._result)
            return
        # Every interceptor must be told, even if another one raises an error.
        with ExitStack() as stack:
            for each in self._told:
                stack.callback(each.leaving, self._callee, self._result)


def interceptors() -> tuple[Interceptor, ...]:
    """The active interceptors of this thread or task, outermost first."""
    # An asyncio task inherits the stack of its creator, and may outlive the blocks on it.
    return tuple([each for each in _stack.get() if each._open]) if anywhere else ()


def execute(call: Call) -> Array:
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


def computing() -> bool:
    """Whether kernels run, as they do outside a dry run."""
    return not anywhere or all(each.computes for each in interceptors())


def checking_values() -> bool:
    """Whether an operation may read its operands just to refuse bad ones. See `validate`."""
    return not anywhere or all(each.checks_values for each in interceptors())


def validate(check: Callable[..., object], *tensors: Tensor) -> None:
    """Run `check(*tensors)`, which reads their values and raises an error for bad ones.

    Each replay of a trace runs `check` too, on the replay's values. So it must use no other tensor,
    and must not keep a module alive.
    """
    if not anywhere:
        check(*tensors)
    elif checking_values():
        with aside():
            check(*tensors)
        for each in interceptors():
            each.validating(check, tensors)


def changing(holder: object, *attributes: str) -> None:
    """Announce that these attributes are about to be set, so that a dry run can restore them."""
    for each in interceptors():
        each.changing(holder, attributes)


def looking(node: Node) -> None:
    """Announce that the `grad` of a leaf is about to be read."""
    for each in interceptors():
        each.looking(node)


def bypassing(deed: str) -> None:
    """Announce data that no kernel makes, which a trace must not take for a constant."""
    for each in interceptors():
        each.bypassing(deed)


@contextmanager
def aside() -> Iterator[None]:
    """Keep operations that set something up once, such as an optimiser's state, out of traces."""
    token = _stack.set(tuple([each for each in interceptors() if not each.traces]))
    try:
        yield
    finally:
        _stack.reset(token)


def each_time(action: Callable[[], object]) -> None:
    """Run Python code that each replay of a trace must run too, such as a schedule's step."""
    if not anywhere:
        action()
        return
    with aside():
        action()
    for each in interceptors():
        each.repeating(action)
