"""Rows for the operations in `_ops/fourier/windows.py`."""

from tests.ops.table import same

NAMES = "hann", "hamming", "blackman", "bartlett", "kaiser"
OPTIONS = "6", "7, False, dtype=gt.float64", "1", "0"

CASES = [
    *[same(f"gt.{name}_window({options})") for name in NAMES for options in OPTIONS],
    same("gt.hamming_window(5, True, 0.6, 0.3), gt.kaiser_window(5, False, 3.0)"),
]
