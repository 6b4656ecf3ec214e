"""Rows for the operations in `_ops/index/embedding.py`."""

from tests.ops.table import Case, exact, floats, ints

TABLE = floats("vocab=5 feature=3")
REPEATS = exact([[0, 2, 2], [4, 2, 0]], ("batch", "seq"))


def _embedding(options, theirs=None, *, w=TABLE, i=REPEATS, **flags):
    reference = f"F.embedding(i, w{options if theirs is None else theirs})"
    return Case(f"gt.embedding(w, i{options})", reference, w=w, i=i, **flags)


CASES = [
    _embedding(""),
    _embedding("", i=ints("7", 0, 5, dtype="int32")),
    _embedding("", i=ints("", 0, 5)),
    _embedding("", i=ints("0 2", 0, 5)),
    _embedding("", w=floats("0 3"), i=ints("0", 0, 5)),
    _embedding("", w=ints("5 3")),
    _embedding(", padding_idx=2", smooth=False),
    _embedding(", padding_idx=-1", smooth=False),
    _embedding(", scale_grad_by_freq=True", smooth=False),
    _embedding(", padding_idx=0, scale_grad_by_freq=True", smooth=False),
    _embedding(", sparse_grad=True", ", sparse=True", half=False),
    _embedding(", sparse_grad=True", "", i=ints("0", 0, 5), half=False),
    _embedding(
        ", padding_idx=0, scale_grad_by_freq=True, sparse_grad=True",
        ", padding_idx=0, scale_grad_by_freq=True",
        smooth=False,
        half=False,
    ),
    # PyTorch takes no sparse weight. Each element of a row that is looked up gets a gradient.
    Case(
        "gt.embedding(w, i)",
        "F.embedding(i, w.detach().to_dense())",
        w=floats("5 3", sparse=True, grad=False),
        i=REPEATS,
    ),
    Case("gt.embedding(w, i)", None, w=floats("5 3", sparse=True), i=REPEATS),
    Case(
        "gt.embedding(w.clone(), i, max_norm=1.5, norm_type=1.0)",
        "F.embedding(i, w.clone(), max_norm=1.5, norm_type=1.0)",
        w=floats("5 2", grad=False),
        i=ints("7", 0, 5),
    ),
]
