"""Finding devices, staying on the right one, and running out of memory."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from gradten._backend import cuda
from gradten._backend.protocol import ArrayType
from gradten._formulas.pointwise.arithmetic import NEG
from gradten.errors import DeviceError, OutOfRangeError
from tests.emulator import fixtures
from tests.emulator.fixtures import check, place, sample, type_of

gpu = fixtures.gpu


def test_importing_the_back_end_does_not_import_cupy():
    script = (
        "import sys; sys.modules['cupy'] = None;"
        "import gradten._backend.cuda, gradten._backend.cuda.cuda_backend"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def refused_with(monkeypatch, cupy, words):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(cuda, "_backends", {})
    assert cuda.device_count() == 0
    for ask in (lambda: cuda.backend(0), cuda.current_device):
        with pytest.raises(DeviceError, match=words):
            ask()


def test_a_gpu_that_is_too_old_is_named(monkeypatch):
    with fixtures.emulated():
        monkeypatch.setattr(sys.modules["cupy"].cuda.Device, "compute_capability", "52")
        with pytest.raises(DeviceError, match=r"cuda:1 has compute capability 5\.2.* needs 6\.0"):
            cuda.backend(1)


def test_without_cupy_the_error_says_what_to_install(monkeypatch):
    refused_with(monkeypatch, None, r'not installed\n.*pip install "\.\[cuda12\]".*cuda13')


@pytest.mark.parametrize(("status", "words"), [(35, "no working NVIDIA driver"), (100, "no GPU")])
def test_without_a_driver_or_a_gpu(monkeypatch, status, words):
    def count():
        error = RuntimeError("refused")
        error.status = status
        raise error

    runtime = SimpleNamespace(getDeviceCount=count)
    refused_with(monkeypatch, SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)), words)


def test_each_device_has_one_back_end(gpu):
    count = cuda.device_count()
    assert cuda.backend(count - 1) is gpu
    for index in (count, -1):
        with pytest.raises(DeviceError, match=f"there is no device cuda:{index}\n  use cuda:0"):
            cuda.backend(index)


@pytest.fixture
def first(gpu):
    if cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    return cuda.backend(0)


def test_work_stays_on_its_own_device(gpu, first):
    x, last = sample(5, "float32"), cuda.device_count() - 1
    for backend, own, current in [(gpu, last, 0), (first, 0, last)]:
        with gpu.xp.cuda.Device(current):
            y = backend.pointwise(NEG, [type_of(x)], "float32", type_of(x))(place(backend, x))
            assert (y.device.id, cuda.current_device()) == (own, current)
            check(backend, y, -x, "float32")


def test_each_device_defers_its_own_errors(gpu, first):
    weight, indices = sample((2, 2), "float32"), np.array([2])
    kernel = gpu.embedding(type_of(weight), type_of(indices))
    rows = kernel(place(gpu, weight), place(gpu, indices))
    check(first, place(first, weight), weight, "float32")
    with pytest.raises(OutOfRangeError):
        gpu.to_host(rows)


@pytest.mark.parametrize("shape", [(2**40,), (2**40, 2**40)])
def test_an_impossible_allocation_leaves_the_device_usable(gpu, shape):
    huge = ArrayType(shape, "float32")
    stretched = gpu.broadcast(place(gpu, np.ones((), "float32")), (2**40,))
    with pytest.raises(MemoryError):
        gpu.full(huge, 1)
    with pytest.raises(MemoryError):
        gpu.normal(huge, np.random.default_rng(0))
    with pytest.raises(MemoryError):
        gpu.astype(stretched, "float64")
    assert cuda.current_device() == 0
    check(gpu, gpu.full(ArrayType((2,), "float32"), 1), [1, 1], "float32")


def test_offsets_beyond_32_bits(gpu):
    with gpu.xp.cuda.Device(cuda.device_count() - 1):
        try:
            table = gpu.xp.zeros((2**22 + 1, 1024), "uint8")
        except MemoryError:
            pytest.skip("needs 4 GiB")
    ends, values = table[:: 2**22], sample((2, 1024), "uint8")
    gpu.write(ends, place(gpu, values))
    check(gpu, ends, values, "uint8")

    indices = np.array([2**22, 0], "int32")
    rows = gpu.embedding(type_of(table), type_of(indices))(table, place(gpu, indices))
    check(gpu, rows, values[::-1], "uint8")
    index = np.full((1, 1024), 2**22, "int32")
    row = gpu.gather(type_of(table), type_of(index), 0)(table, place(gpu, index))
    check(gpu, row, values[1:], "uint8")
    sums = gpu.reduce("sum", type_of(ends), (1,), ArrayType((2,), "int64"))(ends)
    check(gpu, sums, values.sum(1), "int64")
