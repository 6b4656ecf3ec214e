"""Fourier transforms: `gt.fft`, the short-time transform, and its windows."""
