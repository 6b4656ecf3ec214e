"""Writing a recipe's steps, and the tensors that it gives, as the source of one function."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from gradten._core.dispatch import borrow
from gradten._core.storage import Handle, Value
from gradten._core.type_aliases import Tensor
from gradten._ops.recipes.recorder import Placeholder, RecipeStep, owner_of, require

_FREED_FROM = 1 << 12
"""An array of this many elements is freed after its last use, so that later steps can reuse it."""

_LINE_BYTES = 512


class RecipeSource:
    """The lines of a function. No value is ever written into a line: each gets a global name."""

    def __init__(self, parameters: Sequence[str]) -> None:
        self._lines = [f"def run({', '.join(parameters)}):"]
        self._scope: dict[str, Any] = {"__name__": __name__, "borrow": borrow}
        self._scope |= {"new": object.__new__, "Tensor": Handle._concrete, "Value": Value}
        self._names: dict[int, str] = {}
        self._tensors = 0
        self.bytes_held = 0
        """An estimate of the memory that the function keeps."""

    def add(self, *lines: str) -> None:
        self._lines += [f"    {line}" for line in lines]
        self.bytes_held += _LINE_BYTES * len(lines)

    def define(self, placeholder: Placeholder) -> str:
        """A new local variable for the array that `placeholder` stands for."""
        name = self._names[id(placeholder)] = f"a{len(self._names)}"
        return name

    def name(self, value: object) -> str:
        """The variable of a placeholder, or the global name of any other value."""
        if id(value) not in self._names:
            require(not isinstance(value, Placeholder))
            name = self._names[id(value)] = f"c{len(self._names)}"
            self._scope[name] = value
            self.bytes_held += value.nbytes if isinstance(value, np.ndarray) else 0
        return self._names[id(value)]

    def names(self, values: Iterable[object]) -> str:
        return "".join([f"{self.name(value)}, " for value in values])

    def run_steps(
        self, first: Sequence[str], steps: Sequence[RecipeStep], kept: Iterable[object], failed: str
    ) -> None:
        """Run the `first` lines and the steps. If one raises an error, give the value `failed`."""
        last_uses = _last_uses(steps, kept)
        self.add("try:", *(f"    {line}" for line in first or ["pass"]))
        for step, unused in zip(steps, last_uses, strict=True):
            call = f"{self.name(step.function)}({self.names(step.arguments)})"
            targets = ", ".join(map(self.define, step.results))
            self.add(f"    {targets} = {call}" if targets else f"    {call}")
            if unused:
                self.add(f"    del {self.names(unused)}")
        self.add("except Exception:", f"    return {failed}")

    def make_tensor(
        self, like: Tensor, packed: bool, lenders: dict[int, str], shared: Collection[int]
    ) -> str:
        """Make the tensor that `like` stands for, and give its variable.

        `lenders` has the source of the value that owns some memory, by the `id` of that memory's
        placeholder. `shared` has the `id` of each placeholder whose memory has a further user.
        """
        data, tensor = like._value.data, f"y{self._tensors}"
        self._tensors += 1
        array, owner = self.name(data), owner_of(data)
        if not isinstance(data, Placeholder):
            require(data.flags.c_contiguous)
            array += ".copy()"
        else:
            require(isinstance(owner, Placeholder))
        self.add(f"{tensor} = new(Tensor)", f"{tensor}._meta = {self.name(like._meta)}")
        self.add(f"{tensor}._value = value = Value()", f"value.data = {array}")
        if id(owner) in lenders:
            self.add(f"borrow({tensor}, {lenders[id(owner)]})")
        elif id(owner) in shared:
            self.add("value.shared = True")
        if packed or id(owner) in lenders:
            self.add(f"value.counts_as_packed = {packed}")
        return tensor

    def function(self) -> Callable[..., Any]:
        exec(_compiled("\n".join(self._lines)), self._scope)
        run: Callable[..., Any] = self._scope.pop("run")
        return run


@lru_cache(512)
def _compiled(source: str) -> CodeType:
    """An operation mostly has the same source for all sizes, so it is compiled only once."""
    return compile(source, "<gradten>", "exec")


def _last_uses(steps: Sequence[RecipeStep], kept: Iterable[object]) -> list[list[Placeholder]]:
    """For each step, the large arrays that nothing needs after it."""
    needed, last_uses = set(map(id, kept)), []
    for step in reversed(steps):
        used = {id(x): x for x in (*step.arguments, *step.results) if isinstance(x, Placeholder)}
        last = [x for key, x in used.items() if key not in needed]
        last_uses.append([x for x in last if x.meta.size >= _FREED_FROM])
        needed.update(used)
    return last_uses[::-1]
