"""A file that cannot be loaded, or a call that cannot save, gets an error with the cause."""

import io
import json
import os
import pickle
import random
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gradten as gt
from tests.checkpoints.helpers import by_hand, entry

GOOD = Path(__file__).with_name("version_1.safetensors").read_bytes()


def _written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def _noted(note, version="1", index=0):
    metadata = {"gradten.format": version, "gradten.tensors": json.dumps(note)}
    header = {
        "__metadata__": metadata,
        "i": entry("I64", [1, 1], 0, 8),
        "v": entry("F32", [1], 8, 12),
    }
    return by_hand(header, struct.pack("<qf", index, 1))


def _sparse(**fields):
    return {"s": {"sparse": {"shape": [2], "indices": "i", "values": "v"} | fields}}


def _one(*fields, data=b"\0" * 4):
    return by_hand({"x": entry(*fields)}, data)


BAD = {
    "empty": (b"", "the file is empty"),
    "tiny": (b"abc", "truncated, or no safetensors file"),
    "zip": (_written(lambda f: np.savez(f, x=np.ones(1))), "but a zip archive"),
    "empty zip": (_written(lambda f: zipfile.ZipFile(f, "w").close()), "not a safetensors file"),
    "npy": (_written(lambda f: np.save(f, np.ones(1))), "but a NumPy array"),
    "pickle": (pickle.dumps({"x": 1}), "but a pickle"),
    "old pickle": (pickle.dumps({"x": 1}, 2), "but a pickle"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    "html": (b"<!DOCTYPE html><title>404</title>", "not a safetensors file: it starts with b'<!"),
    "json": (b'{"a": 1,{"b": 2}}', "not a safetensors file"),
    "zeros": (bytes(100), "not a safetensors file"),
    "large header": (struct.pack("<Q", 100_000_001) + b"{}", "header is too large: 100,000,001"),
    "largest header": (b"\xff" * 8 + b"{}", "header is too large"),
    "long header": (struct.pack("<Q", 999) + b"{}", "has 10 bytes, and needs at least 1,007"),
    "huge tensor": (_one("F32", [2**50], 0, 2**52), "truncated"),
    "trailing": (GOOD + b"ab", "2 bytes follow"),
    "no json": (by_hand(b"{x"), "not valid JSON"),
    "no utf-8": (by_hand(b'{"\xff":1}'), "not valid JSON"),
    "deep": (by_hand(b'{"x":' + b"[" * 200_000), "not valid JSON"),
    "repeat": (by_hand(b'{"x":1,"x":2}'), "'x' comes twice"),
    "metadata": (by_hand({"__metadata__": {"a": 1}}), "not a map of strings"),
    "fields": (by_hand({"x": {"dtype": "F32"}}), "'x' lacks"),
    "dtype": (_one("F4", [8], 0, 4), "'x' has the dtype 'F4'"),
    "false offset": (_one("F32", [1], False, 4), "'x' lacks a valid"),
    "true offset": (_one("U8", [1], 0, True, data=b"\0"), "'x' lacks a valid"),
    "backwards": (_one("F4", [8], 0, -4), "'x' lacks a valid"),
    "vast once widened": (_one("U16", [0, 2**61], 0, 0, data=b""), "impossible shape"),
    "negative": (_one("F32", [-1, -1], 0, 4), "impossible shape"),
    "rank": (_one("F32", [1] * 65, 0, 4), "impossible shape"),
    "vast and empty": (_one("F32", [0, 2**62], 0, 0, data=b""), "impossible shape"),
    "size": (_one("F32", [2], 0, 4), "has 4 bytes, and its shape needs 8"),
    "gap": (_one("U8", [2], 2, 4), "starts at byte 2"),
    "overlap": (by_hand({k: entry("U8", [1], 0, 1) for k in "ab"}, b"\0"), "'b' starts at byte 0"),
    "newer": (_noted([], "3"), "format version 3, and this gradten reads up to 2"),
    "version": (_noted({}, "one"), "format version is 'one'"),
    "notes": (_noted([]), "no JSON object"),
    "note": (_noted({"v": 1}), "note on 'v'"),
    "names": (_noted({"v": {"names": "a"}}), "dim names of 'v'"),
    "too many names": (_noted({"v": {"names": ["a", "b"]}}), "dim names of 'v'"),
    "order": (_noted({"i": {"order": [0, 0]}}), "memory order of 'i'"),
    "no values": (_noted(_sparse(values="w")), "lacks its shape, indices or values"),
    "sparse rank": (_noted(_sparse(shape=[2, 2])), "do not make a sparse tensor"),
    "sparse swapped": (_noted(_sparse(indices="v", values="i")), "do not make a sparse tensor"),
    "sparse high": (_noted(_sparse(), index=2), "index outside its shape"),
    "sparse low": (_noted(_sparse(), index=-1), "index outside its shape"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.safetensors"


@pytest.mark.parametrize("case", BAD)
def test_the_error_names_the_file_and_the_cause(path, case):
    data, cause = BAD[case]
    path.write_bytes(data)
    with pytest.raises(gt.CheckpointError) as caught:
        gt.load(path)
    assert cause in str(caught.value)
    assert f"file  {path}" in str(caught.value)


def test_a_cut_anywhere_is_a_truncation(path):
    path.write_bytes(GOOD)
    for length in range(len(GOOD) - 1, 0, -1):
        os.truncate(path, length)
        with pytest.raises(gt.CheckpointError, match="truncated"):
            gt.load(path)


def test_a_changed_byte_loads_or_is_refused(path):
    rng, refused = random.Random(0), 0
    for _ in range(1500):
        data = bytearray(GOOD)
        data[rng.randrange(len(data))] = rng.choice(b'0129-.e"[]{},: \xff\0')
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        try:
            gt.load(path)
        except gt.CheckpointError:
            refused += 1
    assert 500 < refused < 1500


@pytest.mark.parametrize("length", [0x280, 0x380, 0x480, 0x580])
def test_a_length_that_looks_like_a_pickle_is_none(path, length):
    path.write_bytes(by_hand(b"{}".ljust(length)))
    assert gt.load(path) == {}


def test_a_missing_file_is_a_file_not_found_error(path):
    with pytest.raises(FileNotFoundError, match=r"x\.safetensors") as caught:
        gt.load(path)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(FileNotFoundError, match="the folder does not exist"):
        gt.save({}, path / "y")


@pytest.mark.parametrize("call", [gt.load, gt.load_metadata, lambda path: gt.save({}, path)])
def test_only_regular_files_are_touched(path, call):
    with pytest.raises(gt.CheckpointError, match="Is a directory"):
        call(path.parent)
    for wrong in ("", "a\0", 3, io.BytesIO()):
        with pytest.raises(gt.ArgumentError, match="path"):
            call(wrong)
    if hasattr(os, "mkfifo"):
        os.mkfifo(path)
        with pytest.raises(gt.CheckpointError, match="Not a regular file"):
            call(path)
        assert path.is_fifo()


@pytest.mark.parametrize(
    ("tensors", "metadata", "cause"),
    [
        (gt.ones(1), None, "give it a key"),
        (gt.nn.ReLU(), None, r"state_dict\(\)"),
        ({"model": {"x": gt.ones(1)}}, None, "gt.Checkpoint"),
        ({"step": 3}, None, "'step' must be a tensor, got int"),
        ({0: gt.ones(1)}, None, "a key must be a string"),
        ({"\ud800": gt.ones(1)}, None, "not valid Unicode"),
        ({"__metadata__": gt.ones(1)}, None, "reserves"),
        ({}, {"step": 3}, "must be a string, got int"),
        ({}, "text", "metadata must be a dict"),
        ({}, {"gradten.format": "9"}, "reserved"),
    ],
)
def test_what_cannot_be_saved_leaves_the_file(path, tensors, metadata, cause):
    path.write_bytes(GOOD)
    with pytest.raises(gt.ArgumentError, match=cause):
        gt.save(tensors, path, metadata=metadata)
    assert path.read_bytes() == GOOD


def test_a_header_that_no_reader_takes_is_not_written(path, monkeypatch):
    monkeypatch.setattr("gradten._checkpoints.container.HEADER_LIMIT", 1000)
    with pytest.raises(gt.CheckpointError, match="header is too large"):
        gt.save({}, path, metadata={"log": "x" * 1000})
    assert not any(path.parent.iterdir())


def test_bad_arguments(path):
    path.write_bytes(GOOD)
    with pytest.raises(gt.ArgumentError, match="the tensors come first"):
        gt.save(path, {})
    with pytest.raises(gt.DTypeError, match="must be a float dtype"):
        gt.load(path, dtype=gt.int8)
    for skip in ("weight", 3, [3]):
        with pytest.raises(gt.ArgumentError, match="skip must be"):
            gt.load(path, skip=skip)
    with pytest.raises(gt.TensorError, match="gpu"):
        gt.load(path, device="gpu")
    assert gt.load(path, dtype=gt.float16)["graph"].dtype is gt.float32
