"""The samples that meet a difference in complex numbers or in Fourier transforms."""

import torch

from gradten import DTypeError
from tests.conformance.judging import Differs, Refuses

_REAL_ONLY = """
    feature_alpha_dropout logaddexp logcumsumexp logsumexp rms_norm silu sinc softsign
    triplet_margin_loss unfold pairwise_distance tanhshrink
"""
_TO_REAL = "bfloat16 byte double float half int long short to softmax log_softmax softmin"
_TRANSFORMS = " ".join(
    f"fft.{name}{ending}"
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    for ending in ("", "2", "n")
)


def _is_complex(sample):
    return any(x.is_complex() for x in sample.tensors[:1])


def _is_whole(sample):
    return not (sample.input.is_floating_point() or sample.input.is_complex())


def _as_floats(sample):
    return sample.converted(torch.float64)


EXCUSES = [
    Refuses("complex numbers", _REAL_ONLY, _is_complex, DTypeError, "must have a float dtype"),
    Refuses("complex numbers", _TO_REAL, _is_complex, DTypeError, "lose its imaginary parts"),
    Differs(
        "complex numbers",
        "polar",
        lambda s: getattr(s.input, "requires_grad", False) and not (s.input > 0).all(),
        lambda s: s.against(
            lambda _, size, turn: torch.complex(size * turn.cos(), size * turn.sin())
        ),
    ),
    Refuses("promotion", f"{_TRANSFORMS} angle", _is_whole, DTypeError, "must have", _as_floats),
    Refuses(
        "promotion",
        "l1_loss",
        lambda s: s.input.dtype is not s.args[1].dtype,
        DTypeError,
        "dtypes differ",
        lambda s: s.converted(torch.complex128),
    ),
]
