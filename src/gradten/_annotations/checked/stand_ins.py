"""Hints that still hold after the classes which they mention have been defined again.

A notebook cell that runs again, or a module that is reloaded, makes a new class of the same name.
Objects of the old class remain, and so do functions annotated with it. beartype also caches a hint
such as `list[State]` by its text. So beartype gets a *stand-in* for each of the user's classes,
which has a text of its own and accepts objects of any class with the same module and name.
"""

import sys
from abc import ABCMeta
from collections import abc
from enum import Enum
from types import GenericAlias, UnionType
from typing import (
    Annotated,
    Any,
    ForwardRef,
    Generic,
    Literal,
    NewType,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

_NEVER_RELOADED = (sys.stdlib_module_names - {"__main__"}) | {"gradten", "numpy"}
_PLAIN_CHECKS = (type.__instancecheck__, ABCMeta.__instancecheck__)


class _StandIn(type):
    """The stand-in for the class `original`, or for only its enum member named `member`."""

    original: type
    member: str | None

    def __instancecheck__(cls, value: Any) -> bool:
        fits = isinstance(value, cls.original) or _has_namesake(type(value), cls.original)
        return fits and (cls.member is None or value.name == cls.member)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, cls.original) or _has_namesake(other, cls.original)


def _has_namesake(cls: type, original: type) -> bool:
    # Each call of a function makes its local classes anew, and those are meant to differ.
    name = original.__module__, original.__qualname__
    return "<locals>" not in name[1] and any(
        (base.__module__, base.__qualname__) == name for base in cls.__mro__
    )


def _stand_in(cls: type, member: str | None = None) -> type:
    name = f"{cls.__qualname__}{f'.{member}' if member else ''} at {id(cls):#x}"
    return _StandIn(name, (), {"original": cls, "member": member, "__module__": cls.__module__})


def _may_be_redefined(cls: object) -> bool:
    """Whether `cls` gets a stand-in. One with its own test of instances (a protocol) does not."""
    return (
        isinstance(cls, type)
        and cls.__module__.partition(".")[0] not in _NEVER_RELOADED
        and type(cls).__instancecheck__ in _PLAIN_CHECKS
    )


def with_stand_ins(hint: Any, within: tuple[object, ...] = ()) -> Any:
    """`hint` with a stand-in for each of the user's classes. `within` has the open aliases."""
    origin, arguments = get_origin(hint), get_args(hint)
    if _is_uncheckable(origin or hint):
        return object
    if _may_be_redefined(origin or hint):
        return _stand_in(origin or hint)
    if (meanings := _meanings(hint)) is not None:
        # An alias that mentions itself is checked down to that mention.
        if (name := origin or hint) in within:
            return object
        return _union([with_stand_ins(meaning, (*within, name)) for meaning in meanings])
    if origin is Literal:
        options = [_literal_stand_in(value) for value in arguments]
        return _union(options) if any(isinstance(o, _StandIn) for o in options) else hint
    if origin is Annotated:
        return Annotated[with_stand_ins(arguments[0], within), *arguments[1:]]
    if origin is abc.Callable:
        return origin  # Nothing checks its arguments or its result.
    parts = tuple(with_stand_ins(argument, within) for argument in arguments)
    is_from_typing = type(hint).__module__ == "typing"
    if isinstance(origin, type) and Generic not in origin.__mro__ and is_from_typing:
        # beartype would warn that `typing.List` and the like are deprecated.
        return GenericAlias(origin, parts) if hasattr(hint, "__args__") else origin
    if parts == arguments:
        return hint
    if origin in (Union, UnionType):
        return _union(list(parts))
    return origin[parts] if isinstance(hint, GenericAlias) else hint.copy_with(parts)


def _is_uncheckable(hint: object) -> bool:
    """Whether `hint` is a protocol for static checkers only, or an alias's mention of itself."""
    is_protocol = getattr(hint, "_is_protocol", False)
    return isinstance(hint, ForwardRef) or (
        is_protocol and not getattr(hint, "_is_runtime_protocol", False)
    )


def _meanings(hint: Any) -> tuple[object, ...] | None:
    """The hints that a `NewType`, a `TypeVar` or an alias stands for, or else `None`."""
    if isinstance(hint, NewType):
        return (hint.__supertype__,)
    if isinstance(hint, TypeVar):
        return hint.__constraints__ or (hint.__bound__ or object,)
    alias = get_origin(hint) or hint
    if type(alias).__name__ != "TypeAliasType":
        return None
    value = alias.__value__
    given = dict(zip(alias.__type_params__, get_args(hint), strict=False))
    variables = getattr(value, "__parameters__", ())
    if variables and all(isinstance(each, TypeVar) and each in given for each in variables):
        return (value[tuple(given[each] for each in variables)],)
    return (value,)


def _literal_stand_in(value: object) -> Any:
    if isinstance(value, Enum) and _may_be_redefined(type(value)):
        return _stand_in(type(value), value.name)
    return Literal[value]


def _union(options: list[Any]) -> Any:
    return Union[tuple(options)]  # noqa: UP007
