"""The refusals that only a kernel can make, worded once for every device."""

from gradten.errors import OutOfRangeError


def out_of_range(index: int, size: int) -> OutOfRangeError:
    """The error for an `index` into a dim of `size`. The caller adds the operation's name."""
    remedy = "indices in a tensor do not count from the end" if index < 0 else None
    return OutOfRangeError(f"index {index} is out of range for size {size}", remedy=remedy)
