"""Complex tensors beyond single operations: writes, modules, other libraries and display."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import gradten as gt
from gradten import nn

VALUES = np.array([[1 + 2j, 3 - 4j], [-5j, 6]])


def _set_real(z, y):
    z.real = y


def _set_imag(z, y):
    z[0].imag = y[0]


def _add_to_imag(z, y):
    z.imag += y


# Each write comes with what it leaves of the values `z`, given the real operand `y`.
WRITES = [
    (_set_real, lambda z, y: y + 1j * z.imag),
    (_set_imag, lambda z, y: gt.stack([z[0].real + 1j * y[0], z[1]])),
    (_add_to_imag, lambda z, y: z + 1j * y),
    (lambda z, y: z.real.mul_(y), lambda z, y: z.real * y + 1j * z.imag),
    (lambda z, y: z.conj().add_(1j * y), lambda z, y: z - 1j * y),
    (lambda z, y: z.mH.imag.copy_(y), lambda z, y: z.real - 1j * y.mT),
    (lambda z, y: gt.view_as_real(z)[..., 1].copy_(y), lambda z, y: z.real + 1j * y),
    (
        lambda z, y: gt.view_as_complex(gt.view_as_real(z).transpose(1, 2)).mul_(y[:, :1]),
        lambda z, y: z * y[:, :1],
    ),
]


@pytest.mark.parametrize(("write", "expected"), WRITES)
@pytest.mark.parametrize("how", ["plain", "recorded", "compiled", "on a GPU"])
def test_a_write_through_a_view_reaches_the_source(write, expected, how, request):
    device = request.getfixturevalue("device") if how == "on a GPU" else "cpu"
    options = {"device": device, "requires_grad": how in ("recorded", "on a GPU")}
    start, y = gt.tensor(VALUES, **options), gt.tensor(VALUES.real + 0.5, **options)

    def written(start, y):
        z = start.clone()
        earlier = z.conj()
        write(z, y)
        return earlier.conj()

    function = gt.compile(written) if how == "compiled" else written
    for _ in range(3 if how == "compiled" else 1):
        found, wanted = function(start, y), expected(start, y)
        np.testing.assert_allclose(found.cpu().numpy(), wanted.cpu().numpy())
    if found.requires_grad:
        seed = gt.tensor(VALUES.T * 1j + 1, device=device)
        for a, b in zip(*(gt.grad(z, (start, y), seed) for z in (found, wanted)), strict=True):
            np.testing.assert_allclose(a.cpu().numpy(), b.cpu().numpy())


def test_a_part_is_not_mistaken_for_its_source_in_a_long_chain_of_views():
    z = gt.tensor(VALUES)
    part = z.real
    for _ in range(12):
        part = part.mT.mT
        part += 1
    np.testing.assert_array_equal(z.numpy(), VALUES + 12)


def test_a_replay_takes_a_new_complex_number():
    scale = gt.compile(lambda z, factor: z * factor + 1j)
    for factor in (1j, 1j, 2 - 1j, 3j, 2.0):
        np.testing.assert_array_equal(
            scale(gt.tensor(VALUES), factor).numpy(), VALUES * factor + 1j
        )


def test_a_long_sum_along_any_dim_does_not_stall():
    total = gt.full((1, 2), 0.1 + 0.1j).expand(1 << 20, 2).clone().sum(0)
    np.testing.assert_allclose(total.numpy(), (0.1 + 0.1j) * (1 << 20), rtol=1e-6)


def test_small_and_huge_numbers_keep_their_digits():
    assert gt.log1p(gt.tensor(1e-10 + 1e-10j)).item() == pytest.approx(
        1e-10 + 1e-10j, rel=1e-6, abs=0
    )
    huge = gt.tensor([3e38 + 3e38j, complex(1, np.inf), complex(np.nan, 0)])
    assert huge.isfinite().tolist() == [True, False, False]
    assert huge.isinf().tolist() == [False, True, False]
    assert gt.tensor([3e30 + 4e30j]).norm().item() == pytest.approx(5e30)


def test_draws_have_pytorchs_distributions():
    gt.manual_seed(0)
    size = (20000,)
    blank = gt.zeros(size, dtype=gt.cdouble)
    for z in (gt.randn(size, dtype=gt.cfloat), gt.zeros(size, dtype=gt.cdouble).normal_()):
        covariance = np.cov(z.real.numpy(), z.imag.numpy())
        np.testing.assert_allclose(covariance, np.eye(2) / 2, atol=0.02)
    for z in (gt.zeros(size, dtype=gt.cfloat).uniform_(1, 3), nn.init.uniform_(blank, 1, 3)):
        assert z.mean().item() == pytest.approx(2 + 2j, abs=0.03)


def test_a_module_converts_complex_state_to_the_same_precision():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2, dtype=gt.cfloat))
    values = model[1].weight.tolist()
    for dtype, real, whole in [
        (gt.float64, gt.float64, gt.complex128),
        (gt.bfloat16, gt.bfloat16, gt.complex64),
        (gt.complex128, gt.complex128, gt.complex128),
    ]:
        model.to(dtype)
        assert (model[0].weight.dtype, model[1].weight.dtype) == (real, whole)
    assert model[1].weight.tolist() == values


def test_a_state_dict_is_widened_but_never_rounded():
    narrow, wide = (nn.Linear(2, 2, dtype=dtype) for dtype in (gt.cfloat, gt.cdouble))
    wide.load_state_dict(narrow.state_dict())
    assert wide.weight.tolist() == narrow.weight.tolist()
    with pytest.raises(gt.StateError, match=r"gt\.load dtype=gt\.float32"):
        narrow.load_state_dict(wide.state_dict())
    with pytest.raises(gt.StateError, match="got complex128"):
        nn.Linear(2, 2).double().load_state_dict(wide.state_dict())


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_values_survive_numpy_dlpack_pickles_and_copies(dtype):
    z = gt.from_numpy(VALUES.astype(dtype)).mH
    ways = [gt.from_dlpack, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
    for array in (np.from_dlpack(z), np.asarray(z), *(way(z).numpy() for way in ways)):
        np.testing.assert_array_equal(array, VALUES.conj().T.astype(dtype), strict=True)


def test_text_shows_the_values_and_a_notebook_the_magnitudes():
    z = gt.tensor([3 + 4j, 1j])
    assert repr(z) == "complex64[2]\n[3.+4.j, 0.+1.j]"
    assert "magnitudes" in z._repr_html_()
    assert "max</span> 5" in z._repr_html_()
    assert (complex(z[0]), f"{z[1]:.1f}") == (3 + 4j, "0.0+1.0j")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gt.tensor([1j], dtype=gt.float32), "lose its imaginary parts"),
        (lambda: gt.ones(2).fill_(1j), "a complex scalar needs a complex tensor"),
        (lambda: gt.ones(2).clamp(1j), "a complex scalar needs a complex tensor"),
        (lambda: gt.leaky_relu(gt.ones(2), 1j), "must be a real number"),
        (lambda: gt.tensor([1j]).to_sparse(), "a sparse tensor must have"),
        (lambda: gt.ones(2).to_sparse() * 1j, "expected a dense tensor"),
        (lambda: gt.fft.irfft(gt.ones(1)), "give the length of the signal"),
        (lambda: gt.fft.fft(gt.ones(2), norm="orthogonal"), "norm must be one of"),
        (lambda: gt.fft.fft2(gt.ones(2, 2), s=(2,)), "1 size for 2 dims"),
        (lambda: gt.stft(gt.ones(4), 8, center=False), "the signal holds only 4"),
        (
            lambda: gt.istft(gt.stft(gt.ones(16), 8), 8, window=gt.hann_window(8), center=False),
            "no window covers sample 0",
        ),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(gt.TensorError, match=words):
        call()


def test_frequencies_can_be_a_programs_first_tensor():
    program = "from gradten.fft import fftfreq; assert fftfreq(2).tolist() == [0, -0.5]"
    subprocess.run([sys.executable, "-c", program], check=True)
