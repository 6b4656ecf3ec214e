"""NumPy's arrays and numbers as values. NumPy's table, in `numpy_/`, gives them their behaviour."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from gradten._checker import functions, integers
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.spans import Span, join_spans
from gradten._checker.run import Run, Site
from gradten._checker.values import Condition, Items, OneOf, Opaque, ShapeTuple, Stored
from gradten._spec.sizes import Poly, Size, Var, is_opaque, show_size, type_of
from gradten._spec.spec import Axis, Dims

if TYPE_CHECKING:
    from gradten._checker.joining import Joiner

_VERSION = "<version>"
_WRITTEN = "<written>"
_UNSETTLED = "unsettled"
"""The version of a memory that some paths have written and others have not."""


def _use(run: Run, name: str, *arguments: object) -> object:
    """Call one of the special methods in NumPy's table, which is loaded only if it is needed."""
    method = table.lookup(run, f"numpy.ndarray.{name}")
    assert isinstance(method, functions.Native)
    return method.model(run, *arguments)


class _Memory(Stored):
    """The elements that an array shares with its views. Each write gives them a new version."""

    is_shared = False

    def __init__(self) -> None:
        super().__init__()
        self.aliases = [self]
        """The memories that may be this one, since their arrays were joined."""
        self.is_watched = False
        """Whether anything is known of the elements, so that a write has to be noted."""

    def link(self, other: _Memory) -> None:
        smaller, larger = sorted((self.aliases, other.aliases), key=len)
        if smaller is not larger:
            larger += smaller
            for memory in smaller:
                memory.aliases = larger

    def join_field(self, key: Hashable, a: object, b: object, joiner: Joiner) -> object:
        return _UNSETTLED


class Contents(NamedTuple):
    """What is known of the elements of an array of integers."""

    span: Span | None = None
    most: Size = None
    """A size that is not a constant, if all elements are between 0 and that size."""
    is_gapless: bool = False
    """Whether each number of the span is among the elements."""


class Array(Stored):
    """`dtype` is NumPy's name for it, or `None` if it is not known."""

    type_names = ("numpy.ndarray", "collections.abc.Iterable")
    is_shared = False
    is_library_value = True

    def __init__(self, shape: Dims, dtype: str | None, span: Span | None = None) -> None:
        super().__init__()
        self.shape, self.dtype = shape, dtype
        self.sizes: ShapeTuple | None = None
        """What `.shape` has given."""
        self.rows: Size = None
        """What `len` has given, if the dims are not known."""
        self._numbers: tuple[int, ...] | None = None
        self._is_joined = False
        self._memory = _Memory()
        self._made: tuple[object, Contents] = MISSING, Contents()
        """The first contents, which hold while the memory has this version."""
        self.begin_with(Contents(span))

    @property
    def dims(self) -> tuple[Size, ...] | None:
        """The size of each dim, or `None` if the number of dims is not known."""
        axes = [item for item in self.shape if isinstance(item, Axis)]
        return tuple(axis.size for axis in axes) if len(axes) == len(self.shape) else None

    def begin_with(self, contents: Contents) -> None:
        self._made = self._memory.fields.get(_VERSION, MISSING), contents
        self._memory.is_watched |= contents != Contents()

    def begin_with_numbers(self, numbers: tuple[int, ...]) -> None:
        """Note each element of a short array of ints, which may be a list of sizes."""
        self._numbers, self._memory.is_watched = numbers, True

    def numbers(self, run: Run) -> tuple[int, ...] | None:
        is_unchanged = self._numbers and self.dims and self.contents(run) is self._made[1]
        return self._numbers if is_unchanged else None

    def become_view_of(self, base: Array) -> None:
        self._memory = base._memory
        self.begin_with(self._made[1])

    def contents(self, run: Run) -> Contents:
        version, written = run.heap.get(self._memory, _VERSION), run.heap.get(self, _WRITTEN)
        known = written if isinstance(written, tuple) else self._made
        return known[1] if known[0] is version and version is not _UNSETTLED else Contents()

    def span(self, run: Run) -> Span | None:
        """The range of the values, if no write may have changed them."""
        return self.contents(run).span

    def note_write(self, run: Run, span: Span | None = None) -> None:
        """Forget the contents of all views. Those of this array are then within `span`."""
        # A call is remembered by the shapes of its arrays, which is wrong if it writes to them.
        run.doubts += 1
        self._memory.is_watched |= span is not None
        version = _UNSETTLED if span is None else object()
        for memory in self._memory.aliases:
            if memory.is_watched:
                run.heap.set(memory, _VERSION, version if memory is self._memory else _UNSETTLED)
        if span is not None:
            run.heap.set(self, _WRITTEN, (version, Contents(span)))

    def forget(self, run: Run) -> Items:
        self.note_write(run)
        return ()

    def _with_shape(self, shape: Dims) -> Array:
        other = copy.copy(self)
        Stored.__init__(other)
        other.fields.update(self.fields)
        other.shape, other.sizes, other.rows = shape, None, None
        return other

    def another(self) -> object:
        return self._with_shape(self.shape)

    def substitute(self, run: Run, values: Mapping[Var, Size]) -> object:
        shape = tuple(
            replace(item, size=integers.substitute(item.size, values))
            if isinstance(item, Axis)
            else item
            for item in self.shape
        )
        return self if shape == self.shape else self._with_shape(shape)

    def join(self, other: object, joiner: Joiner) -> object:
        if not isinstance(other, Array):
            return NotImplemented
        if (self, other) not in joiner.results:
            first, second = self.contents(joiner.run), other.contents(joiner.run)
            contents = first if first == second else Contents(join_spans(first.span, second.span))
            shape = joiner.join_shapes(self.shape, other.shape)
            dtype = self.dtype if self.dtype == other.dtype else None
            is_general = joiner.summarises or (self._is_joined and joiner.reuses_joined)
            is_general &= not self._numbers
            joined = self
            if not is_general or (shape, dtype, contents) != (self.shape, self.dtype, first):
                joined = Array(shape, dtype)
                joined._is_joined = True
                joined.begin_with(contents)
            for source in (self, other):
                joined._memory.link(source._memory)
            joiner.results[self, other] = joined
        return joiner.results[self, other]

    def join_field(self, key: Hashable, a: object, b: object, joiner: Joiner) -> object:
        return MISSING

    def memo_key(self, run: Run) -> Hashable:
        return self.shape, self.dtype, self.contents(run), self.numbers(run)

    def replay(self, since: int, arguments: Items) -> Callable[[Items, Site], object] | None:
        is_own = all(memory.born > since for memory in self._memory.aliases)
        contents = self._made[1]
        if (
            not is_own
            or self._numbers
            or self._memory.fields
            or any(map(is_opaque, (contents.most, *(self.dims or ()))))
        ):
            return None
        return lambda *_: Array(self.shape, self.dtype, contents.span)

    def describe(self, run: Run) -> str:
        shown = ("?" if integers.is_unnamed(size) else show_size(size) for size in self.dims or ())
        dims = "..." if self.dims is None else ", ".join(shown)
        return f"ndarray {self.dtype or ''}[{dims}]" if self.dtype or self.dims else "ndarray"

    def attribute(self, run: Run, name: str) -> object:
        return _use(run, "<attribute>", self, name)

    def remedy_for(self, run: Run, name: str) -> str | None:
        return "this is a NumPy array, which gt.from_numpy turns into a tensor"

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        return _use(run, "<store>", self, name)

    def subscript(self, run: Run, key: object) -> object:
        return _use(run, "__getitem__", self, key)

    def store_subscript(self, run: Run, key: object, value: object) -> object:
        return _use(run, "__setitem__", self, key, value)

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        return _use(run, "<operate>", operator, *((other, self) if reflected else (self, other)))

    def update(self, run: Run, operator: str, other: object) -> object:
        return _use(run, "<update>", self, operator, other)

    def unary(self, run: Run, operator: str) -> object:
        return _use(run, "<unary>", self, operator)

    def contains(self, run: Run, item: object) -> object:
        return Condition()

    def items(self, run: Run) -> Items | None:
        rows = _use(run, "<items>", self)
        return rows if isinstance(rows, tuple) else None

    def length(self, run: Run) -> Size:
        return integers.as_size(run, _use(run, "__len__", self))

    def truth(self, run: Run) -> bool | Condition:
        _use(run, "__bool__", self)
        return Condition()

    def as_size(self, run: Run) -> Size:
        may_be_index = not self.dims and "int" in (self.dtype or "int")
        return integers.some_int(run, None) if may_be_index else None


def scalar_dtypes(run: Run) -> set[str]:
    """The dtypes of the scalars so far. A number of unknown origin may be one of those scalars."""
    return set()


class Scalar(Opaque):
    """A number of NumPy's, such as a `float32`. Unlike Python's, it takes part in promotion."""

    # A `float64` is one of Python's floats, and no `int64` is one of its ints. With these names,
    # `isinstance` decides neither.
    type_names = ("numpy.generic", "builtins.float")

    def __init__(
        self, run: Run, dtype: str, contents: Contents, number: float | Poly | None = None
    ) -> None:
        super().__init__(bool if dtype == "bool" else int if "int" in dtype else float)
        self._run, self.dtype, self.contents = run, dtype, contents
        self.number = number
        """The value, if it is known."""
        run.state(scalar_dtypes).add(dtype)
        if self.kind is int and isinstance(number, int | Poly):
            self.size = number
        elif self.kind is int and (contents.span or contents.most is not None):
            bounds = contents.span[:2] if contents.span else (0, contents.most)
            self.size = integers.some_int(run, *bounds)

    def another(self) -> Opaque:
        return Scalar(self._run, self.dtype, self.contents, self.number)

    def substitute(self, run: Run, values: Mapping[Var, Size]) -> object:
        if not isinstance(self.number, Poly):
            return self
        return Scalar(run, self.dtype, self.contents, integers.substitute(self.number, values))

    def memo_key(self, run: Run) -> Hashable:
        return (self.dtype, self.number) if self.kind is float and not self.fields else self

    def join(self, other: object, joiner: Joiner) -> object:
        if not isinstance(other, Scalar) or other.dtype != self.dtype:
            plain = Opaque(self.kind)
            plain.other_dtypes = frozenset({self.dtype} if self.kind is float else ())
            loose = joiner.join(plain, other)
            return NotImplemented if isinstance(loose, OneOf) else loose
        contents = self.contents if self.contents == other.contents else Contents()
        number = self.number if self.number == other.number else None
        is_general = joiner.summarises or (self.is_joined and joiner.reuses_joined)
        if is_general and (contents, number) == (self.contents, self.number):
            return self
        joined = Scalar(joiner.run, self.dtype, contents, number)
        joined.is_joined = True
        return joined

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        is_listed = isinstance(other, tuple) or getattr(other, "is_sequence", False)
        # A product with a list repeats the list, and other operators make an array of the list.
        if not _is_number(other) and not (is_listed and operator != "mul"):
            return NotImplemented
        made = _use(run, "<operate>", operator, *((other, self) if reflected else (self, other)))
        # If the dtype is not known, Python's rules still tell an int from a float.
        return made if is_listed or isinstance(made, Scalar) else NotImplemented

    def unary(self, run: Run, operator: str) -> object:
        return _use(run, "<unary>", self, operator)

    def attribute(self, run: Run, name: str) -> object:
        return _use(run, "<scalar attribute>", self, name)


def _is_number(value: object) -> bool:
    kind = value.kind if isinstance(value, Opaque) else type_of(value)
    return kind in (bool, int, float, Poly)


class ArrayOrScalar(Opaque):
    """A part or a sum of an array whose dims are not known. Arithmetic keeps the dtype."""

    def __init__(self, dtype: str | None) -> None:
        super().__init__(why="the shape of its array is not known")
        self.dtype = dtype

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        if not _is_number(other) and not isinstance(other, ArrayOrScalar):
            return NotImplemented
        return _use(run, "<operate>", operator, *((other, self) if reflected else (self, other)))

    def update(self, run: Run, operator: str, other: object) -> object:
        """An array would keep its dtype, and a scalar would be promoted."""
        promoted = getattr(self.operate(run, operator, other, False), "dtype", None)
        return ArrayOrScalar(self.dtype) if promoted == self.dtype else Opaque(why=self.why)
