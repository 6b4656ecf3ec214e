"""A module's own parts by name: replacing one, and PyTorch's `_modules` and its kin."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import TYPE_CHECKING, Any

from gradten.errors import ArgumentError

if TYPE_CHECKING:
    from gradten.nn._module import Module


def replace_member(module: Module, label: str, value: object) -> None:
    """Assign to an attribute, or to an item of a plain list or dict, as `blocks.0` names one."""
    name, *keys = label.split(".")
    if not keys:
        setattr(module, name, value)
        return
    holder = getattr(module, name)
    for key in keys[:-1]:
        holder = holder[_own_key(holder, key)]
    if not isinstance(holder, MutableMapping | MutableSequence):
        raise ArgumentError(
            f"{label} is held in a {type(holder).__name__}, which cannot change",
            remedy="hold it in a list or a dict",
        )
    holder[_own_key(holder, keys[-1])] = value


def _own_key(holder: object, spelt: str) -> Any:
    if isinstance(holder, Mapping):
        return next((key for key in holder if str(key) == spelt), spelt)
    return int(spelt)


class MembersByName(MutableMapping[str, Any]):
    """The members of one kind, as a dict through which the module can be changed."""

    def __init__(
        self,
        module: Module,
        listing: Callable[[], Iterable[tuple[str, object]]],
        store: Callable[[Module, str, Any], None] = replace_member,
    ) -> None:
        self._module, self._listing, self._store = module, listing, store

    def __getitem__(self, name: str) -> Any:
        return dict(self._listing())[name]

    def __setitem__(self, name: str, value: object) -> None:
        self._store(self._module, name, value)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self._module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self._listing()))

    def __len__(self) -> int:
        return len(dict(self._listing()))

    # The inherited forms of these two would search the module once for each member.
    def items(self) -> Any:
        return dict(self._listing()).items()

    def values(self) -> Any:
        return dict(self._listing()).values()

    def __repr__(self) -> str:
        return repr(dict(self._listing()))


class MemberView:
    """Like a property, but a subclass may still use the name for an attribute of its own."""

    def __init__(self, make: Callable[[Any], MembersByName]) -> None:
        self._make = make

    def __get__(self, module: object, owner: object = None) -> Any:
        return self if module is None else self._make(module)
