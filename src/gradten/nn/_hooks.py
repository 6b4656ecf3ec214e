"""A module's hooks: the methods that register them, and a call that runs them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from gradten._core.boundary import public
from gradten._core.hooks import RemovableHandle
from gradten._ops.training.hooks import require_callable
from gradten.errors import ArgumentError

HOOKS = "_registered_hooks"
"""The attribute that holds all of a module's hooks, so that a call has only one to test."""

_Moment: TypeAlias = Literal["before", "after", "before backward", "after backward", "load"]
_Function: TypeAlias = Callable[..., object]


class _Hook(NamedTuple):
    moment: _Moment
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


class _HooksOfMoment(MutableMapping[int, _Function]):
    """PyTorch's `_forward_hooks` and its kin, through which programs count and clear hooks."""

    def __init__(self, module: HookMethods, moment: _Moment) -> None:
        self._module, self._moment = module, moment

    def _functions(self) -> dict[int, _Function]:
        table: Mapping[int, _Hook] = self._module._registered_hooks or {}
        return {key: hook.function for key, hook in table.items() if hook.moment == self._moment}

    def __getitem__(self, key: int) -> _Function:
        return self._functions()[key]

    def __setitem__(self, key: int, function: _Function) -> None:
        _table_of(self._module)[key] = _Hook(self._moment, function)

    def __delitem__(self, key: int) -> None:
        del _table_of(self._module)[key]

    def __iter__(self) -> Iterator[int]:
        return iter(self._functions())

    def __len__(self) -> int:
        return len(self._functions())

    def __repr__(self) -> str:
        return repr(self._functions())


class _HooksView:
    def __init__(self, moment: _Moment) -> None:
        self._moment = moment

    def __get__(self, module: Any, owner: object = None) -> MutableMapping[int, _Function]:
        return {} if module is None else _HooksOfMoment(module, self._moment)

    def __set__(self, module: Any, functions: Mapping[int, _Function]) -> None:
        view, given = _HooksOfMoment(module, self._moment), dict(functions)
        view.clear()
        view.update(given)


def _table_of(module: HookMethods) -> OrderedDict[int, _Hook]:
    table: OrderedDict[int, _Hook] = vars(module).setdefault(HOOKS, OrderedDict())
    return table


def _register(module: HookMethods, operation: str, hook: _Hook, prepend: bool) -> RemovableHandle:
    require_callable(hook.function, operation)
    table = _table_of(module)
    handle = RemovableHandle(table)
    table[handle.id] = hook
    table.move_to_end(handle.id, last=not prepend)
    return handle


class HookMethods:
    """The part of `Module` that registers hooks. Hooks run in the order of their registration."""

    _registered_hooks: OrderedDict[int, _Hook] | None = None

    _forward_pre_hooks = _HooksView("before")
    _forward_hooks = _HooksView("after")
    _backward_pre_hooks = _HooksView("before backward")
    _backward_hooks = _HooksView("after backward")

    @public
    def register_forward_hook(
        self,
        hook: Callable[..., object],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. What it returns replaces the output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it runs
        even if the call fails. With `prepend` it runs before the earlier hooks.

        >>> layer = gt.nn.ReLU()
        >>> with layer.register_forward_hook(lambda module, args, output: output + 1):
        ...     layer(gt.tensor([-1.0, 1.0])).tolist()
        [1.0, 2.0]
        """
        entry = _Hook("after", hook, with_kwargs, always_call)
        return _register(self, "register_forward_hook", entry, prepend)

    @public
    def register_forward_pre_hook(
        self, hook: Callable[..., object], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. What it returns replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return `(args, kwargs)`.
        """
        entry = _Hook("before", hook, with_kwargs)
        return _register(self, "register_forward_pre_hook", entry, prepend)

    @public
    def register_full_backward_hook(
        self, hook: Callable[..., object], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` when a backward pass leaves the module.

        The two tuples have the gradients of the positional arguments and of the results, or
        `None`. A tuple that the hook returns replaces `grad_input`.
        """
        entry = _Hook("after backward", hook)
        return _register(self, "register_full_backward_hook", entry, prepend)

    @public
    def register_full_backward_pre_hook(
        self, hook: Callable[..., object], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_output)` when a backward pass reaches the module's results.

        A tuple that the hook returns replaces `grad_output`.
        """
        entry = _Hook("before backward", hook)
        return _register(self, "register_full_backward_pre_hook", entry, prepend)

    def register_backward_hook(self, hook: Callable[..., object]) -> RemovableHandle:
        """`register_full_backward_hook` under its older name."""
        return self.register_full_backward_hook(hook)

    @public
    def register_load_state_dict_pre_hook(self, hook: Callable[..., object]) -> RemovableHandle:
        """Let `hook` change a copy of the dict that is about to be loaded, as to rename its keys.

        It gets `(module, state_dict, prefix, metadata, strict, missing, unexpected, errors)`, of
        which the metadata and lists are empty. An item that it adds to `errors` ends the load.
        """
        return _register(self, "register_load_state_dict_pre_hook", _Hook("load", hook), False)

    def _register_load_state_dict_pre_hook(
        self, hook: Callable[..., object], with_module: bool = False
    ) -> RemovableHandle:
        adapted = hook if with_module else partial(_without_module, hook)
        return self.register_load_state_dict_pre_hook(adapted)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        """A subclass may override this to do what a hook before a load does."""


def _without_module(hook: Callable[..., object], module: object, *arguments: object) -> None:
    hook(*arguments)


def functions_at(module: HookMethods, moment: _Moment) -> list[Callable[..., Any]]:
    return [hook.function for hook in _hooks_at(module, moment)]


def _hooks_at(module: HookMethods, moment: _Moment) -> list[_Hook]:
    """A list of its own, since a hook may add or remove others."""
    return [hook for hook in [*(module._registered_hooks or {}).values()] if hook.moment == moment]


def call_with_hooks(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What calling a module that has hooks does."""
    result, watched = None, None
    pending = _hooks_at(module, "after")
    try:
        for hook in _hooks_at(module, "before"):
            args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        backward = functions_at(module, "before backward"), functions_at(module, "after backward")
        if any(backward):
            from gradten.nn._backward_hooks import WatchedCall

            watched = WatchedCall(module, *backward)
            args = watched.enter(args)
        result = module.forward(*args, **kwargs)
        pending = _hooks_at(module, "after")
        while pending:
            changed = _run_hook(pending.pop(0), module, args, kwargs, result)
            result = result if changed is None else changed
    except Exception:
        with ExitStack() as stack:
            for hook in reversed(pending):
                if hook.always_call:
                    stack.callback(_run_hook, hook, module, args, kwargs, result)
        raise
    return watched.leave(result) if watched else result


def _run_hook(hook: _Hook, module: object, args: object, kwargs: object, result: object) -> Any:
    if hook.with_kwargs:
        return hook.function(module, args, kwargs, result)
    return hook.function(module, args, result)


def _run_pre_hook(
    hook: _Hook, module: object, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    changed = (
        hook.function(module, args, kwargs) if hook.with_kwargs else hook.function(module, args)
    )
    if changed is None:
        return args, kwargs
    if not hook.with_kwargs:
        return changed if isinstance(changed, tuple) else (changed,), kwargs
    match changed:
        case (tuple() | list() as new_args, Mapping() as new_kwargs):
            return tuple(new_args), dict(new_kwargs)
    raise ArgumentError(
        f"a hook with with_kwargs must return None or (args, kwargs), got {type(changed).__name__}"
    ).during(type(module).__name__)
