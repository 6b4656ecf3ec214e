"""Rows for the operations in `_ops/neural/convolution.py`."""

from tests.ops.operands import IMAGE, IMAGES, SEQUENCES, VOLUMES
from tests.ops.table import Case, alike, floats

CASES = [
    alike("conv1d(x, w, b)", x=SEQUENCES, w=floats("out=3 channel=4 3"), b=floats("3")),
    alike("conv1d(x, w, None, 2, 3, 2, 2)", x=SEQUENCES, w=floats("6 2 3")),
    alike("conv1d(x, w, padding='valid')", x=floats("2 4"), w=floats("3 2 4")),
    alike("conv1d(x, w, padding='same', dilation=2)", x=SEQUENCES, w=floats("2 4 3")),
    Case(
        "gt.conv1d(x, w, padding='same')",
        "F.conv1d(F.pad(x, (1, 2)), w)",
        x=SEQUENCES,
        w=floats("2 4 4"),
    ),
    alike("conv2d(x, w, b, padding=1)", x=IMAGES, w=floats("3 4 3 3"), b=floats("3")),
    alike("conv2d(x, w, None, (2, 3), [0, 2], (2, 1))", x=IMAGES, w=floats("2 4 2 3")),
    alike("conv2d(x, w, groups=4, padding='same')", x=IMAGES, w=floats("4 1 3 3")),
    alike("conv2d(x, w, groups=4, stride=2)", x=IMAGES, w=floats("8 1 2 2")),
    alike("conv2d(x, w, b)", x=IMAGE, w=floats("3 2 1 1"), b=floats("3")),
    alike("conv2d(x, w, b)", x=floats("0 2 3 3"), w=floats("3 2 2 2"), b=floats("3")),
    alike("conv_transpose1d(x, w, b, 2)", x=SEQUENCES, w=floats("4 3 3"), b=floats("3")),
    alike("conv_transpose1d(x, w, None, 1, 1, 2, 2, 3)", x=floats("4 3"), w=floats("4 1 2")),
    alike("conv_transpose2d(x, w, stride=2)", x=IMAGE, w=floats("2 3 2 2")),
    alike(
        "conv_transpose2d(x, w, b, (2, 3), (1, 2), (1, 0), 2, (1, 2))",
        x=IMAGES,
        w=floats("4 1 3 2"),
        b=floats("2"),
    ),
    alike("conv3d(x, w, b, padding=1)", x=VOLUMES, w=floats("3 2 3 3 3"), b=floats("3")),
    alike(
        "conv3d(x, w, None, (2, 1, 2), (3, 0, 1), (2, 1, 1), 2)", x=VOLUMES, w=floats("4 1 2 2 3")
    ),
    alike("conv3d(x, w, padding='same')", x=floats("2 1 3 3"), w=floats("1 2 5 1 3")),
    alike(
        "conv_transpose3d(x, w, b, 2)", x=floats("2 2 2 3"), w=floats("2 3 2 2 2"), b=floats("3")
    ),
    alike(
        "conv_transpose3d(x, w, None, (3, 1, 2), 1, (2, 0, 1), 2)", x=VOLUMES, w=floats("2 1 2 3 3")
    ),
]
