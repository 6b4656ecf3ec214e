"""Rows for the operations in `_ops/fourier/transforms.py`."""

from functools import partial

from tests.ops import table
from tests.ops.table import Case, floats

same = partial(table.same, half=False)
SIGNALS = floats("batch=2 time=6")
FIELDS = floats("batch=2 row=3 column=4")
NAMES = "fft", "ifft", "rfft", "irfft", "hfft", "ihfft"

CASES = [
    *[same(f"gt.fft.{name}(x)", x=SIGNALS) for name in NAMES],
    *[same(f"gt.fft.{name}(x, 5, 0, 'ortho')", x=floats("4 2")) for name in NAMES],
    *[same(f"gt.fft.{name}2(x, norm='forward')", x=FIELDS) for name in NAMES],
    *[same(f"gt.fft.{name}n(x, (3, 3), (2, 0))", x=FIELDS) for name in NAMES],
    same("gt.fft.fftn(x), gt.fft.rfftn(x, (-1, 2))", x=FIELDS),
    same("gt.fft.irfft(gt.fft.rfft(x) * 1j, 6)", x=SIGNALS),
    Case("gt.fft.rfft(x, dim='row')", "torch.fft.rfft(x, dim=1)", x=FIELDS, half=False),
    Case(
        "gt.fft.irfft2(x, (4, 3), ('column', 'batch'))",
        "torch.fft.irfft2(x, (4, 3), (2, 0))",
        x=FIELDS,
        half=False,
    ),
    Case("gt.fft.rfft(x)", None, x=floats("0 4"), half=False),
]
