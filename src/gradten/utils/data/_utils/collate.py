"""Collation: making one batch of several items that have the same structure."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

import gradten as gt
from gradten._backend.cpu import buffers
from gradten._core.boundary import public
from gradten._core.dispatch import wrap
from gradten._core.interception import any_interceptor
from gradten._core.storage import Meta, is_tensor, meta_of
from gradten._ops.convert.other_libraries import is_of_torch, require_torch
from gradten._ops.create.primitives import dtype_of_array, host_meta
from gradten._spec.kinds import CPU
from gradten._spec.spec import Axis
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, DTypeError, ShapeError, TensorError

_OWN_FUNCTION = "pass the loader a collate_fn of your own"


@public
def default_collate(batch: Iterable[Any]) -> Any:
    """One batch of these items, with their structure and a new first dim in each tensor.

    Tensors and arrays are stacked. Python's ints become int64, floats float64 and bools bool.
    Strings stay in a sequence. Dicts, named tuples and dataclasses are collated field by field, and
    tuples and lists place by place, into a list.

    >>> items = [{"x": gt.zeros(feature=3), "y": label} for label in (4, 2)]
    >>> batch = gt.utils.data.default_collate(items)
    >>> batch["x"].names, batch["y"].tolist()
    ((None, 'feature'), [4, 2])
    """
    return collate(batch if isinstance(batch, list | tuple) else list(batch), None)


def collate(items: Sequence[Any], indices: Sequence[object] | None) -> Any:
    """`default_collate`, whose errors name the items by their `indices` in the dataset."""
    try:
        if not items:
            raise ArgumentError("there are no items")
        return _Collation(range(len(items)) if indices is None else indices).merge(items, "")
    except TensorError as error:
        raise error.during("default_collate") from None


class _Collation:
    """In each method, `path` leads from an item to the part of it that is being merged."""

    def __init__(self, indices: Sequence[object]) -> None:
        self._indices = indices

    def merge(self, parts: Sequence[Any], path: str) -> Any:
        kinds = set(map(type, parts))
        family = _family(type(parts[0]))
        if len(kinds) > 1:
            if {_family(kind) for kind in kinds} <= {"tensor", "torch", "array", "number"}:
                return self._mixed(parts, kinds, path)
            self._require_equal([_family(type(x)) for x in parts], parts, path, "kind")
        if family in ("tensor", "torch", "array", "number"):
            return getattr(self, f"_{family}s")(parts, path)
        first = parts[0]
        if family == "string":
            return parts
        if family == "none":
            return None
        if family == "mapping":
            self._require_equal([x.keys() for x in parts], parts, path, "keys")
            merged = {key: self.merge([x[key] for x in parts], f"{path}[{key!r}]") for key in first}
            return _mapping_like(first, merged)
        if family == "dataclass":
            self._require_equal(list(map(type, parts)), parts, path, "kind")
            fields = {name: [getattr(x, name) for x in parts] for name in _field_names(first)}
            merged = {name: self.merge(xs, f"{path}.{name}") for name, xs in fields.items()}
            return _dataclass_like(first, merged)
        if family == "sequence":
            self._require_equal(list(map(len, parts)), parts, path, "length")
            steps = [f".{name}" for name in getattr(first, "_fields", ())]
            steps = steps or [f"[{place}]" for place in range(len(first))]
            columns = zip(steps, zip(*parts, strict=True), strict=True)
            return _sequence_like(first, [self.merge(xs, path + step) for step, xs in columns])
        raise ArgumentError(
            f"item {self._indices[0]!r}{path} is of type {type(first).__name__}",
            remedy=f"make it a tensor, an array, a number or a string, or {_OWN_FUNCTION}",
        )

    def _tensors(self, parts: Sequence[Tensor], path: str) -> Tensor:
        meta = parts[0]._meta
        if len({x._meta for x in parts}) == 1 and is_plain(meta) and not any_interceptor:
            # One copy in NumPy takes a tenth of the time of `stack`, which plans for each operand.
            stacked = _stack([x._value.data for x in parts])
            return wrap(_stacked_meta(meta, len(parts)), stacked)
        try:
            return gt.stack(parts)
        except TensorError as error:
            # An unnamed dim fits any name, so the first item may fit both of two that clash.
            examples = list({x._meta: place for place, x in [*enumerate(parts)][::-1]}.values())
            for b in sorted(examples):
                for a in sorted(each for each in examples if each < b):
                    try:
                        gt.stack([parts[a], parts[b]])
                    except TensorError as clash:
                        self._refuse(type(clash), clash.reason, parts, path, a, b)
            raise error from None

    def _torchs(self, parts: Sequence[Any], path: str) -> Tensor:
        if len({(x.shape, x.dtype, x.device) for x in parts}) > 1:
            return self._tensors([gt.from_torch(x) for x in parts], path)
        return gt.from_torch(require_torch().stack(parts))

    def _arrays(self, parts: Sequence[NDArray[Any]], path: str) -> Any:
        first = parts[0]
        if first.dtype.kind in "SU" and not first.ndim:
            return [x.item() for x in parts]
        dtype = dtype_of_array(first.dtype) if first.dtype.isnative else None
        is_even = len({(x.shape, x.dtype) for x in parts}) == 1
        if dtype and is_even and not any_interceptor and not hasattr(first, "mask"):
            meta = host_meta(dtype, (len(parts), *first.shape))
            return wrap(meta, _stack(parts))
        return self._tensors(self._as_tensors(parts, path), path)

    def _numbers(self, parts: Sequence[Any], path: str) -> Any:
        """Python's numbers. One float among ints makes them all floats."""
        if isinstance(parts[0], np.generic):
            return self._arrays(parts, path)
        array = np.array(parts)
        if array.dtype.kind in "uO" or (array.dtype.kind == "f" and _are_ints(parts)):
            place = max(range(len(parts)), key=lambda each: abs(parts[each]))
            raise DTypeError(f"item {self._indices[place]!r}{path} does not fit int64")
        if any_interceptor or not (dtype := dtype_of_array(array.dtype)):
            return gt.from_numpy(array)
        return wrap(host_meta(dtype, array.shape), array)

    def _mixed(self, parts: Sequence[Any], kinds: set[type], path: str) -> Any:
        """Tensors, arrays and numbers, of more than one class."""
        if all(_family(kind) == "number" for kind in kinds):
            # NumPy's numbers decide the dtype, and Python's adapt to it where they can.
            try:
                array = np.array(parts, np.result_type(*parts))
            except OverflowError:
                array = np.array(parts)
            return gt.from_numpy(array)
        return self._tensors(self._as_tensors(parts, path), path)

    def _as_tensors(self, parts: Sequence[Any], path: str) -> list[Tensor]:
        tensors = []
        for index, x in zip(self._indices, parts, strict=True):
            try:
                tensors.append(gt.as_tensor(x))
            except TensorError as error:
                reason = f"item {index!r}{path}: {error.reason}"
                raise type(error)(reason, remedy=error.remedy) from None
        return tensors

    def _require_equal(self, traits: list[Any], parts: Sequence[Any], path: str, what: str) -> None:
        if traits.count(traits[0]) != len(traits):
            other = next(place for place, trait in enumerate(traits) if trait != traits[0])
            kind = ShapeError if what == "length" else ArgumentError
            self._refuse(kind, f"they differ in {what}", parts, path, 0, other)

    def _refuse(
        self, kind: type[TensorError], reason: str, parts: Sequence[Any], path: str, *places: int
    ) -> NoReturn:
        a, b = (self._indices[place] for place in places)
        remedies: dict[type[TensorError], str] = {
            ShapeError: f"give all items one shape, or {_OWN_FUNCTION}, which may pad them",
            DTypeError: "convert the items to one dtype",
        }
        where = f" at {path}" if path else ""
        error = kind(
            f"items {a!r} and {b!r} do not match{where}: {reason}", remedy=remedies.get(kind)
        )
        shown = [(f"item {self._indices[at]!r}{path}", _describe(parts[at])) for at in places]
        raise error.during("default_collate", shown) from None


def _find_family(kind: type) -> str:
    if issubclass(kind, Tensor):
        return "tensor"
    if issubclass(kind, str | bytes):
        return "string"
    if issubclass(kind, np.ndarray):
        return "array"
    if issubclass(kind, int | float | complex | np.generic):
        return "number"
    if issubclass(kind, Mapping):
        return "mapping"
    if dataclasses.is_dataclass(kind):
        return "dataclass"
    if issubclass(kind, Sequence):
        return "sequence"
    if any((base.__module__, base.__name__) == ("torch", "Tensor") for base in kind.__mro__):
        return "torch"
    return "none" if kind is type(None) else "other"


_family: Callable[[type], str] = lru_cache(256)(_find_family)


def _are_ints(numbers: Sequence[object]) -> bool:
    return all(isinstance(each, int) for each in numbers)


def _describe(part: Any) -> str:
    if is_tensor(part):
        return part._describe()
    name, family = type(part).__name__, _family(type(part))
    if family == "mapping":
        return f"{name} with the keys {list(part)}"
    return f"{name} of length {len(part)}" if family == "sequence" else name


def is_plain(meta: Meta) -> bool:
    """Whether a tensor of this type is no more than a NumPy array with names."""
    return not (meta.requires_grad or meta.sparse) and type(meta.device) is CPU


@lru_cache(1024)
def _stacked_meta(item: Meta, count: int) -> Meta:
    return meta_of(item.spec.shaped((Axis(None, count), *item.spec.shape)))


def _stack(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    first = arrays[0]
    if first.nbytes < 1024:
        return np.array(arrays, first.dtype, order="C")
    stacked: NDArray[Any] = buffers.empty((len(arrays), *first.shape), first.dtype)
    for place, array in enumerate(arrays):
        stacked[place] = array
    return stacked


def _field_names(record: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(record) if hasattr(record, field.name)]


def _mapping_like(example: Any, entries: dict[Any, Any]) -> Any:
    if type(example) is dict or not isinstance(example, MutableMapping):
        return entries
    made = copy.copy(example)
    for key, value in entries.items():
        made[key] = value
    return made


def _dataclass_like(example: Any, fields: dict[str, Any]) -> Any:
    # The constructor is not called, since a `__post_init__` is written for single items.
    made = copy.copy(example)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def _sequence_like(example: Any, parts: list[Any]) -> Any:
    return example._make(parts) if hasattr(example, "_fields") else parts


@public
def default_convert(data: Any) -> Any:
    """An item with tensors in place of its arrays. A loader with `batch_size=None` calls this.

    >>> gt.utils.data.default_convert({"x": np.zeros(2, np.int64), "name": "a"})["x"].dtype
    gradten.int64
    """
    family = _family(type(data))
    if is_of_torch(data):
        return gt.from_torch(data)
    if isinstance(data, np.ndarray | np.generic):
        return data if data.dtype.kind in "SUO" else gt.from_numpy(np.asanyarray(data))
    if family == "mapping":
        return _mapping_like(data, {key: default_convert(x) for key, x in data.items()})
    if family == "dataclass":
        names = _field_names(data)
        return _dataclass_like(data, {name: default_convert(getattr(data, name)) for name in names})
    return _sequence_like(data, [*map(default_convert, data)]) if family == "sequence" else data
