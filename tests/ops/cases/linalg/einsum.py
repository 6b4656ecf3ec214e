"""Rows for the operations in `_ops/linalg/einsum.py`."""

from tests.ops.table import Case, floats, ints


def letters(equation, **operands):
    call = f"einsum({equation!r}, {', '.join(operands)})"
    return Case(f"gt.{call}", f"torch.{call}", **operands)


X = floats("batch=2 seq=3 width=4")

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
]
