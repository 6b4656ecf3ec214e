"""What the checker knows of a Python value.

`None`, a bool, a number or a string stands for itself. An int that depends on variables is a
`Poly`. A tuple stands for a tuple, and may hold a `Many` in place of several items. Everything else
is a `Value`, whose methods say how the value behaves. The interpreter calls only those methods, so
a library's table can add values of its own, such as tensors.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from gradten._checker.heap import MISSING, next_serial
from gradten._spec.sizes import Size, Var
from gradten._spec.spec import Group, Spec

if TYPE_CHECKING:
    from gradten._checker.joining import Joiner
    from gradten._checker.run import Run, Site

Items: TypeAlias = tuple[object, ...]
"""The items of a sequence, in order. Each `Many` among them stands for several."""

Keywords: TypeAlias = dict[str, object]

MORE_KEYWORDS = "**"
"""The key that `Keywords` has if a call also passes keywords whose names are not known."""

Fact: TypeAlias = "tuple[Stored, Hashable, object]"
"""A write to the heap that records what a condition has shown."""


@dataclass(frozen=True, slots=True)
class Many:
    """`count` items that are all like `item`. A `count` of `None` means that they never end.

    The item may depend on the variable `index`, which counts these items from 0. If the items are
    the sizes of a group of dims, as in `x.shape[:-1]`, then `group` is that group.
    """

    item: object
    count: Size
    index: Var | None = None
    group: Group | None = None


class ShapeTuple(tuple[object, ...]):
    """The sizes of a tensor's dims. Unpacking them wrongly counts as a mistake of shapes."""

    __slots__ = ()


class Value:
    """A method that returns `NotImplemented` leaves the operation to the interpreter.

    The interpreter then treats the operation as unknown code, and forgets the operands.
    """

    __slots__ = ()

    type_names: ClassVar[tuple[str, ...]] = ()
    """The dotted names of the value's class and its bases, by which methods are looked up."""

    is_modelled: ClassVar[bool] = False
    """Whether the value is wholly modelled, so that `NotImplemented` means a `TypeError`."""

    is_sequence: ClassVar[bool] = False
    """Whether the value is a plain sequence, so that reading its items has no effect."""

    is_own_key: ClassVar[bool] = False
    """Whether the value equals no other, as a class does, so that a dict can be searched for it."""

    is_singleton: ClassVar[bool] = False
    """Whether equal values are identical, as dtypes are."""

    is_library_value: ClassVar[bool] = False
    """Whether a misuse is reported wherever a refused tensor operation would be."""

    def attribute(self, run: Run, name: str) -> object:
        """The attribute, or `MISSING` if the value is sure to lack it."""
        return NotImplemented

    def is_complete(self, run: Run, name: str) -> bool:
        """Whether an attribute that is missing would be missing whichever way conditions go."""
        return False

    def lacks(self, run: Run, *methods: str) -> bool:
        """After `NotImplemented`, whether the value really has none of these special methods."""
        return self.is_modelled

    def remedy_for(self, run: Run, name: str) -> str | None:
        """What to write in place of an attribute that is missing."""
        return None

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        return NotImplemented

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        return NotImplemented

    def subscript(self, run: Run, key: object) -> object:
        return NotImplemented

    def store_subscript(self, run: Run, key: object, value: object) -> object:
        """Assign `value` to `self[key]`. A `value` of `MISSING` deletes the key."""
        return NotImplemented

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        """An operator or a comparison, named as in `__add__`. If reflected, `other` is left."""
        return NotImplemented

    def update(self, run: Run, operator: str, other: object) -> object:
        """`self += other` or the like, if that changes the value in place."""
        return NotImplemented

    def unary(self, run: Run, operator: str) -> object:
        """One of "neg", "pos", "invert", "abs", "int", "float", "round" and "format"."""
        return NotImplemented

    def contains(self, run: Run, item: object) -> object:
        return NotImplemented

    def items(self, run: Run) -> Items | None:
        """What a loop over the value gets, or `None` if that is not known."""
        return None

    def length(self, run: Run) -> Size:
        return None

    def truth(self, run: Run) -> bool | Condition:
        return True

    def as_size(self, run: Run) -> Size:
        """The int that the value stands for as an index, or `None` if it stands for none."""
        return None

    def manage(self, run: Run, body: Callable[[object], None]) -> None:
        """Run the `body` of a `with` statement, and give the body what `as` binds."""
        body(Opaque())

    def forget(self, run: Run) -> Items:
        """Give up whatever unknown code could change, and return the values that this one holds."""
        return ()

    def join(self, other: object, joiner: Joiner) -> object:
        """One value that stands for both. It is `self` if that already covers `other`."""
        return NotImplemented

    def substitute(self, run: Run, values: Mapping[Var, Size]) -> object:
        """The value with these sizes in place of their variables."""
        return self

    def another(self) -> object:
        """A value that is like this one, but need not equal it. Each item of a `Many` is one."""
        return self

    def memo_key(self, run: Run) -> Hashable:
        """Calls whose arguments have equal keys give the same result."""
        return self

    def replay(self, since: int, arguments: Items) -> Callable[[Items, Site], object] | None:
        """How a later call with other `arguments` gets its own copy of this result, if it can.

        The call that made the result began when `since` was the serial number.
        """
        return None

    def describe(self, run: Run) -> str:
        """The type, as a message or `reveal_type` shows it."""
        return self.type_names[0].rpartition(".")[2] if self.type_names else "Any"

    def listed_spec(self, run: Run) -> Spec | None:
        """The five kinds, if the value is a tensor."""
        return None

    def name_after(self, holder: Stored, key: object) -> None:
        """Learn that the value was stored in `holder`, so that messages can give its path."""


class Stored(Value):
    """A value with an identity, and with fields that live on the heap.

    `origin` tells where the program made the value. A loop makes one value of all that have the
    same origin. Fields whose names start with "<" are the checker's own.
    """

    __slots__ = ("born", "fields", "is_dead", "origin")

    is_shared: ClassVar[bool] = True
    """Whether it matters which object this is, since a change is seen by all that hold it."""

    def __init__(self, origin: object = None) -> None:
        self.born = next_serial()
        self.fields: dict[Hashable, object] = {}
        self.origin = origin
        self.is_dead = False

    def join_field(self, key: Hashable, a: object, b: object, joiner: Joiner) -> object:
        """What a field holds if it is `a` on one path and `b` on another."""
        return joiner.join(a, b)

    def stand_for(self, run: Run, others: Items) -> None:
        """Learn that the object now stands for several. The program still holds the `others`."""


class Notes(Stored):
    """A value whose fields are facts. A fact is dropped unless it holds on every path."""

    __slots__ = ()
    is_shared = False

    def join_field(self, key: Hashable, a: object, b: object, joiner: Joiner) -> object:
        return a if a is b else MISSING


class OneOf(Notes):
    """One of a few values. A condition may narrow it, by the field "narrowed"."""

    __slots__ = ("options",)

    def __init__(self, options: Items) -> None:
        super().__init__()
        self.options = options


def one_of(options: Items) -> object:
    return options[0] if len(options) == 1 else OneOf(options)


def options_of(value: object) -> Items:
    return value.options if isinstance(value, OneOf) else (value,)


class Opaque(Notes):
    """A value that is not known, but is equal to itself.

    Its fields remember the attributes and keys that were read, so that `config["width"]` is one
    size wherever it is used. `kind` is `bool`, `int`, `float`, `complex` or `str`, if that much is
    known. A float may also be an int.
    """

    __slots__ = (
        "bounds",
        "callbacks",
        "hushes",
        "is_harmless",
        "is_joined",
        "is_refused",
        "kind",
        "label",
        "may_be_tensor",
        "other_dtypes",
        "owner",
        "size",
        "why",
    )

    def __init__(self, kind: type | None = None, label: str = "", why: str | None = "") -> None:
        super().__init__()
        self.kind = kind
        self.label = label
        """The name under which the program holds the value, or the dotted name that it imports."""
        self.why = why
        """Why nothing is known, for `--strict`. It is `None` once that needs no more reports."""
        self.size: Size = None
        """What the value is if it is an int."""
        self.bounds: tuple[Size, Size] = (0, 1) if kind is bool else (None, None)
        """The least and the greatest that it may then be."""
        self.owner: Opaque | None = None
        """The value whose attribute this is."""
        self.callbacks: Items = ()
        """The functions that the value was given, and may call whenever it is used."""
        self.is_harmless = False
        """Whether the value is from a library that changes none of its arguments."""
        self.hushes = False
        """Whether the value tells of some type, so that code which tests it is not refused."""
        self.is_joined = False
        self.may_be_tensor = False
        """Whether the value is a parameter, or was computed from a tensor."""
        self.other_dtypes: frozenset[str] = frozenset()
        """The dtypes of a float on the paths where it is an int or one of NumPy's numbers."""
        self.is_refused = False
        """Whether the value comes from a refused operation, so that no use of it is checked."""

    def another(self) -> Opaque:
        other = Opaque(self.kind, self.label, self.why)
        other.is_harmless, other.hushes, other.bounds = self.is_harmless, self.hushes, self.bounds
        other.is_refused, other.may_be_tensor = self.is_refused, self.may_be_tensor
        other.other_dtypes = self.other_dtypes
        return other

    def memo_key(self, run: Run) -> Hashable:
        return (float, self.other_dtypes) if self.kind is float and not self.fields else self

    def replay(self, since: int, arguments: Items) -> Callable[[Items, Site], object] | None:
        return (lambda *_: self.another()) if self.born > since and self.size is None else None

    def forget(self, run: Run) -> Items:
        for key in [key for key in self.fields if self.kind is None]:
            run.heap.set(self, key, MISSING)
        return ()

    def describe(self, run: Run) -> str:
        return self.kind.__name__ if self.kind else "Any"


def other_dtypes_of(number: object) -> frozenset[str]:
    """The dtypes that a number may have, beside that of Python's own float."""
    if not isinstance(number, Opaque):
        return frozenset() if isinstance(number, float) else frozenset({"int64"})
    dtype = getattr(number, "dtype", None if number.kind is float else "int64")
    return number.other_dtypes | ({dtype} if dtype else set())


class Condition(Opaque):
    """A bool that is not known. On the paths that depend on it, the heap holds these facts.

    The first fact of each list tells whether an earlier test has already decided the condition.
    """

    __slots__ = ("if_false", "if_true")

    def __init__(
        self, if_true: tuple[Fact, ...] = (), if_false: tuple[Fact, ...] = (), hushes: bool = False
    ) -> None:
        super().__init__(bool)
        self.if_true = if_true or ((self, "truth", True),)
        self.if_false = if_false or ((self, "truth", False),)
        self.hushes = hushes


class Slice(Value):
    """`start:stop:step`."""

    __slots__ = ("parts",)
    type_names = ("builtins.slice",)

    def __init__(self, start: object, stop: object, step: object) -> None:
        self.parts = start, stop, step

    def known(self) -> slice | None:
        """Python's own slice, if all three parts are known."""
        parts = [part for part in self.parts if isinstance(part, int | None)]
        return slice(*parts) if len(parts) == len(self.parts) and parts[2] != 0 else None

    def attribute(self, run: Run, name: str) -> object:
        return dict(zip(("start", "stop", "step"), self.parts, strict=True)).get(name, Opaque())


def silenced() -> Opaque:
    """The result of a refused operation. One mistake then causes no other."""
    result = Opaque(why=None)
    result.is_refused = True
    return result
