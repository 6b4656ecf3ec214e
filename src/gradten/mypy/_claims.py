"""Pairing the tensors in a value with the patterns in its annotation, as `@checked` does."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from mypy.types import (
    CallableType,
    Instance,
    NoneType,
    TupleType,
    Type,
    TypeVarId,
    UnionType,
    get_proper_type,
)

from gradten._rules.common.values import Entries, Repeated
from gradten._rules.convert.names import unnamed
from gradten._spec.matching import Bindings
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.signatures import Claim, verify
from gradten._spec.spec import Spec
from gradten.errors import TensorError
from gradten.mypy import _types
from gradten.mypy._values import Returns, is_exact, items_of

_SEQUENCES = {
    "builtins.list",
    "builtins.tuple",
    "typing.Sequence",
    "typing.MutableSequence",
    "typing.Iterable",
    "typing.Collection",
}
_MAPPINGS = {"builtins.dict", "typing.Mapping", "typing.MutableMapping"}


@dataclass
class Claims:
    """The type variables among `free` are the callee's; the others belong to `scope`."""

    scope: str
    free: Collection[TypeVarId] | None = None
    found: list[Claim] = field(default_factory=list)
    absent: list[Pattern] = field(default_factory=list)

    def pattern(self, tensor: Instance) -> Pattern:
        return _types.pattern_of(tensor, self.scope, self.free)

    def add(self, declared: Type, value: object, label: str) -> None:
        proper = get_proper_type(declared)
        if isinstance(proper, UnionType):
            self._add_choice(_types.members(proper), value, label)
        elif isinstance(proper, TupleType):
            fits = isinstance(value, tuple) and is_exact(value) and len(value) == len(proper.items)
            if fits and isinstance(value, tuple) and _types.is_plain_tuple(proper):
                for index, (type, item) in enumerate(zip(proper.items, value, strict=True)):
                    self.add(type, item, f"{label}[{index}]")
        elif isinstance(proper, CallableType) and isinstance(value, Returns):
            # Its words are its own, so only the rank, the literal sizes and the kinds can clash.
            inner = Claims(self.scope, self.free)
            inner.add(proper.ret_type, value.result, f"{label}()")
            self.found += [
                claim._replace(
                    pattern=Pattern(claim.pattern.inside(None), Scoping.TYPED),
                    actual=unnamed.function(claim.actual),
                )
                for claim in inner.found
            ]
        elif isinstance(proper, Instance):
            if _types.as_tensor(proper):
                if isinstance(value, Spec) and not _types.is_bare(proper):
                    self.found.append(Claim(label, self.pattern(proper), value))
            elif proper.type.fullname in _SEQUENCES | _MAPPINGS:
                self.add_each(proper.args[-1], value, label)

    def add_each(self, declared: Type, values: object, label: str) -> None:
        if isinstance(values, Entries):
            for key, item in values.pairs:
                shown = repr(key) if isinstance(key, str | int) else "..."
                self.add(
                    declared, item.item if isinstance(item, Repeated) else item, f"{label}[{shown}]"
                )
        elif isinstance(values, tuple | Repeated):
            for index, item in enumerate(items_of(values)):
                self.add(declared, item, f"{label}[{index}]")

    def _add_choice(self, options: list[Type], value: object, label: str) -> None:
        if value is None:
            if any(isinstance(option, NoneType) for option in options):
                tensors = [tensor for option in options for tensor in _types.tensors_in(option)]
                self.absent += map(self.pattern, tensors)
            return
        trials = []
        for option in options:
            trial = Claims(self.scope, self.free)
            trial.add(option, value, label)
            if trial.found or (isinstance(value, Spec) and _types.as_tensor(option)):
                trials.append(trial)
        fitting = [trial for trial in trials if trial._fits()] if len(trials) > 1 else []
        # If several fit, too little is known to say which variables are bound.
        for trial in [] if len(fitting) > 1 else (fitting or trials)[:1]:
            self.found += trial.found
            self.absent += trial.absent

    def _fits(self) -> bool:
        try:
            verify("", self.found, Bindings())
        except TensorError:
            return False
        return True
