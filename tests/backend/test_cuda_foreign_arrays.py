"""`gt.tensor` on the arrays of another library that are on a GPU."""

import numpy as np
import pytest

import gradten as gt
from gradten._backend import cuda
from tests.emulator.fixtures import DTYPES, LAYOUTS, place, sample
from tests.ops.running import a_gpu


@pytest.fixture(scope="module")
def gpu():
    with a_gpu() as device:
        yield cuda.backend(int(device.removeprefix("cuda:")))


@pytest.mark.parametrize("make", [gt.tensor, gt.as_tensor])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_cupy_array_is_copied_with_its_dtype_on_its_device(gpu, make, dtype):
    host = sample((2, 3), dtype)
    array = place(gpu, host)
    x = make(array)
    gpu.write(array, place(gpu, np.zeros_like(host)))
    assert (x.dtype, str(x.device)) == (getattr(gt, dtype), f"cuda:{array.device.id}")
    assert x.tolist() == host.tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_options_apply_to_a_cupy_array(gpu, layout):
    array = place(gpu, np.array([[1, 2], [3, 4]]), layout)
    x = gt.tensor(array, names=("row", None), dtype=gt.float64, device="cpu", requires_grad=True)
    assert (x.names, x.dtype, str(x.device)) == (("row", None), gt.float64, "cpu")
    assert x.requires_grad
    assert x.tolist() == [[1.0, 2.0], [3.0, 4.0]]


def test_lists_may_hold_cupy_arrays(gpu):
    row, number = place(gpu, np.array([1.5, 2.5])), place(gpu, np.array(7.0))
    assert gt.tensor([row, (number, 8)]).tolist() == [[1.5, 2.5], [7.0, 8.0]]
    with pytest.raises(gt.ShapeError, match=r"^tensor: "):
        gt.tensor([row, number])


def test_refusals_are_gradtens_own(gpu):
    array = place(gpu, np.array([1, 2]))
    with pytest.raises(gt.ArgumentError, match=r"use gt\.tensor"):
        gt.from_numpy(array)
    with array.device:
        unsigned = array.astype("uint32")
    with pytest.raises(gt.DTypeError, match=r"^tensor: uint32 is no gradten dtype"):
        gt.tensor(unsigned)
