"""What complex arrays need of CuPy: views of their parts, and the functions of formulas."""

import numpy as np

from gradten._formulas.expr import PRIMITIVES
from tests.emulator.arrays import ndarray, ufunc

# CuPy's functions of these names have no loop for complex numbers, or are not in its top level.
_REAL_ONLY = {"floor", "ceil", "trunc", "floor_divide", "remainder", "fmod", "arctan2"}
_FUNCTIONS = [name for name in PRIMITIVES if hasattr(np, name) and name not in _REAL_ONLY]


ndarray.real = property(lambda z: z.view_of(z.memory.real))
ndarray.imag = property(lambda z: z.view_of(z.memory.imag))
ndarray.view = lambda array, dtype: array.view_of(array.memory.view(dtype))

NAMES = {
    name: ufunc(getattr(np, name))
    for name in (*_FUNCTIONS, "conjugate", "positive")
    if name not in ("add", "where")
}
