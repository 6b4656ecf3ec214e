"""An MLP-Mixer as pure functions over a dict of parameters."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce

import gradten as gt
from gradten import Float, Tensor

Params = dict[str, Tensor]


def init_dense(name: str, fan_in: int, fan_out: int, rng: gt.Generator) -> Params:
    w = gt.randn(fan_in, fan_out, generator=rng) / math.sqrt(fan_in)
    return {f"{name}.w": gt.parameter(w), f"{name}.b": gt.zeros(fan_out, requires_grad=True)}


def dense(params: Params, name: str, x: Float[Tensor, "*batch d_in"]) -> Float[Tensor, "*batch d_out"]:
    return x @ params[name + ".w"] + params[name + ".b"]


def standardise(x: Float[Tensor, "*batch d"], eps: float = 1e-5) -> Float[Tensor, "*batch d"]:
    mean, var = x.mean(-1, keepdim=True), x.var(-1, keepdim=True, unbiased=False)
    return (x - mean) * gt.rsqrt(var + eps)


def mlp(params: Params, name: str) -> Callable[[Tensor], Tensor]:
    first, second = partial(dense, params, name + ".0"), partial(dense, params, name + ".1")
    return lambda x: second(gt.gelu(first(x)))


def block(params: Params, x: Float[Tensor, "b tokens c"], i: int) -> Float[Tensor, "b tokens c"]:
    x = x + mlp(params, f"{i}.token")(standardise(x).swapaxes(1, 2)).swapaxes(1, 2)
    return x + mlp(params, f"{i}.channel")(standardise(x))


def forward(params: Params, images: Float[Tensor, "b 1 8 8"]) -> Float[Tensor, "b 3"]:
    patches = images.unfold(2, 4, 4).unfold(3, 4, 4).reshape(len(images), 4, 16)
    x = reduce(partial(block, params), range(2), dense(params, "stem", patches))
    return dense(params, "head", standardise(x).mean(1))


def batches(n: int) -> Iterator[tuple[Tensor, Tensor]]:
    for _ in range(n):
        yield gt.randn(4, 1, 8, 8), gt.randint(0, 3, (4,))


def tree_map(fn: Callable[..., Tensor], *trees: Params) -> Params:
    return {key: fn(*(tree[key] for tree in trees)) for key in trees[0]}


rng = gt.Generator(0)
params = init_dense("stem", 16, 6, rng) | init_dense("head", 6, 3, rng)
for i in range(2):
    for kind, width in {"token": 4, "channel": 6}.items():
        params.update(init_dense(f"{i}.{kind}.0", width, 8, rng))
        params.update(init_dense(f"{i}.{kind}.1", 8, width, rng))

m, v = tree_map(gt.zeros_like, params), tree_map(gt.zeros_like, params)
for images, labels in batches(2):
    logp = gt.log_softmax(forward(params, images), -1)
    loss = -logp[gt.arange(len(labels)), labels].mean()
    loss = loss + 1e-4 * sum((w**2).sum() for key, w in params.items() if key.endswith(".w"))
    loss.backward()
    m = tree_map(lambda m, p: 0.9 * m + 0.1 * p.grad, m, params)
    v = tree_map(lambda v, p: gt.lerp(v, p.grad.square(), 0.001), v, params)
    params = tree_map(lambda p, m, v: gt.tensor(p - 1e-3 * m / (v.sqrt() + 1e-8), requires_grad=True), params, m, v)
assert math.isfinite(float(loss))
