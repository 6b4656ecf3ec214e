"""The attributes of an array, and the methods that turn it into Python's values."""

from __future__ import annotations

from gradten._checker import calls, containers, functions, integers
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.arrays import Array, Scalar
from gradten._checker.libraries.numpy_ import dtypes, shaping
from gradten._checker.libraries.numpy_.indexing import shape_of
from gradten._checker.libraries.numpy_.operands import (
    DTYPES,
    Refused,
    Shape,
    Unknown,
    function,
    hushed,
    read,
    show,
)
from gradten._checker.run import Run
from gradten._checker.values import Many, Opaque
from gradten._spec import sizes
from gradten._spec.spec import ANY_SHAPE

_HARMLESS = "device dump dumps itemsize nbytes setflags strides tobytes tofile tostring flags"
_OF_MAPPED_FILES = ("filename", "flush", "mode", "offset")
_OTHERS = (
    "T all any argmax argmin argpartition argsort astype base byteswap choose clip compress conj "
    "conjugate copy ctypes cumprod cumsum data diagonal dot dtype fill flat flatten getfield imag "
    "item itemset mT max mean min ndim newbyteorder nonzero partition prod ptp put ravel real "
    "repeat reshape resize round searchsorted setfield shape size sort squeeze std sum swapaxes "
    "take to_device tolist trace transpose var view"
)
ATTRIBUTES = frozenset(f"{_HARMLESS} {_OTHERS}".split())
"""Every public attribute of an array."""


@function("ndarray.<attribute>")
def _attribute(run: Run, own: Array, name: str) -> object:
    if name == "shape":
        return shape_of(run, own)
    if name == "ndim":
        return hushed() if own.dims is None else len(own.dims)
    if name == "size":
        counts = (integers.as_size(run, size) for size in shape_of(run, own))
        return integers.known_or_some(run, sizes.product(counts))
    if name == "dtype":
        return DTYPES[own.dtype] if own.dtype else hushed()
    if name in ("T", "mT"):
        return shaping.transpose(run, own) if name == "T" else shaping.swap_axes(run, own, -1, -2)
    if name in ("real", "imag"):
        return calls.call(run, table.lookup(run, f"numpy.{name}"), (own,))
    if name in _HARMLESS.split() or name in _OF_MAPPED_FILES:
        return table.member(run, "numpy.ndarray", name)
    if name == "resize":
        _store(run, own, "shape")
    # An array whose dims are not known may stand for a scalar, which has a few more attributes.
    is_other = name.startswith("_") or (own.dims is None and hasattr(0.0, name))
    return NotImplemented if name in ATTRIBUTES or is_other else MISSING


@function("ndarray.<scalar attribute>")
def _scalar_attribute(run: Run, own: Scalar, name: str) -> object:
    if name in ("astype", "item", "reshape", "clip", "round"):
        home = "generic" if name in ("astype", "item") else "ndarray"
        return functions.Method(table.lookup(run, f"numpy.{home}.{name}"), own)
    known = {"shape": (), "ndim": 0, "size": 1, "dtype": DTYPES[own.dtype]}
    return known.get(name, NotImplemented)


@function("generic.item")
def _scalar_item(run: Run, own: Scalar) -> object:
    if own.kind is int:
        return integers.as_size(run, own)
    return _python_number(own.dtype) if own.number is None else own.number


@function("ndarray.<store>")
def _store(run: Run, own: Array, name: str) -> None:
    """Assigning a shape is so rare that the array forgets its own on all paths."""
    own.forget(run)
    if name in ("shape", "dtype"):
        own.shape, own.sizes, own.rows = ANY_SHAPE, None, None
        own.dtype = None if name == "dtype" else own.dtype


@function("ndarray.view")
def _view(run: Run, own: Array, *given: object) -> object:
    if any(isinstance(each, int) for each in given):
        message = "the view of a NumPy array takes a dtype, and no sizes; use reshape"
        raise Refused(message, "arg-type", ("TypeError", "ValueError"))
    raise Unknown


@function("ndarray.__len__")
def _length(run: Run, own: Array) -> object:
    if own.dims == ():
        raise Refused("len() of unsized object", "arg-type", ("TypeError",))
    if own.dims:
        return shape_of(run, own)[0]
    own.rows = integers.known_or_some(run, own.rows)
    return own.rows


@function("ndarray.__bool__")
def _truth(run: Run, own: Array) -> None:
    if own.dims and integers.at_most(run, 2, sizes.product(own.dims)):
        raise Refused(
            f"The truth value of an array of shape {show(own.dims)} is ambiguous. "
            "Use a.any() or a.all()"
        )


function("shape")(lambda run, a: tuple(integers.known_or_some(run, x) for x in read(run, a).shape))
function("size")(lambda run, a: integers.known_or_some(run, sizes.product(read(run, a).shape)))
function("ndim")(lambda run, a: len(read(run, a).shape))


def _python_number(dtype: str | None) -> Opaque:
    kinds = (
        {"bool": bool} | dict.fromkeys(dtypes.INTEGERS, int) | dict.fromkeys(dtypes.FLOATS, float)
    )
    return Opaque(kinds.get(dtype or ""))


@function("ndarray.item")
def _item(run: Run, own: Array, *position: object) -> object:
    if not position and own.dims and integers.at_most(run, 2, sizes.product(own.dims)):
        raise Refused(
            f"can only convert an array of size 1 to a Python scalar, got {show(own.dims)}"
        )
    return _python_number(own.dtype)


def _nested_lists(run: Run, dims: Shape, dtype: str | None) -> object:
    if not dims:
        return _python_number(dtype)
    count, row = integers.known_or_some(run, dims[0]), _nested_lists(run, dims[1:], dtype)
    if isinstance(row, containers.List):
        row.stand_for(run, ())
    return containers.List(run, (Many(row, count),) if count != 0 else ())


@function("ndarray.tolist")
def _to_list(run: Run, own: Array) -> object:
    if numbers := own.numbers(run):
        return containers.List(run, numbers)
    return _nested_lists(run, read(run, own).shape, own.dtype)
