"""Quick ways to make views: repeating one with a single look-up, and making many in one loop.

A view computes nothing, so all of its time is overhead. The first call of a `public_view` function
shows which plan its arguments lead to. Later such calls go straight to that plan.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from inspect import CO_VARARGS, CO_VARKEYWORDS
from typing import Any, NamedTuple, TypeVar
from weakref import ref

from gradten._backend.protocol import Kernel
from gradten._core.aliases import View, add_view_node, separate_if_copied
from gradten._core.arguments import freeze, pairs
from gradten._core.autograd import recording
from gradten._core.boundary import public, set_shortcut
from gradten._core.plan_cache import on_eviction
from gradten._core.plans import PLANS_PER_OPERATION, Op, Operand, Plan
from gradten._core.storage import Handle, Meta
from gradten._core.type_aliases import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

_new = object.__new__

_Table = dict[Hashable, tuple[Plan, tuple[object, ...]]]
"""The plan for each call of one function, with the options that the plan was made for."""


def public_view(function: _Function, may_copy: bool = True) -> _Function:
    """`public`, for a function that gives `aliases.view` of its first argument, with `may_copy`.

    The function depends only on that tensor's type, and on its other arguments in frozen form.
    Those are all named in its signature, or all in a `*` parameter. A `**` parameter may follow.
    """
    wrapper, flags = public(function), function.__code__.co_flags
    has_star, has_keywords = flags & CO_VARARGS, flags & CO_VARKEYWORDS
    table: _Table = {}
    # The plans must not outlive the bounds on the caches of plans.
    on_eviction.append(table.clear)

    def shortcut(x: Any, *arguments: Any) -> Any:
        named = None
        try:
            key = meta = x._meta
            if arguments:
                if has_keywords:
                    named, arguments = arguments[-1], arguments[0] if has_star else arguments[:-1]
                elif has_star:
                    (arguments,) = arguments
                key = meta, arguments
                for item in arguments:
                    if type(item) is not int and type(item) is not str:
                        count = len(arguments)
                        key = meta, freeze(item if count == 1 else arguments), count
                        break
                if named:
                    key = key, pairs(named)
            if (entry := table.get(key)) is not None:
                plan, options = entry
                parent = x._value
                data = plan.kernel(given := parent.data)
        except Exception:
            return None  # The function explains the error.
        if entry is None:
            return _learn(table, key, x, function(x, *arguments, **named or {}))
        # The rest is the end of `aliases.view`. A call of shared code would add a tenth.
        result: Any = _new(Handle._concrete)
        result._meta = plan.meta
        result._value = value = View()
        value.root = root = parent.root or parent
        value.link = plan.op, (x,), options, parent, meta
        value._data, value._seen = data, root.version
        if not recording.get():
            value.tracks = False
        elif meta.can_gain_gradient:
            if (handles := root.handles) is None:
                root.handles = handles = {}
            handles[id(result)] = ref(result)
        elif plan.records:
            add_view_node(value, plan)
        if plan.write_back and may_copy:
            base = data.base
            if base is not given and (base is None or base is not given.base):
                separate_if_copied(result, plan)
        return result

    set_shortcut(wrapper, shortcut)
    return wrapper


def always_view(function: _Function) -> _Function:
    """`public_view`, for a function that insists on a view."""
    return public_view(function, may_copy=False)


def _learn(table: _Table, key: Hashable, x: Any, result: Any) -> Any:
    """Enter a call in the table, if its `result` is one view step from `x`. Give that result."""
    value = result._value
    if type(value) is View and value is not x._value:
        op, operands, options, _, meta = value.link
        if len(operands) == 1 and operands[0] is x:
            if len(table) >= PLANS_PER_OPERATION:
                table.clear()
            table[key] = op.plan(meta, *options), options
    return result


class Piece(NamedTuple):
    """One of many views: `kernel(array)` does what an `Op` does with `position` and `options`."""

    kernel: Kernel
    meta: Meta
    position: Operand
    options: tuple[object, ...]


def views(op: Op, x: Tensor, pieces: Sequence[Piece]) -> list[Tensor]:
    """`aliases.view` for each of the `pieces`, if no interceptor is active. They get no nodes."""
    meta, parent = x._meta, x._value
    given, root = parent.data, parent.root or parent
    version, tracks, concrete, results = root.version, recording.get(), Handle._concrete, []
    handles = None
    if tracks and meta.can_gain_gradient and (handles := root.handles) is None:
        root.handles = handles = {}
    for kernel, piece_meta, position, options in pieces:
        result = _new(concrete)
        result._meta = piece_meta
        result._value = value = View()
        value.root = root
        value.link = op, (x, position), options, parent, meta
        value._data, value._seen = kernel(given), version
        if not tracks:
            value.tracks = False
        elif handles is not None:
            handles[id(result)] = ref(result)
        results.append(result)
    return results
