"""Modules that hold other modules, or parameters, under indices or keys."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, overload

from typing_extensions import TypeVar

from gradten._core.boundary import public
from gradten._core.storage import is_tensor
from gradten._ops.training import gradients, state
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.nn._module import Module, check_key
from gradten.nn.parameter import Parameter

_Item = TypeVar("_Item", bound=Module | None, default=Any)
_T = TypeVar("_T")
_Held = TypeVar("_Held")


class _Container(Module):
    """A module whose items appear in paths under their index or key, as in `blocks.0.weight`."""

    def _labelled_items(self) -> Iterable[tuple[object, object]]:
        raise NotImplementedError

    def _own_attributes(self) -> Iterator[tuple[str, object]]:
        for name, value in super()._own_attributes():
            if name == "_items":
                yield from [(str(label), item) for label, item in self._labelled_items()]
            else:
                yield name, value

    # The result is `Any`, since a container that is read in this way holds several classes.
    def __getattr__(self, name: str) -> Any:
        for label, item in self._labelled_items() if "_items" in vars(self) else ():
            if str(label) == name:
                return item
        # This raises Python's own error, or again that of a property which has failed.
        return object.__getattribute__(self, name)

    def __setstate__(self, state: Any) -> None:
        # A subclass with `__slots__` has two dicts. Release 0.1.0 saved the items as `_modules`.
        for part in state if isinstance(state, tuple) else [state]:
            for name, value in (part or {}).items():
                object.__setattr__(self, "_items" if name == "_modules" else name, value)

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
        self._items = [(name, self._require_item(module, none_ok=False)) for name, module in given]

    def _labelled_items(self) -> Iterable[tuple[object, object]]:
        taken = {name for name, _ in self._items}
        for index, (name, module) in enumerate(self._items):
            label = name or next(str(n) for n in count(index) if str(n) not in taken)
            taken.add(label)
            yield label, module

    if not TYPE_CHECKING:
        # Code that swaps layers assigns to the names that `named_children` gave it. As in PyTorch,
        # a module that is assigned to a new name joins the sequence.
        def __setattr__(self, name, value):
            labels = self._labels() if "_items" in vars(self) else None
            if labels and name in labels:
                self[labels.index(name)] = value
            elif labels is not None and isinstance(value, Module):
                vars(self).pop(name, None)
                self._items.append((name, value))
            else:
                super().__setattr__(name, value)

        def __delattr__(self, name):
            if name in (labels := self._labels()):
                del self[labels.index(name)]
            else:
                super().__delattr__(name)

    def _labels(self) -> list[object]:
        return [label for label, _ in self._labelled_items()]

    @public
    def add_module(self, name: str, module: Module | None) -> None:
        """Add `module` at the end under `name`, or in place of the one that had the name."""
        check_key(name, "add_module")
        setattr(self, name, self._require_item(module, none_ok=False))

    # The result is usually a tensor. A bare `Any` would switch off the checks of all its uses.
    def forward(self, input: Any) -> Tensor | Any:
        for _, module in self._items:
            input = module(input)
        return input

    def __len__(self) -> int:
        return len(self._items)

    # An item is `Any`, so that `net[0].weight` needs no cast.
    def __iter__(self) -> Iterator[Any]:
        return iter([module for _, module in self._items])

    @overload
    def __getitem__(self, index: slice) -> Sequential: ...
    @overload
    def __getitem__(self, index: int | str) -> Any: ...
    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            part = Sequential()
            part._items, part.training = self._items[index], self.training
            return part
        if isinstance(index, str):
            return {str(label): module for label, module in self._labelled_items()}[index]
        return self._items[index][1]

    @public
    def __setitem__(self, index: int, module: Module) -> None:
        self._items[index] = self._items[index][0], self._require_item(module, none_ok=False)

    def __delitem__(self, index: int | slice) -> None:
        del self._items[index]

    @public
    def insert(self, index: int, module: Module) -> Self:
        """Put `module` before the one at `index`."""
        self._items.insert(index, (None, self._require_item(module, none_ok=False)))
        return self

    @public
    def append(self, module: Module) -> Self:
        """Add `module` at the end."""
        return self.insert(len(self), module)

    @public
    def extend(self, modules: Iterable[Module]) -> Self:
        """Add `modules` at the end."""
        self._items += Sequential(*modules)._items
        return self

    def pop(self, key: int = -1) -> Any:
        """Remove the module at this index, and return it."""
        return self._items.pop(key)[1]

    @public
    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other)

    @public
    def __iadd__(self, other: Sequential) -> Self:
        return self.extend(other)


class _List(_Container, Generic[_Held]):
    """What a list of modules and a list of parameters have in common."""

    def __init__(self, items: Iterable[_Held] | None) -> None:
        super().__init__()
        self._items: list[_Held] = []
        self.extend(() if items is None else items)

    def _labelled_items(self) -> Iterable[tuple[object, object]]:
        return enumerate(self._items)

    if not TYPE_CHECKING:
        # Assigning to the name "0" replaces item 0, and the index after the last appends an item.
        def __setattr__(self, name, value):
            if not name.isdecimal() or int(name) > len(self):
                super().__setattr__(name, value)
            else:
                self._items[int(name) : int(name) + 1] = [self._require_item(value)]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[_Held]:
        return iter(self._items)

    def __reversed__(self) -> Iterator[_Held]:
        return iter(self._items[::-1])

    @public
    def __setitem__(self, index: int, item: _Held, /) -> None:
        self._items[index] = self._require_item(item)

    def __delitem__(self, index: int | slice) -> None:
        del self._items[index]

    @public
    def __iadd__(self, items: Iterable[_Held], /) -> Self:
        return self.extend(items)

    @public
    def insert(self, index: int, module: _Held) -> None:
        """Put an item before the one at `index`."""
        self._items.insert(index, self._require_item(module))

    @public
    def append(self, module: _Held) -> Self:
        """Add an item at the end."""
        return self.extend([module])

    @public
    def extend(self, modules: Iterable[_Held]) -> Self:
        """Add items at the end."""
        self._items += [self._require_item(item) for item in modules]
        return self

    def pop(self, index: int = -1) -> _Held:
        """Remove the item at `index`, and return it."""
        return self._items.pop(index)


class ModuleList(_List[_Item]):
    """A list of modules that is itself a module. A module finds the state in a plain list too.

    >>> blocks = gt.nn.ModuleList(gt.nn.Linear(2, 2) for _ in range(3))
    >>> len(blocks), len(list(blocks.parameters()))
    (3, 6)
    """

    @public
    def __init__(self, modules: Iterable[_Item] | None = None) -> None:
        super().__init__(modules)

    @public
    def add_module(self, name: str, module: Module | None) -> None:
        """Put `module` at the index that `name` spells, which may be the one after the last."""
        if name not in map(str, range(len(self) + 1)):
            raise ArgumentError(
                f"a name must be an index from '0' to '{len(self)}', got {name!r}",
                remedy="call append, or use a ModuleDict",
            ).during("add_module")
        super().add_module(name, module)

    @overload
    def __getitem__(self, index: int) -> _Item: ...
    @overload
    def __getitem__(self, index: slice) -> ModuleList[_Item]: ...
    def __getitem__(self, index: int | slice) -> _Item | ModuleList[_Item]:
        return ModuleList(self._items[index]) if isinstance(index, slice) else self._items[index]

    @public
    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])


class _Dict(_Container, Generic[_Held]):
    """What a dict of modules and a dict of parameters have in common."""

    _item_class: ClassVar[type]

    def __init__(self, items: Mapping[str, _Held] | Iterable[tuple[str, _Held]] | None) -> None:
        super().__init__()
        self._items: dict[str, _Held] = {}
        self.update(items or ())

    def _labelled_items(self) -> Iterable[tuple[object, object]]:
        return self._items.items()

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __contains__(self, key: object) -> bool:
        return key in self._items

    def __getitem__(self, key: str) -> _Held:
        return self._items[key]

    @public
    def __setitem__(self, key: str, item: _Held, /) -> None:
        self.update({key: item})

    def __delitem__(self, key: str) -> None:
        del self._items[key]

    if not TYPE_CHECKING:

        @public
        def __setattr__(self, name, value):
            if name in vars(self).get("_items", ()) or isinstance(value, self._item_class):
                self[name] = value
            else:
                super().__setattr__(name, value)

        def __delattr__(self, name):
            if name in self:
                del self[name]
            else:
                super().__delattr__(name)

    def keys(self) -> KeysView[str]:
        return self._items.keys()

    def values(self) -> ValuesView[_Held]:
        return self._items.values()

    def items(self) -> ItemsView[str, _Held]:
        return self._items.items()

    def pop(self, key: str) -> _Held:
        """Remove the item under `key`, and return it."""
        return self._items.pop(key)

    def clear(self) -> None:
        """Remove all items."""
        self._items.clear()

    @public
    def update(self, modules: Mapping[str, _Held] | Iterable[tuple[str, _Held]]) -> None:
        """Add or replace items."""
        given = dict(modules)
        for key in given:
            check_key(key, f"nn.{self._library_class.__name__}")
        self._items.update({key: self._require_item(item) for key, item in given.items()})


class ModuleDict(_Dict[_Item]):
    """A dict of modules that is itself a module. A module finds the state in a plain dict too.

    >>> heads = gt.nn.ModuleDict({"policy": gt.nn.Linear(8, 4), "value": gt.nn.Linear(8, 1)})
    >>> heads["value"](gt.zeros(8)).shape, heads.policy.out_features
    ((1,), 4)
    """

    _item_class = Module

    @public
    def __init__(
        self, modules: Mapping[str, _Item] | Iterable[tuple[str, _Item]] | None = None
    ) -> None:
        super().__init__(modules)


class _OfParameters(_Container):
    """A container that makes a parameter of each plain tensor, as PyTorch's do."""

    def _require_item(self, item: Any, *, none_ok: bool = True) -> Any:
        if isinstance(item, Module | None) or (is_tensor(item) and state.is_trainable(item)):
            return item
        if is_tensor(item):
            return gradients.parameter(item)
        reason = f"expected a tensor or a module, got {type(item).__name__}"
        raise ArgumentError(reason).during(f"nn.{type(self).__name__}")


class ParameterList(_OfParameters, _List[Any]):
    """A list of parameters that is itself a module. A plain tensor becomes a parameter in it.

    >>> scales = gt.nn.ParameterList([gt.ones(2), gt.ones(3)])
    >>> list(scales.state_dict()), scales[1].requires_grad
    (['0', '1'], True)
    """

    @public
    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__(values)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> ParameterList: ...
    def __getitem__(self, index: int | slice) -> Any:
        return ParameterList(self._items[index]) if isinstance(index, slice) else self._items[index]


class ParameterDict(_OfParameters, _Dict[Tensor]):
    """A dict of parameters that is itself a module. A plain tensor becomes a parameter in it.

    >>> gains = gt.nn.ParameterDict({"left": gt.ones(2)})
    >>> list(gains.state_dict()), gains["left"].requires_grad
    (['left'], True)
    """

    _item_class = Parameter

    @public
    def __init__(
        self, parameters: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None
    ) -> None:
        super().__init__(parameters)

    def get(self, key: str, default: object = None) -> Any:
        """The parameter under `key`, or else `default`."""
        return self._items.get(key, default)
