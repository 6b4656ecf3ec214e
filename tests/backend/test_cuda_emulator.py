"""The emulator catches the mistakes that the kernel tests rely on it to catch."""

import numpy as np
import pytest

from gradten._backend.cuda.source import entry_point, program
from tests.emulator.fixtures import emulated
from tests.emulator.kernels import KernelFault


@pytest.fixture(scope="module")
def cupy():
    with emulated():
        import cupy

        yield cupy


def launch(cupy, line, *arguments, threads=64):
    source = entry_point("probe", "core", ["float* x", "i64 n"], [line], 64)
    cupy.RawKernel(program([source]), source.name)((2,), (threads,), arguments)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x[n] = 1;", "out of bounds"),
        ("x[0] = x[-1];", "out of bounds"),
        ("store(x + n - 2, Pack<float, 4>());", "out of bounds"),
        ("x[0] = load<4>(x + 1).at[0];", "misaligned"),
        ("if (threadIdx.x) __syncthreads();", "barrier"),
        ("if (threadIdx.x) __shfl_xor_sync(0xffffffffu, 1.f, 1);", "shuffle"),
    ],
)
def test_faults_in_a_kernel(cupy, line, words):
    x = cupy.zeros(10, "float32")
    with pytest.raises(KernelFault, match=words):
        launch(cupy, line, x, 10)
    launch(cupy, "atomicAdd(x, 1.f);", x, 10)
    assert x.get()[0] == 128


@pytest.mark.parametrize(("barrier", "right"), [("__syncthreads();", True), ("", False)])
def test_a_missing_barrier_shows(cupy, barrier, right):
    x = cupy.zeros(128, "float32")
    shared = "__shared__ float s; if (threadIdx.x == 0) s = blockIdx.x + 1;"
    launch(cupy, f"{shared} {barrier} x[global_x()] = s;", x, 0)
    assert (x.get().tolist() == [1] * 64 + [2] * 64) == right


def test_faults_in_a_launch(cupy):
    x = cupy.zeros(1, "float32")
    for arguments in [(x, 1.0), (x, np.int32(1)), (cupy.zeros(1), 1), (np.zeros(1, "float32"), 1)]:
        with pytest.raises(TypeError, match="a parameter of type"):
            launch(cupy, "", *arguments)
    with pytest.raises(KernelFault, match="invalid launch"):
        launch(cupy, "", x, 1, threads=128)
    with cupy.cuda.Device(1), pytest.raises(ValueError, match="array of device 0 was used on 1"):
        launch(cupy, "", x, 1)


def test_arrays_do_not_mix_with_the_host(cupy):
    x = cupy.zeros(1)
    with pytest.raises(TypeError):
        np.asarray(x)
    with pytest.raises(TypeError):
        x + np.zeros(1)
