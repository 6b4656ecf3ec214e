"""Rows for the operations in `_ops/convert/sparse.py`."""

from tests.ops.table import Case, bools, exact, floats

SPARSE = floats("row=4 column=5", sparse=True)
BUILT = "torch.zeros(3, 4, dtype=v.dtype).index_put(tuple(i), v, accumulate=True)"
EDGES = exact([[2, 0, 2, 1], [1, 3, 1, 0]])
UNNAMED_SPARSE = floats("3 4", sparse=True)

CASES = [
    Case("x.to_sparse()", "x.to_sparse()", x=floats("row=2 3"), half=False),
    Case("x.to_sparse()", "x.to_sparse()", x=exact([[0.0, 1.0], [2.0, 0.0]]), half=False),
    Case("x.to_sparse().to_dense()", "x", x=bools("2 3 4")),
    *(
        Case("x.to_dense()", "x.to_dense()", x=floats(dims, sparse=True))
        for dims in ("row=4 5", "6", "2 3 4", "0 3")
    ),
    Case("x @ y", "torch.sparse.mm(x, y)", x=SPARSE, y=floats("column=5 out=3")),
    Case("x @ y", "torch.sparse.mm(x, y[:, None])[:, 0]", x=SPARSE, y=floats("5")),
    Case("x.mT @ y", "torch.sparse.mm(x.t(), y)", x=SPARSE, y=floats("row=4 3")),
    Case("x @ y", "x.to_dense() @ y", x=floats("0 3", sparse=True), y=floats("3 2")),
    Case("(x * 2, 0.5 * x, x / 4, -x)", "(x * 2, 0.5 * x, x / 4, -x)", x=SPARSE),
    Case("(x + y, x - y)", "(x + y, x - y)", x=SPARSE, y=SPARSE),
    Case("x.to(gt.float64)", "x.to(torch.float64)", x=SPARSE),
    Case(
        "gt.sparse_coo_tensor(i, v, (3, 4)).to_dense()", BUILT, i=EDGES, v=floats("4"), half=False
    ),
    Case(
        "gt.sparse_coo_tensor(i, v, {'row': 3, 'column': 4}) @ x",
        f"{BUILT} @ x",
        i=EDGES,
        v=floats("edge=4"),
        x=floats("4 2"),
        half=False,
    ),
    Case("x.indices()", "x.coalesce().indices()", x=UNNAMED_SPARSE),
    Case("x.values()", "x.coalesce().values()", x=UNNAMED_SPARSE),
    Case("x.t().to_dense()", "x.t().to_dense()", x=UNNAMED_SPARSE),
]
