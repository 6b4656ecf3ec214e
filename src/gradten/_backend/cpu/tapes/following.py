"""Running a NumPy kernel on stand-ins for its arrays, which put all that it does on a tape.

A stand-in is no array, and offers only what a tape can repeat. So a kernel that does anything else,
such as reading a value, fails here, and stays off the tape.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gradten._backend.cpu import pool
from gradten._backend.cpu.tapes import loops
from gradten._backend.cpu.tapes.tape import NativeTape, Untapeable
from gradten._backend.protocol import Array, Kernel

_DESCRIPTIONS = frozenset(
    {"shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes", "flags"}
)
_INT64 = np.iinfo(np.int64)


def follow(
    tape: NativeTape, kernel: Kernel, operands: Sequence[Array], varies: Sequence[bool]
) -> Any:
    """Put `kernel(*operands)` on the tape, and give its result. Only some operands vary."""
    scribe = _Scribe(tape)
    given = [_Followed(x, scribe) if each else x for x, each in zip(operands, varies, strict=True)]
    with pool.watching(scribe.refuse):
        result = kernel(*given)
    if scribe.has_failed:
        raise Untapeable
    # Any other result may have been computed from the array that was given out, or chosen by it.
    if scribe.given_out is not None and not (
        type(result) is np.ndarray and np.may_share_memory(result, scribe.given_out)
    ):
        raise Untapeable
    return tuple(map(_bare, result)) if isinstance(result, tuple) else _bare(result)


def _bare(x: Any) -> Any:
    return x.array if isinstance(x, _Followed) else x


class _Scribe:
    """Writes the entries for one kernel, and does the same work on the tape's arrays."""

    def __init__(self, tape: NativeTape) -> None:
        self.tape = tape
        self.has_failed = False
        """Whether an error was raised, which the kernel may have caught."""

        self.given_out: Array = None
        """The true array that the kernel has got, as by `np.asarray`. It may only return that."""

        self._is_strict = False

    def refuse(self, *_: object) -> NoReturn:
        self.has_failed = True
        raise Untapeable

    def note(self, work: Callable[..., Array], *arguments: Any, **options: Any) -> Any:
        """Do one of the methods below, for the kernel."""
        is_strict = "raise" in np.geterr().values()
        failed, self.has_failed = self.has_failed or self.given_out is not None, True
        if is_strict and not self._is_strict:
            loops.clear_errors(self.tape)
        result = work(*map(_bare, arguments), **options)
        if is_strict:
            loops.stop_at_errors(self.tape)
        self.has_failed, self._is_strict = failed, is_strict
        return _Followed(result, self)

    def call(self, ufunc: np.ufunc, *inputs: Any, out: Array = None) -> Array:
        result = np.asarray(ufunc(*inputs, out=out))
        if ufunc is np.matmul:
            self._multiply(inputs[0], inputs[1], result)
        elif ufunc is np.vecdot:
            loops.add_loops(self.tape, ufunc, [*inputs, result], core=inputs[0].shape[-1:])
        else:
            kinds = [getattr(x, "dtype", type(x)) for x in inputs]
            dtypes = ufunc.resolve_dtypes((*kinds, None))
            # An array keeps its dtype, so that there is no loop if NumPy would have converted it.
            pairs = zip(inputs, dtypes, strict=False)
            arrays = [x if isinstance(x, np.ndarray) else np.array(x, dtype) for x, dtype in pairs]
            loops.add_loops(self.tape, ufunc, [*arrays, result])
        return result

    def dot(self, a: Array, b: Array) -> Array:
        if not (a.ndim in (1, 2) and b.ndim in (1, 2)):
            raise Untapeable
        result = np.asarray(a.dot(b))
        self._multiply(a, b, result)
        return result

    def _multiply(self, a: Array, b: Array, result: Array) -> None:
        if b.ndim == 1:
            b, result = b[:, None], result[..., None]
        if a.ndim == 1:
            a, result = a[None], result[..., None, :]
        loops.add_loops(self.tape, np.matmul, [a, b, result], core=(*a.shape[-2:], b.shape[-1]))

    def reduce(self, ufunc: np.ufunc, x: Array, axis: Any = 0, **options: Any) -> Array:
        if not options.keys() <= {"dtype", "keepdims", "initial"}:
            raise Untapeable
        result = np.asarray(ufunc.reduce(x, axis, **options))
        totals = result.reshape(ufunc.reduce(x, axis, keepdims=True).shape, copy=False)
        if (start := options.get("initial", ufunc.identity)) is not None:
            start = np.array(start, result.dtype)
        elif ufunc in (np.maximum, np.minimum):
            start = x[tuple(map(slice, totals.shape))]
        else:
            raise Untapeable
        loops.add_loops(self.tape, np.positive, [start, totals])
        loops.add_loops(self.tape, ufunc, [totals, x, totals], leader=1)
        return result

    def copy(self, x: Array, target: Array) -> Array:
        return self.call(np.positive, x, out=target)

    def pick(self, x: Array, indices: Array, rows: Array = None) -> Array:
        """`x[indices]`, or with `rows`, `x[indices] = rows`."""
        kind = self.tape.kinds.GATHER if rows is None else self.tape.kinds.SCATTER
        if rows is None:
            rows = x.take(indices, 0)
        else:
            x[indices] = rows
        arrays = rows, x, indices
        is_plain = all(isinstance(a, np.ndarray) and a.flags.c_contiguous for a in arrays)
        if not (is_plain and indices.dtype == np.int64 and rows.dtype == x.dtype):
            raise Untapeable
        if rows.shape != indices.shape + x.shape[1:]:
            raise Untapeable
        row_bytes = math.prod(x.shape[1:]) * x.itemsize
        self.tape.add(kind, *map(self.tape.hold, arrays), indices.size, len(x), row_bytes)
        self.tape.calls += 1
        return rows


class _Followed(NDArrayOperatorsMixin):
    """The stand-in for an array whose values differ from run to run."""

    def __init__(self, array: Array, scribe: _Scribe) -> None:
        self.array, self._scribe = array, scribe

    def __getattr__(self, name: str) -> Any:
        if name in _DESCRIPTIONS:
            return getattr(self.array, name)
        if name in ("T", "mT"):
            return _Followed(getattr(self.array, name), self._scribe)
        if name.startswith("__"):
            raise AttributeError(name)
        self._scribe.refuse()

    def __len__(self) -> int:
        return len(self.array)

    def __bool__(self) -> bool:
        self._scribe.refuse()

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Array:
        is_converted = copy or (dtype is not None and dtype != self.array.dtype)
        if is_converted or self._scribe.given_out is not None:
            self._scribe.refuse()
        self._scribe.given_out = self.array
        return self.array

    def __array_function__(self, *_: object) -> NoReturn:
        self._scribe.refuse()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        scribe = self._scribe
        if method == "reduce":
            return scribe.note(scribe.reduce, ufunc, *inputs, **options)
        (out,) = options.pop("out", (None,))
        if method != "__call__" or options or ufunc.nout > 1:
            scribe.refuse()
        return scribe.note(scribe.call, ufunc, *inputs, out=_bare(out))

    def _view(self, name: str, *arguments: Any, **options: Any) -> Any:
        viewed = getattr(self.array, name)(*arguments, **options)
        if np.may_share_memory(viewed, self.array):
            return _Followed(viewed, self._scribe)
        return getattr(self.copy(), name)(*arguments, **options)

    reshape, ravel = partialmethod(_view, "reshape"), partialmethod(_view, "ravel")
    transpose, swapaxes = partialmethod(_view, "transpose"), partialmethod(_view, "swapaxes")

    def copy(self) -> Any:
        return self._scribe.note(self._scribe.copy, self, np.empty(self.shape, self.dtype))

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if copy is not False or dtype != self.dtype:
            self._scribe.refuse()
        return self

    def dot(self, other: Array) -> Any:
        return self._scribe.note(self._scribe.dot, self, other)

    def take(self, indices: Array, axis: int | None = None) -> Any:
        if axis:
            self._scribe.refuse()
        return self._scribe.note(self._scribe.pick, self.ravel() if axis is None else self, indices)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, _Followed | np.ndarray):
            return self._scribe.note(self._scribe.pick, self, key)
        parts = key if isinstance(key, tuple) else (key,)
        if not all(each is None or each is ... or type(each) in (int, slice) for each in parts):
            self._scribe.refuse()
        return _Followed(self.array[parts if ... in parts else (*parts, ...)], self._scribe)

    def __setitem__(self, key: Any, rows: Any) -> None:
        if isinstance(key, _Followed | np.ndarray):
            self._scribe.note(self._scribe.pick, self, key, rows)
        else:
            self._scribe.note(self._scribe.copy, rows, self[key])

    def argmin(self) -> _Extreme:
        return _Extreme(self.array, self._scribe, largest=False)

    def argmax(self) -> _Extreme:
        return _Extreme(self.array, self._scribe, largest=True)

    def item(self, position: object) -> _Bounded:
        """Kernels test their indices by `x.item(x.argmin())`, which is quicker than `x.min()`."""
        if not (isinstance(position, _Extreme) and position.array is self.array):
            self._scribe.refuse()
        return _Bounded(position)


class _Extreme:
    """The position of the smallest or the largest of some integers."""

    def __init__(self, array: Array, scribe: _Scribe, largest: bool) -> None:
        if array.dtype != np.int64 or not array.flags.c_contiguous:
            scribe.refuse()
        self.array, self.scribe, self._largest = array, scribe, largest

    def is_below(self, limit: object) -> bool:
        """Compare the integer there, and stop the tape whenever the answer would be another."""
        if type(limit) is not int or not _INT64.min < limit <= _INT64.max:
            self.scribe.refuse()
        tape, x = self.scribe.tape, self.array
        is_below = bool((x.max() if self._largest else x.min()) < limit)
        bounds = (_INT64.min, limit - 1) if is_below else (limit, _INT64.max)
        kind = tape.kinds.LARGEST if self._largest else tape.kinds.SMALLEST
        tape.add(kind, tape.hold(x), x.size, *bounds)
        tape.calls += 1
        return is_below


class _Bounded:
    """The integer at an `_Extreme`. It can only be compared with a bound."""

    def __init__(self, place: _Extreme) -> None:
        self._place = place

    def __lt__(self, limit: int) -> bool:
        return self._place.is_below(limit)

    def __le__(self, limit: int) -> bool:
        return self._place.is_below(limit + 1)

    def __ge__(self, limit: int) -> bool:
        return not self < limit

    def __gt__(self, limit: int) -> bool:
        return not self <= limit

    def __eq__(self, other: object) -> bool:
        self._place.scribe.refuse()

    def __bool__(self) -> bool:
        self._place.scribe.refuse()
