"""Damage to a file that gradten wrote is noticed, and another tool's changes are no damage."""

import json
import subprocess
import sys
import threading

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import xxhash

import gradten as gt
from tests.checkpoints.helpers import by_hand, contents, random_bits


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.safetensors"


def flip(path, place, bits=1):
    with open(path, "r+b") as file:
        file.seek(place, 2 if place < 0 else 0)
        (byte,) = file.read(1)
        file.seek(-1, 1)
        file.write(bytes([byte ^ bits]))


def header_of(path):
    data = path.read_bytes()
    length = int.from_bytes(data[:8], "little")
    return data[8 : 8 + length], data[8 + length :]


def test_every_changed_byte_is_noticed(path):
    x = gt.arange(6.0).reshape(2, 3).named("a", "b")
    tensors = {"x": x, "tied": x, "t": x.mT, "s": gt.eye(2).to_sparse(), "mask": x > 2}
    gt.save(tensors | {"none": gt.ones(0)}, path, metadata={"data": "v2"})
    for place in range(path.stat().st_size):
        flip(path, place, bits := 1 << place % 8)
        with pytest.raises(gt.CheckpointError):
            gt.load(path)
        flip(path, place, bits)
    assert contents(gt.load(path, skip=["none"])) == contents(tensors)


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"[2,3]", b"[3,2]"), (b"F32", b"I32"), (b'"v2"', b'"v3"'), (b"checksums", b"checksumz")],
)
def test_a_header_that_still_makes_sense_is_checked_too(path, old, new):
    gt.save({"x": gt.ones(2, 3)}, path, metadata={"data": "v2"})
    path.write_bytes(path.read_bytes().replace(old, new))
    for load in (gt.load, gt.load_metadata):
        with pytest.raises(gt.CheckpointError, match="the header does not match its checksum"):
            load(path)
    with gt.dry_run(), pytest.raises(gt.CheckpointError, match="the header"):
        gt.load(path)


@pytest.mark.parametrize("size", [5, 2**18, 2**20 + 3])
@pytest.mark.parametrize("victim", range(3))
def test_the_damaged_entry_is_named_whatever_its_size(path, size, victim):
    tensors = {key: gt.from_numpy(random_bits((size,), "float32", ord(key))) for key in "abc"}
    gt.save(tensors, path)
    key, threads = "abc"[victim], threading.active_count()
    for place in (-4 * size * (3 - victim), -4 * size * (2 - victim) - 1):
        flip(path, place)
        with pytest.raises(gt.CheckpointError, match=f"'{key}' does not match its checksum"):
            gt.load(path)
        assert gt.load(path, skip=[key]).keys() == tensors.keys() - {key}
        flip(path, place)
    assert contents(gt.load(path)) == contents(tensors)
    assert threading.active_count() == threads


def test_converting_and_restoring_verify_and_change_nothing(path):
    model = gt.nn.Linear(2, 2)
    gt.Checkpoint(model=gt.nn.Linear(2, 2)).save(path)
    before = contents(model.state_dict())
    flip(path, -4)  # The lowest bit, which bfloat16 drops.
    with pytest.raises(gt.CheckpointError, match=r"'model\.bias' does not match"):
        gt.load(path, dtype=gt.bfloat16)
    with pytest.raises(gt.CheckpointError, match=r"'model\.bias' does not match"):
        gt.Checkpoint(model=model).load(path, strict=False)
    assert contents(model.state_dict()) == before


def test_the_checksums_are_as_documented(path):
    tensors = {"narrow": gt.ones(3, dtype=gt.int8), "wide": gt.arange(6.0).reshape(2, 3).mT}
    gt.save(tensors, path)
    header, _ = header_of(path)
    own, *others = json.loads(header)["__metadata__"]["gradten.checksums"].split()
    assert own == xxhash.xxh3_64_hexdigest(header.replace(own.encode(), b""))
    assert others == [xxhash.xxh3_64_hexdigest(x.numpy().tobytes()) for x in tensors.values()]


def test_a_tool_may_change_values_and_copy_the_metadata(path):
    gt.save({"x": gt.ones(a=2)}, path)
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file({"x": np.full(2, 3, "f")}, path, metadata)
    assert contents(gt.load(path)) == contents({"x": gt.ones(a=2) * 3})


@pytest.mark.parametrize("style", [{}, {"separators": (",", ":")}, {"indent": "\t"}])
def test_a_tool_may_write_the_header_anew(path, style):
    gt.save({"x": gt.ones(2)}, path)
    header, data = header_of(path)
    fields = json.loads(header)
    fields["__metadata__"]["author"] = "me"
    path.write_bytes(by_hand(json.dumps(fields, **style).encode(), bytes(len(data))))
    assert (gt.load(path)["x"].tolist(), gt.load_metadata(path)) == ([0, 0], {"author": "me"})


def test_files_are_saved_and_verified_while_python_exits(path):
    program = """
import atexit, os, sys
import gradten as gt

def at_exit():
    gt.save({"x": x}, sys.argv[1])
    print(int(gt.load(sys.argv[1])["x"].numpy().sum()))
    with open(sys.argv[1], "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"0")
    gt.load(sys.argv[1])

x = gt.ones(2**21)
atexit.register(at_exit)
"""
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert done.stdout == "2097152\n"
    assert "'x' does not match its checksum" in done.stderr
