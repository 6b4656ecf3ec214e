"""CuPy's reductions and scans."""

import numpy as np

from tests.emulator.arrays import ndarray, on_device, waiting

_AS_IN_NUMPY = ["all", "amax", "amin", "any", "argmax", "argmin", "cumprod", "logaddexp", "prod"]

_upload = waiting(on_device(np.asarray))

NAMES = {
    "asarray": lambda array: array if isinstance(array, ndarray) else _upload(array),
    **{name: on_device(getattr(np, name)) for name in _AS_IN_NUMPY},
}
