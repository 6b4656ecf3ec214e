"""The function that `gt.compile` returns: it finds a trace that fits the call, or makes one."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any
from weakref import WeakKeyDictionary

from gradten._autograd import recording
from gradten._compile.state import State
from gradten._compile.structure import Parts, form, is_module, leaves
from gradten._compile.trace import NoReplay, Trace
from gradten._compile.tracer import Tracer
from gradten._interception import anywhere, intercepting, interceptors
from gradten._public import trim
from gradten._storage import NoData, Value
from gradten.errors import ArgumentError, TensorError

MAX_FORMS = 64
"""For how many forms of arguments a function keeps traces."""

MAX_STATES = 4
"""How many traces it keeps for each form, as for training and evaluation."""

PATIENCE = 8
"""After so many traces in a row for the same tensor types, it warns."""

_RETRY = 64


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


def _empty_slot(key: object) -> list[list[Trace]]:
    """The traces for one form of arguments. A second item marks a form that was met before."""
    return [[]]


class _Cache:
    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._name = getattr(function, "__qualname__", type(function).__name__)
        # Each list is replaced rather than changed, so threads need no lock.
        self._slot = lru_cache(MAX_FORMS)(_empty_slot)
        self._misses: tuple[object, int] = None, 0
        self._refusals = self._unused = 0
        self._warned = False

    def call(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> object:
        if anywhere and interceptors():
            # A dry run, the search for a NaN or an outer trace must see each operation.
            return self._function(*arguments, **keywords)
        parts = Parts([], [])
        given = form((arguments, keywords) if keywords else arguments, parts), bool(keywords)
        places: dict[Value, int] = {}
        roles = [
            (places.setdefault(v := x._value, len(places)), v.node is None, v.leaf is None)
            for x in parts.tensors
        ]
        values = list(places)
        slot, cause = self._slot((given, recording.get(), *roles)), "a Python argument"
        for trace in slot[0]:
            misfit = trace.misfit(values)
            if misfit is None and not any(type(value.data) is NoData for value in values):
                self._misses, self._refusals, self._unused = (None, 0), 0, 0
                return trace.replay(values)
            cause = misfit or cause
        # While forms never come back, as in decoding, one is traced only if it does.
        self._unused += 1
        if self._unused > MAX_FORMS and len(slot) == 1:
            slot.append([])
            return self._function(*arguments, **keywords)
        # A function that cannot be replayed, or whose state keeps changing, is tried less often.
        self._refusals += 1
        if self._refusals > PATIENCE and self._refusals % _RETRY:
            return self._function(*arguments, **keywords)

        roots = [self._function, *parts.objects, *leaves(given)]
        before = State(roots)
        tracer = Tracer([*parts.tensors, *before.tensors])
        with intercepting(tracer):
            result = self._function(*arguments, **keywords)
        try:
            state, after = State(roots), Parts([], [])
            form((arguments, keywords), after)
            if [*map(id, after.tensors)] != [*map(id, parts.tensors)] or given[0] != form(
                (arguments, keywords) if keywords else arguments, Parts([], [])
            ):
                raise NoReplay("it changes one of its arguments")
            if changed := state.change_since(before):
                raise NoReplay(f"it changes {changed}")
            if state.obstacle:
                raise NoReplay(state.obstacle)
            trace = Trace(tracer, state, values, result)
            if len(slot[0]) < MAX_STATES:
                self._refusals = 0
            slot[0], cause = [trace, *slot[0][: MAX_STATES - 1]], f"{cause} keeps changing"
        except NoReplay as refusal:
            cause = str(refusal)
        self._count_miss([x._meta for x in parts.tensors], cause)
        return result

    def _count_miss(self, types: object, cause: str) -> None:
        earlier, count = self._misses
        self._misses = types, count + 1 if types == earlier else 1
        if self._misses[1] >= PATIENCE and not self._warned:
            self._warned = True
            warnings.warn(
                f"gt.compile gains nothing on {self._name}: {cause}\n"
                "  pass what changes as a tensor argument, and return results or write them with "
                "assign",
                stacklevel=4,
            )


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
