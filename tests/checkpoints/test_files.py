"""What is saved comes back, and the `safetensors` package agrees on what a file holds."""

import json
import struct
import tracemalloc
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import gradten as gt
from gradten._checkpoints import container
from tests.checkpoints.helpers import DTYPES, by_hand, contents, entry, random_bits
from tests.emulator.fixtures import gpu  # noqa: F401

each_dtype = pytest.mark.parametrize("dtype", DTYPES)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.safetensors"


def _views(dtype):
    x = gt.from_numpy(random_bits((3, 4, 5), dtype), names=("a", None, "c"))
    return {
        "whole": x,
        "transposed": x.permute(2, 0, 1),
        "sliced": x[1:, ::2, 3],
        "reversed": gt.from_numpy(random_bits((4, 3), dtype)[::-1, ::-1], copy=False),
        "stretched": x[:1].expand(7, 4, 5),
        "0-d": x[1, 2, 3],
        "one": x[1:2, 2, 3],
        "empty": x[:, :0],
    }


@each_dtype
@pytest.mark.parametrize("chunk", [16, 1 << 22])
def test_every_view_comes_back_bit_for_bit(path, dtype, chunk, monkeypatch):
    monkeypatch.setattr(container, "_CHUNK", chunk)
    tensors = _views(dtype)
    gt.save(tensors, path)
    assert contents(gt.load(path)) == contents(tensors)
    theirs = safetensors.numpy.load_file(path)
    assert theirs.keys() == tensors.keys()
    for key, x in tensors.items():
        ours = x.numpy()
        assert (theirs[key].dtype, theirs[key].shape) == (ours.dtype, ours.shape)
        assert theirs[key].tobytes() == ours.tobytes()


@pytest.mark.parametrize("metadata", [None, {"format": "pt"}])
def test_their_files_load(path, metadata):
    shapes = [(3, 5), (), (0, 2)]
    arrays = {f"{d}{s}": random_bits(s, d) for d in DTYPES for s in shapes}
    safetensors.numpy.save_file(arrays, path, metadata)
    expected = {key: gt.from_numpy(array) for key, array in sorted(arrays.items())}
    assert contents(dict(sorted(gt.load(path).items()))) == contents(expected)
    assert gt.load_metadata(path) == (metadata or {})


@pytest.mark.parametrize("order", [*permutations(range(4))])
def test_the_order_in_memory_survives(path, order):
    x = gt.zeros(2, 3, 4, 5).permute(*order)
    gt.save({"x": x}, path)
    assert gt.load(path)["x"].numpy().strides == x.numpy().strides


def test_a_misaligned_file_loads_aligned_and_any_byte_is_a_bool(path):
    header = {"b": entry("BOOL", [3], 0, 3), "x": entry("F32", [1], 3, 7)}
    path.write_bytes(by_hand(header, b"\0\1\2" + struct.pack("<f", 1.5)))
    loaded = gt.load(path)
    assert (loaded["x"].tolist(), loaded["x"].numpy().flags.aligned) == ([1.5], True)
    assert loaded["b"].numpy().tobytes() == b"\0\1\1"


def test_our_arrays_are_aligned_for_those_who_map_the_file(path):
    gt.save({name: gt.ones(3, dtype=getattr(gt, name)) for name in reversed(DTYPES)}, path)
    (length,) = struct.unpack("<Q", path.read_bytes()[:8])
    header = json.loads(path.read_bytes()[8 : 8 + length])
    for name in DTYPES:
        assert (8 + length + header[name]["data_offsets"][0]) % getattr(gt, name).itemsize == 0


def test_text_stays_text(path):
    odd = ['"}{\\', "<script>", "名前 🙂", "\n\0", "a.b", " "]
    tensors = {text: gt.ones(1).named(text) for text in odd} | {"": gt.ones(1)}
    metadata = {text: text for text in odd}
    gt.save(tensors, path, metadata=metadata)
    assert contents(gt.load(path)) == contents(tensors)
    assert gt.load_metadata(path) == metadata
    with safetensors.safe_open(path, "np") as file:
        assert set(file.keys()) == set(tensors)
        assert metadata.items() < file.metadata().items()


@pytest.mark.parametrize("dtype", [gt.float32, gt.float64, gt.bool])
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (3, 4), (2, 3, 4)])
def test_sparse_tensors_stay_sparse(path, dtype, shape):
    dense = gt.relu(gt.randn(shape, generator=gt.Generator(1))).to(dtype)
    x = dense.named(*"abc"[: len(shape)]).to_sparse()
    tensors = {"s.values": gt.ones(1), "s": x, "s.indices": x, "none": (dense != dense).to_sparse()}
    gt.save(tensors, path)
    assert contents(gt.load(path)) == contents(tensors)
    theirs = safetensors.numpy.load_file(path)
    assert theirs["s.indices_"].T.tolist() == np.argwhere(dense.numpy()).tolist()


def test_ties_survive_and_equal_tensors_are_not_tied(path):
    x = gt.ones(a=2, requires_grad=True)
    gt.save({"x": x, "tied": x.rename(a="b"), "bare": x.unnamed(), "equal": gt.ones(2)}, path)
    loaded = gt.load(path, dtype=gt.float64)
    loaded["x"].assign(loaded["x"] * 3)
    assert [(t.names, t.tolist(), t.requires_grad) for t in loaded.values()] == [
        (("a",), [3, 3], False),
        (("b",), [3, 3], False),
        ((None,), [3, 3], False),
        ((None,), [1, 1], False),
    ]


def test_what_another_tool_edits_or_drops_is_respected(path):
    x = gt.ones(a=2)
    gt.save({"x": x, "y": x, "z": x, "gone": x}, path)
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    arrays = {"x": np.ones(2, "f"), "y": np.zeros(2, "f"), "z": np.ones(2, "i"), "new": np.ones(1)}
    safetensors.numpy.save_file(arrays, path, metadata)
    loaded = gt.load(path)
    assert {k: (t.tolist(), t.dtype) for k, t in loaded.items()} == {
        "x": ([1, 1], gt.float32),
        "y": ([0, 0], gt.float32),
        "z": ([1, 1], gt.int32),
        "new": ([1], gt.float64),
    }


def test_a_file_of_version_1_opens():
    """It was written by the first release. Never write it again."""
    path = Path(__file__).with_name("version_1.safetensors")
    loaded = gt.load(path)
    weight = gt.tensor([[1.0, -2.0, 0.5], [0.0, 4.0, 8.0]], names=("out", None))
    expected = {
        "weight": weight,
        "tied": weight,
        "transposed": weight.mT,
        "half": gt.tensor([1.5, -0.25], dtype=gt.bfloat16),
        "step": gt.tensor(7),
        "empty": gt.zeros(rows=0, dtype=gt.bool),
        "graph": gt.tensor([[0.0, 2.0], [3.0, 0.0]], names=("from", "to")).to_sparse(),
    }
    generator = gt.Generator()
    generator.load_state_dict({"pcg64": loaded.pop("random.pcg64")})
    assert contents(loaded) == contents(expected)
    assert loaded["transposed"].numpy().flags.f_contiguous
    assert gt.load_metadata(path) == {"note": "né"}
    draws = np.random.Generator(np.random.PCG64(5)).random(3)
    assert gt.rand(3, dtype=gt.float64, generator=generator).tolist() == draws.tolist()
    loaded["weight"].assign(weight * 0)
    assert loaded["tied"].sum().item() == 0


def test_fields_that_a_later_release_adds_are_ignored(path):
    notes = json.dumps({"x": {"names": ["a"], "later": 1}})
    metadata = {"gradten.format": "1", "gradten.tensors": notes, "gradten.later": "1"}
    safetensors.numpy.save_file({"x": np.ones(1)}, path, metadata)
    assert gt.load(path)["x"].names == ("a",)


def test_loaded_tensors_do_not_depend_on_the_file(path):
    gt.save({"x": gt.ones(5000)}, path)
    loaded = gt.load(path)
    path.write_bytes(b"")
    assert loaded["x"].sum().item() == 5000


def test_neither_saving_nor_converting_holds_a_second_copy(path):
    tensors = {str(i): gt.ones(1024, 2048, dtype=gt.float16).mT for i in range(8)}
    size = 8 << 22
    tracemalloc.start()
    try:
        gt.save(tensors, path)
        assert tracemalloc.get_traced_memory()[1] < size / 3
        gt.load(path, dtype=gt.bfloat16)
        assert size < tracemalloc.get_traced_memory()[1] < 1.5 * size
    finally:
        tracemalloc.stop()


@pytest.mark.usefixtures("gpu")
def test_a_gpu_saves_and_loads(path):
    tensors = _views("bfloat16") | {"sparse": gt.eye(3).to_sparse()}
    # A GPU's copy need not keep a NaN's payload.
    tensors = {key: x.to("cuda").to("cpu") for key, x in tensors.items()}
    gt.save({key: x.to("cuda") for key, x in tensors.items()}, path)
    assert {str(x.device) for x in gt.load(path).values()} == {"cpu"}
    loaded = gt.load(path, device="cuda:0")
    assert {str(x.device) for x in loaded.values()} == {"cuda:0"}
    assert contents(loaded) == contents(tensors)
    layer = gt.nn.Linear(2, 2, device="cuda:0")
    layer.load_state_dict({"weight": gt.eye(2), "bias": gt.ones(2)})
    assert layer(gt.ones(2, device="cuda:0")).tolist() == [2, 2]


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("saved_from", ["cpu", "cuda:0"])
def test_nothing_is_saved_while_any_gpu_has_an_index_error_to_report(path, saved_from):
    gt.save({"x": gt.zeros(1)}, path)
    run = gt.Checkpoint(x=gt.ones(1, device=saved_from))
    device = f"cuda:{gt.cuda.device_count() - 1}"
    gt.ones(3, device=device)[gt.tensor([7], device=device)]
    with pytest.raises(IndexError, match="7") as caught:
        run.save(path)
    assert caught.value.operation != "save"
    assert (gt.load(path)["x"].tolist(), [*path.parent.iterdir()]) == ([0], [path])
    run.save(path)
    assert gt.load(path)["x"].tolist() == [1]
