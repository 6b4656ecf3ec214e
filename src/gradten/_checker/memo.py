"""Reusing the result of a call. A training loop calls one model many times with like arguments."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

from gradten._checker import containers, functions, joining
from gradten._checker.heap import MISSING, Changes, still_holds
from gradten._checker.run import Run, Site
from gradten._checker.values import Items, Keywords, Many, Stored, Value, options_of
from gradten._spec import sizes
from gradten._spec.sizes import Poly

_MIN_STEPS = 12
_MAX_ENTRIES = 4

Replay: TypeAlias = Callable[[Items, Site], object]


class _Entry(NamedTuple):
    reads: Changes
    """What the call read of the heap. The entry holds while those values stay the same."""
    replay: Replay


def _entries(run: Run) -> dict[Hashable, list[_Entry]]:
    return {}


def remembered(
    run: Run,
    function: functions.Function,
    arguments: Items,
    keywords: Keywords,
    follow: Callable[[], object],
) -> object:
    """The result of `follow`. A call is remembered if it changes nothing and finds nothing."""
    if function.is_constructor:
        return follow()
    given = (*arguments, *keywords.values())
    key = function, _key(run, given), *keywords, *run.modes.items(), run.proof
    for entry in run.state(_entries).get(key, ()):
        if still_holds(entry.reads):
            run.heap.note_reads(entry.reads)
            return entry.replay(_leaves(given), run.site)
    mark, steps, doubts = run.heap.mark(), run.steps, run.doubts
    with run.heap.noting_reads() as reads:
        result = follow()
    if run.steps - steps < _MIN_STEPS or run.doubts != doubts or run.heap.overwritten(mark):
        return result
    if replay := _replay_of(result, mark.serial, _leaves(given)):
        entries = run.state(_entries).setdefault(key, [])
        entries[:] = [_Entry(reads, replay), *entries[: _MAX_ENTRIES - 1]]
    return result


def cached(run: Run, function: functions.Function, bound: functions.Bound, fresh: object) -> object:
    """What a function under `functools.cache` gives, if its body would give `fresh`.

    A list, a dict or an instance from an earlier call may have been changed since.
    """
    given = tuple(tuple(x.items()) if isinstance(x, dict) else x for x in bound.values())
    if not (isinstance(fresh, Stored) and fresh.is_shared and containers.is_key(given)):
        return fresh
    earlier = run.heap.get(function, given)
    kept = [fresh if each is MISSING else each for each in options_of(earlier)]
    run.heap.set(function, given, result := joining.join_all(run, kept))
    return result


def _key(run: Run, value: object) -> Hashable:
    if isinstance(value, tuple):
        return tuple([_key(run, item) for item in value])
    if isinstance(value, Many):
        return _key(run, value.item), value.count
    return value.memo_key(run) if isinstance(value, Value) else (type(value), value)


def _leaves(values: Items) -> Items:
    return tuple(
        leaf
        for value in values
        for leaf in (_leaves(value) if isinstance(value, tuple) else (value,))
    )


def _replay_of(result: object, since: int, arguments: Items) -> Replay | None:
    if isinstance(result, tuple):
        parts = [_replay_of(item, since, arguments) for item in result]
        if None in parts:
            return None
        return lambda given, site: tuple(part(given, site) for part in parts if part)
    if isinstance(result, Value):
        return result.replay(since, arguments)
    is_fixed = not isinstance(result, Many) and not (
        isinstance(result, Poly) and sizes.is_opaque(result)
    )
    return (lambda *_: result) if is_fixed else None
