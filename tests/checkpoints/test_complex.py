"""Format 2, which adds complex tensors."""

import json
from pathlib import Path

import pytest
import safetensors.numpy

import gradten as gt
from tests.checkpoints.helpers import by_hand, contents, entry, random_bits


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.safetensors"


def _version(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()["gradten.format"]


def _released():
    wide = gt.tensor([[1 + 2j, 0.1j, -3], [4, 5, 6j]], names=("out", None), dtype=gt.complex128)
    return {
        "wide": wide,
        "tied": wide,
        "transposed": wide.mT,
        "narrow": gt.tensor([1.5 - 0.25j]),
        "scalar": gt.tensor(2j, dtype=gt.complex128),
        "empty": gt.zeros(0, dtype=gt.complex128),
        "pairs": gt.ones(1, 2, dtype=gt.float64),
    }


def test_a_file_of_version_2_opens():
    """It was written by the first release that had complex tensors. Never write it again."""
    path = Path(__file__).with_name("version_2.safetensors")
    loaded = gt.load(path)
    assert _version(path) == "2"
    assert contents(loaded) == contents(_released())
    assert loaded["transposed"].numpy().flags.f_contiguous
    loaded["wide"].zero_()
    assert not loaded["tied"].any()


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_every_bit_of_any_view_comes_back(path, dtype):
    z = gt.from_numpy(random_bits((3, 4), dtype))
    tensors = {"z": z, "strided": z[:, ::2].mT, "expanded": z[0].expand(2, 4), "one": z[0, 0]}
    gt.save(tensors, path)
    assert contents(gt.load(path)) == contents(tensors)
    assert _version(path) == "2"


def test_other_tools_find_every_key(path):
    gt.save(_released(), path)
    theirs = safetensors.numpy.load_file(path)
    assert theirs.keys() == _released().keys()
    assert (theirs["narrow"].tolist(), theirs["scalar"].tolist()) == ([1.5 - 0.25j], [0, 2])


def test_a_file_without_a_complex_tensor_has_version_1(path):
    gt.save({"x": gt.view_as_real(gt.tensor([1j]))}, path)
    assert _version(path) == "1"


@pytest.mark.parametrize(("dtype", "wanted"), [(gt.float64, gt.cdouble), (gt.float16, gt.cfloat)])
def test_a_conversion_changes_only_the_precision(path, dtype, wanted):
    gt.save(_released(), path)
    loaded = gt.load(path, dtype=dtype)
    assert [loaded[key].dtype for key in ("wide", "narrow", "pairs")] == [wanted, wanted, dtype]


@pytest.mark.parametrize(("code", "shape"), [("F32", [2, 2]), ("F64", [2, 1])])
def test_a_complex_entry_that_is_no_pairs_of_doubles_is_damage(path, code, shape):
    metadata = {"gradten.format": "2", "gradten.tensors": json.dumps({"z": {"complex": True}})}
    path.write_bytes(by_hand({"__metadata__": metadata, "z": entry(code, shape, 0, 16)}, bytes(16)))
    with pytest.raises(gt.CheckpointError, match="'z' is not stored as pairs"):
        gt.load(path)
