"""The rarer forms of shape strings: functions, powers, remainders, braces and `#*group`."""

import gradten as gt
from gradten import Float, Size, Tensor, nn


@gt.checked
def diagonal(x: Float[Tensor, "a b"]) -> Float[Tensor, "min(a,b)"]:
    return x.diagonal()


@gt.checked
def padded(x: Float[Tensor, "a"], y: Float[Tensor, "b"]) -> Float[Tensor, "max(a,b)"]:
    return x if len(x) > len(y) else y


@gt.checked
def pairs(x: Float[Tensor, "n"]) -> Float[Tensor, "n**2"]:
    return (x[:, None] * x[None, :]).flatten()


@gt.checked
def half(x: Float[Tensor, "n d"]) -> Float[Tensor, "n d/2"]:
    return x.chunk(2, 1)[0]


@gt.checked
def whole(x: Float[Tensor, "d"], part: Float[Tensor, "d/2"]) -> Float[Tensor, "d"]:
    return x + gt.cat([part, part])


@gt.checked
def rest(x: Float[Tensor, "n"]) -> Float[Tensor, "n%4"]:
    return x[len(x) // 4 * 4 :]


@gt.checked
def tail(x: Float[Tensor, "n"]) -> Float[Tensor, "-1+n"]:
    return x[1:]


@gt.checked
def subsets(x: Float[Tensor, "n"]) -> Float[Tensor, "2**n"]:
    return gt.zeros(1 << len(x))


@gt.checked
def filled(count: int) -> Float[Tensor, "{count}+1"]:
    return gt.zeros(count + 1)


@gt.checked
def scaled(x: Float[Tensor, "*batch d"], by: Float[Tensor, "#*batch d"]) -> Float[Tensor, "*batch d"]:
    return x * by


@gt.checked
def summed(x: Float[Tensor, "#*g"], y: Float[Tensor, "*#g"]) -> Float[Tensor, "*g"]:
    return x + y


@gt.checked
def same(x: Float[Tensor, "#*g"]) -> Float[Tensor, "#*g"]:
    return x


class Narrowing(nn.Module):
    def __init__(self, width: Size) -> None:
        self.width = width
        self.capped = nn.Linear(width, min(width, 4))
        self.shrunk = nn.Linear(width, int(0.7 * width))

    def forward(self, x: Float[Tensor, "n width"]) -> Float[Tensor, "n min(width,4)"]:
        return self.capped(x)

    def shrink(self, x: Float[Tensor, "n {self.width}"]) -> Float[Tensor, "n int(0.7*width)"]:
        return self.shrunk(x)


def never_called(x: Float[Tensor, "a b"], y: Float[Tensor, "c"]) -> Float[Tensor, "min(a,b)"]:
    reveal_type(diagonal(x))  # is: Float[min(a,b)]
    reveal_type(half(x))  # is: Float[a, b//2]
    either = diagonal(x) if len(y) else x.sum(1)
    reveal_type(either + 1)  # is: Float[?]
    return y  # static tensor-shape: never_called: result does not fit: ...


reveal_type(diagonal(gt.zeros(3, 5)))  # is: float32[3]
reveal_type(padded(gt.zeros(3), gt.zeros(5)))  # is: float32[5]
reveal_type(pairs(gt.zeros(3)))  # is: float32[9]
reveal_type(half(gt.zeros(3, 8)))  # is: float32[3, 4]
reveal_type(rest(gt.zeros(11)))  # is: float32[3]
reveal_type(tail(gt.zeros(3)))  # is: float32[2]
reveal_type(subsets(gt.zeros(3)))  # is: float32[8]
reveal_type(filled(3))  # is: float32[4]
reveal_type(Narrowing(10)(gt.zeros(2, 10)))  # is: float32[2, 4] with gradient
reveal_type(Narrowing(10).shrink(gt.zeros(2, 10)))  # is: float32[2, 7] with gradient
reveal_type(scaled(gt.zeros(2, 3, 4), gt.zeros(1, 4)))  # is: float32[2, 3, 4]
reveal_type(summed(gt.zeros(2, 1), gt.zeros(3)))  # is: float32[2, 3]
reveal_type(same(gt.zeros(2)))  # is: float32[2]
whole(gt.zeros(4), gt.zeros(2))
whole(gt.zeros(5), gt.zeros(2))  # tensor-shape: whole: part does not fit: d/2 is 2.5, which is no whole number
whole(gt.zeros(4), gt.zeros(3))  # tensor-shape: whole: part does not fit: d/2 is 2, got 3
scaled(gt.zeros(2, 4), gt.zeros(3, 4))  # tensor-shape: scaled: by does not fit: *batch is [2], to which [3] does not broadcast
scaled(gt.zeros(2, 4), gt.zeros(1, 2, 4))  # tensor-shape: scaled: by does not fit: *batch is [2], to which [1, 2] does not broadcast
summed(gt.zeros(2), gt.zeros(3))  # tensor-shape: summed: y does not fit: #*g is [3], which does not broadcast with [2]
