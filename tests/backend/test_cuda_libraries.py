"""Products, convolutions and attention: by NVIDIA's libraries, and without them."""

import itertools
import sys
from functools import cache

import numpy as np
import pytest

from gradten._backend import cuda
from gradten._backend.cpu import BACKEND
from gradten._backend.cuda import attention, cublas_matmul, matmul
from gradten._backend.cuda.cuda_backend import CudaBackend
from gradten._backend.cuda.nvidia import SWITCH, Declined, NvidiaLibrary
from gradten._backend.protocol import ArrayType
from gradten._backend.windows import ConvSizes, Track
from gradten.errors import DeviceError
from tests import emulator
from tests.backend.cuda_attention import attention_sizes, check_attention, wide
from tests.emulator import fixtures
from tests.emulator.fixtures import FLOATS, LAYOUTS, check, place, sample, type_of
from tests.emulator.nvidia import cublas_lt, cudnn, cudnn_frontend, linking

gpu = fixtures.gpu


@pytest.fixture
def fresh(gpu):
    """A back end that has yet to look for the libraries."""
    return CudaBackend(cuda.device_count() - 1)


@pytest.fixture
def faked(fresh):
    if not emulator.installed():
        pytest.skip("this needs the stand-ins for the libraries")
    linking.calls.clear()
    return fresh


@pytest.fixture
def launched(monkeypatch):
    """The functions of NVIDIA's C libraries that have launched work."""
    names, launch = [], NvidiaLibrary.launch

    def spy(self, name, *arguments):
        launch(self, name, *arguments)
        names.append(name)

    monkeypatch.setattr(NvidiaLibrary, "launch", spy)
    return names


def check_product(gpu, a, b, left, right):
    expected = np.matmul(*wide(a, b))
    kernel = gpu.matmul(type_of(a), type_of(b), ArrayType(expected.shape, a.dtype.name))
    check(gpu, kernel(left, right), expected, a.dtype.name, a.shape[-1] ** 0.5)


def check_products(gpu, shapes, dtype, layouts=(("contiguous", "transposed"),)):
    a, b = (sample(shape, dtype, seed) for seed, shape in enumerate(shapes))
    for first, second in layouts:
        check_product(gpu, a, b, place(gpu, a, first), place(gpu, b, second))


PRODUCTS = [
    ((9, 8), (8, 5)),
    ((8,), (8,)),
    ((9, 1), (1, 5)),
    ((9, 8), (8,)),
    ((8,), (3, 8, 5)),
    ((2, 9, 8), (8, 5)),
    ((9, 8), (3, 8, 5)),
    ((3, 1, 9, 8), (2, 8, 5)),
    ((17, 1, 2, 3), (18, 3, 1)),
]


@pytest.mark.parametrize("shapes", PRODUCTS, ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_cublas_multiplies_any_layout(gpu, shapes, dtype, launched):
    layouts = LAYOUTS if dtype == "float32" else LAYOUTS[:3]
    check_products(gpu, shapes, dtype, itertools.product(layouts, repeat=2))
    assert set(launched) == {"cublasLtMatmul"}


def test_strided_and_broadcast_batches_are_not_copied(gpu, launched, monkeypatch):
    projected, single = sample((5, 7, 3, 2, 8), "float16"), sample((1, 1, 8, 3), "float16")
    q, k, _ = projected.transpose(2, 0, 3, 1, 4)
    queries, keys, _ = gpu.permute(place(gpu, projected), (2, 0, 3, 1, 4))
    monkeypatch.delattr(matmul, "copy")
    check_product(gpu, q, k.mT, queries, gpu.permute(keys, (0, 1, 3, 2)))
    check_product(gpu, q, single, queries, place(gpu, single))
    assert len(launched) == 2 * 2  # One call for each head covers the batch.


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("without", ["", "cublas"])
def test_linear(fresh, dtype, without, launched, monkeypatch):
    monkeypatch.setenv(SWITCH, without)
    x, weight = sample((2, 35, 20), dtype), sample((67, 20), dtype, 1)
    kernel = fresh.fused.linear(type_of(x), type_of(weight), ArrayType((2, 35, 67), dtype))
    for seed, layout in enumerate(["contiguous", "misaligned", "stepped"]):
        bias = sample(67, dtype, seed)
        y = kernel(*(place(fresh, array, layout) for array in (x, weight, bias)))
        check(fresh, y, wide(x)[0] @ wide(weight)[0].T + wide(bias)[0], dtype, 5)
    assert len(launched) == (0 if without else 3)


@pytest.mark.parametrize("shapes", PRODUCTS[:-1], ids=str)
def test_our_kernel_multiplies_any_layout(fresh, shapes, launched, monkeypatch):
    monkeypatch.setenv(SWITCH, "cudnn, cuBLAS")
    check_products(fresh, shapes, "float32", zip(LAYOUTS, reversed(LAYOUTS), strict=True))
    assert not launched


def test_a_16_bit_product_is_summed_in_float32(gpu):
    ones = np.ones(4100, "float16")
    check_product(gpu, ones, ones, place(gpu, ones), place(gpu, ones))


def test_a_misspelt_switch_is_refused(fresh, monkeypatch):
    monkeypatch.setenv(SWITCH, "cublast")
    with pytest.raises(DeviceError, match=f"{SWITCH} names 'cublast'"):
        check_products(fresh, PRODUCTS[0], "float32")


def test_a_missing_cublas_is_reported_once(fresh, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    with pytest.warns(RuntimeWarning, match="will be slow, because cublasLt cannot be loaded"):
        check_products(fresh, PRODUCTS[0], "float32")
    check_products(fresh, PRODUCTS[1], "float32")


@pytest.mark.parametrize("function", ["cublasLtMatmulAlgoGetHeuristic", "cublasLtMatmul"])
def test_a_refused_product_is_still_made(faked, function, monkeypatch):
    faked.products.cublas()
    monkeypatch.setattr(cublas_lt, function, lambda *_: cublas_lt.NOT_SUPPORTED)
    check_products(faked, PRODUCTS[0], "float32")
    assert linking.calls[function] == 1


def test_a_failed_launch_is_an_error(faked, monkeypatch):
    faked.products.cublas()
    monkeypatch.setattr(cublas_lt, "cublasLtMatmul", lambda *_: 13)
    with pytest.raises(DeviceError, match=f"cublasLtMatmul failed with status 13\n.*{SWITCH}"):
        check_products(faked, PRODUCTS[0], "float32")


def test_cublas_is_not_asked_to_count_beyond_32_bits(faked):
    rows = cublas_matmul.StridedMatrices(False, 1, 0, 16)
    with pytest.raises(Declined, match="32 bits"):
        faked.products.cublas().prepare(
            cublas_matmul.Gemm("float16", 1, 2**31, 1, 1, *[rows] * 3, False)
        )


def check_convolution(gpu, sizes, dtype="float32"):
    """The CPU's convolutions are compared with PyTorch's in the conformance tests."""
    x, w, y = (
        sample(shape, dtype, seed)
        for seed, shape in enumerate([sizes.images, sizes.filters, sizes.responses])
    )
    for name, operands in [
        ("convolve", (x, w)),
        ("convolve_to_images", (y, w)),
        ("convolve_to_filters", (y, x)),
    ]:
        expected = getattr(BACKEND.windows, name)(sizes, "float64")(*wide(*operands))
        placed = (place(gpu, array, "transposed") for array in operands)
        check(gpu, getattr(gpu.windows, name)(sizes, dtype)(*placed), expected, dtype, 8)


GROUPED = ConvSizes(3, 4, 6, 2, (Track(9, 3, 2, 1, 1, 5), Track(8, 2, 1, 0, 3, 5)))
LOPSIDED = ConvSizes(2, 2, 3, 1, (Track(4, 2, 1, 0, 1, 4), Track(4, 3, 1, 1, 1, 4)))


def require_cudnn(gpu, family):
    try:
        with gpu._device.context:
            family.cudnn()
    except Declined as reason:
        assert not emulator.installed()
        pytest.skip(str(reason))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cudnn_convolves(gpu, dtype, launched):
    require_cudnn(gpu, gpu.windows)
    check_convolution(gpu, GROUPED, dtype)
    assert launched == [
        f"cudnnConvolution{way}" for way in ("Forward", "BackwardData", "BackwardFilter")
    ]


@pytest.mark.parametrize(("sizes", "without"), [(GROUPED, "cudnn"), (LOPSIDED, "")])
def test_convolution_without_cudnn(fresh, sizes, without, launched, monkeypatch):
    monkeypatch.setenv(SWITCH, without)
    check_convolution(fresh, sizes)
    assert set(launched) == {"cublasLtMatmul"}


@pytest.mark.parametrize(
    "function", ["cudnnCreate", "cudnnSetConvolutionGroupCount", "cudnnConvolutionForward"]
)
def test_a_refused_convolution_is_still_made(faked, function, monkeypatch):
    linking.linked(cudnn)
    monkeypatch.setattr(cudnn, function, lambda *_: cudnn.NOT_SUPPORTED)
    check_convolution(faked, GROUPED)
    assert linking.calls[function]


@pytest.mark.parametrize(("dtype", "causal"), [("float16", False), ("bfloat16", True)])
def test_cudnn_attends(gpu, dtype, causal, monkeypatch):
    require_cudnn(gpu, gpu.fused)
    sizes = attention_sizes((2, 4, 2), 64, 72, 16, 24, dtype, causal)
    ours, launcher = [], attention._launcher

    def spy(*arguments):
        launch = launcher(*arguments)
        return lambda *arrays: (ours.append(arguments[-1]), launch(*arrays))

    monkeypatch.setattr(attention, "_launcher", spy)
    keep_attention_kernels(gpu, monkeypatch)
    for _ in range(2):
        check_attention(gpu, sizes)
        assert ours == ["forward", "to_queries", "to_keys"]  # Only for the trial.


def keep_attention_kernels(gpu, monkeypatch):
    for name in ("attention", "attention_backward"):
        monkeypatch.setattr(gpu.fused, name, cache(getattr(gpu.fused, name)))


@pytest.mark.parametrize(("node", "output"), [("sdpa", 0), ("sdpa", 1), ("sdpa_backward", 1)])
def test_a_wrong_result_of_cudnn_is_not_used(faked, node, output, monkeypatch):
    add_node = cudnn_frontend.pygraph._node

    def faulty(self, name, compute, *rest):
        def scaled(*arrays):
            return [x * (1.44 if i == output else 1) for i, x in enumerate(compute(*arrays))]

        return add_node(self, name, scaled if name == node else compute, *rest)

    monkeypatch.setattr(cudnn_frontend.pygraph, "_node", faulty)
    keep_attention_kernels(faked, monkeypatch)
    sizes = attention_sizes((1, 1, 1), 64, 64, 16, 16, "bfloat16", True)
    with pytest.warns(RuntimeWarning, match="attention is not used .* disagrees"):
        check_attention(faked, sizes)
    check_attention(faked, sizes)
    assert linking.calls[node] == 1


def failing(error):
    def fail(*arguments, **keywords):
        raise error

    return fail


@pytest.mark.parametrize("step", ["create_handle", "build", "execute"])
def test_a_cudnn_that_is_broken_is_survived_and_reported_once(faked, step, monkeypatch):
    owner = cudnn_frontend if step == "create_handle" else cudnn_frontend.pygraph
    monkeypatch.setattr(owner, step, failing(RuntimeError("a library is missing")))
    with pytest.warns(RuntimeWarning, match="attention is not used.*a library is missing") as said:
        check_attention(faked, attention_sizes((1, 1, 1), 64, 64, 16, 16, "bfloat16", True))
    assert len(said) == 1


@pytest.mark.parametrize("refused", ["sdpa", "sdpa_backward", "the import", "the layout"])
def test_either_pass_of_attention_can_do_without_cudnn(faked, refused, monkeypatch):
    if refused == "the import":
        monkeypatch.setitem(sys.modules, "cudnn", None)
    elif refused != "the layout":
        unsupported = cudnn_frontend.cudnnGraphNotSupportedError()
        monkeypatch.setattr(cudnn_frontend.pygraph, refused, failing(unsupported))
    layout = "misaligned" if refused == "the layout" else "contiguous"
    check_attention(faked, attention_sizes((1, 1, 1), 64, 64, 16, 16, "bfloat16", True), layout)
    assert linking.calls["sdpa"] + linking.calls["sdpa_backward"] == refused.startswith("sdpa")
