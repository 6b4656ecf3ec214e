"""The compiled Fourier kernel against NumPy's transforms in double precision."""

import numpy as np
import pytest

from gradten._backend.complex_numbers import WHOLES
from gradten._backend.cpu import numba_fourier
from gradten._backend.fourier import FourierTransform
from gradten._backend.protocol import ArrayType

# Each radix, rows and columns, lanes that are left over, and runs of batch entries.
SHAPES = [
    ((37, 4), (-1,)),
    ((3, 11, 2 * 3 * 5 * 7), (-1,)),
    ((17, 2 * 11 * 13), (-1,)),
    ((17, 2 * 3 * 37), (-1,)),
    ((16, 2 * 173), (-1,)),
    ((16, 2048), (-1,)),
    ((3, 400, 9), (-2,)),
    ((2, 96, 3, 15), (-3,)),
    ((70, 32, 64), (-2, -1)),
    ((2, 18, 12, 20), (-1, -3, -2)),
]


def _compare(kind, shape, axes, part="float32", arrange=lambda x: x, mirrored=1):
    sizes = tuple(shape[axis] for axis in axes)
    real, imag = np.random.default_rng(0).standard_normal((2, *shape))
    half = (..., slice(sizes[-1] // 2 + 1), *[slice(None)] * (-1 - axes[-1]))
    inside = (..., slice(1, sizes[-1] // 2), *half[2:])
    x = real.astype(part) if kind == "rfft" else (real + 1j * imag).astype(WHOLES[part])
    x = arrange(x[half].copy() if kind == "irfft" else x)
    wide = x.astype(np.float64 if kind == "rfft" else np.complex128)
    wide[inside] *= mirrored if kind == "irfft" else 1
    expected = getattr(np.fft, f"{kind}n")(wide, sizes, axes, "ortho")
    expected[inside] *= mirrored if kind == "rfft" else 1
    result = ArrayType(expected.shape, part if kind == "irfft" else WHOLES[part])
    how = FourierTransform(kind, axes, sizes, 0.5, mirrored)
    kernel = numba_fourier.transform(how, ArrayType(x.shape, x.dtype.name), result)
    before = x.copy()
    found = kernel(x)
    assert (found.shape, found.dtype.name) == result
    np.testing.assert_allclose(found, expected, 0, 3e-6 if part == "float32" else 1e-14)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize("part", ["float32", "float64"])
def test_each_kind_of_size_and_axis(kind, part):
    for shape, axes in SHAPES:
        _compare(kind, shape, axes, part, mirrored=2 if "r" in kind else 1)


@pytest.mark.parametrize("kind", ["fft", "rfft", "irfft"])
@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda x: x.swapaxes(1, 2).copy().swapaxes(1, 2),
        lambda x: x[::-1, ::-1],
        lambda x: x[..., ::-1],
        lambda x: np.broadcast_to(x[:, :1], x.shape),
        lambda x: np.broadcast_to(x[..., :1], x.shape),
        lambda x: np.repeat(x, 2, -1)[..., ::2],
    ],
)
def test_operands_of_any_strides(kind, arrange):
    _compare(kind, (3, 21, 24), (-1,), arrange=arrange)
    _compare(kind, (3, 20, 24), (-2, -1), arrange=arrange)


@pytest.mark.parametrize("kind", ["fft", "ifft"])
def test_a_line_too_long_for_the_workspace(kind):
    _compare(kind, (2, 3 * 5 * 1024), (-1,))


def test_real_operands_of_a_complex_transform():
    for shape, axes in (*SHAPES, ((2, 3 * 5 * 1024), (-1,))):
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        how = FourierTransform("ifft", axes, tuple(shape[axis] for axis in axes), 0.5)
        types = ArrayType(shape, "float32"), ArrayType(shape, "complex64")
        expected = np.fft.ifftn(x.astype(float), how.sizes, axes, "ortho")
        np.testing.assert_allclose(numba_fourier.transform(how, *types)(x), expected, 0, 3e-6)


def test_a_nan_stays_in_its_line():
    x = np.ones((40, 8), np.float32)
    x[5, 3] = np.nan
    types = ArrayType(x.shape, "float32"), ArrayType((40, 5), "complex64")
    found = numba_fourier.transform(FourierTransform("rfft", (-1,), (8,), 0), *types)(x)
    assert np.isnan(found).any(1).nonzero()[0].tolist() == [5]


@pytest.mark.parametrize(
    ("shape", "kind"), [((64, 422), "fft"), ((64, 9), "rfft"), ((2, 64), "fft")]
)
def test_a_large_prime_an_odd_real_length_and_few_lines_are_left_to_scipy(shape, kind):
    x = ArrayType(shape, "float32")
    how = FourierTransform(kind, (-1,), shape[-1:], 0)
    assert numba_fourier.transform(how, x, x._replace(dtype="complex64")) is None
