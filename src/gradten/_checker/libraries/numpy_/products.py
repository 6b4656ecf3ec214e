"""Products of vectors and matrices, and `np.linalg`."""

from __future__ import annotations

from gradten._checker import calls, integers
from gradten._checker.libraries import table
from gradten._checker.libraries.numpy_ import dtypes
from gradten._checker.libraries.numpy_.operands import (
    Data,
    Refused,
    Shape,
    Unknown,
    better,
    broadcast,
    differ,
    differ_shapes,
    flag,
    function,
    make,
    read,
    result,
    show,
)
from gradten._checker.libraries.numpy_.reductions import reduced_shape
from gradten._checker.libraries.numpy_.shaping import total_size
from gradten._checker.run import Run
from gradten._spec import sizes
from gradten._spec.sizes import Size

_LINALG_ERROR = ("LinAlgError", "ValueError")


def _read_pair(run: Run, a: object, b: object) -> tuple[Data, Data, str | None]:
    first, second = read(run, a), read(run, b)
    return first, second, dtypes.promote(first.sure_dtype, second.sure_dtype)


def _align(run: Run, name: str, left: Shape, right: Shape) -> None:
    inner = right[-min(len(right), 2)]
    if differ(run, left[-1], inner):
        raise Refused(f"{name}: shapes {show(left)} and {show(right)} not aligned")


@function("matmul")
def matmul(run: Run, a: object, b: object) -> object:
    first, second, dtype = _read_pair(run, a, b)
    left, right = first.shape, second.shape
    if not left or not right:
        raise Unknown
    _align(run, "matmul", left, right)
    batch = broadcast(run, left[:-2], right[:-2]) or ()
    return result(run, (*batch, *left[-2:-1], *(right[-1:] if len(right) > 1 else ())), dtype)


@function("dot", is_method=True)
def _dot(run: Run, a: object, b: object) -> object:
    first, second, dtype = _read_pair(run, a, b)
    left, right = first.shape, second.shape
    if not left or not right:
        return result(run, left + right, dtype)
    _align(run, "dot", left, right)
    return result(run, (*left[:-1], *right[:-2], *(right[-1:] if len(right) > 1 else ())), dtype)


@function("inner")
def _inner(run: Run, a: object, b: object) -> object:
    first, second, dtype = _read_pair(run, a, b)
    left, right = first.shape, second.shape
    if not left or not right:
        return result(run, left + right, dtype)
    if differ(run, left[-1], right[-1]):
        raise Refused(f"inner: shapes {show(left)} and {show(right)} not aligned")
    return result(run, left[:-1] + right[:-1], dtype)


@function("tensordot")
def _tensordot(run: Run, a: object, b: object, axes: object = 2) -> object:
    first, second, dtype = _read_pair(run, a, b)
    left, right = first.shape, second.shape
    if not isinstance(axes, int) or not 0 <= axes <= min(len(left), len(right)):
        raise Unknown
    kept = len(left) - axes
    if differ_shapes(run, left[kept:], right[:axes]):
        raise Refused(f"tensordot: shapes {show(left)} and {show(right)} not aligned")
    return make(left[:kept] + right[axes:], dtype)


@function("outer")
def _outer(run: Run, a: object, b: object) -> object:
    first, second, dtype = _read_pair(run, a, b)
    return make((total_size(first.dims), total_size(second.dims)), dtype)


@function("kron")
def _kron(run: Run, a: object, b: object) -> object:
    first, second, dtype = _read_pair(run, a, b)
    if not first.shape or len(first.shape) != len(second.shape):
        raise Unknown
    return make(map(sizes.multiply, first.shape, second.shape), dtype)


@function("cross")
def _cross(run: Run, a: object, b: object) -> object:
    first, second, dtype = _read_pair(run, a, b)
    if first.shape[-1:] != (3,) or second.shape[-1:] != (3,):
        raise Unknown
    return make(broadcast(run, first.dims, second.dims), dtype)


@function("convolve")
def _convolve(run: Run, a: object, v: object, mode: object = "full") -> object:
    first, second, dtype = _read_pair(run, a, v)
    n, m = total_size(first.dims), total_size(second.dims)
    if not isinstance(n, int) or not isinstance(m, int) or not isinstance(mode, str):
        return make((None,), dtype)
    return make(({"full": n + m - 1, "same": max(n, m), "valid": abs(n - m) + 1}.get(mode),), dtype)


function("correlate")(lambda run, a, v, mode="valid": _convolve(run, a, v, mode))


@function("einsum")
def _einsum(run: Run, subscripts: object, *arrays: object, optimize: object = False) -> object:
    if not isinstance(subscripts, str) or "." in subscripts or "->" not in subscripts:
        raise Unknown
    inputs, _, output = subscripts.replace(" ", "").partition("->")
    operands, terms = [read(run, each) for each in arrays], inputs.split(",")
    if len(terms) != len(operands) or not set(output) <= set(inputs) or len(operands) < 2:
        raise Unknown
    found: dict[str, list[Shape]] = {}
    for term, data in zip(terms, operands, strict=True):
        if data.dims is not None and len(term) != len(data.dims):
            raise Refused(f'einsum: the subscripts "{term}" do not fit the shape {show(data.dims)}')
        for letter, size in zip(term, data.dims or (None,) * len(term), strict=True):
            found.setdefault(letter, []).append((size,))
    known = {letter: total_size(broadcast(run, *shapes)) for letter, shapes in found.items()}
    dtype = dtypes.promote_all(data.sure_dtype for data in operands)
    return result(run, tuple(known[letter] for letter in output), dtype)


@function("trace", is_method=True)
def _trace(run: Run, a: object) -> object:
    data = read(run, a)
    return result(run, data.shape[2:], dtypes.of_sum(data.dtype))


@function("cov", "corrcoef")
def _covariance(run: Run, m: object, *, rowvar: object = True) -> object:
    data = read(run, m)
    if len(data.shape) != 2 or not all(integers.at_most(run, 2, size) for size in data.shape):
        raise Unknown
    return make((data.shape[not flag(rowvar)],) * 2, dtypes.promote(data.dtype, "float64"))


@function("linalg.norm")
def _norm(
    run: Run, x: object, ord: object = None, axis: object = None, keepdims: object = False
) -> object:
    data = read(run, x)
    dtype = dtypes.real(dtypes.of_mean(data.sure_dtype))
    return result(run, reduced_shape(run, data, axis, keepdims), dtype)


def _matrices(run: Run, a: object) -> tuple[Shape, Size, Size, str | None]:
    """The dims of the batch, the numbers of rows and of columns, and the dtype of a result."""
    data = read(run, a)
    if len(data.shape) < 2:
        message = (
            f"{len(data.shape)}-dimensional array given. Array must be at least two-dimensional"
        )
        raise Refused(message, raises=_LINALG_ERROR)
    return data.shape[:-2], data.shape[-2], data.shape[-1], dtypes.of_mean(data.dtype)


def _squares(run: Run, a: object) -> tuple[Shape, Size, str | None]:
    batch, rows, columns, dtype = _matrices(run, a)
    if differ(run, rows, columns):
        message = f"Last 2 dimensions of the array must be square, got {show((rows, columns))}"
        raise Refused(message, raises=_LINALG_ERROR)
    return batch, better(rows, columns), dtype


def _least(run: Run, a: Size, b: Size) -> Size:
    return None if a is None or b is None else integers.extremum(run, "min", (a, b))


@function("linalg.inv", "linalg.cholesky")
def _inverse(run: Run, a: object) -> object:
    batch, size, dtype = _squares(run, a)
    return make((*batch, size, size), dtype)


@function("linalg.pinv")
def _pseudo_inverse(run: Run, a: object) -> object:
    batch, rows, columns, dtype = _matrices(run, a)
    return make((*batch, columns, rows), dtype if rows and columns else None)


@function("linalg.det")
def _determinant(run: Run, a: object) -> object:
    batch, _, dtype = _squares(run, a)
    return result(run, batch, dtype)


@function("linalg.eigvalsh")
def _eigenvalues(run: Run, a: object) -> object:
    batch, size, dtype = _squares(run, a)
    return make((*batch, size), dtypes.real(dtype))


@function("linalg.solve")
def _solve(run: Run, a: object, b: object) -> object:
    (batch, size, dtype), other = _squares(run, a), read(run, b)
    if not other.dims:
        raise Unknown
    _align(run, "solve", (*batch, size, size), other.dims)
    tail = (size,) if len(other.dims) == 1 else (size, other.dims[-1])
    dims = (*(broadcast(run, batch, other.dims[:-2]) or ()), *tail)
    return make(dims, dtypes.promote(dtype, dtypes.of_mean(other.dtype)))


def _record(run: Run, **fields: object) -> object:
    """NumPy gives named tuples, which can be unpacked or read by name."""
    cls = calls.call(run, table.lookup(run, "collections.namedtuple"), ("Result", tuple(fields)))
    return calls.call(run, cls, (), fields)


@function("linalg.eigh")
def _eigh(run: Run, a: object) -> object:
    return _record(run, eigenvalues=_eigenvalues(run, a), eigenvectors=_inverse(run, a))


@function("linalg.qr")
def _qr(run: Run, a: object) -> object:
    batch, rows, columns, dtype = _matrices(run, a)
    least = _least(run, rows, columns)
    return _record(
        run, Q=make((*batch, rows, least), dtype), R=make((*batch, least, columns), dtype)
    )


@function("linalg.svd")
def _svd(run: Run, a: object, full_matrices: object = True, compute_uv: object = True) -> object:
    batch, rows, columns, dtype = _matrices(run, a)
    least = _least(run, rows, columns)
    values = make((*batch, least), dtypes.real(dtype))
    if not flag(compute_uv):
        return values
    left, right = (rows, columns) if flag(full_matrices) else (least, least)
    return _record(
        run, U=make((*batch, rows, left), dtype), S=values, Vh=make((*batch, right, columns), dtype)
    )
