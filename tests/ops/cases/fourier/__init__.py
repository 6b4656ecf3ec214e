"""Rows for the operations in `_ops/fourier/`."""
