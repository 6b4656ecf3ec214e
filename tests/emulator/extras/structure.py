"""What indexing by masks needs of CuPy."""

import numpy as np

from tests.emulator.arrays import on_device

NAMES = {"argwhere": on_device(np.argwhere)}
