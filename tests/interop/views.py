"""The memory layouts in which arrays are exchanged, as views of a 3 by 4 array."""

import numpy as np

VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "stepped": lambda a: a[:, ::2],
    "reversed": lambda a: a[::-1],
    "expanded": lambda a: np.broadcast_to(a[0], (2, 4)),
    "scalar": lambda a: a[1, 1, ...],
    "empty": lambda a: a[:0],
}
