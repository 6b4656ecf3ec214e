"""The checker follows the transforms of `gt.func` into their functions, and out again."""

import copy
from typing import NamedTuple

import gradten as gt
from gradten import Float, Tensor, nn
from gradten.autograd import functional
from gradten.func import (
    functional_call,
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    vjp,
    vmap,
)

x, w = gt.randn(batch=5, feature=3), gt.randn(out=2, feature=3)
row = x[0]

reveal_type(gt.vmap(lambda r: w @ r)(x))  # is: float32[batch=5, out=2]
reveal_type(vmap(gt.dot, in_dims=("batch", None))(x.T, row))  # is: float32[batch=5]
reveal_type(vmap(gt.sin, out_dims=-1)(x))  # is: float32[feature=3, batch=5]
reveal_type(vmap(gt.sin, out_dims="example")(x))  # is: float32[example=5, feature=3]
reveal_type(vmap(lambda a: vmap(lambda b: a @ b)(w))(x))  # is: float32[batch=5, out=2]
reveal_type(vmap(lambda d: {"y": [d["w"] @ d["x"]]}, ({"x": 0, "w": None},))({"x": x, "w": w})["y"][0])  # is: float32[batch=5, out=2]
reveal_type(vmap(lambda r: r.max(0))(x).indices)  # is: int64[batch=5]
reveal_type(vmap(lambda r: r + gt.randn(3), randomness="different")(x))  # is: float32[batch=5, feature=3]
reveal_type(vmap(lambda r: r * w.sum().item())(x))  # is: float32[batch=5, feature=3]

vmap(lambda r: r @ w)(x)  # tensor-shape: matmul: ...
vmap(lambda r: r.sum("batch"))(x)  # tensor-shape: sum: no dim named 'batch' in [feature=3]
vmap(gt.dot)(x, w)  # tensor-shape: vmap: the mapped dims' sizes differ: batch=5 of args[0] and out=2 of args[1]
vmap(gt.sin, "time")(x)  # tensor-shape: vmap: no dim named 'time' in [batch=5, feature=3]
vmap(gt.add, (0,))(x, x)  # tensor-argument: vmap: in_dims has 1 item, but args has 2 items
vmap(gt.add)(x, 2)  # tensor-argument: vmap: args[1] must be a tensor, got int
vmap(lambda r: r * r.sum().item())(x)  # tensor-argument: item: vmap cannot pass through this, since each example has values of its own
vmap(lambda r: r if r.sum() > 0 else -r)(x)  # tensor-argument: item: vmap cannot pass through this, since each example has values of its own
vmap(gt.randn_like)(x)  # tensor-argument: randn_like: vmap must be told whether its examples share random numbers


class Line(NamedTuple):
    slope: Tensor
    offset: Tensor


def error(line: Line, r: Tensor) -> Tensor:
    return (line.slope @ r + line.offset).square().sum()


line = Line(w, gt.zeros(out=2))
reveal_type(grad(error)(line, row).slope)  # is: float32[out=2, feature=3]
reveal_type(vmap(grad(error), (None, 0))(line, x).offset)  # is: float32[batch=5, out=2]
reveal_type(grad_and_value(error, (0, 1))(line, row)[0][1])  # is: float32[feature=3]
reveal_type(grad(lambda r: (r.sum(), r > 0), has_aux=True)(row)[1])  # is: bool[feature=3]
reveal_type(jacrev(lambda r: w @ r)(row))  # is: float32[out=2, feature=3]
reveal_type(jacfwd(gt.matmul, (0, 1))(w, row)[0])  # is: float32[out=2, out=2, feature=3]
reveal_type(vmap(hessian(lambda r: r.prod()))(x))  # is: float32[batch=5, feature=3, feature=3]
reveal_type(jvp(lambda r: w @ r, (row,), (row,))[1])  # is: float32[out=2]
reveal_type(vjp(lambda r: w @ r, row)[1](gt.ones(2))[0])  # is: float32[feature=3]
reveal_type(functional.jacobian(gt.matmul, (w, row))[1])  # is: float32[out=2, feature=3]
reveal_type(functional.hessian(lambda r: r.prod(), row))  # is: float32[feature=3, feature=3]
reveal_type(functional.hvp(lambda r: r.prod(), row, row)[1])  # is: float32[feature=3]
reveal_type(functional.vjp(lambda r: w @ r, row, gt.ones(2))[1])  # is: float32[feature=3]

grad(gt.sin)(row)  # tensor-shape: grad: the function must return a scalar, got [feature=3]
grad(lambda r: (r.sum(), r))(row)  # tensor-argument: grad: the result must be a tensor, got a tuple of 2
grad(gt.sum, has_aux=True)(row)  # tensor-argument: grad: with has_aux=True the function must return (result, aux), got Tensor
grad(gt.sum)(gt.arange(3))  # tensor-gradient: grad: args[0] must have a float dtype, got int64
grad(error, 2)(line, row)  # tensor-argument: grad: argnums has 2, but the call has 2 positional arguments
jvp(gt.sin, (row,), (w,))  # tensor-shape: jvp: ...
vjp(lambda r: w @ r, row)[1](row)  # tensor-shape: vjp: ...
grad(gt.sum)(row).sum().backward()  # tensor-gradient: backward: the tensor has no gradient

net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
state = {name: p.detach() for name, p in net.named_parameters()}


def loss(state: dict[str, Tensor], r: Tensor) -> Tensor:
    return functional_call(net, state, (r,)).sum()


reveal_type(functional_call(net, state, x))  # is: float32[batch=5, 1] with gradient
functional_call(net, state, x).sum().backward()  # tensor-gradient: backward: ...
reveal_type(vmap(grad(loss), (None, 0))(state, x)["0.weight"])  # is: float32[batch=5, 4, 3]
reveal_type(functional_call(net[0], {"weight": gt.ones(2, 3), "bias": gt.ones(2)}, row))  # is: float32[2] with gradient
vmap(grad(lambda r: net(r).sum()))(x).square().mean().backward()
functional_call(net, state, w.T)  # tensor-shape: linear: ...
functional_call(net, {"0.wieght": w}, x)  # tensor-argument: functional_call: Sequential holds no tensor under '0.wieght'

members = [nn.Linear(3, 2) for _ in range(7)]
stacked, buffers = gt.func.stack_module_state(members)
base = copy.deepcopy(members[0])
reveal_type(stacked["weight"])  # is: float32[7, 2, 3] with gradient
reveal_type(vmap(lambda p, b: functional_call(base, (p, b), x))(stacked, buffers))  # is: float32[7, batch=5, 2] with gradient
functional_call(base, stacked, x)  # tensor-shape: functional_call: 'weight' has the shape [7, 2, 3], but Linear holds [2, 3]
counts = gt.func.stack_module_state([nn.BatchNorm1d(3), nn.BatchNorm1d(3)])[1]["num_batches_tracked"]
reveal_type(counts)  # is: int64[2]


def norms(points: Float[Tensor, "n d"], weight: Float[Tensor, "d"]) -> Float[Tensor, "n d"]:
    return vmap(grad(lambda p: (p @ weight).square()))(points)


reveal_type(norms(x, row))  # is: float32[batch=5, feature=3]
