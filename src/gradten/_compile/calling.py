"""The function that `gt.compile` returns: it finds a trace that fits the call, or makes one."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

from gradten._compile.guards.facts import is_module
from gradten._compile.structure import Contents, NoReplay, key_of, key_of_each
from gradten._compile.trace import Restart, Trace
from gradten._compile.tracer import Tracer
from gradten._core.autograd import recording
from gradten._core.boundary import is_internal, trim
from gradten._core.interception import ambient_state, any_interceptor, intercept, interceptors
from gradten._core.storage import NoData, Value
from gradten.errors import ArgumentError, CompileError, TensorError

MAX_ARGUMENT_KEYS = 64
"""The most argument keys for which one function keeps traces."""

MAX_TRACES_PER_KEY = 4
"""The most traces for one key. They differ in Python state, such as training or evaluation mode."""

PATIENCE = 8
"""A function warns after this many traces in a row that had the same tensor types."""

_RETRY_EVERY = 64


class CompileWarning(CompileError, UserWarning):
    """A function runs plainly. Where warnings are errors, this is the `CompileError` to catch."""


def make_compiled(function: Any) -> Any:
    """Wrap a function or a module, so that its calls are traced and replayed."""
    if is_module(function):
        return _compiled_module(function)
    if not callable(function) or isinstance(function, type):
        reason = f"expected a function or a module, got {type(function).__name__}"
        raise ArgumentError(reason).during("compile")
    lazy = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
    if any(test(function) for test in lazy):
        raise ArgumentError(
            "a generator or coroutine runs after the call has returned, so it cannot be traced",
            remedy="compile the function that it calls at each step",
        ).during("compile")
    cache = _TraceCache(function)

    # The wrapper is a plain function, so that it binds `self` when it is used as a method.
    @wraps(function, updated=())
    def call(*arguments: object, **keywords: object) -> object:
        try:
            return cache.call(arguments, keywords)
        except TensorError as error:
            trim(error)
            raise

    return call


class _TraceGroup:
    """The traces for one argument key. `traces` is replaced whole, so threads need no lock."""

    def __init__(self, *key: object) -> None:
        self.traces: list[Trace] = []
        self.misses = 0
        """How many calls in a row were not replayed."""

        self.changes = 0
        """How many traced calls in a row have changed Python state, and so gave no trace."""


class _TraceCache:
    """The traces of one function. It decides whether a call is replayed, traced or just run."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._group_for = lru_cache(MAX_ARGUMENT_KEYS)(_TraceGroup)
        self._misses: tuple[object, int] = None, 0
        self._calls_since_replay = 0
        self._warned = False

    def call(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> object:
        if any_interceptor and interceptors():
            # An active dry run, NaN search or outer trace must see each operation.
            return self._function(*arguments, **keywords)
        contents = Contents([], [self._function], [])
        try:
            before = _call_key(arguments, keywords, contents)
        except RecursionError:
            self._warn("an argument contains itself")
            return self._function(*arguments, **keywords)
        value_numbers: dict[Value, int] = {}
        tensor_numbers: dict[int, int] = {}
        key = [before, recording.get()]
        for read in ambient_state:
            key.append(read())
        # The key also says which arguments are the same tensor, and how each is in the graph.
        for x in contents.tensors:
            value = x._value
            try:
                node, leaf = value.node, value.leaf
                has_data = type(value.data) is not NoData
            except TensorError:
                # A stale `Copy` refuses to be read, but the function may not read it.
                has_data = False
            if not has_data:
                return self._function(*arguments, **keywords)
            key.append(value_numbers.setdefault(value, len(value_numbers)))
            key.append(tensor_numbers.setdefault(id(x), len(tensor_numbers)))
            key += node is None, leaf is None, node is leaf, not value.retained
            # The strides decide in which order a sum adds, and so its last bits.
            key += value.is_parameter, value.is_buffer, getattr(value.data, "strides", None)
        values = [*value_numbers]
        group, cause = self._group_for(*key), "a Python argument"
        for trace in group.traces:
            fit = trace.fit(values, contents)
            if isinstance(fit, str):
                cause = fit
                continue
            self._misses, self._calls_since_replay, group.misses, group.changes = (None, 0), 0, 0, 0
            try:
                return trace.replay(fit, contents)
            except Restart:
                break
        else:
            self._calls_since_replay, group.misses = self._calls_since_replay + 1, group.misses + 1
            # Some functions get new shapes at every call, as in decoding. Then a key is traced only
            # when it comes a second time.
            is_one_off = self._calls_since_replay > MAX_ARGUMENT_KEYS and group.misses == 1
            # A key that keeps missing is traced only now and then, since tracing is slow.
            if not is_one_off and (group.misses <= PATIENCE or group.misses % _RETRY_EVERY == 0):
                result = self._trace(group, arguments, keywords, values)
                self._count_miss([x._meta for x in contents.tensors], cause)
                return result
        return self._function(*arguments, **keywords)

    def _trace(
        self,
        group: _TraceGroup,
        arguments: tuple[object, ...],
        keywords: dict[str, object],
        values: list[Value],
    ) -> object:
        contents, after = Contents([], [self._function], []), Contents([], [], [])
        before, mode = _call_key(arguments, keywords, contents), recording.get()
        tracer = Tracer(contents.tensors, contents.objects)
        with intercept(tracer):
            result = tracer.observer.run(self._function, *arguments, **keywords)
        tracer.finish()
        if not tracer.observer.is_complete:
            self._warn("a debugger is in the way")
        elif changed := tracer.state.log.first_change():
            # A first call may fill a cache, so only a second change in a row gives a warning.
            group.changes += 1
            if group.changes > 1:
                self._warn(tracer.state.log.obstacle or f"it changes {changed}")
        elif before != _call_key(arguments, keywords, after) or _ids(contents) != _ids(after):
            self._warn("it changes one of its arguments")
        elif mode != recording.get():
            self._warn("it turns the recording of gradients on or off for its caller")
        else:
            try:
                trace = Trace(tracer, values, contents, result, partial(_drop_trace, ref(group)))
                group.traces, group.changes = [trace, *group.traces[: MAX_TRACES_PER_KEY - 1]], 0
            except NoReplay as refusal:
                self._warn(str(refusal))
            except RecursionError:
                self._warn("its result contains itself")
        return result

    def _count_miss(self, types: object, cause: str) -> None:
        # Warn if the function is traced again and again although its tensor types stay the same.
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


def _call_key(
    arguments: tuple[object, ...], keywords: dict[str, object], contents: Contents
) -> object:
    key = key_of_each(arguments, contents)
    return key, key_of((*keywords.items(),), contents) if keywords else None


def _ids(contents: Contents) -> list[int]:
    return [*map(id, contents.tensors)]


def _drop_trace(group: ref[_TraceGroup], trace: Trace) -> None:
    """Drop a trace because an object that it depends on has been freed."""
    if (found := group()) is not None:
        found.traces = [each for each in found.traces if each is not trace]


_COMPILED_CLASSES: WeakKeyDictionary[type, None] = WeakKeyDictionary()
_COMPILED_MODULES: WeakValueDictionary[int, object] = WeakValueDictionary()


def _compiled_module(module: object) -> object:
    """A module that shares all attributes with `module`, and whose calls are compiled."""
    kind: Any = type(module)
    if kind in _COMPILED_CLASSES:
        return module
    if any(vars(base).get("__slots__") for base in kind.__mro__):
        raise ArgumentError(
            f"{kind.__name__} has __slots__, which a compiled module cannot share",
            remedy="compile a function that calls it",
        ).during("compile")
    compiled = _share_attributes(_compiled_class(kind), module)
    _COMPILED_MODULES[id(compiled)] = compiled
    return compiled


def follow_class(module: object) -> None:
    """Give the compiled forms of `module` its new class, as after `weight_norm`."""
    for compiled in list(_COMPILED_MODULES.values()):
        if vars(compiled) is vars(module):
            compiled.__class__ = _compiled_class(type(module))


def _compiled_class(kind: Any) -> type:
    def reduce(self: object, _: int) -> tuple[object, ...]:
        return _compiled_module, (_share_attributes(kind, self),)

    members = {"__call__": make_compiled(kind.__call__), "__reduce_ex__": reduce}
    members |= {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    members["_uncompiled"] = kind
    subclass: type = type(kind)(kind.__name__, (kind,), members)
    _COMPILED_CLASSES[subclass] = None
    return subclass


def _share_attributes(kind: type, module: object) -> object:
    other: object = object.__new__(kind)
    object.__setattr__(other, "__dict__", vars(module))
    return other
