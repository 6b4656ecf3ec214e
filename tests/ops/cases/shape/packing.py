"""Rows for the operations in `_ops/shape/packing.py`."""

from tests.ops.table import Case, floats

CASES = [
    Case(
        "gt.einops.pack([x, y], 'b * d')[0]",
        "torch.cat([x[:, None], y.flatten(1, 2)], 1)",
        x=floats("batch=2 3"),
        y=floats("2 2 2 width=3"),
    ),
    Case(
        "gt.einops.unpack(x, [[], [-1, 2]], 'b * d')",
        "(x[:, 0], x[:, 1:].unflatten(1, (3, 2)))",
        x=floats("batch=2 seq=7 3"),
    ),
]
