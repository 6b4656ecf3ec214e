"""Rows for the operations in `_ops/neural/grids.py`."""

from tests.ops.table import alike, floats

IMAGES = {"x": floats("batch=2 channel=2 2 3"), "grid": floats("batch=2 row=1 column=3 xy=2")}
DEEP = {"x": floats("1 1 2 3 2"), "grid": floats("1 1 2 1 3", -1.3, 1.3)}

CASES = [
    alike("grid_sample(x, grid, align_corners=False)", **IMAGES),
    alike("grid_sample(x, grid, 'bilinear', 'reflection', True)", **IMAGES),
    alike("grid_sample(x, grid, 'nearest', 'border', False)", **IMAGES),
    alike(
        "grid_sample(x, grid, 'bicubic', 'reflection', False)",
        x=floats("1 1 2 3"),
        grid=floats("1 1 2 2"),
    ),
    alike("grid_sample(x, grid, 'bilinear', 'zeros', True)", **DEEP),
    alike("affine_grid(theta, (2, 1, 3, 4), False)", theta=floats("batch=2 2 3")),
    alike("affine_grid(theta, [1, 3, 2, 3, 2], True)", theta=floats("1 3 4")),
]
