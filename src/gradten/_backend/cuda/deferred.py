"""Index errors that a GPU has found, and that no read of values has reported yet."""

from __future__ import annotations

import numpy as np

from gradten._backend import cuda


def raise_deferred() -> None:
    """Raise such an error of any GPU that this process has used. This may wait for each of them."""
    for backend in list(cuda._backends.values()):
        # Every read reports the device's error, even a read of no elements.
        backend.to_host(backend.from_host(np.empty(0, np.uint8)))
