"""Rows for the operations in `_ops/neural/dropout.py`."""

from tests.ops.operands import CUBE, IMAGES, SEQUENCES
from tests.ops.table import alike, floats

CASES = [
    alike("dropout(x, 0.3)", x=CUBE, random=True),
    alike("dropout(x, 0.3, False)", x=CUBE),
    alike("dropout(x, 0)", x=CUBE),
    alike("dropout(x, 1.0)", x=floats("")),
    alike("dropout1d(x)", x=SEQUENCES, random=True),
    alike("dropout2d(x)", x=IMAGES, random=True),
    alike("dropout3d(x)", x=floats("batch=2 channel=3 2 2 2"), random=True),
    alike("alpha_dropout(x, 0.3, True)", x=floats("batch=2 feature=5"), random=True),
    alike("alpha_dropout(x, 1.0, True)", x=floats("3")),
    alike("feature_alpha_dropout(x, 0.3, True)", x=floats("batch=2 channel=3 4"), random=True),
    alike("rrelu(x, 0.1, 0.5)", x=floats("5")),
    alike("rrelu(x, 0.25, 0.25, True)", x=floats("5"), random=True),
]
