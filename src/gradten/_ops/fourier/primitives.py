"""Transforms and frames within other operations. These check nothing, and take any batch dims."""

from __future__ import annotations

import math
from dataclasses import replace

from gradten._backend.fourier import FourierTransform
from gradten._core.batching import leading
from gradten._core.dispatch import Derivative, Plan, apply, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops.pointwise.primitives import real_part
from gradten._ops.shape.primitives import Ints, place_in_window, sized_spec, sizes_of, take_window
from gradten._rules.common.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec


def _transformed_spec(x: Spec, how: FourierTransform) -> Spec:
    shape, dtype = list(sizes_of(x)), dtypes.complex_of(x.dtype)
    shape[how.axes[-1]] = how.sizes[-1] // 2 + 1 if how.kind == "rfft" else how.sizes[-1]
    dtype = dtypes.real_of(dtype) if how.kind == "irfft" else dtype
    return replace(sized_spec(x, shape), dtype=dtype)


@operation(Rule("fft", _transformed_spec))
def TRANSFORM(result: Meta, x: Meta, how: FourierTransform) -> Plan:
    """`x` has the sizes that the transform takes, and is complex for "irfft"."""
    adjoint = how.adjoint()

    def derivative(gradient: Tensor) -> Tensor:
        share: Tensor = apply(TRANSFORM, (gradient,), (adjoint,))
        return share if x.dtype.is_complex else real_part(share)

    kernel = x.backend.fourier.transform(how, x.array_type, result.array_type)
    # The usual estimate is 5 n log2(n) for complex numbers, and half of that for real ones.
    flops = max(x.size, result.size) * math.log2(math.prod(how.sizes))
    is_real = how.kind in ("rfft", "irfft")
    return Plan(
        kernel,
        Derivative(derivative),
        flops=round(flops * (2.5 if is_real else 5)),
        batch=leading(),
    )


def resize(x: Tensor, shape: Ints) -> Tensor:
    """`x` cut, or padded with zeros, at the end of each dim."""
    if x._meta.shape == shape:
        return x
    kept = tuple(map(min, x._meta.shape, shape))
    window = tuple(map(range, kept))
    x = x if kept == x._meta.shape else take_window(x, window)
    return x if kept == shape else place_in_window(x, shape, window)


def _frames_spec(x: Spec, width: int, hop: int) -> Spec:
    *leading, length = sizes_of(x)
    return sized_spec(x, (*leading, (length - width) // hop + 1, width))


@operation(Rule("frames", _frames_spec))
def FRAMES(result: Meta, x: Meta, width: int, hop: int) -> Plan:
    """Rows of `width` elements of the last dim, one every `hop`. They may overlap in memory."""
    derivative = Derivative(lambda gradient: apply(OVERLAP_ADD, (gradient,), (x.shape[-1], hop)))
    return Plan(
        x.backend.fourier.frames(result.array_type, hop), derivative, view=True, batch=leading()
    )


@operation(Rule("overlap_add", lambda x, length, hop: sized_spec(x, (*sizes_of(x)[:-2], length))))
def OVERLAP_ADD(result: Meta, x: Meta, length: int, hop: int) -> Plan:
    """The adjoint of `FRAMES`."""
    derivative = Derivative(lambda gradient: apply(FRAMES, (gradient,), (x.shape[-1], hop)))
    return Plan(
        x.backend.fourier.overlap_add(x.array_type, hop, result.array_type),
        derivative,
        batch=leading(),
    )
