"""The function that `gt.compile` returns: it finds a trace that fits the call, or makes one."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Any
from weakref import WeakKeyDictionary, ref

from gradten._compile.structure import NoReplay, Parts, form
from gradten._compile.trace import Restart, Trace
from gradten._compile.tracer import Tracer
from gradten._core.autograd import recording
from gradten._core.boundary import is_internal, trim
from gradten._core.interception import ambient, anywhere, intercepting, interceptors
from gradten._core.storage import NoData, Value
from gradten._watching.guard import is_module
from gradten.errors import ArgumentError, CompileError, TensorError

MAX_FORMS = 64
"""For how many forms of arguments a function keeps traces."""

MAX_STATES = 4
"""How many traces it keeps for each form, as for training and evaluation."""

PATIENCE = 8
"""After so many traces in a row for the same tensor types, it warns."""

_RETRY = 64


class CompileWarning(CompileError, UserWarning):
    """A function runs plainly. Where warnings are errors, this is the `CompileError` to catch."""


def compiled(function: Any) -> Any:
    if is_module(function):
        return _twin(function)
    if not callable(function) or isinstance(function, type):
        reason = f"expected a function or a module, got {type(function).__name__}"
        raise ArgumentError(reason).during("compile")
    lazy = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
    if any(test(function) for test in lazy):
        raise ArgumentError(
            "a generator or coroutine runs after the call has returned, so it cannot be traced",
            remedy="compile the function that it calls at each step",
        ).during("compile")
    cache = _Cache(function)

    # A plain function, so that it can be a method.
    @wraps(function, updated=())
    def call(*arguments: object, **keywords: object) -> object:
        try:
            return cache.call(arguments, keywords)
        except TensorError as error:
            trim(error)
            raise

    return call


class _Slot:
    """The traces for one form of arguments. The list is replaced, so threads need no lock."""

    def __init__(self, *key: object) -> None:
        self.traces: list[Trace] = []
        self.misses = 0
        """How many calls in a row were not replayed."""

        self.changes = 0
        """How many traces in a row have changed some state."""


class _Cache:
    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._slot = lru_cache(MAX_FORMS)(_Slot)
        self._misses: tuple[object, int] = None, 0
        self._unused = 0
        self._warned = False

    def call(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> object:
        if anywhere and interceptors():
            # A dry run, the search for a NaN or an outer trace must see each operation.
            return self._function(*arguments, **keywords)
        parts = Parts([], [self._function], [])
        try:
            given = _form(arguments, keywords, parts)
        except RecursionError:
            self._warn("an argument contains itself")
            return self._function(*arguments, **keywords)
        places: dict[Value, int] = {}
        handles: dict[int, int] = {}
        key = [given, recording.get()]
        for read in ambient:
            key.append(read())
        for x in parts.tensors:
            value = x._value
            try:
                node, leaf = value.node, value.leaf
                has_data = type(value.data) is not NoData
            except TensorError:
                has_data = False  # The function may never read this copy, which is out of date.
            if not has_data:
                return self._function(*arguments, **keywords)
            key += places.setdefault(value, len(places)), handles.setdefault(id(x), len(handles))
            key += node is None, leaf is None, node is leaf, not value.retained
            # The strides decide in which order a sum adds, and so its last bits.
            key += value.is_parameter, value.is_buffer, getattr(value.data, "strides", None)
        values = [*places]
        slot, cause = self._slot(*key), "a Python argument"
        for trace in slot.traces:
            fit = trace.fit(values, parts)
            if isinstance(fit, str):
                cause = fit
                continue
            self._misses, self._unused, slot.misses, slot.changes = (None, 0), 0, 0, 0
            try:
                return trace.replay(fit, parts)
            except Restart:
                break
        else:
            self._unused, slot.misses = self._unused + 1, slot.misses + 1
            # While forms never come back, as in decoding, one is traced only if it does.
            is_passing = self._unused > MAX_FORMS and slot.misses == 1
            # A function that is never replayed is traced only now and then.
            if not is_passing and (slot.misses <= PATIENCE or slot.misses % _RETRY == 0):
                result = self._trace(slot, arguments, keywords, values)
                self._count_miss([x._meta for x in parts.tensors], cause)
                return result
        return self._function(*arguments, **keywords)

    def _trace(
        self,
        slot: _Slot,
        arguments: tuple[object, ...],
        keywords: dict[str, object],
        values: list[Value],
    ) -> object:
        parts, after = Parts([], [self._function], []), Parts([], [], [])
        given, mode = _form(arguments, keywords, parts), recording.get()
        tracer = Tracer(parts.tensors, parts.objects)
        with intercepting(tracer):
            result = tracer.observer.run(self._function, *arguments, **keywords)
        tracer.finish()
        if not tracer.observer.is_complete:
            self._warn("a debugger is in the way")
        elif changed := tracer.state.changed():
            # A first call may set something up, after which the state stays as it is.
            slot.changes += 1
            if slot.changes > 1:
                self._warn(tracer.state.obstacle or f"it changes {changed}")
        elif given != _form(arguments, keywords, after) or _ids(parts) != _ids(after):
            self._warn("it changes one of its arguments")
        elif mode != recording.get():
            self._warn("it turns the recording of gradients on or off for its caller")
        else:
            try:
                trace = Trace(tracer, values, parts, result, partial(_forget, ref(slot)))
                slot.traces, slot.changes = [trace, *slot.traces[: MAX_STATES - 1]], 0
            except NoReplay as refusal:
                self._warn(str(refusal))
            except RecursionError:
                self._warn("its result contains itself")
        return result

    def _count_miss(self, types: object, cause: str) -> None:
        earlier, count = self._misses
        self._misses = types, count + 1 if types == earlier else 1
        if self._misses[1] >= PATIENCE:
            self._warn(f"{cause} keeps changing")

    def _warn(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            level, frame = 1, sys._getframe()
            while frame.f_back and is_internal(frame):
                level, frame = level + 1, frame.f_back
            warnings.warn(
                f"gt.compile runs {self._name} plainly, and gains nothing: {cause}\n"
                "  pass what changes as a tensor, keep state in tensors, and do the rest outside",
                CompileWarning,
                stacklevel=level,
            )


def _form(arguments: tuple[object, ...], keywords: dict[str, object], parts: Parts) -> object:
    return (
        (form(arguments, parts), form((*keywords.items(),), parts))
        if keywords
        else form(arguments, parts)
    )


def _ids(parts: Parts) -> list[int]:
    return [*map(id, parts.tensors)]


def _forget(slot: ref[_Slot], trace: Trace) -> None:
    """Drop a trace, since an object that it was made for has died."""
    if (found := slot()) is not None:
        found.traces = [each for each in found.traces if each is not trace]


_TWINS: WeakKeyDictionary[type, None] = WeakKeyDictionary()


def _twin(module: object) -> object:
    """A module that shares all attributes with `module`, and whose calls are compiled."""
    kind: Any = type(module)
    if kind in _TWINS:
        return module
    if any(vars(base).get("__slots__") for base in kind.__mro__):
        raise ArgumentError(
            f"{kind.__name__} has __slots__, which a compiled module cannot share",
            remedy="compile a function that calls it",
        ).during("compile")

    def reduce(self: object, _: int) -> tuple[object, ...]:
        return _twin, (_sharing(kind, self),)

    members = {"__call__": compiled(kind.__call__), "__reduce_ex__": reduce}
    members |= {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    members["_uncompiled"] = kind
    twin = type(kind)(kind.__name__, (kind,), members)
    _TWINS[twin] = None
    return _sharing(twin, module)


def _sharing(kind: type, module: object) -> object:
    other: object = object.__new__(kind)
    object.__setattr__(other, "__dict__", vars(module))
    return other
