"""Pairing the tensors in a value with the patterns in its annotation, as `@checked` does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from gradten._checker import containers, escaping, paths, sequences
from gradten._checker.contracts import hints, refusals
from gradten._checker.contracts.hints import Hint, TensorHint
from gradten._checker.libraries.tensors import origins
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Many, OneOf, Opaque, options_of
from gradten._rules.common.values import Unknown
from gradten._spec.matching import Bindings
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.signatures import Claim, verify
from gradten._spec.sizes import Poly, Var
from gradten._spec.spec import Spec
from gradten.errors import TensorError

SEQUENCES = {
    *("builtins.list", "builtins.tuple", "collections.deque", "builtins.set"),
    *(
        f"collections.abc.{name}"
        for name in ("Sequence", "MutableSequence", "Collection", "Iterable")
    ),
}
STREAMS = {f"collections.abc.{name}" for name in ("Iterator", "Generator", "Iterable")}
MAPPINGS = {"builtins.dict", "collections.abc.Mapping", "collections.abc.MutableMapping"}

Visit = Callable[[Pattern, str, Tensor], Tensor]


@dataclass
class Walk:
    """One pass over a value. `visit` gives the tensor that takes the place of each one."""

    run: Run
    scoping: Scoping
    visit: Visit
    fill: Callable[[object, Opaque], object] = lambda hint, value: value
    """What takes the place of a part that is not known."""
    absent: list[Pattern] = field(default_factory=list)
    """The patterns of the parts that are `None`."""

    def pattern(self, hint: TensorHint) -> Pattern:
        pattern = hint.pattern
        return (
            pattern if pattern.scoping is Scoping.TYPED else replace(pattern, scoping=self.scoping)
        )

    def over(self, hint: object, value: object, label: str) -> object:
        run = self.run
        if isinstance(value := paths.narrowed(run, value), Opaque):
            return self.fill(hint, value) if value.kind is None else value
        if not hints.has_shapes(hint):
            return value
        if isinstance(value, OneOf):
            return self._over_options(hint, value, label)
        if value is None:
            self.absent += map(self.pattern, hints.tensors_in(hint))
            return None
        hint = self._choose(hint, value)
        if isinstance(hint, TensorHint) and isinstance(value, Tensor):
            return self.visit(self.pattern(hint), label, value)
        if not isinstance(hint, Hint) or not hint.arguments:
            return value
        if isinstance(value, tuple) and hint.origin in SEQUENCES:
            return self._over_items(hint, value, label)
        if isinstance(value, containers.List) and hint.origin in SEQUENCES:
            items = self._over_items(hint, old := value.get(run), label)
            if items is not old:
                value.set(run, items)
        elif type(value) is containers.Dict and hint.origin in MAPPINGS:
            for key, item in value.pairs(run).items():
                if (new := self.over(hint.arguments[-1], item, f"{label}[{key!r}]")) is not item:
                    value.put(run, key, new)
        return value

    def _over_options(self, hint: object, value: OneOf, label: str) -> object:
        """Several options could contradict each other, though only one of them is the value."""
        rest = paths.present(self.run, value)
        if isinstance(rest, OneOf):
            escaping.escape(self.run, rest)
            return self.fill(hint, Opaque(why="it is one of several values"))
        new = self.over(hint, rest, label)
        return value if new is rest else OneOf((None, *options_of(new)))

    def _over_items(self, hint: Hint, items: Items, label: str) -> Items:
        arguments = hint.arguments
        is_fixed = hint.origin == "builtins.tuple" and arguments[-1] is not ...
        if is_fixed and not (sequences.is_exact(items) and len(items) == len(arguments)):
            return items
        walked: list[object] = []
        for index, item in enumerate(items):
            wanted, inner = arguments[index if is_fixed else 0], f"{label}[{index}]"
            if isinstance(item, Many):
                new = self.over(wanted, item.item, inner)
                walked.append(item if new is item.item else replace(item, item=new))
            else:
                walked.append(self.over(wanted, item, inner))
        return items if all(a is b for a, b in zip(items, walked, strict=True)) else tuple(walked)

    def _choose(self, hint: object, value: object) -> object:
        """The member of a union that the value is meant for."""
        is_tensor = isinstance(value, Tensor)
        options = [
            option
            for option in hints.alternatives(hint)
            if isinstance(option, Hint) and isinstance(option, TensorHint) == is_tensor
        ]
        if len(options) > 1:
            fitting = [option for option in options if fits(self.run, option, value)]
            # If several fit, too little is known to say which variables are bound.
            options = [] if len(fitting) > 1 else fitting or options
        return options[0] if options else None


@dataclass
class Claims:
    """The tensors of a call, each with the pattern that it must fit."""

    run: Run
    scoping: Scoping
    found: list[Claim] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    absent: list[Pattern] = field(default_factory=list)

    def add(self, hint: object, value: object, label: str) -> None:
        Walk(self.run, self.scoping, self._note, absent=self.absent).over(hint, value, label)

    def _note(self, pattern: Pattern, label: str, tensor: Tensor) -> Tensor:
        self.found.append(Claim(label, pattern, tensor.spec(self.run)))
        self.tensors.append(tensor)
        return tensor

    def verify(self, name: str, bindings: Bindings, result: bool = False) -> Bindings | None:
        """`bindings` with what the tensors add, or `None` once a refusal has been reported."""

        def check(values: tuple[tuple[Spec, ...], dict[Var, object]]) -> Bindings:
            own = bindings.copy()
            own.sizes = {
                var: size if isinstance(size, int | Poly) else None
                for var, size in values[1].items()
            }
            claims = [
                c._replace(actual=spec) for c, spec in zip(self.found, values[0], strict=True)
            ]
            verify(name, claims, own, result=result, absent=self.absent)
            return own

        def explain(error: TensorError) -> tuple[str, ...]:
            label = error.operands[0][0] if error.operands else ""
            pairs = zip(self.found, self.tensors, strict=True)
            return origins.of_sizes(self.run, error, [x for c, x in pairs if c.label == label])

        known: dict[Var, object] = {
            var: Unknown(int) if size is None else size for var, size in bindings.sizes.items()
        }
        specs = tuple(claim.actual for claim in self.found)
        accepted = refusals.attempt(self.run, check, (specs, known), explain)
        return accepted.result if accepted else None


def fits(run: Run, hint: object, value: object) -> bool:
    claims = Claims(run, Scoping.PLAIN)
    claims.add(hint, value, "")
    try:
        verify("", claims.found, Bindings())
    except TensorError:
        return False
    return bool(claims.found)
