"""`embedding`, and the sparse layout."""

from tests.ops.table import Case, bools, exact, floats, ints

_TABLE = floats("vocab=5 feature=3")
_REPEATS = exact([[0, 2, 2], [4, 2, 0]], ("batch", "seq"))
_SPARSE = floats("row=4 column=5", sparse=True)


def _embedding(options, theirs=None, *, w=_TABLE, i=_REPEATS, **flags):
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
        i=_REPEATS,
    ),
    Case("gt.embedding(w, i)", None, w=floats("5 3", sparse=True), i=_REPEATS),
    Case("x.to_sparse()", "x.to_sparse()", x=floats("row=2 3"), half=False),
    Case("x.to_sparse()", "x.to_sparse()", x=exact([[0.0, 1.0], [2.0, 0.0]]), half=False),
    Case("x.to_sparse().to_dense()", "x", x=bools("2 3 4")),
    *(
        Case("x.to_dense()", "x.to_dense()", x=floats(dims, sparse=True))
        for dims in ("row=4 5", "6", "2 3 4", "0 3")
    ),
    Case("x @ y", "torch.sparse.mm(x, y)", x=_SPARSE, y=floats("column=5 out=3")),
    Case("x @ y", "torch.sparse.mm(x, y[:, None])[:, 0]", x=_SPARSE, y=floats("5")),
    Case("x.mT @ y", "torch.sparse.mm(x.t(), y)", x=_SPARSE, y=floats("row=4 3")),
    Case("x @ y", "x.to_dense() @ y", x=floats("0 3", sparse=True), y=floats("3 2")),
    Case("(x * 2, 0.5 * x, x / 4, -x)", "(x * 2, 0.5 * x, x / 4, -x)", x=_SPARSE),
    Case("(x + y, x - y)", "(x + y, x - y)", x=_SPARSE, y=_SPARSE),
    Case("x.to(gt.float64)", "x.to(torch.float64)", x=_SPARSE),
]
