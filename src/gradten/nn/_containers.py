"""Modules that hold other modules."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, Self, overload

from typing_extensions import TypeVar

from gradten._core.boundary import public
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.nn._module import Module, check_key

_Item = TypeVar("_Item", bound=Module | None, default=Any)
_T = TypeVar("_T")


class _Container(Module):
    """A module whose items appear in paths under their index or key, as in `blocks.0.weight`."""

    def _labelled_items(self) -> Iterable[tuple[object, object]]:
        raise NotImplementedError

    def _own_attributes(self) -> Iterator[tuple[str, object]]:
        for name, value in super()._own_attributes():
            if name == "_modules":
                yield from [(str(label), item) for label, item in self._labelled_items()]
            else:
                yield name, value

    def _require_item(self, item: _T, *, none_ok: bool = True) -> _T:
        if isinstance(item, Module) or (item is None and none_ok):
            return item
        remedy = None
        if isinstance(item, type):
            remedy = f"make one, as in {item.__name__}()"
        elif isinstance(item, list | tuple) and not none_ok:
            remedy = "unpack the modules with *"
        raise ArgumentError(f"expected a module, got {type(item).__name__}", remedy=remedy).during(
            f"nn.{type(self).__name__}"
        )


class Sequential(_Container):
    """Modules that are called in turn, each on the result of the one before it.

    To name the modules, pass a single mapping from names to modules.

    >>> net = gt.nn.Sequential(gt.nn.Linear(4, 8), gt.nn.Linear(8, 2))
    >>> net(gt.zeros(batch=3, feature=4)).shape, net[:1](gt.zeros(4)).shape
    ((3, 2), (8,))
    """

    @overload
    def __init__(self, *modules: Module) -> None: ...
    @overload
    def __init__(self, modules: Mapping[str, Module], /) -> None: ...
    @public
    def __init__(self, *modules: Any) -> None:
        super().__init__()
        given: Iterable[tuple[str | None, Module]] = [(None, module) for module in modules]
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            given = modules[0].items()
        self._modules = [
            (name, self._require_item(module, none_ok=False)) for name, module in given
        ]

    def _labelled_items(self) -> Iterable[tuple[object, object]]:
        taken = {name for name, _ in self._modules}
        for index, (name, module) in enumerate(self._modules):
            label = name or next(str(n) for n in count(index) if str(n) not in taken)
            taken.add(label)
            yield label, module

    if not TYPE_CHECKING:
        # Code that swaps layers assigns to the names that `named_children` gave it.
        def __setattr__(self, name, value):
            labels = (
                [label for label, _ in self._labelled_items()] if "_modules" in vars(self) else []
            )
            if name in labels:
                self[labels.index(name)] = value
            else:
                super().__setattr__(name, value)

    @public
    def add_module(self, name: str, module: Module) -> None:
        """Add `module` at the end under `name`, or in place of the one that had the name."""
        check_key(name, "add_module")
        if any(label == name for label, _ in self._labelled_items()):
            setattr(self, name, module)
        else:
            self._modules.append((name, self._require_item(module, none_ok=False)))

    # The result is usually a tensor. A bare `Any` would switch off the checks of all its uses.
    def forward(self, input: Any) -> Tensor | Any:
        for _, module in self._modules:
            input = module(input)
        return input

    def __len__(self) -> int:
        return len(self._modules)

    # An item is `Any`, so that `net[0].weight` needs no cast.
    def __iter__(self) -> Iterator[Any]:
        return iter([module for _, module in self._modules])

    @overload
    def __getitem__(self, index: slice) -> Sequential: ...
    @overload
    def __getitem__(self, index: int | str) -> Any: ...
    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            part = Sequential()
            part._modules, part.training = self._modules[index], self.training
            return part
        if isinstance(index, str):
            return {str(label): module for label, module in self._labelled_items()}[index]
        return self._modules[index][1]

    @public
    def __setitem__(self, index: int, module: Module) -> None:
        self._modules[index] = self._modules[index][0], self._require_item(module, none_ok=False)

    def __delitem__(self, index: int | slice) -> None:
        del self._modules[index]

    @public
    def insert(self, index: int, module: Module) -> Self:
        """Put `module` before the one at `index`."""
        self._modules.insert(index, (None, self._require_item(module, none_ok=False)))
        return self

    @public
    def append(self, module: Module) -> Self:
        """Add `module` at the end."""
        return self.insert(len(self), module)

    @public
    def extend(self, modules: Iterable[Module]) -> Self:
        """Add `modules` at the end."""
        self._modules += Sequential(*modules)._modules
        return self


class ModuleList(_Container, Generic[_Item]):
    """A list of modules that is itself a module. A module finds the state in a plain list too.

    >>> blocks = gt.nn.ModuleList(gt.nn.Linear(2, 2) for _ in range(3))
    >>> len(blocks), len(list(blocks.parameters()))
    (3, 6)
    """

    @public
    def __init__(self, modules: Iterable[_Item] | None = None) -> None:
        super().__init__()
        self._modules: list[_Item] = []
        self.extend(modules or ())

    def _labelled_items(self) -> Iterable[tuple[object, object]]:
        return enumerate(self._modules)

    if not TYPE_CHECKING:
        # Assigning to the name "0" replaces item 0, and the index after the last appends an item.
        def __setattr__(self, name, value):
            if not name.isdecimal() or int(name) > len(self):
                super().__setattr__(name, value)
            else:
                self._modules[int(name) : int(name) + 1] = [self._require_item(value)]

    @public
    def add_module(self, name: str, module: Module) -> None:
        """Put `module` at the index that `name` spells, which may be the one after the last."""
        if name not in map(str, range(len(self) + 1)):
            raise ArgumentError(
                f"a name must be an index from '0' to '{len(self)}', got {name!r}",
                remedy="call append, or use a ModuleDict",
            ).during("add_module")
        super().add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[_Item]:
        return iter(self._modules)

    def __reversed__(self) -> Iterator[_Item]:
        return iter(self._modules[::-1])

    @overload
    def __getitem__(self, index: int) -> _Item: ...
    @overload
    def __getitem__(self, index: slice) -> ModuleList[_Item]: ...
    def __getitem__(self, index: int | slice) -> _Item | ModuleList[_Item]:
        return (
            ModuleList(self._modules[index]) if isinstance(index, slice) else self._modules[index]
        )

    @public
    def __setitem__(self, index: int, module: _Item) -> None:
        self._modules[index] = self._require_item(module)

    def __delitem__(self, index: int | slice) -> None:
        del self._modules[index]

    @public
    def __iadd__(self, modules: Iterable[_Item]) -> Self:
        return self.extend(modules)

    @public
    def insert(self, index: int, module: _Item) -> None:
        """Put `module` before the one at `index`."""
        self._modules.insert(index, self._require_item(module))

    @public
    def append(self, module: _Item) -> Self:
        """Add `module` at the end."""
        return self.extend([module])

    @public
    def extend(self, modules: Iterable[_Item]) -> Self:
        """Add `modules` at the end."""
        self._modules += [self._require_item(module) for module in modules]
        return self

    def pop(self, index: int = -1) -> _Item:
        """Remove the module at `index`, and return it."""
        return self._modules.pop(index)


class ModuleDict(_Container, Generic[_Item]):
    """A dict of modules that is itself a module. A module finds the state in a plain dict too.

    >>> heads = gt.nn.ModuleDict({"policy": gt.nn.Linear(8, 4), "value": gt.nn.Linear(8, 1)})
    >>> heads["value"](gt.zeros(8)).shape, heads.policy.out_features
    ((1,), 4)
    """

    @public
    def __init__(
        self, modules: Mapping[str, _Item] | Iterable[tuple[str, _Item]] | None = None
    ) -> None:
        super().__init__()
        self._modules: dict[str, _Item] = {}
        self.update(modules or ())

    def _labelled_items(self) -> Iterable[tuple[object, object]]:
        return self._modules.items()

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: object) -> bool:
        return key in self._modules

    def __getitem__(self, key: str) -> _Item:
        return self._modules[key]

    @public
    def __setitem__(self, key: str, module: _Item) -> None:
        self.update({key: module})

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    # The result is `Any`, since a dict that is read in this way holds modules of several classes.
    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["_modules"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no item {name!r}") from None

    if not TYPE_CHECKING:

        @public
        def __setattr__(self, name, value):
            if name in vars(self).get("_modules", ()) or isinstance(value, Module):
                self[name] = value
            else:
                super().__setattr__(name, value)

    def keys(self) -> KeysView[str]:
        return self._modules.keys()

    def values(self) -> ValuesView[_Item]:
        return self._modules.values()

    def items(self) -> ItemsView[str, _Item]:
        return self._modules.items()

    def pop(self, key: str) -> _Item:
        """Remove the module under `key`, and return it."""
        return self._modules.pop(key)

    @public
    def update(self, modules: Mapping[str, _Item] | Iterable[tuple[str, _Item]]) -> None:
        """Add or replace modules."""
        given = dict(modules)
        for key, module in given.items():
            check_key(key, "nn.ModuleDict")
            self._require_item(module)
        self._modules.update(given)
