"""Types that gradten lacks are widened exactly, and `dtype=` leaves settings alone."""

import math

import numpy as np
import pytest
import safetensors.numpy

import gradten as gt
from gradten import optim
from gradten.optim import lr_scheduler
from tests.checkpoints.helpers import by_hand, contents, entry


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.safetensors"


def test_unsigned_integers_keep_their_values(path):
    values = {"uint16": [0, 2**16 - 1], "uint32": [[1, 2**32 - 1]], "uint64": 2**63 - 1}
    arrays = {name: np.array(numbers, name) for name, numbers in values.items()}
    safetensors.numpy.save_file(arrays | {"empty": np.zeros(0, "uint64")}, path)
    tensors = gt.load(path, dtype=gt.float16)
    assert {key: x.tolist() for key, x in tensors.items()} == values | {"empty": []}
    with gt.dry_run():
        dry = gt.load(path)
    for loaded in (tensors, dry):
        assert [loaded[name].dtype for name in values] == [gt.int32, gt.int64, gt.int64]


@pytest.mark.parametrize(
    ("code", "data", "values"),
    [
        ("F8_E4M3", b"\x01\x38\x7e\xc1", [2**-9, 1, 448, -2.25]),
        ("F8_E5M2", b"\x01\x3c\x7b\xfc", [2**-16, 1, 57344, -math.inf]),
        ("F8_E8M0", b"\x00\x7f\x80\xfe", [2**-127, 1, 2, 2.0**127]),
    ],
)
def test_8_bit_floats_keep_their_values(path, code, data, values):
    path.write_bytes(by_hand({"x": entry(code, [4], 0, 4)}, data))
    x = gt.load(path)["x"]
    assert (x.dtype, x.tolist()) == (gt.bfloat16, values)
    assert gt.load(path, dtype=gt.float64)["x"].tolist() == values


@pytest.mark.parametrize(("code", "cause"), [("U64", "too large for int64"), ("F4", "'F4'")])
def test_an_entry_without_an_exact_dtype_is_named_and_can_be_skipped(path, code, cause):
    header = {"odd": entry(code, [1], 0, 8), "x": entry("U8", [1], 8, 9)}
    path.write_bytes(by_hand(header, (2**63).to_bytes(8, "little") + b"\7"))
    with pytest.raises(gt.CheckpointError, match=rf"(?s)'odd'.*{cause}.*skip=\['odd'\]"):
        gt.load(path)
    assert {key: x.tolist() for key, x in gt.load(path, skip=["odd"]).items()} == {"x": [7]}


def test_a_tie_outlives_its_skipped_twin(path):
    x = gt.ones(2)
    gt.save({"x": x, "y": x}, path)
    assert contents(gt.load(path, skip={"x"})) == contents({"y": x})


def _adam():
    return optim.AdamW(gt.nn.Linear(2, 2).parameters(), lr=1.2345e-9)


def _plateau():
    schedule = lr_scheduler.ReduceLROnPlateau(_adam())
    schedule.step(0.123456789)
    return schedule


PARTS = {
    "adam": _adam,
    "sgd": lambda: optim.SGD(gt.nn.Linear(2, 2).parameters(), lr=0.1, momentum=0.999),
    "schedule": lambda: lr_scheduler.CosineAnnealingLR(_adam(), 1001),
    "plateau": _plateau,
    "scaler": lambda: optim.GradScaler(init_scale=100_001.0),
}


@pytest.mark.parametrize("dtype", [gt.bfloat16, gt.float16, gt.float32, gt.float64])
@pytest.mark.parametrize("name", PARTS)
def test_no_conversion_touches_a_setting(path, name, dtype):
    part = PARTS[name]()
    for state in (part.state_dict(), gt.Checkpoint(run=gt.Checkpoint(part=part)).state_dict()):
        gt.save(state, path)
        assert contents(gt.load(path, dtype=dtype)) == contents(state)


@pytest.mark.parametrize(
    ("saved", "loaded", "held"),
    [(gt.float16, gt.float16, gt.float32), (gt.float64, gt.float32, gt.float32)],
)
def test_moments_get_the_dtype_that_an_optimiser_holds_them_in(path, saved, loaded, held):
    old, new = (gt.ones(2, dtype=dtype, requires_grad=True) for dtype in (saved, loaded))
    first, second = optim.Adam([old], amsgrad=True), optim.Adam([new], amsgrad=True)
    (old * 2**-12).sum().backward()
    first.step()
    gt.save(first.state_dict(), path)
    state = gt.load(path, dtype=loaded)
    floats = [x for k, x in state.items() if k.startswith("state") and x.dtype.is_floating_point]
    assert {x.dtype for x in floats} == {held}
    second.load_state_dict(state)
    assert second.state[new]["exp_avg_sq"].tolist() == pytest.approx([2**-24 / 1000] * 2, 1e-4, 0)


def test_weights_with_such_names_are_converted(path):
    weights = {key: gt.tensor(0.5) for key in ("scale", "norm.scale", "best", "param_groups.w")}
    gt.save(weights | gt.Checkpoint(scaler=optim.GradScaler()).state_dict(), path)
    loaded = gt.load(path, dtype=gt.float16)
    assert {loaded[key].dtype for key in weights} == {gt.float16}
