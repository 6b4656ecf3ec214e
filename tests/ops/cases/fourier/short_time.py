"""Rows for the operations in `_ops/fourier/short_time.py`."""

from functools import partial

from tests.ops import table
from tests.ops.table import floats

same = partial(table.same, half=False)
SIGNALS = floats("batch=2 time=11")
WINDOW = floats("4", 0.5, 1.5)
SPECTRA = floats("batch=2 bin=3 time=3")

CASES = [
    same("gt.stft(x, 4, 3, window=w, return_complex=True)", x=SIGNALS, w=WINDOW),
    same("gt.stft(x, 7, 2, 4, w, False, return_complex=True)", x=SIGNALS, w=WINDOW),
    same("gt.stft(x, 8, win_length=5, normalized=True, return_complex=True)", x=floats("9")),
    same("gt.stft(x, 3, 5, pad_mode='constant', onesided=False, return_complex=False)", x=SIGNALS),
    same("gt.istft(x + 1j * y, 4, 2, window=w)", x=SPECTRA, y=SPECTRA, w=WINDOW),
    same("gt.istft(x + 1j * y, 5, 3, 4, w, length=6)", x=SPECTRA, y=SPECTRA, w=WINDOW),
    same("gt.istft(x * 1j, 4, 2, window=w, length=9)", x=SPECTRA, w=WINDOW),
    same("gt.istft(x * (1 + 2j), 3, 1, center=False, normalized=True)", x=SPECTRA),
    same("gt.istft(x * 1j, 3, 2, onesided=False, return_complex=True)", x=SPECTRA),
]
