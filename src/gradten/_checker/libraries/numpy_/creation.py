"""Making arrays: of data, of one value, of a range of numbers, or of another dtype."""

from __future__ import annotations

import math
from functools import partial

from gradten._checker import expressions, integers, sequences
from gradten._checker.libraries import table
from gradten._checker.libraries.arrays import Contents, Scalar
from gradten._checker.libraries.numpy_ import dtypes
from gradten._checker.libraries.numpy_.operands import (
    DTYPES,
    MAX_RANK,
    Data,
    DType,
    Refused,
    Unknown,
    cannot_stretch,
    dtype_argument,
    fitting,
    flag,
    function,
    hushed,
    make,
    new_shape,
    numbers_of,
    promote,
    read,
    read_or_unknown,
    result,
    show,
    size_argument,
    with_numbers,
)
from gradten._checker.libraries.spans import Span
from gradten._checker.run import Run
from gradten._checker.values import Opaque, Value
from gradten._spec import sizes
from gradten._spec.sizes import is_python_int

for _name in dtypes.ALL:
    table.enter(f"numpy.{_name}", DTYPES[_name])
for _alias, _name in dtypes.ALIASES.items():
    table.enter(f"numpy.{_alias}", DTYPES[_name])
for _name in ("pi", "e", "inf", "nan"):
    table.enter(f"numpy.{_name}", getattr(math, _name))
table.enter("numpy.newaxis", None)


@function("dtype")
def _dtype(run: Run, dtype: object) -> object:
    return DTYPES.get(dtype_argument(run, dtype, "float64") or "") or hushed()


def _converted(data: Data) -> Contents:
    """The contents after a conversion to integers."""
    return Contents(Span(0, 1, "none")) if data.dtype == "bool" else data.contents


@function("array")
def _array(
    run: Run, a: object, dtype: object = None, *, ndmin: object = 0, **options: object
) -> object:
    dtype_argument(run, dtype, None)
    data = read_or_unknown(run, a)
    dims = None
    if data.dims is not None and isinstance(ndmin, int) and ndmin <= MAX_RANK:
        dims = (1,) * (ndmin - len(data.dims)) + data.dims
    base = None if options.get("copy", True) is True else data.source
    made = make(dims, dtype_argument(run, dtype, data.sure_dtype), _converted(data), base)
    return with_numbers(made, numbers_of(run, a))


function("asarray", "asanyarray")(
    lambda run, a, dtype=None, order=None: _array(run, a, dtype, copy=None)
)
function("ascontiguousarray")(lambda run, a, dtype=None: _array(run, a, dtype, ndmin=1, copy=None))
function("ndarray.copy", "copy")(lambda run, a, order=None: _array(run, a))


@function("astype", is_method=True)
def _astype(run: Run, a: object, dtype: object, copy: object = True) -> object:
    return _array(run, a, dtype or "float64", copy=copy)


@function("<cast>")
def _cast(run: Run, dtype: DType, value: object = 0) -> object:
    """`np.float32(value)`."""
    data = read(run, value)
    number = value.number if isinstance(value, Scalar) else value
    if dtype.name == "float64" and isinstance(number, float):
        return Scalar(run, dtype.name, Contents(), number)
    contents = fitting(data.contents, dtype.name)
    if dtype.name == "int64" and isinstance(number, float) and abs(number) < 2**63:
        return Scalar(run, dtype.name, Contents(), int(number))
    if is_python_int(number) and dtypes.holds(dtype.name, number, number):
        return Scalar(run, dtype.name, contents, number)
    if data.dims and data.source:
        return make(data.dims, dtype.name, _converted(data), data.source)
    return result(run, data.dims, dtype.name, _converted(data))


@function("generic.astype")
def _cast_scalar(run: Run, own: Scalar, dtype: object) -> object:
    if (name := dtype_argument(run, dtype, "float64")) is None:
        raise Unknown
    return _cast(run, DTYPES[name], own)


class _Limits(Value):
    """What `np.finfo` gives."""

    def __init__(self, dtype: str | None) -> None:
        self.dtype = dtype

    def attribute(self, run: Run, name: str) -> object:
        return result(run, (), self.dtype) if name in ("eps", "tiny", "min", "max") else Opaque()


function("finfo")(lambda run, dtype: _Limits(dtypes.real(dtype_argument(run, dtype, None))))


def _fill(
    run: Run, dims: tuple[sizes.Size, ...] | None, dtype: str | None, value: object
) -> object:
    data = read_or_unknown(run, value)
    if dims is not None and data.dims and cannot_stretch(run, data.dims, dims):
        shapes = f"from shape {show(data.dims)} into shape {show(dims)}"
        raise Refused(f"could not broadcast input array {shapes}")
    return make(dims, dtype, data.contents)


@function("full")
def _full(run: Run, shape: object, fill_value: object, dtype: object = None) -> object:
    chosen = dtype_argument(run, dtype, read_or_unknown(run, fill_value).sure_dtype)
    return _fill(run, new_shape(run, shape), chosen, fill_value)


@function("full_like")
def _full_like(
    run: Run, a: object, fill_value: object, dtype: object = None, shape: object = None
) -> object:
    data = read_or_unknown(run, a)
    dims = data.dims if shape is None else new_shape(run, shape)
    return _fill(run, dims, dtype_argument(run, dtype, data.sure_dtype), fill_value)


def _filled(
    value: int | None, run: Run, shape: object, dtype: object = None, order: object = None
) -> object:
    if isinstance(dtype, int):
        message = f"Cannot interpret '{dtype}' as a data type; give the shape as one tuple"
        raise Refused(message, "arg-type", ("TypeError",))
    return _fill(run, new_shape(run, shape), dtype_argument(run, dtype, "float64"), value)


def _filled_like(
    value: int | None, run: Run, a: object, dtype: object = None, *, shape: object = None
) -> object:
    return _full_like(run, a, value, dtype, shape)


for _name, _value in (("zeros", 0), ("ones", 1), ("empty", None)):
    function(_name)(partial(_filled, _value))
    function(f"{_name}_like")(partial(_filled_like, _value))


@function("arange")
def _arange(
    run: Run, start: object = 0, stop: object = None, step: object = 1, dtype: object = None
) -> object:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    usual = dtypes.promote(promote(*(read_or_unknown(run, x) for x in bounds)), "int64")
    chosen = dtype_argument(run, dtype, usual)
    if not all(integers.is_int(x) or (isinstance(x, Opaque) and not x.kind) for x in bounds):
        numbers = [x for x in bounds if isinstance(x, int | float)]
        steps = (
            (numbers[1] - numbers[0]) / numbers[2] if len(numbers) == 3 and numbers[2] else math.nan
        )
        return make((max(math.ceil(steps), 0) if math.isfinite(steps) else None,), chosen)
    first, end, stride = (integers.as_size(run, x) for x in bounds)
    if not isinstance(stride, int) or stride == 0 or usual is None:
        return make((None,), chosen)
    distance = sizes.subtract(end, first) if stride > 0 else sizes.subtract(first, end)
    count = sizes.floor_divide(sizes.add(distance, abs(stride) - 1), abs(stride))
    if isinstance(count, int) and isinstance(first, int):
        low, high = sorted((first, first + (count - 1) * stride))
        contents = Contents(Span(low, high, "some"), is_gapless=abs(stride) == 1)
        return make((max(count, 0),), chosen, contents)
    # As for `range(n)`, a lone variable is taken not to be negative.
    is_sure = integers.at_most(run, 0, count) or sizes.as_variable(count)
    most = sizes.subtract(end, 1) if stride > 0 and integers.at_most(run, 0, first) else None
    count = max(count, 0) if isinstance(count, int) else count if is_sure else None
    return make((count,), chosen, Contents(most=most))


@function("linspace", "logspace", "geomspace")
def _linspace(
    run: Run,
    start: object,
    stop: object,
    num: object = 50,
    endpoint: object = True,
    *,
    base: object = 10,
    dtype: object = None,
) -> object:
    ends = read(run, start), read(run, stop)
    if any(end.dims != () for end in (*ends, read(run, base))):
        raise Unknown
    usual = dtypes.of_mean(promote(*ends))
    return make(
        (size_argument(run, num),),
        dtype_argument(run, dtype, usual if usual == "float64" else None),
    )


function("hanning", "hamming", "blackman", "bartlett")(
    lambda run, M: make((size_argument(run, M),), "float64")
)


@function("eye", "tri")
def _eye(run: Run, N: object, M: object = None, k: object = 0, dtype: object = None) -> object:
    dims = size_argument(run, N), size_argument(run, N if M is None else M)
    return make(dims, dtype_argument(run, dtype, "float64"), Span(0, 1, "none"))


function("identity")(lambda run, n, dtype=None: _eye(run, n, dtype=dtype))


@function("fromiter")
def _from_iterable(run: Run, iter: object, dtype: object, count: object = -1) -> object:
    length = sequences.length(expressions.items_of(run, iter))
    return make((length if count == -1 else None,), dtype_argument(run, dtype, None))


@function("meshgrid")
def _meshgrid(
    run: Run, *xi: object, indexing: object = "xy", sparse: object = False, copy: object = True
) -> object:
    axes = [read(run, each) for each in xi]
    if indexing not in ("xy", "ij") or flag(sparse):
        raise Unknown
    dims = [None if axis.dims is None else sizes.product(axis.dims) for axis in axes]
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    return tuple(
        make(dims, x.sure_dtype, x.contents, None if copy is True else x.source) for x in axes
    )


@function("indices")
def _indices(run: Run, dimensions: object, dtype: object = None) -> object:
    dims = new_shape(run, dimensions)
    return make(None if dims is None else (len(dims), *dims), dtype_argument(run, dtype, "int64"))
