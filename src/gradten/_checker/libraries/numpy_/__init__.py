"""The table of NumPy, as of version 2. NumPy itself is never imported.

Each model reads its operands as `Data`, and gives a new `Array` or `Scalar`. `operands.py` has the
parts that all models share.
"""

from gradten._checker.libraries.numpy_ import (
    combining,
    creation,
    elementwise,
    indexing,
    members,
    products,
    reading,
    reductions,
    sampling,
    shaping,
)

__all__ = [
    "combining",
    "creation",
    "elementwise",
    "indexing",
    "members",
    "products",
    "reading",
    "reductions",
    "sampling",
    "shaping",
]
