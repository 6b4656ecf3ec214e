"""Rows for the operations in `_ops/neural/interpolate.py`."""

from tests.ops.operands import IMAGES, SEQUENCES
from tests.ops.table import alike, floats

CASES = [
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
    alike("interpolate(x, (2, 4), mode='bilinear', antialias=True)", x=IMAGES),
    alike("interpolate(x, scale_factor=(1.5, 0.4), mode='bicubic', antialias=True)", x=IMAGES),
    alike("interpolate(x, (3, 8), None, 'bicubic', True, antialias=True)", x=IMAGES),
    alike("interpolate(x, None, 1.7, 'linear', recompute_scale_factor=True)", x=SEQUENCES),
]
