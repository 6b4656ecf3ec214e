"""Checkpoints in several files, as Hugging Face saves them: an index in JSON, and the shards."""

import errno
import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import PureWindowsPath

from gradten import _atomic
from gradten._checkpoints.container import HEADER_LIMIT, LFS_POINTER, without_repeats
from gradten.errors import CheckpointError

_SINGLE = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_SHARD = re.compile(r"-\d+-of-0*(?!1\.)[1-9]\d*\.safetensors\Z", re.IGNORECASE)
"""The name of one shard of several."""

_JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\0*\xfe\xff)?[\s\0]*\{")
_NEITHER = "not a safetensors file, nor the index of a sharded checkpoint"


def file_in(folder: str) -> str:
    """The index or the single file that holds the checkpoint of a `folder`."""
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    indexes = [name for name in names if name.lower().endswith(".safetensors.index.json")]
    files = [name for name in names if name.lower().endswith(".safetensors")]
    whole = [name for name in files if not _SHARD.search(name)]
    found = [name for name in (_INDEX, _SINGLE) if name in names] or indexes or whole or files
    if found == [_INDEX, _SINGLE]:
        listed = read_index(os.path.join(folder, _INDEX)) or {}
        found = [_INDEX] if _SINGLE in listed.values() else found
    if not found:
        raise OSError(errno.EISDIR, "Is a directory, with no safetensors file or index of shards")
    if not indexes and _SINGLE not in found and (parts := [*filter(_SHARD.search, files)]):
        raise CheckpointError(
            f"the folder has the shards {_some(parts)}, but no index of them",
            remedy=f"copy or download {_INDEX} too",
        )
    if len(found) > 1:
        raise CheckpointError(
            f"the folder has several checkpoints: {_some(found)}",
            remedy="give the path of one",
        )
    return os.path.join(folder, found[0])


def read_index(path: str) -> dict[str, str] | None:
    """For each key, the name of its shard. `None` if the file is not JSON, and so is no index."""
    _atomic.require_regular(status := os.stat(path))  # Opening a pipe would wait for ever.
    with open(path, "rb") as file:
        start = file.read(4096)
        # A safetensors file may start with any byte, but its bytes 4 to 7 are zero.
        is_named_so = path.lower().endswith(".json") and not start.startswith(LFS_POINTER)
        if not (any(start[4:8]) and (is_named_so or _JSON_OBJECT.match(start))):
            return None
        if status.st_size > HEADER_LIMIT:
            raise CheckpointError(f"{_NEITHER}, which may have at most {HEADER_LIMIT:,} bytes")
        try:
            index = json.loads(start + file.read(), object_pairs_hook=without_repeats)
        except (ValueError, RecursionError) as error:
            raise CheckpointError(f"{_NEITHER}: it is not valid JSON ({error})") from None
    listed = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(listed, dict) or not listed:
        raise CheckpointError(f'{_NEITHER}: it has no "weight_map" with a shard for each key')
    return {key: _shard_name(key, name) for key, name in listed.items()}


def _shard_name(key: str, name: object) -> str:
    """Check that a shard's name stays in the folder. The file may be a link to elsewhere."""
    if not isinstance(name, str) or not name or re.search("[\0\ud800-\udfff]", name):
        raise CheckpointError(f"the index gives {name!r} as the shard of {key!r}: no file's name")
    path = PureWindowsPath(name)  # It knows the separators and roots of every system.
    if path.anchor or ".." in path.parts:
        raise CheckpointError(f"the shard {name!r} of {key!r} is not inside the index's folder")
    return path.as_posix()


def paths_of(index_path: str, index: Mapping[str, str]) -> dict[str, str]:
    """The path of each shard, by its name. All must be there."""
    folder = os.path.dirname(index_path)
    paths = {name: os.path.join(folder, name) for name in sorted(set(index.values()))}
    # This is no `FileNotFoundError`, which a program would take to mean "no checkpoint yet".
    if missing := [name for name, path in paths.items() if not os.path.exists(path)]:
        raise CheckpointError(
            f"the folder lacks {len(missing)} of the index's {len(paths)} shards: {_some(missing)}",
            remedy="copy or download every shard into the folder of the index",
        )
    return paths


def check_keys(index: Mapping[str, str], held: Mapping[str, Collection[str]]) -> None:
    """Refuse shards that lack a key which the index gives them, or that have a key in common."""
    shard_of: dict[str, str] = {}
    remedy = "copy or download the index and the shards again, from one version of the model"
    for name, keys in held.items():
        for key in keys:
            if (first := shard_of.setdefault(key, name)) != name:
                reason = f"{key!r} is in two shards, {first!r} and {name!r}"
                raise CheckpointError(reason, remedy=remedy)
    for key, name in index.items():
        if shard_of.get(key) != name:
            reason = f"the shard {name!r} lacks {key!r}, although the index puts it there"
            raise CheckpointError(reason, remedy=remedy)


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + f" and {len(names) - 5} more" * (len(names) > 5)
