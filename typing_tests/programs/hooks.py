"""Hooks, `autograd.Function`, checkpoints and normalized weights are followed, under `--strict`."""

from collections.abc import Callable
from typing import Any

import gradten as gt
from gradten import Float, Tensor, nn
from gradten.autograd.function import FunctionCtx, once_differentiable
from gradten.nn.utils import parametrizations, weight_norm
from gradten.utils.checkpoint import checkpoint, checkpoint_sequential

net = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
x = gt.randn(batch=5, feature=3)
seen: dict[str, Tensor] = {}


def saver(name: str) -> Callable[[nn.Module, Any, Tensor], None]:
    def save(module: nn.Module, args: Any, output: Tensor) -> None:
        seen[name] = output.detach()

    return save


handles = [layer.register_forward_hook(saver(name)) for name, layer in net.named_children()]
net(x)
reveal_type(seen["1"])  # is: float32[batch=5, 4]
seen["0"] + seen["2"]  # tensor-shape: add: ...
for handle in handles:
    handle.remove()
net(gt.randn(7, 3))
reveal_type(seen["2"])  # is: float32[batch=5, 2]

with net[0].register_forward_hook(lambda module, args, output: output[:, :2]):
    reveal_type(net[0](x))  # is: float32[batch=5, 2] with gradient
    net(x)  # tensor-shape: linear: ...
with net.register_forward_pre_hook(lambda module, args: args[0].mT):
    reveal_type(net(gt.randn(3, 6)))  # is: float32[6, 2] with gradient
for place in range(1000):
    with net[1].register_forward_hook(lambda module, args, output: seen["1"]):
        reveal_type(net(gt.zeros(5, 3)))  # is: float32[batch=5, 2] with gradient
reveal_type(net(gt.randn(9, 3)))  # is: float32[9, 2] with gradient

gradients: dict[str, Tensor] = {}
net[2].register_full_backward_hook(lambda module, into, out: gradients.update(into=into[0]))
y = net(x)
y.register_hook(lambda gradient: gradients.update(y=gradient))
gradients.clear()
y.sum().backward()
reveal_type(gradients["into"])  # is: float32[batch=5, 4]
reveal_type(gradients["y"])  # is: float32[batch=5, 2]
x.register_hook(print)  # tensor-gradient: register_hook: the tensor has no gradient...
net(x).register_hook(lambda g: g.sum(0))  # static tensor-shape: register_hook: the hook returned a wrong gradient...


class Signs(gt.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, x: Tensor, limit: float) -> tuple[Tensor, Tensor, Tensor]:
        ctx.save_for_backward(x)
        ctx.limit = limit
        ctx.mark_non_differentiable(scale := x.abs().mean(0))
        return x.sign(), scale, x.argmax(1)

    @staticmethod
    @once_differentiable
    def backward(ctx: FunctionCtx, *gradients: Tensor) -> tuple[Tensor, None]:
        (x,) = ctx.saved_tensors
        return gradients[0] * (x.abs() < ctx.limit), None


class Total(gt.autograd.Function):
    @staticmethod
    def forward(x: Tensor) -> Tensor:
        return x.sum(1)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient


signs, scale, largest = Signs.apply(net(x), 1.0)
reveal_type(signs)  # is: float32[batch=5, 2] with gradient
reveal_type(scale)  # is: float32[2]
reveal_type(largest)  # is: int64[batch=5]
signs.sum().backward()
Total.apply(net(x)).sum().backward()  # tensor-shape: Total: backward returned a wrong gradient...


def extremes_backward(gradient: Any, result: Any, x: Tensor) -> None:
    return None


@gt.custom_op(backward=extremes_backward)
def extremes(x: Float[Tensor, "n d"]) -> tuple[Float[Tensor, "n"], Float[Tensor, "n"]]:
    return x.amin(1), x.amax(1)


low, high = extremes(x)
high + gt.zeros(3)  # tensor-shape: add: ...

reveal_type(checkpoint(net, x, use_reentrant=False))  # is: float32[batch=5, 2] with gradient
reveal_type(checkpoint_sequential(net, 2, x))  # is: float32[batch=5, 2] with gradient
checkpoint(net[2], x)  # tensor-shape: linear: ...

conv = weight_norm(nn.Conv1d(2, 6, 3))
reveal_type(conv.weight_g)  # is: float32[6, 1, 1] with gradient
reveal_type(conv(gt.zeros(1, 2, 5)))  # is: float32[1, 6, 3] with gradient
assert dict(conv.named_parameters())["weight_v"].ndim == 3
critic = parametrizations.spectral_norm(nn.utils.skip_init(nn.Linear, 4, 1))
critic(x)  # tensor-shape: linear: ...
weight_norm(nn.Linear(2, 2, bias=False), "bias")  # tensor-argument: weight_norm: Linear has no parameter...
vector = nn.utils.parameters_to_vector(net.parameters())
reveal_type(vector)  # is: float32[26] with gradient
nn.utils.vector_to_parameters(vector[1:], net.parameters())  # tensor-shape: vector_to_parameters: ...
reveal_type(nn.utils.rnn.pad_sequence([gt.zeros(2, 3), gt.zeros(4, 3)]))  # is: float32[4, 2, 3]

rnn = nn.utils.rnn
packed = rnn.pack_padded_sequence(gt.zeros(2, 5, 3), [4, 2], batch_first=True)
steps, last = nn.GRU(3, 7, batch_first=True)(packed)
reveal_type(last)  # is: float32[1, 2, 7] with gradient
reveal_type(rnn.pad_packed_sequence(steps, total_length=5)[0])  # is: float32[5, 2, 7] with gradient
nn.GRU(4, 7)(packed)  # static tensor-shape: nn.GRU: ...

# The checker does not know a transformer's inner layers, so it forgets what their hooks change.
encoder, inner = nn.TransformerEncoderLayer(4, 2, 8), list[Tensor]()
encoder.linear1.register_forward_hook(lambda module, args, output: inner.append(output))
inner.clear()
encoder(gt.zeros(3, 2, 4))
assert inner[0] is not None
