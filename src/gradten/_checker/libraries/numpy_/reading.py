"""Arrays that are read from files, or from bytes."""

from __future__ import annotations

from gradten._checker import attributes, operators
from gradten._checker.heap import MISSING
from gradten._checker.libraries.numpy_.operands import (
    Unknown,
    dtype_argument,
    function,
    make,
    new_shape,
)
from gradten._checker.run import Run
from gradten._checker.values import Opaque, Slice

_WHY = "it is read from a file"


class _Loaded(Opaque):
    """What `np.load` gives: an array or an archive of arrays. Its use tells which."""

    def __init__(self) -> None:
        super().__init__(why=_WHY)
        self.array = make(None, None)

    def attribute(self, run: Run, name: str) -> object:
        is_of_array = name in ("astype", "reshape", "flatten", "ravel")
        return attributes.load(run, self.array, name) if is_of_array else NotImplemented

    def subscript(self, run: Run, key: object) -> object:
        if isinstance(key, Slice | tuple):
            return operators.subscript(run, self.array, key)
        if not isinstance(key, str):
            return NotImplemented
        if run.heap.get(self, ("item", key)) is MISSING:
            run.heap.set(self, ("item", key), _Loaded())
        return run.heap.get(self, ("item", key))


@function("load")
def _load(
    run: Run, file: object, mmap_mode: object = None, allow_pickle: object = False, **_: object
) -> object:
    # A pickle may hold anything.
    is_named = isinstance(file, str) and file.endswith((".npy", ".npz"))
    return _Loaded() if is_named or allow_pickle is False else Opaque(why=_WHY)


@function("loadtxt", "genfromtxt")
def _load_text(run: Run, fname: object, dtype: object = "float64", **options: object) -> object:
    chosen = dtype_argument(run, dtype, None)
    if chosen is None or options.keys() & {"names", "usemask", "converters"}:
        return Opaque(why=_WHY)
    return make((None, None) if options.get("ndmin") == 2 else None, chosen)


def _number_dtype(run: Run, dtype: object) -> str:
    """An element of another dtype may be a record, or an array."""
    if (chosen := dtype_argument(run, dtype, "float64")) is None:
        raise Unknown
    return chosen


@function("frombuffer", "fromfile")
def _from_bytes(
    run: Run, source: object, dtype: object = None, count: object = -1, **_: object
) -> object:
    return make((None,), _number_dtype(run, dtype))


@function("memmap")
def _map_file(
    run: Run,
    filename: object,
    dtype: object = "uint8",
    mode: object = None,
    offset: object = 0,
    shape: object = None,
) -> object:
    return make((None,) if shape is None else new_shape(run, shape), _number_dtype(run, dtype))
