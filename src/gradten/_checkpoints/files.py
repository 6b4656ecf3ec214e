"""`save` and `load`."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias

from gradten import _atomic
from gradten._backend.cuda import raise_deferred
from gradten._checkpoints import container, encoding, shards
from gradten._checkpoints.settings import is_moment, is_setting
from gradten._core.boundary import public
from gradten._core.interception import announce_bypass
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import DeviceLike
from gradten._ops.create.constants import zeros
from gradten._ops.training.updates import wide_dtype
from gradten._rules.training.state import after_conversion
from gradten._spec.dtypes import DType
from gradten._spec.kinds import Dense
from gradten._tensor import Tensor
from gradten.errors import (
    AllocationError,
    ArgumentError,
    CheckpointError,
    CheckpointNotFoundError,
    DTypeError,
    TensorError,
)

PathLike: TypeAlias = str | os.PathLike[str]


@public
def save(
    tensors: Mapping[str, Tensor], path: PathLike, *, metadata: Mapping[str, str] | None = None
) -> None:
    """Write tensors, with their dim names, to a safetensors file. `metadata` is text of your own.

    If the save fails or is killed, a file that was there stays whole. The file has checksums, which
    `load` verifies.

    >>> gt.save({"x": gt.ones(row=2)}, folder / "x.safetensors")
    >>> gt.load(folder / "x.safetensors")["x"]
    float32[row=2]
    [1., 1.]
    """
    # A GPU reports a bad index late. Nothing that was computed from one may be saved.
    raise_deferred()
    with _blame_file("save", path) as name:
        _check_tensors(tensors)
        _check_metadata(metadata := {} if metadata is None else metadata)
        arrays, reserved = encoding.encode(tensors)
        with _atomic.replace_file(name) as file:
            container.write(file, arrays, {**reserved, **metadata})


@public
def load(
    path: PathLike,
    map_location: DeviceLike | None = None,
    *,
    device: DeviceLike = "cpu",
    dtype: DType | None = None,
    skip: Collection[str] = (),
    weights_only: bool = True,
) -> dict[str, Tensor]:
    """Read a safetensors file from anywhere. The tensors have no gradient, and no code is run.

    `path` may also be the index of a sharded checkpoint, or the folder of a model. Each tensor is
    moved to `device`, and if it is a float converted to `dtype`, before the next is read. The
    settings of optimisers, schedules and scalers keep their dtype. The keys in `skip` are not read.
    `map_location` is PyTorch's name for `device`, and `weights_only` has no effect.

    >>> gt.save({"w": gt.ones(2), "step": gt.tensor(7)}, folder / "w.safetensors")
    >>> [x.dtype for x in gt.load(folder / "w.safetensors", dtype=gt.bfloat16).values()]
    [gradten.bfloat16, gradten.int64]
    """
    announce_bypass("loads a file")
    with _blame_file("load", path) as name:
        probe = zeros(0, dtype=dtype, device=map_location or device)
        if not probe.dtype.is_floating_point:
            raise DTypeError(f"dtype must be a float dtype, got {probe.dtype.__name__}")

        if isinstance(skip, str) or not isinstance(skip, Iterable):
            raise ArgumentError(f"skip must be a list of keys, got {type(skip).__name__}")
        for key in (skip := list(skip)):
            _check_text("a key of skip", key)
        files, index = _files(name)
        keys, skipped = set(index), set(skip)

        def place(key: str, x: Tensor) -> Tensor:
            target = wide_dtype(probe.dtype) if is_moment(key) else probe.dtype
            storable = x.layout is Dense or target.itemsize > 2  # No sparse 16-bit floats.
            converts = dtype is not None and storable and not is_setting(key, keys)
            wanted = after_conversion(x.dtype, target) if converts else None
            return x.to(dtype=wanted, device=probe.device)

        tensors: dict[str, Tensor] = {}
        for file in files:
            with _open_reader(file, name) as reader:
                keys.update(reader.keys)
                tensors |= encoding.decode(reader, place, skipped)
        return {key: tensors[key] for key in index if key in tensors} | tensors


@public
def load_metadata(path: PathLike) -> dict[str, str]:
    """The `metadata` that a safetensors file was saved with. Only the header is read.

    For a sharded checkpoint, it is the metadata of all the shards, which must not disagree.

    >>> gt.save({}, folder / "run.safetensors", metadata={"data": "v2"})
    >>> gt.load_metadata(folder / "run.safetensors")
    {'data': 'v2'}
    """
    metadata: dict[str, str] = {}
    with _blame_file("load_metadata", path) as name:
        for file in _files(name)[0]:
            with _open_reader(file, name) as reader:
                for key, text in reader.metadata.items():
                    is_reserved = key.startswith(encoding.PREFIX)
                    if not is_reserved and metadata.setdefault(key, text) != text:
                        raise CheckpointError(
                            f"the shards disagree on the metadata {key!r}",
                            remedy="give the path of one shard",
                        )
    return metadata


def _files(name: str) -> tuple[list[str], dict[str, str]]:
    """The safetensors files of a checkpoint, and its index, which is empty unless it is sharded.

    Every shard's header is checked here, so that a fault is found before any tensor is read.
    """
    path = shards.file_in(name) if os.path.isdir(name) else name
    with _blame_shard(path, name):
        index = shards.read_index(path)
    if index is None:
        return [path], {}
    paths, held = shards.paths_of(path, index), {}
    for shard, file in paths.items():
        with _open_reader(file, name) as reader:
            held[shard] = encoding.keys_in(reader)
    shards.check_keys(index, held)
    return list(paths.values()), index


@contextmanager
def _open_reader(path: str, given: str) -> Iterator[container.Reader]:
    with _blame_shard(path, given):
        _atomic.require_regular(os.stat(path))  # Opening a pipe would wait for ever.
        with open(path, "rb") as file, container.Reader(file) as reader:
            yield reader


@contextmanager
def _blame_shard(path: str, given: str) -> Iterator[None]:
    """Make errors in the block name `path`, if it was found through a folder or index `given`."""
    try:
        yield
    except TensorError as error:
        error.operands = (*[("in", path)] * (path != given), *error.operands)
        raise
    except OSError as error:
        if path == given:
            raise
        raise OSError(error.errno, f"{path}: {error.strerror or error}") from None


@contextmanager
def _blame_file(operation: str, path: object) -> Iterator[str]:
    """Give the path as text, and make each error in the block name the operation and the path."""
    if not isinstance(path, str | os.PathLike):
        swapped = operation == "save" and isinstance(path, Mapping)
        raise ArgumentError(
            f"path must be a string or a Path, got {type(path).__name__}",
            remedy="the tensors come first: gt.save(tensors, path)" if swapped else None,
        ).during(operation)
    name = os.fsdecode(path)
    if not name or "\0" in name:
        raise ArgumentError(f"{name!r} is no path").during(operation)
    try:
        yield name
    except TensorError as error:
        error.operation, error.operands = operation, (("file", name), *error.operands)
        raise
    except MemoryError:
        raise AllocationError("out of memory").during(operation, [("file", name)]) from None
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        reason = error.strerror or str(error)
        if missing and operation == "save":
            reason = "the folder does not exist"
        refusal = (CheckpointNotFoundError if missing else CheckpointError)(reason)
        refusal.errno, refusal.strerror, refusal.filename = error.errno, reason, name
        raise refusal.during(operation, [("file", name)]) from None


def _check_tensors(tensors: object) -> None:
    if not isinstance(tensors, Mapping):
        remedy = "pass its state_dict()" if hasattr(tensors, "state_dict") else None
        raise ArgumentError(
            f"tensors must be a dict of tensors, got {type(tensors).__name__}",
            remedy='give it a key, as in {"x": x}' if is_tensor(tensors) else remedy,
        )
    for key, x in tensors.items():
        _check_text("a key", key)
        if key == container.METADATA:
            raise ArgumentError(f"safetensors reserves the key {key!r}")
        if not is_tensor(x):
            nested = isinstance(x, Mapping) or hasattr(x, "state_dict")
            raise ArgumentError(
                f"{key!r} must be a tensor, got {type(x).__name__}",
                remedy="to put several things in one file, use gt.Checkpoint(model=model, ...)"
                if nested
                else "make one with gt.tensor; text goes in metadata=",
            )


def _check_metadata(metadata: object) -> None:
    if not isinstance(metadata, Mapping):
        raise ArgumentError(f"metadata must be a dict of strings, got {type(metadata).__name__}")
    for key, text in metadata.items():
        _check_text("a key of metadata", key)
        _check_text(f"metadata[{key!r}]", text)
        if key.startswith(encoding.PREFIX):
            raise ArgumentError(f"keys of metadata such as {key!r} are reserved for gradten")


def _check_text(what: str, text: object) -> None:
    if not isinstance(text, str):
        raise ArgumentError(f"{what} must be a string, got {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ArgumentError(f"{what} is not valid Unicode: {text!r}") from None
