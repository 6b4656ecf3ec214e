"""Rows for the operations in `_ops/fourier/frequencies.py`."""

from tests.ops.operands import CUBE
from tests.ops.table import Case, same

CASES = [
    same("gt.fft.fftfreq(5), gt.fft.fftfreq(4, 0.1), gt.fft.fftfreq(0)"),
    same("gt.fft.rfftfreq(5), gt.fft.rfftfreq(4, 0.1, dtype=gt.float64)"),
    same("gt.fft.fftshift(x), gt.fft.fftshift(x, (0, 1))", x=CUBE),
    Case("gt.fft.ifftshift(x, 'seq')", "torch.fft.ifftshift(x, 1)", x=CUBE),
]
