"""Rows for the operations in `_ops/shape/einops.py`."""

from tests.ops.table import Case, bools, exact, floats

X = floats("batch=2 seq=3 width=4")

CASES = [
    Case(
        "gt.rearrange(x, 'b t (head c) -> b head t c', head=2)",
        "x.reshape(2, 3, 2, 2).transpose(1, 2)",
        x=X,
    ),
    Case("gt.rearrange(x, 'batch seq d -> (seq batch) d')", "x.transpose(0, 1).flatten(0, 1)", x=X),
    Case("gt.rearrange(x, '... d -> d 1 ... ()')", "x.permute(2, 0, 1)[:, None, ..., None]", x=X),
    Case("gt.rearrange(x, 'b ... -> (...) b')", "x.flatten(1).T", x=X),
    Case("gt.rearrange(x, '1 n () -> n', n=3)", "x.flatten()", x=bools("1 seq=3 1")),
    Case("gt.rearrange(x, '... -> (...)')", "x[None]", x=floats("")),
    Case("gt.rearrange(x, '(a b) c -> b (c a)', b=2)", "x.reshape(2, 0)", x=floats("0 3")),
    Case(
        "gt.replicate(x, 'b t d -> t n b d', n=5)",
        "x.transpose(0, 1)[:, None].expand(3, 5, 2, 4)",
        x=X,
    ),
    Case(
        "gt.replicate(x, 'b t d -> (2 b) t (d 2)')",
        "x.repeat(2, 1, 1).repeat_interleave(2, 2)",
        x=X,
    ),
    Case("gt.replicate(x, '... -> n ...', n=0)", "x.expand(0, 2, 3, 4)", x=X),
    Case("gt.reduce(x, 'b t (d 2) -> d b', 'mean')", "x.reshape(2, 3, 2, 2).mean((1, 3)).T", x=X),
    Case("gt.reduce(x, 'b ... -> b ()', 'sum')", "x.sum((1, 2))[:, None]", x=X),
    Case("gt.reduce(x, 'b t d -> b (t d)', 'sum')", "x.flatten(1).long()", x=bools("2 3 4")),
    Case("gt.reduce(x, 'b n -> b', 'sum')", "x.sum(1)", x=floats("2 0")),
    Case("gt.reduce(x, 'b n -> n', 'min')", "x.amin(0)", x=floats("2 0")),
    Case("gt.reduce(x, '(n k) -> n', 'max', k=2)", "x.view(2, 2).amax(1)", x=exact([1.0, 1, 0, 2])),
    Case("gt.reduce(x, 'b t d -> t', 'prod')", "x.prod(2).prod(0)", x=X),
    Case("gt.reduce(x, 'b n -> b', 'any')", "x.any(1)", x=bools("4 2")),
    Case("gt.reduce(x, 'b n ->', 'all')", "x.all()", x=bools("2 2")),
]
