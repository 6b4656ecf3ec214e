"""Sharded checkpoints, and the folders that hold checkpoints."""

import json

import numpy as np
import pytest
import safetensors.numpy

import gradten as gt

FIRST, SECOND = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))
INDEX = "model.safetensors.index.json"
MAP = {"b": SECOND, "a": FIRST, "é": SECOND}
VALUES = {"b": [2, 2], "a": [1], "é": [3]}


def write_shard(path, *keys, **metadata):
    arrays = {key: np.array(VALUES.get(key, [9]), "f") for key in keys}
    safetensors.numpy.save_file(arrays, path, {"format": "pt", **metadata})


def write_index(folder, weight_map, encoding="utf-8"):
    index = {"metadata": {"total_size": 16}, "weight_map": weight_map}
    text = json.dumps(index, indent=2, ensure_ascii=False)
    (folder / INDEX).write_text(f"\n{text}\n", encoding, newline="\r\n")


def loaded(path, **options):
    return {key: x.tolist() for key, x in gt.load(path, **options).items()}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    write_shard(folder / FIRST, "a")
    write_shard(folder / SECOND, "b", "é")
    write_index(folder, MAP)
    return folder


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_the_index_or_its_folder_loads_in_the_order_of_the_index(folder, encoding, monkeypatch):
    write_index(folder, MAP, encoding)
    monkeypatch.chdir(folder)
    for path in (folder, folder / INDEX, INDEX, "."):
        assert [*loaded(path).items()] == [*VALUES.items()]
        assert gt.load_metadata(path) == {"format": "pt"}


def test_the_options_reach_every_shard(folder):
    tensors = gt.load(folder, dtype=gt.float16, skip=["b"])
    assert {key: x.dtype for key, x in tensors.items()} == {"a": gt.float16, "é": gt.float16}
    with gt.dry_run():
        assert gt.load(folder)["b"].shape == (2,)
    parts = {key: gt.zeros(len(values)) for key, values in VALUES.items()}
    gt.Checkpoint(**parts).load(folder)
    assert {key: x.tolist() for key, x in parts.items()} == VALUES


def test_links_as_in_the_hubs_cache_are_followed(folder, tmp_path):
    for number, file in enumerate([*folder.iterdir()]):
        file.symlink_to(file.rename(tmp_path / f"blob{number}"))
    assert loaded(folder) == loaded(folder / INDEX) == VALUES


def test_shards_may_lie_deeper_and_hold_more_than_the_index_lists(folder):
    (folder / "parts").mkdir()
    write_shard(folder / "parts" / "two", "b", "é", "unlisted")
    write_index(folder, {"a": FIRST, "b": "parts\\two", "é": "./parts/two"})
    assert loaded(folder) == VALUES | {"unlisted": [9]}


def test_our_own_shards_keep_their_kinds_and_are_verified(folder):
    gt.save({"a": gt.eye(2).named("r", "c").to_sparse()}, folder / FIRST)
    x = gt.load(folder)["a"]
    assert (x.layout, x.names) == (gt.Sparse, ("r", "c"))
    (folder / FIRST).write_bytes((folder / FIRST).read_bytes()[:-2] + bytes(2))
    with pytest.raises(gt.CheckpointError, match=f"(?s)checksum.*{FIRST}"):
        gt.load(folder)


def _index(text):
    return lambda folder: (folder / INDEX).write_text(text)


def _listing(**changes):
    return lambda folder: write_index(folder, MAP | changes)


FAULTS = {
    "lost shard": (lambda f: (f / SECOND).unlink(), f"lacks 1 of the index's 2 shards: '{SECOND}'"),
    "lost index": (lambda f: (f / INDEX).unlink(), "but no index"),
    "one shard left": (lambda f: [(f / name).unlink() for name in (INDEX, FIRST)], "but no index"),
    "cut shard": (lambda f: (f / SECOND).write_bytes(b"abc"), f"(?s)truncated.*{SECOND}"),
    "folder as shard": (_listing(a="."), "Is a directory"),
    "index as shard": (_listing(a=INDEX), "not a safetensors file"),
    "lost key": (_listing(c=FIRST), f"the shard '{FIRST}' lacks 'c'"),
    "moved key": (_listing(b=FIRST), f"the shard '{FIRST}' lacks 'b'"),
    "key twice": (lambda f: write_shard(f / FIRST, "a", "b"), "'b' is in two shards"),
    "listed twice": (_index('{"weight_map": {"a": "x", "a": "y"}}'), "'a' comes twice"),
    "parent": (_listing(a=f"../model/{FIRST}"), "not inside the index's folder"),
    "windows parent": (_listing(a=f"..\\{FIRST}"), "not inside the index's folder"),
    "drive": (_listing(a=f"C:{FIRST}"), "not inside the index's folder"),
    "absolute": (lambda f: write_index(f, {"a": str(f / FIRST)}), "not inside the index's folder"),
    "number": (_listing(a=1), "gives 1 as the shard of 'a'"),
    "nul": (_listing(a="x\0"), "no file's name"),
    "cut index": (_index('{"weight_map": {"a": '), "not valid JSON"),
    "comment": (_index("// Merged by hand.\n{}"), "index of a sharded checkpoint: it is not valid"),
    "list": (_index('["a", "b"]'), 'no "weight_map"'),
    "pointer": (_index("version https://git-lfs.github.com/spec/v1"), "Git LFS pointer"),
    "config": (_index('{"model_type": "llama"}'), 'no "weight_map"'),
    "no keys": (_index('{"weight_map": {}}'), 'no "weight_map"'),
    "left over": (lambda f: write_shard(f / "model.safetensors", "a"), "several checkpoints"),
}


@pytest.mark.parametrize("load", [gt.load, gt.load_metadata])
@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_named(folder, case, load):
    spoil, cause = FAULTS[case]
    spoil(folder)
    with pytest.raises(gt.CheckpointError, match=cause) as caught:
        load(folder)
    assert str(folder) in str(caught.value)
    # A program that starts afresh when it finds no checkpoint must not do so here.
    assert not isinstance(caught.value, FileNotFoundError)


def test_shards_that_disagree_on_metadata_have_none_in_common(folder):
    write_shard(folder / FIRST, "a", format="np")
    with pytest.raises(gt.CheckpointError, match="disagree on the metadata 'format'"):
        gt.load_metadata(folder)


def test_a_folder_with_one_checkpoint_loads_it(tmp_path):
    (tmp_path / "._adapter.safetensors").write_bytes(b"what macOS leaves")
    write_shard(tmp_path / "adapter.safetensors", "a")
    assert loaded(tmp_path) == {"a": [1]}
    write_shard(tmp_path / "other.safetensors", "b")
    with pytest.raises(gt.CheckpointError, match=r"'adapter\.safetensors', 'other\.safetensors'"):
        gt.load(tmp_path)
    write_shard(tmp_path / "model.safetensors", "é")
    assert loaded(tmp_path) == {"é": [3]}
    write_index(tmp_path, {"é": "model.safetensors"})
    assert loaded(tmp_path) == {"é": [3]}


def test_a_file_is_known_by_its_content(tmp_path):
    header = b"{}".ljust(ord("{"))
    (path := tmp_path / INDEX).write_bytes(len(header).to_bytes(8, "little") + header)
    assert gt.load(path) == {}
