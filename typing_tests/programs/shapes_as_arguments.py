"""Sizes that come from a shape with a group, and arguments that fit no sizes."""

import gradten as gt
from gradten import Float, Int, Size, Tensor


@gt.checked
def groups(x: Float[Tensor, "*batch d"], h: Size) -> Float[Tensor, "*batch d"]:
    x.reshape(*x.shape[:-1], h, -1) @ gt.ones(h, 2)  # static tensor-shape: matmul: inner dims differ...
    gt.zeros(x.shape) @ gt.ones(h, 2)  # static tensor-shape: matmul: inner dims differ...
    x.reshape(*x.shape[:-1], h)  # static tensor-shape: reshape: ...
    return x.reshape(*x.shape[:-1], h, -1).reshape(x.shape) + gt.zeros(x.shape)


@gt.checked
def padded(x: Float[Tensor, "*batch d"]) -> None:
    reveal_type(gt.ones(1).expand(x[..., :1].shape))  # is: float32[*batch, 1]


@gt.checked
def bounds(table: Float[Tensor, "n d"], ids: Int[Tensor, "b t"], n: Size) -> None:
    table[: ids.max()]
    table[:ids]  # static tensor-shape: indexing: a slice's bound must be an int, got a tensor of shape [b, t]
    gt.randint(0, n, 4)
    gt.randint(n, 0, 4)  # static tensor-argument: randint: low must be less than high, got n and 0


@gt.checked
def head(y: Float[Tensor, "batch out"], regression: bool) -> Tensor:
    return y.squeeze(-1) if regression else y


def may_be_one(n: int) -> None:
    gt.zeros(2, a=n).reshape(a=2)


may_be_one(1)
gt.arange(3, 2)  # tensor-argument: arange: a step of 1 does not lead from 3 to 2


@gt.checked
def named_in_passing(x: Float[Tensor, "n d"], wide: bool) -> None:
    if (rows := x.size("n")) > 1:
        reveal_type(gt.ones(rows, 2 * rows))  # is: float32[n, 2*n]
    columns = 3
    if wide and (columns := x.size("d")):
        pass
    reveal_type(gt.ones(columns))  # is: float32[?]
