"""Shape strings in signatures: variables, groups, names, containers and aliases."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, overload

import jaxtyping
from jaxtyping import Float32 as F32

import gradten as gt
from gradten import Bool, Float, Float32, Int, Size, Tensor

x = gt.randn(sample=2, time=3, feature=8)
w = gt.randn(8, 5)


@gt.checked
def project(x: Float[Tensor, "batch seq d"], w: Float[Tensor, "d e"]) -> Float[Tensor, "batch e"]:
    reveal_type(x.mean("seq"))  # is: Float[batch, d]
    return x.mean("seq") @ w


reveal_type(project(x, w))  # is: float32[sample=2, 5]
reveal_type(project(w=w, x=x))  # is: float32[sample=2, 5]
project(x, w.mT)  # tensor-shape: project: w does not fit: d is 8, got 5
project(x.sum(0), w)  # tensor-shape: project: x does not fit: expected 3 dims, got 2
project(x.to(gt.int64), w)  # tensor-dtype: project: x does not fit: expected Float, got int64
project(x.named("seq", "batch", None), w)  # tensor-shape: project: x does not fit: the dim named 'seq' is not where that word stands
project(x, w.named("other", None))  # tensor-shape: project: w does not fit: d is named 'feature' in one argument and 'other' in another
project(x.unchecked(), w.mT)  # raises: project: w does not fit: d is 8, got 5


@gt.checked
def wrong(x: Float[Tensor, "a b"]) -> Float[Tensor, "a b"]:
    return x.mT  # static tensor-shape: wrong: result does not fit: ...


# Without the decorator, sizes are checked and names are not.
def plain(x: Float[Tensor, "batch d"]) -> Float[Tensor, "batch"]:
    x.sum("d")  # static tensor-shape: sum: 'd' is a word of the signature, but no dim's name
    return x.sum(-1)


def exporting(x: Float[Tensor, "n"]) -> Float[Tensor, "row=n"]:
    return x  # static tensor-shape: exporting: result does not fit: nothing names the dim 'row'


@gt.checked
def labelled(x: Float[Tensor, "*batch d"]) -> Float[Tensor, "*batch logit=2*d"]:
    return gt.cat([x, x], -1)


reveal_type(labelled(x))  # is: float32[sample=2, time=3, logit=16]


@gt.checked
def arithmetic(a: Float[Tensor, "n+1"], b: Float[Tensor, "n"], scale: Float[Tensor, "#n"]) -> Float[Tensor, "_"]:
    return a[1:] + b * scale


reveal_type(arithmetic(gt.ones(4), gt.ones(3), gt.ones(1)))  # is: float32[3]
arithmetic(gt.ones(3), gt.ones(3), gt.ones(3))  # tensor-shape: arithmetic: a does not fit: n+1 is 4, got 3


@gt.checked
def mask(n: Size, extra: Size = 1) -> Bool[Tensor, "n n+extra"]:
    return gt.ones(n, n + extra) > 0


reveal_type(mask(3))  # is: bool[3, 4]
reveal_type(mask(x.size("time"), extra=2))  # is: bool[3, 5]


# Containers
@gt.checked
def total(parts: Sequence[Float[Tensor, "n"]], *rest: Float[Tensor, "n"]) -> tuple[Float[Tensor, "n"], int]:
    return gt.stack(list(parts)).sum(0), len(rest)


reveal_type(total([gt.ones(2), gt.ones(2)], gt.ones(2))[0])  # is: float32[2]
total([gt.ones(2), gt.ones(2), gt.ones(3)])  # tensor-shape: total: parts[2] does not fit: n is 2, got 3
total([gt.ones(2)], gt.ones(2), gt.ones(4))  # tensor-shape: total: rest[1] does not fit: n is 2, got 4

# Aliases, and jaxtyping's names
Image = Float32[Tensor, "c h w"]
Cache = tuple[Float[Tensor, "batch past d"], Float[Tensor, "batch past d"]]
Picture = Image


@gt.checked
def turned(image: Picture) -> F32[Tensor, "c w h"]:
    return image.transpose("h", "w")


@gt.checked
def extended(
    k: jaxtyping.Float[Tensor, "batch t d"], cache: Cache | None = None
) -> Float[Tensor, "batch past+t d"]:
    if cache is None:
        return k
    return gt.cat([cache[0], k], 1)


@gt.checked
def joined(k: Float[Tensor, "batch t d"], cache: Cache | None = None) -> Float[Tensor, "batch past+t d"]:
    start = 0 if cache is None else cache[0].size(1)
    if cache is not None:
        k = gt.cat([cache[0], k], 1)
    reveal_type(k[:, start:])  # is: Float[batch, t, d]
    return k


reveal_type(turned(x))  # is: float32[sample=2, feature=8, time=3]
turned(x.to(gt.float64))  # tensor-dtype: turned: image does not fit: expected float32, got float64
reveal_type(extended(x))  # is: float32[sample=2, 3, feature=8]
reveal_type(joined(x, (x, x)))  # is: float32[sample=2, 6, feature=8]
extended(x, (x, x[:, :2]))  # tensor-shape: extended: cache[1] does not fit: past is 3, got time=2


# Annotated variables
def annotated(x: Float[Tensor, "b d"], loaded: Tensor) -> None:
    pooled: Float[Tensor, "b"] = x.sum(0)  # static tensor-shape: assignment: pooled does not fit: expected b, got d
    table: Float[Tensor, "rows d"] = loaded
    reveal_type(x @ table.mT)  # is: Float[b, rows]
    x @ table  # static tensor-shape: matmul: inner dims differ: d and rows
    reveal_type(loaded.checked("b k"))  # is: Tensor[b, k]


# Functions as values, inner functions, overloads and named tuples
def higher(f: Callable[[Float[Tensor, "n d"]], Float[Tensor, "n"]], x: Float[Tensor, "a b"]) -> Float[Tensor, "a"]:
    def halved(y: Float[Tensor, "p q"]) -> Float[Tensor, "p q//2"]:
        return y[:, : y.size(1) // 2]

    reveal_type(halved(x))  # is: Float[a, b//2]
    return f(halved(x))


higher(lambda y: y.sum(1), w)
rows = list(map(labelled, [x, x]))


@overload
def either(x: Float[Tensor, "n"]) -> Float[Tensor, ""]: ...
@overload
def either(x: Int[Tensor, "n"]) -> Int[Tensor, "n"]: ...
def either(x: Tensor) -> Tensor:
    return x.sum() if x.dtype.is_floating_point else x


reveal_type(either(gt.ones(3)))  # is: float32[]
reveal_type(either(gt.arange(3)))  # is: int64[3]


class Pair(NamedTuple):
    left: Float[Tensor, "n"]
    right: Float[Tensor, "n 2"]


reveal_type(Pair(gt.ones(3), gt.ones(3, 2)).right)  # is: float32[3, 2]
Pair(gt.ones(3), gt.ones(4, 2))  # static tensor-shape: Pair: right does not fit: n is 3, got 4
