"""What gradten adds to safetensors: dim names, ties, and sparse and complex128 tensors.

docs/checkpoints.md describes the format.

Files outlive releases, so every older version must still be read. A field that an older reader may
ignore can be added within a version; any other change needs a new version.
"""

import json
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._backend.complex_numbers import pairs
from gradten._checkpoints import elements
from gradten._checkpoints.container import Entry, Outgoing, Reader, damaged, is_shape, parse_json
from gradten._core.dispatch import wrap
from gradten._core.handles import handle_as
from gradten._core.interception import is_computing
from gradten._core.storage import NoData, meta_of
from gradten._ops.convert.to_python import read
from gradten._ops.training import state
from gradten._ops.training.state_dicts import host_arrays
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, Dense, Sparse
from gradten._spec.spec import Axis, Spec
from gradten._tensor import Tensor
from gradten.errors import CheckpointError, TensorError

PREFIX = "gradten."
VERSION = 2
"""The newest version. It adds complex tensors, and a file that has none is written as version 1."""

_VERSION_KEY = PREFIX + "format"
_NOTES_KEY = PREFIX + "tensors"


def encode(tensors: Mapping[str, Tensor]) -> tuple[dict[str, Outgoing], dict[str, str]]:
    """The arrays to write, and the metadata that makes tensors of them again."""
    arrays: dict[str, Outgoing] = {}
    notes: dict[str, dict[str, object]] = {}
    firsts: dict[int, str] = {}
    for key, x in list(tensors.items()):  # The list keeps alive what `identity` numbers.
        note: dict[str, object] = {"names": x.names} if any(x.names) else {}
        if (first := firsts.setdefault(state.identity(x), key)) != key:
            note["tied_to"] = first
        if x.layout is Sparse:
            parts: dict[str, object] = {"shape": x.shape}
            for part, array in zip(("indices", "values"), host_arrays(x, "save"), strict=True):
                name = f"{key}.{part}"
                while name in tensors or name in arrays:
                    name += "_"
                arrays[name] = Outgoing(array.dtype.name, array.shape, array.view)
                parts[part] = name
            note["sparse"] = parts
        else:
            arrays[key] = Outgoing(x.dtype.__name__, x.shape, partial(read, x, "save"))
            if x.dtype is dtypes.complex128:
                arrays[key] = Outgoing("float64", (*x.shape, 2), partial(_read_pairs, x))
                note["complex"] = True
            if (order := _memory_order(x)) != sorted(order):
                note["order"] = order
        if note:
            notes[key] = note
    text = json.dumps(notes, separators=(",", ":"))
    version = 2 if any(x.dtype.is_complex for x in tensors.values()) else 1
    return arrays, {_VERSION_KEY: str(version), _NOTES_KEY: text}


def _read_pairs(x: Tensor) -> NDArray[Any]:
    parts: NDArray[Any] = pairs(read(x, "save"))
    return parts


def _memory_order(x: Tensor) -> list[int]:
    """The dims from the longest stride to the shortest.

    A matrix product's rounding depends on its operands' strides, so resuming exactly needs them.
    """
    order = list(range(x.ndim))
    if isinstance(x.device, CPU):
        strides = read(x, "save").strides
        moving = [axis for axis in order if x.shape[axis] > 1 and strides[axis]]
        by_stride = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
        return [next(by_stride) if axis in moving else axis for axis in order]
    return order


def _in_memory_order(key: str, array: NDArray[Any], order: object) -> NDArray[Any]:
    if order in (None, []):
        return array
    if not is_shape(order) or sorted(order) != list(range(array.ndim)):
        raise damaged(f"the memory order of {key!r} does not list its dims")
    return np.asarray(array.transpose(order), order="C").transpose(np.argsort(order))


def keys_in(reader: Reader) -> set[str]:
    """The keys of the file's tensors, and those of the entries that make its sparse tensors."""
    entries = reader.entries()
    return {*entries, *_sources(entries, _notes(reader.metadata))}


def decode(
    reader: Reader, place: Callable[[str, Tensor], Tensor], skip: Collection[str]
) -> dict[str, Tensor]:
    """The file's tensors. Each passes through `place`, with its key, before the next is read."""
    notes = _notes(reader.metadata)
    entries = reader.entries()
    sources = {key: parts for key, parts in _sources(entries, notes).items() if key not in skip}
    for parts in sources.values():
        for entry in parts:
            elements.loaded_as(entry.key, entry.code)  # Refuse unknown dtypes before any reading.
    tensors: dict[str, Tensor] = {}
    for key, parts in sources.items():
        note = notes.get(key, {})
        shape = tuple(note["sparse"]["shape"]) if "sparse" in note else parts[0].shape
        dtype = dtypes.BY_NAME[elements.loaded_as(key, parts[-1].code)]
        # A file of version 1 may have any field that its readers ignore.
        if "complex" in note and reader.metadata[_VERSION_KEY] != "1":
            if (
                note["complex"] is not True
                or "sparse" in note
                or (parts[0].code, shape[-1:]) != ("F64", (2,))
            ):
                raise damaged(f"the complex tensor {key!r} is not stored as pairs of F64")
            shape, dtype = shape[:-1], dtypes.complex128
        first = note.get("tied_to")
        tied = tensors.get(first) if isinstance(first, str) else None
        # If another tool has changed one of the stored copies, the two are no longer tied.
        if (
            tied is not None
            and tied.shape == shape
            and _are_equal(reader, parts, sources[str(first)])
        ):
            x = handle_as(tied._meta.plain, tied)
        else:
            x = place(key, _tensor(reader, key, shape, dtype, parts, note.get("order")))
        tensors[key] = _with_names(key, x, note["names"]) if "names" in note else x
    return tensors


def _notes(metadata: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    version = metadata.get(_VERSION_KEY)
    if version is None:
        return {}
    if version not in map(str, range(1, VERSION + 1)):
        if not (version.isascii() and version.isdigit()) or version[0] == "0":
            raise damaged(f"its format version is {version!r}")
        raise CheckpointError(
            f"the file has format version {version}, and this gradten reads up to {VERSION}",
            remedy="upgrade gradten",
        )
    notes = parse_json(metadata.get(_NOTES_KEY, "{}"), _NOTES_KEY)
    for key, note in notes.items():
        if not isinstance(note, dict):
            raise damaged(f"the note on {key!r} is no JSON object")
    return notes


def _sources(
    entries: Mapping[str, Entry], notes: Mapping[str, Mapping[str, Any]]
) -> dict[str, list[Entry]]:
    """The entries that make each tensor, in the header's order."""
    owners: dict[str, str] = {}
    sparse: dict[str, list[Entry]] = {}
    for key, note in notes.items():
        match note:
            case {"sparse": {"shape": shape, "indices": str(indices), "values": str(values)}} if (
                is_shape(shape)
                and key not in entries
                and {indices, values} <= entries.keys()
                and owners.keys().isdisjoint((indices, values))
            ):
                owners[indices] = owners[values] = key
                sparse[key] = [entries[indices], entries[values]]
            case {"sparse": _}:
                raise damaged(f"the sparse tensor {key!r} lacks its shape, indices or values")
    return {owners.get(k, k): sparse[owners[k]] if k in owners else [e] for k, e in entries.items()}


def _are_equal(reader: Reader, these: list[Entry], those: list[Entry]) -> bool:
    same_types = [entry[:2] for entry in these] == [entry[:2] for entry in those]
    return same_types and (not is_computing() or all(map(reader.same_bytes, these, those)))


def _tensor(
    reader: Reader,
    key: str,
    shape: tuple[int, ...],
    dtype: dtypes.DType,
    parts: list[Entry],
    order: object,
) -> Tensor:
    """A tensor on the CPU. In a dry run, nothing is read."""
    axes = tuple(Axis(None, size) for size in shape)
    meta = meta_of(
        Spec(False, Sparse if len(parts) > 1 else Dense, CPU(), dtypes.only(dtype), axes)
    )
    if not is_computing():
        return wrap(meta, NoData())
    if not meta.sparse:
        array = reader.read(parts[0])
        if dtype is dtypes.complex128:
            array = array.view(np.complex128)[..., 0]
        return wrap(meta, _in_memory_order(key, array, order))
    coordinates, values = map(reader.read, parts)
    if (
        values.ndim != 1
        or values.dtype.name not in ("float32", "float64", "bool")
        or (coordinates.dtype.name, coordinates.shape) != ("int64", (len(shape), len(values)))
    ):
        raise damaged(f"the indices and values of {key!r} do not make a sparse tensor")
    if ((coordinates < 0) | (coordinates >= np.array(shape, np.int64)[:, None])).any():
        raise damaged(f"the sparse tensor {key!r} has an index outside its shape")
    return wrap(meta, meta.backend.sparse.from_entries(coordinates, values, shape))


def _with_names(key: str, x: Tensor, names: object) -> Tensor:
    if not isinstance(names, list) or not all(n is None or isinstance(n, str) for n in names):
        raise damaged(f"the dim names of {key!r} are no list of strings")
    try:
        return x.named(*names)
    except TensorError as error:
        raise damaged(f"the dim names of {key!r} do not fit it: {error.reason}") from None
