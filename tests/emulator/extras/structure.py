"""What masks and sparse entries need of CuPy."""

import numpy as np

from tests.emulator.arrays import on_device

NAMES = {"argwhere": on_device(np.argwhere), "where": on_device(np.where)}
