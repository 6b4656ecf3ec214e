"""What all of NumPy's models share: reading arguments, making results, and refusing a call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeAlias, TypeVar

from gradten._checker import calls, containers, escaping, expressions, integers, opaques, sequences
from gradten._checker.libraries import table
from gradten._checker.libraries.arrays import Array, Contents, Scalar, scalar_dtypes
from gradten._checker.libraries.numpy_ import dtypes
from gradten._checker.libraries.spans import Span, span_of_parts
from gradten._checker.run import Guard, Run
from gradten._checker.values import Items, Keywords, Many, Opaque, Value, silenced
from gradten._spec.sizes import Poly, Size, is_python_int, show_size, type_of
from gradten._spec.spec import ANY_SHAPE, Axis, Spec

Shape: TypeAlias = tuple[Size, ...]
_Model = TypeVar("_Model", bound=Callable[..., object])

MAX_RANK = 64
"""NumPy's own limit."""

_MAX_NUMBERS = 16
_PYTORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}


class Unknown(Exception):
    """The result of the call is not known."""


class Refused(Exception):
    """The call is sure to raise."""

    def __init__(
        self,
        message: str,
        code: str = "tensor-shape",
        raises: tuple[str, ...] = ("ValueError",),
        unless: Guard = Guard.HUSHED,
    ) -> None:
        super().__init__(message)
        self.code, self.raises, self.unless = code, raises, unless


class Data(NamedTuple):
    """An operand: an array, a number, or nested sequences of those."""

    dims: Shape | None
    dtype: str | None
    contents: Contents = Contents()
    source: Array | None = None
    is_weak: bool = False
    """Whether this is a Python number."""
    others: frozenset[str] = frozenset()
    """If the number may instead be one of NumPy's scalars, the dtypes that it may then have."""

    @property
    def span(self) -> Span | None:
        return self.contents.span

    @property
    def shape(self) -> Shape:
        """The dims, for a model that knows nothing without them."""
        if self.dims is None:
            raise Unknown
        return self.dims

    @property
    def sure_dtype(self) -> str | None:
        """The dtype that the operand has as an array."""
        return self.dtype if self.others <= {self.dtype} else None


class DType(Value):
    """`np.float32`, or the `dtype` of an array."""

    def __init__(self, name: str) -> None:
        self.name = name

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        return calls.call(run, table.lookup(run, "numpy.<cast>"), (self, *arguments), keywords)

    def attribute(self, run: Run, name: str) -> object:
        return {"name": self.name, "type": self}.get(name, Opaque())

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        if operator in ("eq", "ne") and isinstance(other, DType) and other is not self:
            return operator == "ne"
        # A dtype equals its scalar type and its name, but those two do not equal each other.
        return operator == "eq" if other is self and operator in ("eq", "ne") else hushed()

    def describe(self, run: Run) -> str:
        return "dtype"


DTYPES = {name: DType(name) for name in dtypes.ALL}


def hushed() -> Opaque:
    """An unknown value that tells of an array's type. Code that tests it is not refused."""
    value = Opaque()
    value.hushes = True
    return value


def function(*names: str, is_method: bool = False) -> Callable[[_Model], _Model]:
    """Enter a model of `np.name`, and perhaps of the arrays' method too.

    The model may raise `Unknown` or `Refused`. It is not given `out=`.
    """

    def decorate(model: _Model) -> _Model:
        def call(run: Run, /, *given: object, **named: object) -> object:
            out = named.pop("out", None)
            made = _attempt(run, model, given, named)
            escaping.escape(run, out)
            return made if out is None else out if isinstance(out, Array) else Opaque()

        homes = ("numpy", "numpy.ndarray") if is_method else ("numpy",)
        table.model(*(f"{home}.{name}" for home in homes for name in names))(call)
        return model

    return decorate


def _attempt(run: Run, model: Callable[..., object], given: Items, named: Keywords) -> object:
    try:
        for keyword in named.keys() & _PYTORCH_KEYWORDS:
            message = f"NumPy takes {_PYTORCH_KEYWORDS[keyword]}, and not {keyword}"
            if given and isinstance(given[0], Array):
                raise Refused(message, "call-arg", ("TypeError",))
        return model(run, *given, **named)
    except Refused as error:
        run.refuse(error.code, str(error), raises=error.raises, unless=error.unless)
        return silenced()
    except TypeError as error:
        # Without a deeper frame, the model's own parameters have refused the arguments.
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
    except Unknown:
        pass
    # The result may be a view, through which an array is written later.
    arguments = (*given, *named.values())
    escaping.escape(
        run, tuple(x for x in arguments if isinstance(x, Array) or table.is_callable(x))
    )
    whys = (each.why for each in arguments if isinstance(each, Opaque) and each.kind is None)
    return Opaque(why=next(whys, "the checker does not follow this use of NumPy"))


def is_listed(value: object) -> bool:
    """NumPy takes the keys or the values of a dict for one object."""
    if isinstance(value, containers.View):
        return value.name == "range"
    return isinstance(value, tuple) or (isinstance(value, Value) and value.is_sequence)


def read(run: Run, value: object, depth: int = 0) -> Data:
    if isinstance(value, Array):
        return Data(value.dims, value.dtype, value.contents(run), value)
    if isinstance(value, Scalar):
        return Data((), value.dtype, value.contents)
    if isinstance(value, int | float | complex):
        is_long = is_python_int(value) and not dtypes.holds("int64", value, value)
        span = Span(value, value, "each") if is_python_int(value) else None
        dtype = None if is_long else dtypes.OF_PYTHON[type_of(value).__name__]
        return Data((), dtype, Contents(span), is_weak=True)
    if isinstance(value, Poly):
        low, high = map(integers.as_bound, integers.interval(run, value))
        span = None if low is None or high is None else Span(low, high, "none")
        return Data((), "int64", Contents(span), is_weak=True)
    if isinstance(value, Opaque) and value.kind in (bool, int, float):
        others = frozenset(x for x in run.state(scalar_dtypes) if value.kind.__name__ in x)
        others |= value.other_dtypes
        return Data((), dtypes.OF_PYTHON[value.kind.__name__], is_weak=True, others=others)
    if is_listed(value) and depth < 8:
        return _read_nested(run, expressions.items_of(run, value), depth)
    raise Unknown


def read_or_unknown(run: Run, value: object, depth: int = 0) -> Data:
    """For the functions that make an array of whatever they are given."""
    try:
        return read(run, value, depth)
    except Unknown:
        if isinstance(value, Value) and (spec := value.listed_spec(run)):
            return _read_tensor(spec)
        is_text = isinstance(value, str) or (isinstance(value, Opaque) and value.kind is str)
        return Data(() if is_text else None, None)


def _read_tensor(spec: Spec) -> Data:
    axes = tuple(item.size for item in spec.shape if isinstance(item, Axis))
    name = next(iter(spec.dtype)).__name__ if len(spec.dtype) == 1 else None
    return Data(axes if len(axes) == len(spec.shape) else None, dtypes.SPELLINGS.get(name or ""))


class Part(NamedTuple):
    """`number` operands in a sequence that are all like `data`."""

    data: Data
    number: Size
    is_sure: bool
    """Whether the sequence is sure to hold one of them."""


def read_parts(run: Run, items: Items, depth: int = 0) -> list[Part]:
    parts = []
    for item in items:
        value, count = (
            (sequences.item_of(run, item), item.count) if type(item) is Many else (item, 1)
        )
        data = read_or_unknown(run, value, depth + 1)
        if isinstance(item, Many) and item.index and isinstance(value, Poly) and data.span:
            data = data._replace(contents=Contents(_span_of_run(run, item) or data.span))
        parts.append(Part(data, count, integers.at_most(run, 1, count)))
    return parts


def _span_of_run(run: Run, many: Many) -> Span | None:
    """The span of ints that depend on their position, if the first and the last are its bounds."""
    if not isinstance(many.count, int):
        return None
    ends = [sequences.item_of(run, many, position) for position in (0, many.count - 1)]
    numbers = sorted(end for end in ends if isinstance(end, int))
    bounds = integers.interval(run, integers.as_size(run, sequences.item_of(run, many)))
    return Span(numbers[0], numbers[1], "some") if tuple(numbers) == bounds else None


def span_of_all(parts: Sequence[Part]) -> Span | None:
    """Parts that may be absent cannot be relied on to reach a bound, unless all are alike."""
    spans = [part.data.span for part in parts]
    if len(set(spans)) == 1:
        return spans[0]
    return span_of_parts(
        [x and (x if p.is_sure else x.as_bound()) for x, p in zip(spans, parts, strict=True)]
    )


def dtype_of_all(parts: Sequence[Part]) -> str | None:
    """The dtype of an array that is made of the parts. Some of them may be absent."""
    known = dtypes.promote_all(part.data.dtype for part in parts)
    sure = [part.data for part in parts if part.is_sure] or [part.data for part in parts]
    if len({part.data.dtype for part in parts}) > 1 and not any(part.is_sure for part in parts):
        return None
    for other in {None, *(dtype for part in parts for dtype in part.data.others)}:
        chosen = (other if other in data.others else data.dtype for data in sure)
        if dtypes.promote_all(chosen) != known:
            return None
    return known


def common_shape(run: Run, parts: Sequence[Part], message: str) -> Shape | None:
    """The one shape that all the parts must have."""
    shape: Shape | None = None
    sure = [part for part in parts if part.is_sure]
    for part in sure or parts:
        if (dims := part.data.dims) is None:
            continue
        if shape is not None and differ_shapes(run, shape, dims):
            if not sure:
                return None
            raise Refused(f"{message}: {show(shape)} and {show(dims)}")
        if shape is not None and not sure and shape != dims:
            return None
        shape = dims if shape is None else tuple(map(better, shape, dims))
    return shape if sure or all(part.data.dims is not None for part in parts) else None


def _read_nested(run: Run, items: Items, depth: int) -> Data:
    parts = read_parts(run, items, depth)
    message = "setting an array element with a sequence, as the rows have different shapes"
    inner = common_shape(run, parts, message) if parts else ()
    dims = None if inner is None else (sequences.length(items), *inner)
    return Data(dims, dtype_of_all(parts), Contents(span_of_all(parts)))


def make(
    dims: Iterable[Size] | None,
    dtype: str | None,
    contents: Contents | Span | None = None,
    base: Array | None = None,
) -> Array:
    """A new array, or a view of `base`."""
    made = Array(ANY_SHAPE if dims is None else tuple(Axis(None, size) for size in dims), dtype)
    made.begin_with(fitting(contents, dtype) if 0 not in (made.dims or ()) else Contents())
    if base:
        made.become_view_of(base)
    return made


def fitting(contents: Contents | Span | None, dtype: str | None) -> Contents:
    """The contents, unless the dtype may be unable to hold them."""
    contents = contents if isinstance(contents, Contents) else Contents(contents)
    fits = dtypes.holds(dtype, *contents.span[:2]) if contents.span else dtype == "int64"
    return contents if fits else Contents()


def result(
    run: Run, dims: Shape | None, dtype: str | None, contents: Contents | Span | None = None
) -> object:
    """A new array, or a scalar if there are no dims."""
    if dims != ():
        return make(dims, dtype, contents)
    if dtype is None or dtype.startswith("complex"):
        return Opaque(why="the dtype of its array is not known")
    return Scalar(run, dtype, fitting(contents, dtype))


def numbers_of(run: Run, value: object) -> tuple[int, ...] | None:
    """The elements of a short list or array of ints, if each of them is known."""
    if isinstance(value, Array):
        return value.numbers(run)
    items = expressions.items_of(run, value) if is_listed(value) else ()
    listed = sequences.spelled_out(run, items, _MAX_NUMBERS)
    numbers = tuple(item for item in listed if is_python_int(item))
    return numbers if 0 < len(numbers) == len(listed) <= _MAX_NUMBERS else None


def with_numbers(made: Array, numbers: tuple[int, ...] | None) -> Array:
    fits = numbers and dtypes.holds(made.dtype, min(numbers), max(numbers))
    if numbers and fits and made.dims == (len(numbers),):
        made.begin_with_numbers(numbers)
    return made


def scalar(run: Run, dtype: str, number: int) -> Scalar:
    return Scalar(run, dtype, Contents(Span(number, number, "each")), number)


def view(data: Data, dims: Iterable[Size] | None) -> Array:
    """All the elements of `data` in another arrangement."""
    return make(dims, data.sure_dtype, data.contents, data.source)


def dtype_argument(run: Run, value: object, default: str | None) -> str | None:
    if value is None:
        return default
    if isinstance(value, DType):
        return value.name
    name = value if isinstance(value, str) else opaques.name_of(run, value) or ""
    # The elements of an array of objects or of records may themselves be sequences.
    if is_listed(value) or name == "O" or "object" in name:
        raise Unknown
    return dtypes.SPELLINGS.get(name.removeprefix("builtins.").lstrip("<="))


def size_argument(run: Run, value: object) -> Size:
    if isinstance(value, float):
        message = "'float' object cannot be interpreted as an integer"
        raise Refused(message, "arg-type", ("TypeError",))
    return integers.as_size(run, value)


def shape_argument(run: Run, value: object) -> Shape | None:
    """An int, or a sequence of ints."""
    if is_listed(value):
        items = sequences.spelled_out(run, expressions.items_of(run, value), MAX_RANK)
        return tuple(size_argument(run, x) for x in items) if sequences.is_exact(items) else None
    if isinstance(value, Array) and (numbers := value.numbers(run)):
        return numbers
    if isinstance(value, Array) and value.dims and isinstance(rank := value.dims[0], int):
        return (None,) * rank if rank <= MAX_RANK else None
    return (size_argument(run, value),) if integers.is_int(value) or type(value) is float else None


def new_shape(run: Run, value: object) -> Shape | None:
    dims = shape_argument(run, value)
    if any(isinstance(size, int) and size < 0 for size in dims or ()):
        raise Refused("negative dimensions are not allowed")
    return dims


def flag(value: object) -> bool:
    if not isinstance(value, int | None):
        raise Unknown
    return bool(value)


def axis_argument(axis: object, rank: int) -> int:
    if not isinstance(axis, int) or (rank == 0 and axis in (0, -1)):
        raise Unknown
    if not -rank <= axis < rank:
        message = f"axis {axis} is out of bounds for array of dimension {rank}"
        raise Refused(message, raises=("AxisError", "ValueError", "IndexError", "LookupError"))
    return axis % rank


def axes_argument(run: Run, axes: object, rank: int) -> list[int]:
    """One axis, or a sequence of them."""
    listed = expressions.items_of(run, axes) if is_listed(axes) else (axes,)
    found = [axis_argument(axis, rank) for axis in listed]
    if len(set(found)) < len(found):
        raise Refused("repeated axis")
    return found


def with_size(dims: Shape, axis: int, *new: Size) -> Shape:
    """The dims with these sizes, of which there may be none, in place of one axis."""
    return (*dims[:axis], *new, *dims[axis + 1 :])


def differ(run: Run, a: Size, b: Size) -> bool:
    """Whether two sizes are sure to differ."""
    return a != b and integers.compare(run, "ne", a, b) is True


def differ_shapes(run: Run, a: Shape, b: Shape) -> bool:
    return len(a) != len(b) or any(differ(run, x, y) for x, y in zip(a, b, strict=True))


def better(a: Size, b: Size) -> Size:
    """Of two sizes that are equal, the one that says more."""
    return b if a is None or isinstance(b, int) else a


def show(dims: Shape) -> str:
    shown = ["?" if integers.is_unnamed(size) else show_size(size) for size in dims]
    return f"({','.join(shown)}{',' * (len(shown) == 1)})"


def broadcast(run: Run, *shapes: Shape | None) -> Shape | None:
    known = [shape for shape in shapes if shape is not None]
    dims: list[Size] = []
    for column in zip_longest(*map(reversed, known), fillvalue=1):
        sizes = [size for size in column if size != 1]
        sure = [size for size in sizes if differ(run, size, 1)]
        if any(differ(run, sure[0], size) for size in sure):
            listed = " ".join(map(show, known))
            raise Refused(f"operands could not be broadcast together with shapes {listed}")
        if sure:
            dims.append(next((size for size in sure if isinstance(size, int)), sure[0]))
        else:
            dims.append(None if len(set(sizes)) > 1 else sizes[0] if sizes else 1)
    return tuple(reversed(dims)) if len(known) == len(shapes) else None


def cannot_stretch(run: Run, dims: Shape, target: Shape) -> bool:
    """Whether `dims` are sure not to broadcast to `target`, once leading 1s are dropped."""
    pairs = zip_longest(reversed(dims), reversed(target), fillvalue=1)
    return any(differ(run, size, 1) and differ(run, size, wanted) for size, wanted in pairs)


def promote(*operands: Data) -> str | None:
    """The dtype in which an operation on the operands is computed."""

    def given(other: str | None) -> str | None:
        strong = [
            other if other in x.others else x.dtype for x in operands if not is_weak(x, other)
        ]
        weak = [x.dtype for x in operands if is_weak(x, other)]
        dtype = dtypes.promote_all(strong or weak)
        for number in weak:
            dtype = dtypes.promote_weakly(dtype, number)
        return dtype

    def is_weak(operand: Data, other: str | None) -> bool:
        return operand.is_weak and other not in operand.others

    found = {given(other) for other in (None, *(dtype for x in operands for dtype in x.others))}
    return found.pop() if len(found) == 1 else None
