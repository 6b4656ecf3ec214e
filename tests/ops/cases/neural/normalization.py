"""Rows for the operations in `_ops/neural/normalization.py`."""

from tests.ops.operands import CUBE, IMAGES, SEQUENCES
from tests.ops.table import Case, alike, floats

GAIN = floats("4")
ROWS = floats("batch=3 feature=4")
RUNNING = {"m": floats("4", grad=False), "v": floats("4", 0.5, 2, grad=False)}

CASES = [
    alike("layer_norm(x, (4,), w, b)", x=CUBE, w=GAIN, b=GAIN),
    alike("layer_norm(x, [3, 4], eps=0.1)", x=CUBE),
    Case("gt.layer_norm(x, 4, bias=b)", "F.layer_norm(x, (4,), bias=b)", x=GAIN, b=GAIN),
    alike("layer_norm(x, (4,), w)", x=floats("0 4"), w=GAIN),
    alike("rms_norm(x, (4,), w, 1e-3)", x=CUBE, w=GAIN),
    alike("rms_norm(x, (3, 4))", x=CUBE),
    alike("group_norm(x, 2, w, b)", x=IMAGES, w=GAIN, b=GAIN),
    alike("group_norm(x, 1)", x=ROWS),
    alike("batch_norm(x, None, None, w, b, True)", x=IMAGES, w=GAIN, b=GAIN),
    alike("batch_norm(x, None, None, training=True)", x=ROWS),
    alike("batch_norm(x, m, v, w, b)", x=SEQUENCES, w=GAIN, b=GAIN, **RUNNING),
    alike("instance_norm(x, weight=w, bias=b)", x=IMAGES, w=GAIN, b=GAIN),
    alike("instance_norm(x, m, v, use_input_stats=False)", x=SEQUENCES, **RUNNING),
]
