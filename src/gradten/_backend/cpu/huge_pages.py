"""Asking Linux to keep a model's weights on huge pages.

A product with few rows reads each weight once, and then spends up to a quarter of its time on
finding the weight's pages. NumPy asks for huge pages only for arrays of 4 MiB and more. Smaller
weights mostly lie side by side, so several can share one. No array changes its address or its
contents, and so nothing has to be undone when a weight is written to.
"""

from __future__ import annotations

import ctypes
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

_PAGE, _NUMPY_ASKS_FROM = 1 << 21, 1 << 22
# A page is asked for only if the arrays fill so much of it, since its gaps then take memory too.
_LEAST_FILLED = _PAGE * 7 // 8
_MADV_COLLAPSE = 25
_SETTINGS = Path("/sys/kernel/mm/transparent_hugepage")


def filled_pages(arrays: Iterable[object]) -> list[int]:
    """The addresses of the huge pages that the smaller of these dense arrays nearly fill."""
    filled: Counter[int] = Counter()
    dense = (x for x in arrays if isinstance(x, np.ndarray) and x.flags.forc)
    for start, size in {(x.ctypes.data, x.nbytes) for x in dense if x.nbytes < _NUMPY_ASKS_FROM}:
        for page in range(start - start % _PAGE, start + size, _PAGE):
            filled[page] += min(start + size, page + _PAGE) - max(start, page)
    return sorted(page for page, size in filled.items() if size >= _LEAST_FILLED)


def gather(arrays: Iterable[object]) -> None:
    """Make the request. The system may decline it, as versions before 6.1 do."""
    if sys.platform == "linux" and (pages := filled_pages(arrays)) and _are_allowed():
        advise = ctypes.CDLL(None).madvise
        for page in pages:
            advise(ctypes.c_void_p(page), ctypes.c_size_t(_PAGE), _MADV_COLLAPSE)


def _are_allowed() -> bool:
    try:
        is_off = "[never]" in (_SETTINGS / "enabled").read_text()
        return not is_off and int((_SETTINGS / "hpage_pmd_size").read_text()) == _PAGE
    except (OSError, ValueError):
        return False
