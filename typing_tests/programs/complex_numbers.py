"""The checker follows complex dtypes, Python's complex numbers, and the sizes of spectra."""

import cmath
import math

import gradten as gt
from gradten import Complex, Complex64, Float, Float32, Inexact, Tensor, nn

x = gt.randn(batch=2, time=9)
z = gt.polar(x.abs(), x)

reveal_type(-2j * math.pi * x.double() / 9)  # is: complex128[batch=2, time=9]
reveal_type(x * cmath.exp(0.5j) + complex(1, 2))  # is: complex64[batch=2, time=9]
reveal_type(gt.tensor([[1, 2j]]) * gt.arange(2))  # is: complex64[1, 2]
reveal_type(z.mH.imag)  # is: float32[time=9, batch=2]
reveal_type(z.std("time"))  # is: float32[batch=2]
reveal_type(gt.zeros(3, dtype=z.dtype.to_real()))  # is: float32[3]
reveal_type(x * z[0, 0].item())  # is: complex64[batch=2, time=9]
reveal_type(z.real if z.is_complex() else z.sum())  # is: float32[batch=2, time=9]
reveal_type(gt.fft.rfftn(x, s=(4, 6)))  # is: complex64[batch=4, time=4]
reveal_type(gt.stft(x, 4, 2, return_complex=False))  # is: float32[batch=2, 3, time=5, 2]
reveal_type(gt.stft(z, 4, 2))  # is: complex64[batch=2, 4, time=5]
reveal_type(gt.fft.rfftfreq(9, name="time"))  # is: float32[time=5]

x.imag  # tensor-dtype: imag: input must have a complex dtype, got float32
x.half() * 1j  # tensor-dtype: mul: a complex scalar needs a float32, float64 or complex tensor, got float16
x += z  # tensor-dtype: +=: a write cannot change the dtype from float32 to complex64
x[0] = z[0]  # tensor-dtype: item assignment: complex64 would lose its imaginary parts as float32
z.real = z  # tensor-dtype: item assignment: complex64 would lose its imaginary parts as float32
z > 0  # tensor-dtype: gt: complex numbers have no order
z.relu()  # tensor-dtype: relu: input must have a float or integer dtype, got complex64
float(z[0, 0])  # tensor-dtype: conversion to a number: the tensor must have a real dtype, got complex64
gt.view_as_complex(x)  # tensor-shape: view_as_complex: the last dim must hold the 2 parts of each number, got time=9
gt.fft.rfft(z)  # tensor-dtype: fft.rfft: input must have float32 or float64, got complex64
gt.fft.fft(x, dim="tiem")  # tensor-shape: fft.fft: no dim named 'tiem' in [batch=2, time=9]
gt.fft.rfft(x) * gt.fft.fftfreq(9)  # tensor-shape: mul: sizes differ: time=5 and 9
gt.stft(x, 8, window=gt.hann_window(6))  # tensor-shape: stft: window must have 8 points, got 6
gt.istft(gt.stft(x, 8), 6)  # tensor-shape: istft: with n_fft=6, input must have 4 or 6 bins before its frames, got 5
gt.parameter(z).sum().backward()  # tensor-dtype: backward: expected a real scalar, got complex64


def rotate(q: Float[Tensor, "b n 2*d"], turns: Complex64[Tensor, "n d"]) -> Float[Tensor, "b n 2*d"]:
    pairs = gt.view_as_complex(q.float().unflatten(-1, (-1, 2)))
    return gt.view_as_real(pairs * turns).flatten(2).type_as(q)


def convolve(u: Float[Tensor, "*b n"], k: Float[Tensor, "n"]) -> Float[Tensor, "*b n"]:
    n = u.size(-1)
    return gt.fft.irfft(gt.fft.rfft(u, 2 * n) * gt.fft.rfft(k, 2 * n)).narrow(-1, 0, n)


def spectrum(u: Float[Tensor, "b n"]) -> Complex[Tensor, "b n//2+1"]:
    return gt.fft.rfft(u)


def power(u: Inexact[Tensor, "*b"]) -> Float[Tensor, "*b"]:
    return u.abs() ** 2


def with_unchecked(u: Tensor, gain: Float32[Tensor, ""]) -> Tensor:
    scaled = u * gain
    reveal_type(scaled)  # is: float32[...]
    scaled + gain.double()  # static tensor-dtype: add: dtypes differ: float32 and float64
    # `u` may be complex, and then so is the product.
    return gt.view_as_real(scaled)


reveal_type(rotate(gt.randn(1, 2, 18), z.unnamed()))  # is: float32[1, 2, 18]
reveal_type(convolve(x, x[0]))  # is: float32[batch=2, time=9]
reveal_type(power(spectrum(x)))  # is: float32[batch=2, time=5]

layer = nn.Linear(9, 3, dtype=gt.complex64)
reveal_type(layer(z))  # is: complex64[batch=2, 3] with gradient
reveal_type(layer.double().weight)  # is: complex128[3, 9] with gradient
reveal_type(nn.Conv1d(2, 4, 3).to(gt.cfloat)(z))  # is: complex64[4, time=7] with gradient
