"""Nests of tuples, lists and dicts, as the transforms of `gt.func` walk them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from gradten._checker import containers, expressions, sequences
from gradten._checker.classes import Instance
from gradten._checker.heap import MISSING
from gradten._checker.libraries import records, tensors
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Many, OneOf, Opaque, Value
from gradten._rules.transforms import unlike_nest

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from gradten._checker.libraries.tensors import operations

Change = Callable[[str, object, object], object]
"""`change(label, leaf, companion)` gives the new leaf."""

_MAX_DEPTH = 8


def is_unknown(value: object) -> bool:
    """Whether a leaf may really be a tensor, or a nest of its own."""
    if isinstance(value, Opaque):
        return value.kind is None
    if isinstance(value, Instance):
        return value.cls.is_open or value.may_be_subclass or len(value.cls.mro) > 1
    return isinstance(value, Value) and not isinstance(value, Tensor) and not _is_array(value)


def _is_array(value: Value) -> bool:
    return "numpy.ndarray" in value.type_names


def kind_of(run: Run, value: object) -> str:
    if isinstance(value, tuple | containers.List):
        items = expressions.items_of(run, value)
        kind = "tuple" if isinstance(value, tuple) else "list"
        return f"a {kind} of {len(items)}" if sequences.is_exact(items) else f"a {kind}"
    if isinstance(value, Tensor):
        return "Tensor"
    return "NoneType" if value is None else expressions.describe(run, value).partition("[")[0]


def _is_named_tuple(value: object) -> bool:
    return isinstance(value, Instance) and value.cls.derives_from("typing.NamedTuple")


def _is_results(value: object) -> TypeIs[operations.NamedResults]:
    return isinstance(value, tensors.operations.NamedResults)


def _entries(run: Run, nest: object) -> tuple[dict[object, object], bool] | None:
    """The items of a container by key, and whether those are known to be all."""
    if isinstance(nest, containers.Dict) and not isinstance(nest, containers.Set):
        return nest.pairs(run), sequences.is_exact(nest.entries(run))
    if isinstance(nest, tuple | containers.List) or _is_named_tuple(nest) or _is_results(nest):
        items = expressions.items_of(run, nest)
        return dict(enumerate(items)), sequences.is_exact(items)
    return None


def is_container(run: Run, value: object) -> bool:
    return _entries(run, value) is not None


class Mapper:
    """Builds a nest like a given one. Beside it, it walks a companion that is called `name`.

    Unless the companion must be `exact`, one of its items may stand for a whole container. A
    companion that is arranged otherwise raises the error of the run time.
    """

    def __init__(self, run: Run, change: Change, name: str = "", exact: bool = False) -> None:
        self._run, self._change, self._name, self._exact = run, change, name, exact

    def __call__(self, label: str, nest: object, companion: object = None) -> object:
        return self._walk(label, "", nest, companion)

    def _walk(self, root: str, path: str, nest: object, companion: object) -> object:
        run = self._run
        if isinstance(nest, OneOf):
            # Which option goes with which companion is not known.
            shared = Opaque() if is_container(run, companion) else companion
            return OneOf(
                tuple(
                    x if x is MISSING else self._option(root, path, x, shared) for x in nest.options
                )
            )
        if isinstance(nest, Many):
            item = self._walk(root, path, sequences.item_of(run, nest), companion)
            return replace(nest, item=item, index=None)
        entries = _entries(run, nest)
        if path.count("[") > _MAX_DEPTH:
            entries, nest = None, Opaque()
        companions = self._companions(root, path, nest, entries, companion)
        if entries is None:
            return self._change(root + path, nest, companions(None))
        items = {
            key: self._walk(root, f"{path}[{key!r}]", item, companions(key))
            for key, item in entries[0].items()
        }
        if isinstance(nest, containers.Dict):
            rest = nest.rest(run)
            if rest is not MISSING:
                rest = self._walk(root, f"{path}[...]", rest, companions(None))
            return containers.Dict(run, items, rest)
        if isinstance(nest, Instance):
            fields = zip(records.fields_of(nest.cls) or (), items.values(), strict=False)
            return records.replace(run, nest, **dict(fields))
        values = tuple(items.values())
        if _is_results(nest):
            return type(nest)(values)
        return containers.List(run, values) if isinstance(nest, containers.List) else values

    def _option(self, root: str, path: str, option: object, companion: object) -> object:
        is_doubtful = not isinstance(option, Tensor) and not is_container(self._run, option)
        return self._walk(root, path, Opaque(why=None) if is_doubtful else option, companion)

    def _companions(
        self,
        root: str,
        path: str,
        nest: object,
        entries: tuple[dict[object, object], bool] | None,
        companion: object,
    ) -> Callable[[object], object]:
        """A function from the key of an item to that item's companion."""
        given, name = _entries(self._run, companion), self._name + path
        if given is None:
            if self._exact and entries and entries[1] and not is_unknown(companion):
                raise unlike_nest(name, None, root + path, list(entries[0]))
            return lambda key: companion
        if entries is None and given[1] and not is_unknown(nest):
            raise unlike_nest(name, list(given[0]), root + path, None)
        if entries is None or not (given[1] and entries[1]):
            return lambda key: Opaque()
        if isinstance(companion, containers.Dict) != isinstance(nest, containers.Dict):
            raise unlike_nest(name, list(given[0]), root + path, None)
        if given[0].keys() != entries[0].keys():
            raise unlike_nest(name, list(given[0]), root + path, list(entries[0]))
        return given[0].__getitem__


def map_tensors(run: Run, nest: object, change: Callable[[Tensor], object]) -> object:
    """A like nest, in which a leaf that is not known stands for another that is not known."""

    def of_leaf(label: str, leaf: object, _: object) -> object:
        return change(leaf) if isinstance(leaf, Tensor) else another_unknown(leaf)

    return Mapper(run, of_leaf)("", nest)


def another_unknown(leaf: object) -> object:
    if isinstance(leaf, Opaque):
        return leaf.another()
    return Opaque(why="it comes from a transform of an object") if is_unknown(leaf) else leaf


def leaves_of(run: Run, nest: object) -> list[object]:
    found: list[object] = []
    Mapper(run, lambda label, leaf, _: found.append(leaf))("", nest)
    return found
