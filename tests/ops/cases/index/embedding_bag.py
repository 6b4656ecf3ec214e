"""Rows for the operations in `_ops/index/embedding_bag.py`."""

from tests.ops.table import alike, exact, floats, ints

TABLE = floats("vocab=5 feature=3")
RAGGED = {"i": exact([1, 4, 4, 0, 2, 1]), "w": TABLE, "o": exact([0, 3, 3, 4], ("bag",))}

CASES = [
    alike("embedding_bag(i, w, o)", **RAGGED),
    alike("embedding_bag(i, w, o, mode='max', padding_idx=0)", **RAGGED),
    alike("embedding_bag(i, w, o, mode='sum', per_sample_weights=s)", **RAGGED, s=floats("6")),
    alike("embedding_bag(i, w, o, include_last_offset=True)", **RAGGED | {"o": exact([0, 2, 6])}),
    alike("embedding_bag(i, w, padding_idx=-1)", i=ints("batch=3 seq=4", 2, 5), w=TABLE),
    alike(
        "embedding_bag(i, w.clone(), o, max_norm=1.0)", **RAGGED | {"w": floats("5 3", grad=False)}
    ),
]
