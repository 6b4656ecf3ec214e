"""Convolution, pooling and interpolation."""

from tests.ops.table import INF, NAN, Case, exact, floats


def alike(call, **operands):
    """A row whose call is spelled the same in PyTorch."""
    return Case(f"gt.{call}", f"F.{call}", **operands)


SEQUENCES = floats("batch=2 channel=4 time=7")
IMAGES = floats("batch=2 channel=4 row=5 column=6")
IMAGE = floats("channel=2 row=5 column=7")
TIES = exact([[[1.0, 2.0, 2.0], [2.0, 0.0, 2.0], [-INF, -INF, 2.0]]])

CONVOLUTIONS = [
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
]

POOLS = [
    alike("max_pool1d(x, 2)", x=SEQUENCES),
    alike("max_pool1d(x, 3, 2, 1, 2, True)", x=SEQUENCES),
    alike("max_pool1d(x, 2)", x=exact([[1.0, NAN, 3.0, 2.0]])),
    alike("max_pool1d(x, 3, dilation=2, ceil_mode=True)", x=floats("4 3")),
    alike("max_pool2d(x, 3, 2, 1)", x=IMAGES),
    alike("max_pool2d(x, (2, 3), padding=1, ceil_mode=True)", x=IMAGE),
    alike("max_pool2d(x, 2, 1, 1)", x=TIES),
    alike("max_pool2d(x, 2)", x=floats("0 2 4 4")),
    alike("avg_pool1d(x, 3, 2, 1)", x=SEQUENCES),
    alike("avg_pool1d(x, 4, 3, 1, True)", x=floats("2 7")),
    alike("avg_pool2d(x, 2)", x=IMAGES),
    alike("avg_pool2d(x, (3, 2), 2, 1, True, False)", x=IMAGES),
    alike("avg_pool2d(x, 3, 2, 1, True)", x=IMAGES),
    alike("adaptive_avg_pool1d(x, 3)", x=SEQUENCES),
    alike("adaptive_avg_pool1d(x, 3)", x=exact([[1.0, INF, 2.0, 3.0, 4.0]])),
    alike("adaptive_avg_pool2d(x, 1)", x=IMAGES),
    alike("adaptive_avg_pool2d(x, (None, 3))", x=IMAGES),
    alike("adaptive_avg_pool2d(x, (7, 4))", x=IMAGE),
    alike("adaptive_max_pool1d(x, 1)", x=SEQUENCES),
    alike("adaptive_max_pool1d(x, 9)", x=SEQUENCES),
    alike("adaptive_max_pool2d(x, (3, 4))", x=IMAGES),
    alike("adaptive_max_pool2d(x, 1)", x=TIES),
    alike("adaptive_max_pool2d(x, 2)", x=TIES),
]

INTERPOLATIONS = [
    alike("interpolate(x, scale_factor=2)", x=IMAGES),
    alike("interpolate(x, (3, 11))", x=IMAGES),
    alike("interpolate(x, scale_factor=1.7, mode='nearest-exact')", x=SEQUENCES),
    alike("interpolate(x, 12, mode='linear')", x=SEQUENCES),
    alike("interpolate(x, 1, mode='linear', align_corners=True)", x=SEQUENCES),
    alike("interpolate(x, scale_factor=(1.5, 0.6), mode='bilinear')", x=IMAGES),
    alike("interpolate(x, [8, 6], mode='bilinear', align_corners=True)", x=IMAGES),
    alike("interpolate(x, scale_factor=(1.5, 0.6), mode='bicubic')", x=IMAGES),
    alike("interpolate(x, (8, 1), mode='bicubic', align_corners=True)", x=IMAGES),
    alike("interpolate(x, (3, 8), mode='area')", x=IMAGES),
    alike("interpolate(x, 3, mode='trilinear')", x=floats("1 2 2 4 1")),
    alike("interpolate(x, 3, mode='linear')", x=floats("0 2 2")),
]

CASES = CONVOLUTIONS + POOLS + INTERPOLATIONS
