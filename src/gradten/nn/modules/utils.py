"""Functions that give an option, such as a kernel size, once for each dim."""

from collections.abc import Callable, Iterable


def _ntuple(n: int) -> Callable[[int | Iterable[int]], tuple[int, ...]]:
    """A function that repeats a number `n` times, and makes a tuple of a sequence.

    >>> _ntuple(2)(3), _ntuple(2)([1, 4])
    ((3, 3), (1, 4))
    """
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * n


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))
