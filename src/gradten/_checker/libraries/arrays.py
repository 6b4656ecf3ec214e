"""A NumPy array as a value. NumPy's table gives it its methods and its operators."""

from __future__ import annotations

from gradten._checker.libraries.spans import Span
from gradten._checker.run import Run
from gradten._checker.values import Stored
from gradten._spec.spec import Dims


class Array(Stored):
    """`dtype` is NumPy's name for it, or `None` if it is not known."""

    type_names = ("numpy.ndarray", "collections.abc.Iterable")
    is_shared = False

    def __init__(self, shape: Dims, dtype: str | None, span: Span | None = None) -> None:
        super().__init__()
        self.shape, self.dtype, self._span = shape, dtype, span

    def span(self, run: Run) -> Span | None:
        """The range of the values, if no write may have changed them."""
        return None
