"""The request for huge pages covers only memory that weights fill, and changes no array."""

import numpy as np

from gradten._backend.cpu import huge_pages

PAGE = 1 << 21


def test_only_nearly_filled_pages_are_asked_for():
    memory = np.arange(5 * PAGE // 4, dtype=np.int32).view(np.uint8)
    first = -memory.ctypes.data % PAGE
    aligned, start = memory[first:], memory.ctypes.data + first
    # Two arrays share the first page, the second page is half filled, and the third has gaps.
    half = aligned[PAGE // 2 : 3 * PAGE // 2]
    arrays = [aligned[: PAGE // 2], half, half[:], aligned[2 * PAGE : 4 * PAGE : 2], None]
    assert huge_pages.filled_pages(arrays) == [start]
    huge_pages.gather(arrays)
    np.testing.assert_array_equal(memory.view(np.int32), np.arange(5 * PAGE // 4))
