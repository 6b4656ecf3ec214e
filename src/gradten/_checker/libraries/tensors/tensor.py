"""A tensor as a value: its five kinds, and what else is known of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypeAlias

from gradten._checker import integers
from gradten._checker.contracts import refusals
from gradten._checker.heap import MISSING
from gradten._checker.libraries import tensors
from gradten._checker.libraries.spans import Span, join_spans
from gradten._checker.run import Problem, Run, Site
from gradten._checker.values import Condition, Items, ShapeTuple, Stored
from gradten._spec import dtypes
from gradten._spec.printing import show
from gradten._spec.sizes import Size, Var, is_opaque
from gradten._spec.spec import UNCHECKED, Axis, Spec, join

if TYPE_CHECKING:
    from gradten._checker.classes import Instance
    from gradten._checker.joining import Joiner
    from gradten._checker.libraries.tensors.densities import Use

Meaning: TypeAlias = Literal["probabilities", "log-probabilities", "logits"]
Role: TypeAlias = Literal["parameter", "buffer"]

_DIFFERS = "its shape differs between branches or rounds"
_NOW = "<now>"


class Memory(Stored):
    """Stands for the elements that a tensor shares with its views.

    The field "written" says that a write has changed them, and "gradient" that a write may have
    given them a gradient.
    """

    __slots__ = ("parent",)
    is_shared = False

    def __init__(self, born: int) -> None:
        super().__init__()
        self.born = born
        self.parent: Memory | None = None

    def root(self) -> Memory:
        memory = self
        while memory.parent:
            memory = memory.parent
        return memory

    def join_field(self, key: Hashable, a: object, b: object, joiner: Joiner) -> object:
        return b if a is MISSING else a


class Tensor(Stored):
    """The attributes describe the tensor as it was made, and never change.

    After a write, the field "<now>" holds another `Tensor`, which describes the present state.
    """

    type_names = ("gradten.Tensor", "collections.abc.Iterable")
    is_shared = False
    is_modelled = True
    is_library_value = True

    recorded: bool | None = False
    """What `requires_grad` says. Under `no_grad` it is false, though the spec has a gradient."""
    role: Role | None = None
    leaf: Tensor | None = None
    """The tensor whose `.grad` a backward pass fills when it gets here."""
    operation = ""
    site: Site | None = None
    layer: Instance | None = None
    """The layer that has made the tensor."""
    operands: tuple[Tensor, ...] = ()
    parents: tuple[Tensor, ...] = ()
    """The tensors to which a gradient is sure to flow from here."""
    possible_parents: tuple[Tensor, ...] = ()
    has_unknown_parents = False
    saves = False
    """Whether the operation has saved values, which a backward pass frees."""
    freed_by: Stored | None = None
    """The key of the fact that a backward pass has freed those values."""
    span: Span | None = None
    meaning: Meaning | None = None
    use: Use | None = None
    """The call of `log_prob` or the like whose result this is."""
    density: Use | None = None
    """Such a call from whose result this was computed element by element, or summed."""
    draws: frozenset[Use] = frozenset()
    """The calls of `sample` on which this depends, where `rsample` would have given a gradient."""
    has_unknown_factor = False
    """Whether an operand was a number that is not known."""
    is_cut = False
    """Whether this is a scalar that has lost its gradient, as a detached loss has."""
    number: Size = None
    """The value of an integer scalar, or how many elements of a mask are true."""
    sizes: ShapeTuple | None = None
    """What `.shape` has given."""
    memory: Memory | None = None
    is_sure_view = False
    """Whether the operation never copies, so that a write reaches its operand."""
    loss: Problem | None = None
    """What `--strict` has reported of the operation that made the tensor."""
    is_used = False
    """Whether an operation has taken the tensor while its shape was partly unknown."""
    was_detached = False
    label = ""
    is_joined = False
    is_waived = False
    """Whether the tensor comes from one that the program has made unchecked on purpose."""
    has_mixed_dtype = False
    """Whether paths have given different dtypes, and `--strict` has yet to say so."""

    def __init__(self, spec: Spec, why: str | None = None) -> None:
        super().__init__()
        self.made_spec = spec
        self.why = why
        """For `--strict`, why the shape is partly unknown. It is `None` once that is reported."""
        if spec.gradient is not False and spec.dtype & dtypes.INEXACT:
            self.recorded, self.has_unknown_parents = None, True

    def now(self, run: Run) -> Tensor:
        """A description of the tensor after all writes so far."""
        current = run.heap.get(self, _NOW)
        if not isinstance(current, Tensor):
            current = self
        if self.memory and (root := self.memory.root()):
            gains = run.heap.get(root, "gradient") is True and current.recorded is False
            gains = gains and bool(current.made_spec.dtype & dtypes.INEXACT)
            if gains or (run.heap.get(root, "written") is True and current.knows_values):
                return current.after_write(gains)
        return current

    @property
    def knows_values(self) -> bool:
        return bool(self.span or self.meaning or self.is_cut) or self.number is not None

    def after_write(self, may_gain_gradient: bool) -> Tensor:
        """The description after a write through some view."""
        other = self.copy(self.made_spec)
        other.span = other.meaning = other.number = None
        other.is_cut = False
        if may_gain_gradient and self.made_spec.dtype & dtypes.INEXACT:
            other.made_spec = replace(self.made_spec, gradient=self.made_spec.gradient or None)
            other.recorded, other.has_unknown_parents = None, True
        return other

    def become(self, run: Run, description: Tensor) -> None:
        run.heap.set(self, _NOW, description)

    def spec(self, run: Run) -> Spec:
        return self.now(run).made_spec

    def copy(self, spec: Spec) -> Tensor:
        """A tensor with the same history, and this spec."""
        other = Tensor.__new__(Tensor)
        Stored.__init__(other)
        vars(other).update(vars(self))
        other.made_spec, other.sizes, other.freed_by = spec, None, None
        return other

    def shared_memory(self) -> Memory:
        if self.memory is None:
            self.memory = Memory(self.born)
        return self.memory.root()

    def seen_as(self, run: Run, spec: Spec, is_asked: bool = False) -> Tensor:
        """Another handle on the same elements, of which this is known."""
        current = self.now(run)
        if current.loss and (is_asked or not tensors.strictness.is_loose(spec)):
            tensors.strictness.retract(run, [current])
        if spec == current.made_spec:
            return self
        other = current.copy(spec)
        other.memory, other.label = self.shared_memory(), self.label
        other.why = None if is_asked else current.why
        if current.recorded is not False:
            other.parents, other.possible_parents, other.saves = (current,), (), False
            other.leaf, other.has_unknown_parents = None, False
        return other

    def another(self) -> object:
        if self.leaf or self.role:
            return self
        other = self.copy(self.made_spec)
        other.fields, other.number = dict(self.fields), None
        other.parents, other.possible_parents, other.saves = (), (self,), False
        return other

    def substitute(self, run: Run, values: Mapping[Var, Size]) -> object:
        spec = self.made_spec
        shape = tuple(
            replace(item, size=integers.substitute(item.size, values))
            if isinstance(item, Axis)
            else item
            for item in spec.shape
        )
        return self if shape == spec.shape else self.copy(spec.shaped(shape))

    def join(self, other: object, joiner: Joiner) -> object:
        if not isinstance(other, Tensor):
            return NotImplemented
        if (self, other) not in joiner.results:
            current = self.now(joiner.run)
            joined = _join(current, other.now(joiner.run), joiner)
            joined = self if joined is current else joined
            _share(joiner.run, joined, self, other)
            joiner.results[self, other] = joined
        return joiner.results[self, other]

    def join_field(self, key: Hashable, a: object, b: object, joiner: Joiner) -> object:
        first, second = (each if isinstance(each, Tensor) else self for each in (a, b))
        joined = _join(first, second, joiner)
        return a if joined is first else joined

    def forget(self, run: Run) -> Items:
        """Unknown code may write to the tensor, or ask for its gradient."""
        if self.now(run).knows_values or self.now(run).recorded is False:
            run.heap.set(self.shared_memory(), "written", True)
            run.heap.set(self.shared_memory(), "gradient", True)
        tensors.gradients.note_escape(run, self)
        return ()

    def memo_key(self, run: Run) -> Hashable:
        own = self.now(run)
        values = own.span, own.meaning, own.is_cut, own.number, own.draws
        return own.made_spec, own.recorded, own.why, *values

    def replay(self, since: int, arguments: Items) -> Callable[[Items, Site], object] | None:
        is_own = self.born > since and not (self.memory and self.memory.root().born < since)
        is_fixed = not any(is_opaque(getattr(item, "size", None)) for item in self.made_spec.shape)
        if not is_own or not is_fixed or self.leaf or self.role or self.fields:
            return None
        return tensors.gradients.replay(self, since, arguments)

    def describe(self, run: Run) -> str:
        spec = refusals.without_unnamed(self.spec(run))
        return "Tensor" if spec == UNCHECKED else show(spec)

    def listed_spec(self, run: Run) -> Spec:
        return self.spec(run)

    def name_after(self, holder: Stored, key: object) -> None:
        self.label = self.label or str(key)

    def attribute(self, run: Run, name: str) -> object:
        return tensors.members.attribute(run, self, name)

    def remedy_for(self, run: Run, name: str) -> str | None:
        return tensors.members.remedy_for(name)

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        return tensors.writes.store_attribute(run, self, name, value)

    def subscript(self, run: Run, key: object) -> object:
        return tensors.members.subscript(run, self, key)

    def store_subscript(self, run: Run, key: object, value: object) -> object:
        return tensors.writes.store_subscript(run, self, key, value)

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        return tensors.members.operate(run, self, operator, other, reflected)

    def update(self, run: Run, operator: str, other: object) -> object:
        return tensors.writes.update(run, self, operator, other)

    def unary(self, run: Run, operator: str) -> object:
        return tensors.members.unary(run, self, operator)

    def items(self, run: Run) -> Items:
        return tensors.members.rows(run, self)

    def length(self, run: Run) -> Size:
        return integers.as_size(run, tensors.members.size(run, self, 0))

    def truth(self, run: Run) -> bool | Condition:
        return tensors.members.truth(run, self)

    def as_size(self, run: Run) -> Size:
        own = self.now(run)
        if not own.made_spec.dtype & dtypes.INTEGERS:
            return None
        if own.number is None:
            low, high = own.span[:2] if own.span else (None, None)
            number = integers.some_int(run, low, high)
            if own.is_joined or own.fields:
                return number
            own.number = number
        return own.number


def _join(a: Tensor, b: Tensor, joiner: Joiner) -> Tensor:
    """A description that covers both. It is `a` if that one does, and may stand for others."""
    if a is b:
        return a
    spec = a.made_spec
    if spec != b.made_spec:
        shape = joiner.join_shapes(spec.shape, b.made_spec.shape)
        spec = join((spec.shaped(()), b.made_spec.shaped(()))).shaped(shape)
    recorded = a.recorded if a.recorded == b.recorded else None
    span, meaning = join_spans(a.span, b.span), a.meaning if a.meaning == b.meaning else None
    role = a.role if a.role == b.role else None
    facts = spec, recorded, span, meaning, role, a.is_cut and b.is_cut
    is_general = joiner.summarises or (a.is_joined and joiner.reuses_joined)
    if is_general and facts == (a.made_spec, a.recorded, a.span, a.meaning, a.role, a.is_cut):
        if b.recorded is not False and len(a.possible_parents) < 64:
            a.possible_parents += (b,)
        return a
    joined = Tensor(spec, a.why or b.why)
    joined.recorded, joined.span, joined.meaning, joined.role, joined.is_cut = facts[1:]
    joined.operands, joined.possible_parents, joined.has_unknown_parents = (a, b), (a, b), False
    joined.is_joined, joined.leaf = True, a.leaf if a.leaf is b.leaf else None
    joined.is_waived = a.is_waived or b.is_waived
    are_apart = a.made_spec.dtype.isdisjoint(b.made_spec.dtype)
    joined.has_mixed_dtype = are_apart or a.has_mixed_dtype or b.has_mixed_dtype
    if spec.shape != a.made_spec.shape and not tensors.strictness.is_loose(a.made_spec):
        joined.why = joined.why if tensors.strictness.is_loose(b.made_spec) else _DIFFERS
    return joined


def _share(run: Run, joined: Tensor, *sources: Tensor) -> None:
    """A write to the joined tensor may be a write to any of its sources."""
    root = joined.shared_memory()
    for source in sources:
        if (other := source.shared_memory()) is not root:
            root, other = sorted((root, other), key=lambda memory: memory.born)
            other.parent = root
            for key in other.fields:
                run.heap.set(root, key, True)
