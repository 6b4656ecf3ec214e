"""Views, joins, pieces, padding, indexing and scattering."""

from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints

X = floats("batch=2 seq=3 feature=4")
MATRIX = floats("row=3 column=4")
VECTOR = floats("seq=5")
SCALAR = floats("")
EMPTY = floats("batch=0 feature=3")
MASK = exact([[True, False, True], [False, False, True]], ("batch", "seq"))


def same(call, **operands):
    """A call that PyTorch spells alike."""
    return Case(call, call.replace("gt.", "torch."), **operands)


def padded(amounts, mode="constant", value=None, x=X):
    arguments = f"x, {amounts}, {mode!r}, {value}"
    return Case(f"gt.pad({arguments})", f"F.pad({arguments})", x=x)


VIEWS = [
    Case("x.permute('feature', 0, 'seq')", "x.permute(2, 0, 1)", x=X),
    same("gt.permute(x, (1, -1, 0))", x=X),
    same("x.permute(())", x=SCALAR),
    Case("gt.movedim(x, 'feature', 0)", "torch.movedim(x, 2, 0)", x=X),
    same("x.movedim(0, -1)", x=X),
    same("x.movedim((0, 1), (2, 0))", x=X),
    same("x.t()", x=MATRIX),
    same("x.t()", x=VECTOR),
    Case("gt.unsqueeze(x, 'seq')", "x.unsqueeze(1)", x=X),
    same("x.unsqueeze(-1)", x=X),
    same("x.unsqueeze(3)", x=X),
    same("x.unsqueeze(0)", x=SCALAR),
    Case("gt.squeeze(x, 'output')", "x.squeeze(1)", x=floats("batch=1 output=1")),
    same("x.squeeze((0, -1))", x=floats("1 3 1")),
    Case("gt.unflatten(x, 'feature', {'a': 2, 'b': -1})", "x.unflatten(2, (2, -1))", x=X),
    same("x.unflatten(0, (1, 2, 1))", x=X),
    same("x.view(6, -1)", x=floats("24")),
    Case("x.view_as(y)", "x.reshape_as(y)", x=floats("12"), y=MATRIX),
    same("x.reshape_as(y)", x=floats("2 6"), y=MATRIX),
    same("x.expand(2, -1, 4)", x=floats("seq=3 1")),
    Case("x.expand(batch=2, seq=5)", "x.expand(2, 5)", x=VECTOR),
    same("x.expand(0, 3)", x=floats("1 3")),
    same("gt.broadcast_to(x, (2, 3))", x=SCALAR),
    same("x.expand_as(y)", x=floats("seq=3 1"), y=X),
    same("x.expand_as(y)", x=floats("feature=4"), y=ints("2 4")),
    Case("x.align_as(y)", "x.T[:, None]", x=floats("feature=4 batch=2"), y=X),
]

JOINS = [
    Case("gt.cat([x, y], 'seq')", "torch.cat([x, y], 1)", x=X, y=floats("2 1 4")),
    same("gt.cat((x, y, x), dim=-1)", x=MATRIX, y=floats("row=3 extra=2", grad=False)),
    same("gt.cat([x, y])", x=EMPTY, y=floats("2 3")),
    same("gt.cat([x, x])", x=bools("2")),
    same("gt.stack([x, y])", x=MATRIX, y=floats("3 4")),
    Case("gt.stack([x, x], 'seq')", "torch.stack([x, x], 1)", x=X),
    same("gt.stack([x, y], -1)", x=SCALAR, y=SCALAR),
    Case("gt.chunk(x, 2, 'feature')", "x.chunk(2, 2)", x=X),
    same("x.chunk(3)[1]", x=MATRIX),
    same("gt.split(x, 2)", x=VECTOR),
    same("x.split([1, 0, 3], dim=-1)", x=X),
    Case("gt.unbind(x, 'seq')", "x.unbind(1)", x=X),
    same("x.unbind()", x=VECTOR),
    same("[a * b for a, b in zip(x, x.flip(0))]", x=MATRIX),
]

INDEXING = [
    same("x[1]", x=X),
    same("x[1:3]", x=VECTOR),
    same("x[-1, 2, 0]", x=X),
    same("x[:, 1:, None, :-1]", x=X),
    same("x[..., 1::2]", x=X),
    same("x[:, -7:]", x=X),
    same("x[:, 3:]", x=X),
    same("x[None, ...]", x=SCALAR),
    Case("x[:, ::-2]", "x.flip(1)[:, ::2]", x=X),
    same("x[i]", x=MATRIX, i=ints("batch=2 seq=4", 0, 3)),
    same("x[i]", x=floats("5 40"), i=ints("9", 0, 5)),
    same("x[:, i]", x=X, i=ints("5", 0, 3, dtype="int32")),
    same("x[i, :, j]", x=X, i=ints("3 1", 0, 2), j=ints("1 2", 0, 4)),
    same("x[:, i, j]", x=X, i=ints("5", 0, 3), j=ints("5", 0, 4)),
    same("x[:, i]", x=X, i=ints("", 0, 3)),
    same("x[i]", x=VECTOR, i=ints("", 0, 3)),
    same("x[i]", x=MATRIX, i=ints("0", 0, 3)),
    same("x[:, [2, -1, 0]]", x=X),
    same("x[m]", x=X, m=MASK),
    same("x[:, m]", x=X, m=exact([False, True, True])),
    same("x[m]", x=VECTOR, m=exact([False] * 5)),
    same("x[m]", x=SCALAR, m=exact(True)),
    Case("gt.select(x, 'seq', -1)", "x.select(1, -1)", x=X),
    Case("gt.narrow(x, 'feature', 1, 2)", "x.narrow(2, 1, 2)", x=X),
    same("x.narrow(0, -2, 2)", x=VECTOR),
]

REPEATS = [
    same("x.repeat(2, 1, 2)", x=MATRIX),
    same("x.repeat((0, 2))", x=MATRIX),
    same("x.repeat(2, 2)", x=EMPTY),
    same("gt.tile(x, (2,))", x=X),
    same("x.tile(2, 3)", x=VECTOR),
    Case("gt.repeat_interleave(x, 2, 'seq')", "x.repeat_interleave(2, 1)", x=X),
    same("x.repeat_interleave(3)", x=MATRIX),
    same("x.repeat_interleave(n, 0)", x=MATRIX, n=exact([2, 0, 1])),
    same("x.repeat_interleave(n)", x=MATRIX, n=exact([2])),
    padded((1, 2)),
    padded((-1, 2, 1, -2), value=1.5),
    padded((1, 0), value=-INF, x=exact([1.0, NAN])),
    padded((1, 1, 1, 0), value=7, x=ints("0 2")),
    padded((3, 1, 0, 2), "reflect"),
    padded((-2, 3), "reflect"),
    padded((2, 5, 1, -1), "replicate"),
    padded((4, 1, 2, 0), "circular"),
    padded((-1, 2), "circular"),
    Case("gt.flip(x, 'seq')", "x.flip(1)", x=X),
    same("x.flip((0, -1))", x=X),
    Case("gt.roll(x, 1, 'seq')", "x.roll(1, 1)", x=X),
    same("x.roll((-5, 2), (2, 0))", x=X),
    same("x.roll(5)", x=MATRIX),
    same("x.roll(1, 0)", x=EMPTY),
]

GRIDS = [
    same("gt.diagonal(x)", x=MATRIX),
    Case("x.diagonal(-1, 'feature', 'seq')", "x.diagonal(-1, 2, 1)", x=X),
    same("x.diagonal(2)", x=MATRIX),
    same("x.diagonal(4)", x=MATRIX),
    same("gt.diag(x)", x=VECTOR),
    same("x.diag(-2)", x=VECTOR),
    same("x.diag(1)", x=MATRIX),
    same("gt.diag_embed(x)", x=MATRIX),
    same("x.diag_embed(1, 2, 0)", x=MATRIX),
    same("gt.meshgrid(x, y, indexing='ij')", x=VECTOR, y=floats("column=2", grad=False)),
    same("gt.meshgrid([x, y, x], indexing='xy')", x=floats("3"), y=floats("2")),
    Case("x.unfold('seq', 2, 1)", "x.unfold(1, 2, 1)", x=X),
    same("x.unfold(0, 2, 2)", x=VECTOR),
    Case("gt.pixel_shuffle(x, 2)", "F.pixel_shuffle(x, 2)", x=floats("2 channel=8 row=2 3")),
    Case("gt.pixel_unshuffle(x, 2)", "F.pixel_unshuffle(x, 2)", x=floats("channel=2 row=4 6")),
]

PICKS = [
    Case("gt.gather(x, 'seq', i)", "x.gather(1, i)", x=X, i=ints("2 5 4", 0, 3)),
    same("x.gather(-1, i)", x=bools("2 3"), i=ints("batch=2 choice=1", 0, 3)),
    same("x.gather(1, i[:, None].expand(2, 5, 4))", x=X, i=ints("5", 0, 3)),
    same("gt.take_along_dim(x, i, 1)", x=X, i=ints("2 2 1", 0, 3)),
    same("x.take_along_dim(i, 1)", x=floats("1 4"), i=ints("3 2", 0, 4)),
    same("x.take_along_dim(i)", x=MATRIX, i=ints("2 2", 0, 12)),
    Case("gt.index_select(x, 'seq', i)", "x.index_select(1, i)", x=X, i=ints("5", 0, 3)),
    same("x.index_select(0, i)", x=ints("3 2", dtype="int8"), i=ints("", 0, 3)),
    same("gt.masked_select(x, m)", x=floats("4 1 3"), m=MASK),
    same("x.masked_select(m)", x=SCALAR, m=exact(True)),
    same("gt.nonzero(x)", x=exact([[0.0, NAN, -0.0], [2.0, 0.0, 1.0]], grad=False)),
    same("m.nonzero(as_tuple=True)", m=MASK),
    same("x.nonzero()", x=exact(3)),
    same("x.nonzero()", x=ints("0 2")),
    Case("gt.one_hot(i, 5)", "F.one_hot(i, 5)", i=ints("batch=2 seq=3", 0, 5)),
    Case("gt.one_hot(i)", "F.one_hot(i)", i=exact(2)),
    Case(
        "gt.scatter(x, 'column', i, y)",
        "x.scatter(1, i, y)",
        x=MATRIX,
        i=exact([[3, 0], [1, 2], [0, 1]]),
        y=floats("3 2"),
    ),
    same("x.scatter(0, i, 2.5)", x=MATRIX, i=ints("2 4", 0, 3)),
    same("x.scatter(0, i, True)", x=bools("4"), i=ints("2", 0, 4)),
    same("gt.scatter_add(x, 1, i, y)", x=X, i=ints("2 5 4", 0, 3), y=floats("2 5 4")),
    same("x.scatter_add(0, i.expand(6, 4), y)", x=MATRIX, i=ints("6 1", 0, 3), y=floats("6 4")),
    same("x.scatter_add(0, i, y)", x=ints("3"), i=ints("7", 0, 3), y=ints("7")),
    Case(
        "gt.index_add(x, 'row', i, y)",
        "x.index_add(0, i, y)",
        x=MATRIX,
        i=ints("edge=6", 0, 3),
        y=floats("edge=6 column=4"),
    ),
    same("x.index_add(0, i, y)", x=floats("3 40"), i=ints("6", 0, 3), y=floats("6 40")),
    same("x.index_add(1, i, y, alpha=-2)", x=X, i=ints("5", 0, 3), y=floats("2 5 4")),
    same("gt.index_put(x, (i, j), y)", x=X, i=exact([0, 1]), j=exact([2, 0]), y=floats("4")),
    same("x.index_put([i], y, True)", x=MATRIX, i=ints("5", 0, 3), y=floats("5 4")),
    same("x.index_put((m,), y)", x=X, m=MASK, y=floats("3 1")),
    Case("x.index_put((m,), 0.5)", "x.masked_fill(m[..., None], 0.5)", x=X, m=MASK),
]

EDGES = exact([[2, 0, 2, 1], [1, 3, 1, 0]])
BUILT = "torch.zeros(3, 4, dtype=v.dtype).index_put(tuple(i), v, accumulate=True)"
SPARSE = floats("3 4", sparse=True)

ENTRIES = [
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
    Case("x.indices()", "x.coalesce().indices()", x=SPARSE),
    Case("x.values()", "x.coalesce().values()", x=SPARSE),
    Case("x.t().to_dense()", "x.t().to_dense()", x=SPARSE),
]

CASES = VIEWS + JOINS + INDEXING + REPEATS + GRIDS + PICKS + ENTRIES
