"""`einsum`, `rearrange`, `reduce` and `replicate`."""

from tests.ops.table import Case, bools, exact, floats, ints

X = floats("batch=2 seq=3 width=4")


def letters(equation, **operands):
    call = f"einsum({equation!r}, {', '.join(operands)})"
    return Case(f"gt.{call}", f"torch.{call}", **operands)


CASES = [
    letters("bij,bjk->bik", a=X, b=floats("2 width=4 out=5")),
    letters("bqd, bkd -> bkq", a=X, b=X),
    letters("ij,jk", a=floats("2 3"), b=floats("3 4")),
    letters("bA", a=floats("2 3")),
    letters("ii", a=floats("row=3 column=3")),
    letters("iji->ji", a=floats("3 2 3")),
    letters("iii,i->i", a=floats("2 2 2"), b=floats("2")),
    letters("...ij,...jk", a=floats("2 1 3 4"), b=floats("5 4 2")),
    letters("i...->i", a=X),
    letters("... ij -> ... ji", a=X),
    letters("i,j->ji", a=floats("2"), b=floats("3")),
    letters(",i->i", a=floats(""), b=floats("3")),
    letters("bi,oij,bj->bo", a=floats("2 3"), w=floats("5 3 4"), b=floats("2 4")),
    letters("ij,jk->ik", a=floats("2 0"), b=floats("0 3")),
    letters("ii->i", a=floats("0 0")),
    letters("ij,jk->ik", a=ints("2 3"), b=ints("3 1")),
    Case("gt.einsum('ij,j->i', [a, b])", "a @ b", a=floats("2 3"), b=floats("3")),
    Case(
        "gt.einsum('batch seq width, width out -> batch out', x, w)",
        "(x @ w).sum(1)",
        x=X,
        w=floats("4 5"),
    ),
    Case("gt.einsum('... width, ... width -> ...', x, x)", "(x * x).sum(-1)", x=X),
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
