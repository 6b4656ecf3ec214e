"""The safetensors container: 8 bytes of length, a JSON header, then the arrays' bytes.

Arrays pass one at a time between the file and their own memory. The `safetensors` package would
copy from a map of the file, which doubles the peak memory, and writes only from host arrays.
"""

from __future__ import annotations

import json
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self, TypeGuard

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import buffers
from gradten._checkpoints import checksums, elements
from gradten.errors import CheckpointError

if TYPE_CHECKING:
    from io import BufferedReader


METADATA = "__metadata__"
HEADER_LIMIT = 100_000_000
"""The longest header that other readers take."""

LFS_POINTER = b"version https://git-lfs"

_CHUNK = 1 << 22
_MAX_RANK = 64
_FOREIGN = {
    b"PK\x03\x04": "a zip archive, as torch.save and numpy.savez write",
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
    b"GGUF": "a GGUF file",
    LFS_POINTER: "a Git LFS pointer; fetch the file with `git lfs pull`",
    **{bytes([0x80, protocol]): "a pickle" for protocol in range(2, 6)},
}


class Outgoing(NamedTuple):
    """An array to write. It is fetched only when its turn comes."""

    dtype: str
    shape: tuple[int, ...]
    fetch: Callable[[], NDArray[Any]]


class Entry(NamedTuple):
    """An array in a file. Its offsets count from the end of the header."""

    code: str
    """The element type, as safetensors names it."""

    shape: tuple[int, ...]
    start: int
    stop: int
    key: str


def write(file: BinaryIO, arrays: Mapping[str, Outgoing], metadata: Mapping[str, str]) -> None:
    # The header keeps the keys' order. The widest elements lie first, so that each is aligned.
    order = sorted(arrays, key=lambda key: -numpy_dtype(arrays[key].dtype).itemsize)
    header: dict[str, object] = {METADATA: {checksums.KEY: "", **metadata}}
    header |= dict.fromkeys(arrays)
    start = 0
    for key in order:
        dtype, shape, _ = arrays[key]
        stop = start + math.prod(shape) * numpy_dtype(dtype).itemsize
        header[key] = {
            "dtype": elements.CODES[dtype],
            "shape": shape,
            "data_offsets": (start, stop),
        }
        start = stop
    text = json.dumps(header, separators=(",", ":")).encode()
    sums = dict.fromkeys(arrays, checksums.BLANK)
    draft = checksums.sign(text, sums.values())
    if len(draft) > HEADER_LIMIT:
        raise CheckpointError(_size_message(len(draft)))
    file.write(len(draft).to_bytes(8, "little") + draft)
    for key in order:
        digest = xxh3_64()
        for chunk in _chunks(arrays[key].fetch()):
            digest.update(chunk)
            file.write(chunk)
        sums[key] = digest.hexdigest()
    # Now that the checksums are known, the header is written again, at the same length.
    file.seek(8)
    file.write(checksums.sign(text, sums.values()))


def _chunks(array: NDArray[Any]) -> Iterator[memoryview]:
    """The little-endian bytes in row-major order, whatever the strides, a few megabytes at once."""
    if array.nbytes <= _CHUNK:
        yield _bytes_of(_little_endian(np.asarray(array, order="C")))
    elif len(array) == 1:
        yield from _chunks(array[0])
    else:
        rows = max(1, _CHUNK * len(array) // array.nbytes)
        for start in range(0, len(array), rows):
            yield from _chunks(array[start : start + rows])


def _bytes_of(contiguous: NDArray[Any]) -> memoryview:
    return contiguous.reshape(-1).view(np.uint8).data


def _little_endian(array: NDArray[Any]) -> NDArray[Any]:
    return array if sys.byteorder == "little" else array.byteswap()


def _size_message(length: int) -> str:
    return f"the header is too large: {length:,} bytes, and the format allows {HEADER_LIMIT:,}"


class Reader:
    """An open file whose header has been checked against its length and its checksum.

    Use it in a `with` block. What was read has passed its checksum only when the block has ended.
    """

    def __init__(self, file: BufferedReader) -> None:
        self._file = file
        size = os.fstat(file.fileno()).st_size
        text = _read_header(file, size)
        is_signed = checksums.verify_header(text)
        self._header = parse_json(text, "the header")
        self._origin = file.tell()
        self._available = size - self._origin
        metadata = self._header.pop(METADATA, None)
        self.metadata: dict[str, str] = {} if metadata is None else metadata
        if not isinstance(self.metadata, dict) or {*map(type, self.metadata.values())} - {str}:
            raise damaged("the metadata is not a map of strings")
        self.keys = self._header.keys()
        self._checksums: dict[str, str] = {}
        if is_signed:
            listed = self.metadata.get(checksums.KEY, "").split()[1:]
            if len(listed) != len(self._header):
                raise damaged("it does not have one checksum for each entry")
            self._checksums = dict(zip(self._header, listed, strict=True))
        self._verifier = checksums.Verifier()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        with closing(self._verifier):
            if kind is None:
                self._verifier.finish()

    def entries(self) -> dict[str, Entry]:
        """Each array's place. Together they cover the rest of the file exactly."""
        entries = {key: _entry(key, fields) for key, fields in self._header.items()}
        end = 0
        for key, entry in sorted(entries.items(), key=lambda item: item[1][2:]):
            if entry.start != end:
                raise damaged(f"{key!r} starts at byte {entry.start:,}, and should at {end:,}")
            end = entry.stop
        if end > self._available:
            raise _truncation_error(self._origin + self._available, self._origin + end)
        if end < self._available:
            raise damaged(f"{self._available - end:,} bytes follow the last tensor")
        return entries

    def read(self, entry: Entry) -> NDArray[Any]:
        """A new array, aligned whether or not it is in the file."""
        array = buffers.lasting(entry.shape, np.dtype(elements.STORED[entry.code]))
        memory = _bytes_of(array)
        self._file.seek(self._origin + entry.start)
        if checksum := self._checksums.get(entry.key):
            pieces = (memory[at : at + _CHUNK] for at in range(0, len(memory), _CHUNK))
            self._verifier.add(entry.key, checksum, map(self._read_into, pieces))
        else:
            self._read_into(memory)
        return elements.widen(entry.key, entry.code, _little_endian(array))

    def _read_into(self, memory: memoryview) -> memoryview:
        if self._file.readinto(memory) != len(memory):
            raise CheckpointError("the file was truncated while it was read")
        return memory

    def same_bytes(self, a: Entry, b: Entry) -> bool:
        """Whether `a` holds the same values as `b`, an entry of its type that has been read."""

        def piece(entry: Entry, offset: int) -> bytes:
            self._file.seek(self._origin + entry.start + offset)
            return self._file.read(min(_CHUNK, entry.stop - entry.start - offset))

        offsets = range(0, a.stop - a.start, _CHUNK)
        if a.key not in self._checksums:
            return all(piece(a, at) == piece(b, at) for at in offsets)
        digest = xxh3_64()
        for at in offsets:
            digest.update(piece(a, at))
        return digest.hexdigest() == self._checksums[b.key]


def _read_header(file: BufferedReader, size: int) -> bytes:
    start = file.read(32)
    if not start:
        raise CheckpointError("the file is empty")
    length = int.from_bytes(start[:8], "little")
    if size > 8 and (length > HEADER_LIMIT or start[8:].lstrip()[:1] not in (b"{", b"")):
        raise CheckpointError(_diagnosis(start, length))
    if size <= 8:
        raise CheckpointError(f"the file is truncated, or no safetensors file: it has {size} bytes")
    if 8 + length > size:
        raise _truncation_error(size, 8 + length)
    file.seek(8)
    return file.read(length)


def _diagnosis(start: bytes, length: int) -> str:
    """Why a file that has this `start` is refused."""
    for magic, kind in _FOREIGN.items():
        if start.startswith(magic):
            return f"not a safetensors file, but {kind}"
    is_text = start[:8].isascii() and b"\0" not in start[:8]
    if start[8:9] == b"{" and not is_text:
        return _size_message(length)
    return f"not a safetensors file: it starts with {start[:16]!r}"


def damaged(reason: str) -> CheckpointError:
    return CheckpointError(f"the file is damaged: {reason}")


def _truncation_error(size: int, needed: int) -> CheckpointError:
    return CheckpointError(
        f"the file is truncated: it has {size:,} bytes, and needs at least {needed:,}",
        remedy="copy or download it again",
    )


def parse_json(text: bytes | str, what: str) -> dict[str, Any]:
    """A JSON object in which no key comes twice."""
    try:
        source = text if isinstance(text, str) else text.decode()
        parsed = json.loads(source, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise damaged(f"{what} is not valid JSON ({error})") from None
    if not isinstance(parsed, dict):
        raise damaged(f"{what} is no JSON object")
    return parsed


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A hook for `json.loads`, which would otherwise keep the last value of a repeated key."""
    result = dict(pairs)
    if len(result) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"{key!r} comes twice")
    return result


def is_shape(value: object, itemsize: int = 1) -> TypeGuard[list[int]]:
    """Whether NumPy can have an array of these sizes."""
    return (
        isinstance(value, list)
        and len(value) <= _MAX_RANK
        and all(type(size) is int and size >= 0 for size in value)
        and math.prod(filter(None, value)) * itemsize <= sys.maxsize
    )


def _entry(key: str, fields: object) -> Entry:
    match fields:
        case {"dtype": str(code), "shape": shape, "data_offsets": [start, stop]} if (
            type(start) is type(stop) is int and start <= stop
        ):
            # An entry of an unknown type can be skipped, so it is refused only when it is read.
            stored = elements.STORED.get(code)
            if not is_shape(shape, elements.loaded_itemsize(code)):
                raise damaged(f"{key!r} has an impossible shape")
            needed = stop - start if stored is None else math.prod(shape) * stored.itemsize
            if needed != stop - start:
                raise damaged(f"{key!r} has {stop - start:,} bytes, and its shape needs {needed:,}")
            return Entry(code, tuple(shape), start, stop, key)
    raise damaged(f"{key!r} lacks a valid dtype, shape or data_offsets")
