"""CuPy's reductions and scans."""

import numpy as np

from tests.emulator.arrays import ndarray, on_device

_AS_IN_NUMPY = ["all", "amax", "amin", "any", "argmax", "argmin", "cumprod", "logaddexp", "prod"]

NAMES = {
    "asarray": lambda array: array if isinstance(array, ndarray) else on_device(np.asarray)(array),
    **{name: on_device(getattr(np, name)) for name in _AS_IN_NUMPY},
}
