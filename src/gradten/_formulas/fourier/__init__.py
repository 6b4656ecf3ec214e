"""Formulas for the operations in `_ops/fourier/`."""
