"""PyTorch's names for orders in memory. No value depends on one, so most are only accepted."""

from enum import Enum

__all__ = ["channels_last", "contiguous_format", "memory_format", "preserve_format"]


class memory_format(Enum):
    """What the keyword `memory_format` takes."""

    channels_last = "channels_last"
    contiguous_format = "contiguous_format"
    preserve_format = "preserve_format"


channels_last = memory_format.channels_last
"""This has no effect, since kernels choose their own order in memory."""
contiguous_format = memory_format.contiguous_format
"""Row-major order."""
preserve_format = memory_format.preserve_format
"""The order of the operand."""
