"""The operands that the rows of several files in `cases/` use."""

from functools import partial

from tests.ops.table import INF, NAN, exact, floats

SCALAR = floats("")
VECTOR = floats("seq=5")
MATRIX = floats("row=3 column=4")
CUBE = floats("batch=2 seq=3 feature=4")
SEQUENCES = floats("batch=2 channel=4 time=7")
IMAGES = floats("batch=2 channel=4 row=5 column=6")
VOLUMES = floats("batch=2 channel=2 depth=4 row=3 column=5")
IMAGE = floats("channel=2 row=5 column=7")
COUNTS = exact([-7, -1, 0, 5, 8])
features = partial(floats, "batch=2 feature=3")

# For pointwise operations. `EDGE_ROWS` and `EDGE_COLUMNS` together hold each pair of the values.
EDGE_VALUES = [0.0, -0.0, 1.0, -1.0, -2.5, 0.5, 3.0, INF, -INF, NAN]
EDGES = exact(EDGE_VALUES)
EDGE_ROWS = exact([EDGE_VALUES] * len(EDGE_VALUES))
EDGE_COLUMNS = exact([[value] * len(EDGE_VALUES) for value in EDGE_VALUES])

# For reductions.
EMPTY_ROWS = floats("3 0")
TIES = exact([[1.0, 3.0, 3.0, 0.0, 1.0], [-0.0, 0.0, -INF, 0.0, -INF]])
NANS = exact([[1.0, NAN, 3.0, INF], [2.0, 0.5, -1.0, 4.0]])
ZEROS = exact([[2.0, 0.0, 3.0, -1.5], [0.0, 2.0, 0.0, 3.0], [1.0, 2.0, 3.0, 0.5], [0.0] * 4])
