"""`skip_init`, for a model whose parameters are about to be loaded from a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gradten._ops.training import state
from gradten._tensor import Tensor

SKIPS_INIT: ContextVar[bool] = ContextVar("gradten.skip_init", default=False)


def is_skipped(x: Tensor) -> bool:
    """Whether an initialiser is to leave `x` alone."""
    return SKIPS_INIT.get() and state.is_trainable(x)


@contextmanager
def skip_init() -> Iterator[None]:
    """Build layers whose parameters take no memory or time, and are NaN until they are loaded.

    Within the block, `nn.init` leaves parameters alone. Buffers are made as usual.

    >>> with gt.nn.skip_init():
    ...     layer = gt.nn.Linear(1, 2)
    >>> layer.bias.tolist()
    [nan, nan]
    >>> _ = layer.load_state_dict({"weight": gt.ones(2, 1), "bias": gt.zeros(2)})
    >>> layer.bias.tolist()
    [0.0, 0.0]
    """
    token = SKIPS_INIT.set(True)
    try:
        yield
    finally:
        SKIPS_INIT.reset(token)
