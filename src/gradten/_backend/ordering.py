"""Extremes, running sums and sorting."""

from typing import Literal, Protocol, TypeAlias

from gradten._backend.protocol import ArrayType, Kernel

FoldKind: TypeAlias = Literal["amax", "amin", "prod", "any", "all"]
PickKind: TypeAlias = Literal["argmax", "argmin"]
ScanKind: TypeAlias = Literal["cumsum", "cumprod", "logcumsumexp"]


class OrderingBackend(Protocol):
    """The conventions are those of `protocol`. An `x` that comes with one `axis` is not 0-d."""

    def fold(self, how: FoldKind, x: ArrayType, axes: tuple[int, ...], result: ArrayType) -> Kernel:
        """`kernel(x)` reduces `axes`, which `result.shape` drops or keeps as 1.

        An extreme is NaN if a term is, and has at least one term.
        """

    def pick(self, how: PickKind, x: ArrayType, axis: int, result: ArrayType) -> Kernel:
        """`kernel(x)` is the int64 index of the first extreme along `axis`, or of a NaN."""

    def scan(
        self, how: ScanKind, x: ArrayType, axis: int, reverse: bool, result: ArrayType
    ) -> Kernel:
        """`kernel(x)` gives the running totals along `axis`; with `reverse`, from its end."""

    def argsort(self, x: ArrayType, axis: int, descending: bool, start: int, stop: int) -> Kernel:
        """`kernel(x)` is `start:stop` of the int64 indices that sort along `axis`.

        Equal elements keep their order in either direction, and NaN is larger than any number.
        """

    def searchsorted(self, rows: ArrayType, values: ArrayType, right: bool) -> Kernel:
        """`kernel(rows, values)` is NumPy's `searchsorted` along the last axis, as int64.

        `rows` is one row, or agrees with `values` on the other axes.
        """
