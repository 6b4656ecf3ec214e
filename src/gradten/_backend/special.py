"""Finding a special function in `scipy.special`, or in CuPy's copy of that module."""

from __future__ import annotations

import math
from types import ModuleType

from gradten._backend.protocol import Kernel


def find_special(module: ModuleType, name: str, order: int) -> Kernel:
    """The function of `Backend.special`, on float64 arrays."""
    if name != "polygamma":
        function: Kernel = getattr(module, name)
        return function
    # The last factor of the factorial comes last, since the whole may be too large for a float.
    zeta, factor = module.zeta, math.prod(map(float, range(1, order))) * (-1) ** (order + 1)
    return lambda x: zeta(order + 1.0, x) * factor * order
