"""`copy`. In a deep copy each parameter is a new leaf, and what was one object is still one."""

from __future__ import annotations

from dataclasses import replace

from gradten._checker import calls, containers, functions
from gradten._checker.classes import Instance, Namespace
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.arrays import Array
from gradten._checker.libraries.collections_ import (
    Counter,
    DefaultDict,
    Deque,
    OrderedDict,
    copy_container,
)
from gradten._checker.libraries.functools_ import Partial
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Many, OneOf, Opaque, Stored

_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__new__")
_LISTS = (containers.List, Deque)
_DICTS = (containers.Dict, containers.Set, OrderedDict, DefaultDict, Counter)
_WHY = "it is a copy of an object that the checker cannot copy"


class _Copier:
    def __init__(self, run: Run, is_deep: bool) -> None:
        self.run, self.is_deep = run, is_deep
        self.copies: dict[Stored, object] = {}

    def part(self, value: object) -> object:
        return self.copy(value) if self.is_deep else value

    def copy(self, value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(self.part, value))
        if isinstance(value, dict):
            return {key: self.part(item) for key, item in value.items()}
        if isinstance(value, Many):
            return replace(value, item=self.copy(value.item))
        if isinstance(value, functions.Method):
            return functions.Method(value.function, self.part(value.receiver))
        if isinstance(value, Partial):
            keywords = {key: self.part(item) for key, item in value.keywords.items()}
            arguments = tuple(map(self.part, value.arguments))
            return Partial(self.part(value.function), arguments, keywords)
        # An unknown value stands for its copy too, so that the sizes in both are equal.
        if not isinstance(value, Stored) or isinstance(value, Opaque) or value.is_own_key:
            return value
        if value not in self.copies:
            self.run.steps += 1
            self.copies[value] = self._copy_stored(value)
        return self.copies[value]

    def _copy_stored(self, value: Stored) -> object:
        run = self.run
        if isinstance(value, OneOf):
            return OneOf(tuple(map(self.copy, value.options)))
        if isinstance(value, Tensor):
            return self._copy_tensor(value)
        if isinstance(value, Array):
            return Array(value.shape, value.dtype, value.span(run))
        if isinstance(value, Instance):
            return self._copy_instance(value)
        if isinstance(value, Namespace):
            value = containers.Dict(run, value.pairs(run), value.rest(run))
        if isinstance(value, containers.List) and type(value) in _LISTS:
            return self._fill(value, copy_container(run, value))
        if isinstance(value, containers.Dict) and type(value) in _DICTS:
            return self._fill(value, copy_container(run, value))
        return self._unknown(value)

    def _unknown(self, value: Stored) -> object:
        """A shallow copy holds the same parts, which can then be changed through it."""
        return (
            Opaque(why=_WHY) if self.is_deep else calls.call_unknown(self.run, (value,), {}, _WHY)
        )

    def _fill(self, original: Stored, made: Stored) -> Stored:
        self.copies[original] = made
        for key in [key for key in original.fields if self.is_deep or key != containers.OTHERS]:
            self.run.heap.set(made, key, self.part(self.run.heap.get(original, key)))
        return made

    def _copy_instance(self, value: Instance) -> object:
        run, cls = self.run, value.cls
        own = "__deepcopy__" if self.is_deep else "__copy__"
        if cls.is_open or any(cls.lookup(run, name) is not MISSING for name in (own, *_HOOKS)):
            return self._unknown(value)
        made = Instance(run, cls)
        made.origin, made.site = (value.origin, run.node), value.site
        made.may_be_subclass = value.may_be_subclass
        if value.holder and isinstance(holder := self.copies.get(value.holder[0]), Stored):
            made.holder = holder, value.holder[1]
        return self._fill(value, made)

    def _copy_tensor(self, value: Tensor) -> object:
        own = value.now(self.run)
        made = own.copy(own.made_spec)
        made.memory = None if self.is_deep else value.shared_memory()
        if own.leaf:
            made.leaf, made.parents, made.possible_parents = made, (), ()
        elif own.recorded is not False:
            made.parents, made.possible_parents, made.saves = (), (), False
            made.recorded, made.has_unknown_parents = None, True
        if own.layer and isinstance(layer := self.copies.get(own.layer), Instance):
            made.layer = layer
        return made


table.model("copy.copy")(lambda run, x: _Copier(run, is_deep=False).copy(x))
table.model("copy.deepcopy")(lambda run, x: _Copier(run, is_deep=True).copy(x))
