"""Keeping rates and other options exact in a state dict whose floats someone has converted.

Converting to float16 would turn an `eps` of 1e-8 into 0. So a state dict repeats these
numbers in the entry `exact`, an int64 vector with the bits of their float64 values.
"""

from collections.abc import Mapping

import numpy as np

import gradten as gt
from gradten._core.storage import is_tensor
from gradten._ops.training import state_dicts
from gradten._ops.training.state_dicts import Problem
from gradten._tensor import Tensor

EXACT = "exact"


def make_entries(numbers: Mapping[str, object], dtype: gt.DType = gt.float64) -> dict[str, Tensor]:
    """An entry for each float or sequence of floats, and `exact` for them all."""
    flat = np.hstack([np.asarray(x, np.float64) for x in numbers.values()])
    readable = {key: gt.tensor(x, dtype=dtype) for key, x in numbers.items()}
    return readable | {EXACT: gt.from_numpy(flat.view(np.int64))}


def exact_entry(x: Tensor) -> Tensor:
    """The entry `exact` for a positive float32 scalar, computed without waiting for its device."""
    wide = x.to(gt.float64)
    exponent = wide.log2().floor()
    fraction = (wide * (23 - exponent).exp2()).round().to(gt.int64) - 2**23
    return ((exponent.to(gt.int64) + 1023) * 2**52 + fraction * 2**29).reshape(1)


def restore(
    given: Mapping[str, Tensor], numbers: Mapping[str, object], dtype: gt.DType = gt.float64
) -> tuple[dict[str, Tensor], list[Problem]]:
    """Undo any conversion of the floats in `given`, and list the entries that cannot be restored.

    `numbers` are the current values of the object that is loading, as for `make_entries`. The
    result always has an entry `exact`. An entry that someone has edited keeps its new value.
    """
    state_dicts.require_mapping(given)
    current = make_entries(numbers, dtype)
    # An older state has no `exact`, so only entries that equal the current values can be restored.
    result, problems, end = {EXACT: current[EXACT], **given}, [], 0
    if state_dicts.compare({EXACT: result[EXACT]}, {EXACT: current[EXACT]}):
        return result, []
    flat = result[EXACT].cpu().numpy().copy().view(np.float64)
    for key in numbers:
        x, shape = given.get(key), current[key].shape
        start, end = end, end + current[key].numel()
        if not is_tensor(x) or x.dtype is dtype or not x.dtype.is_floating_point:
            continue
        saved = gt.tensor(flat[start:end].reshape(shape), dtype=dtype)
        if x.layout is gt.Dense and saved.to(x.dtype).tolist() == x.tolist():
            result[key] = saved
        elif EXACT not in given and x.dtype.itemsize < dtype.itemsize:
            problems.append((key, f"was rounded to {x.dtype.__name__}; load it unconverted"))
    return result, problems
