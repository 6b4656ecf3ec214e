"""The switch by which a block of code sees, or replaces, all that is done to tensors' data."""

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
"""One item for each open block of any thread. While it is empty, an operation asks no more."""

ambient: list[Callable[[], Hashable]] = []
"""Each gives some state of the library that no object of a call leads to, and that its code reads.

A trace is replayed only while these give what they gave when the traced call began.
"""

_stack: ContextVar[tuple[Interceptor, ...]] = ContextVar("gradten.interceptors", default=())


class Call(NamedTuple):
    """One run of a kernel. `data` is that of the `operands`.

    `target` is the tensor that `assign` or `out=` overwrites. Its data becomes the kernel's
    result, for which `out` is its own memory, or `None` if that is shared.
    """

    plan: Plan
    operands: tuple[Operand, ...]
    options: tuple[object, ...]
    data: tuple[Array, ...]
    target: Tensor | None = None
    out: Array | None = None


class Interceptor:
    """What `intercepting` installs. By default it changes nothing."""

    computes: ClassVar[bool] = True
    """If not, plans are made without a back end, and `run` must not call their kernels."""

    checks_values: ClassVar[bool] = True
    """Whether operations may read their operands in order to refuse bad values."""

    traces: ClassVar[bool] = False
    """Whether it records the calls for a replay, and so must not see those made `aside`."""

    records_gradients: ClassVar[bool] = False
    """Whether it stands for a backward pass with `create_graph`."""

    _open = False

    def run(self, call: Call) -> Array:
        """The result's data; a tuple, if there are several. Only outer blocks are active here."""
        return execute(call)

    def finished(self, call: Call, result: Tensor) -> None:
        """The call's (first) result has been made and recorded."""

    def reading(self, x: Tensor, operation: str, sizing: bool) -> None:
        """Python is about to see the values of `x`; with `sizing`, to find a result's shape."""

    def changing(self, holder: object, attributes: tuple[str, ...]) -> None:
        """These attributes of an object that may outlive the block are about to be set."""

    def entering(self, callee: object, arguments: Mapping[Any, object]) -> None:
        """A public function or a module is about to be called."""

    def leaving(self, callee: object, result: object) -> None:
        """That call has returned `result`, or else has failed, and `result` is `None`."""

    def passing(self, node: Node, gradient: object, share: object, total: object) -> None:
        """`node` has made a `share` of its `gradient`, and added it to a parent's `total`."""

    def looking(self, node: Node) -> None:
        """The `grad` of a leaf is about to be read."""

    def repeating(self, action: Callable[[], object]) -> None:
        """`each_time` has run `action`."""

    def validating(self, check: Callable[..., object], tensors: tuple[Tensor, ...]) -> None:
        """`validate` has run `check` on these tensors, and it has raised nothing."""

    def bypassing(self, deed: str) -> None:
        """Data is about to come from elsewhere than a kernel. `deed` says how."""

    def differentiating(self, node: Node | None) -> None:
        """A backward pass turns to `node`; or with `None`, has ended or failed."""


@contextmanager
def intercepting(interceptor: Interceptor) -> Iterator[None]:
    """Install `interceptor` in this thread or task, within those that are active."""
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
    """A block that calls `callee`, and hands the result to `returning`.

    It puts no frame between the two, which would mislead a function that looks at its caller.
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
        # Each must hear of it, even if another raises.
        with ExitStack() as stack:
            for each in self._told:
                stack.callback(each.leaving, self._callee, self._result)


def interceptors() -> tuple[Interceptor, ...]:
    """Those of this thread or task, outermost first."""
    # A task inherits the blocks that it was made in, and may outlive them.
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

    Each replay of a trace runs it too, on its own values. So `check` must use no other tensor, and
    must not hold on to a module.
    """
    if not anywhere:
        check(*tensors)
    elif checking_values():
        with aside():
            check(*tensors)
        for each in interceptors():
            each.validating(check, tensors)


def changing(holder: object, *attributes: str) -> None:
    """Announce that these attributes are about to be set, so that a dry run can undo it."""
    for each in interceptors():
        each.changing(holder, attributes)


def looking(node: Node) -> None:
    """Announce that the `grad` of a leaf is about to be read."""
    for each in interceptors():
        each.looking(node)


def bypassing(deed: str) -> None:
    """Announce data that no kernel makes, and that may differ the next time."""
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
    """Run Python that each replay of a trace must run too, such as a schedule's step."""
    if not anywhere:
        action()
        return
    with aside():
        action()
    for each in interceptors():
        each.repeating(action)
