"""PyTorch's ways to give a module its state are followed, even under `--strict`."""

from collections import OrderedDict
from collections.abc import Iterable

import gradten as gt
from gradten import Float, Size, Tensor, nn
from gradten.nn.parameter import Parameter


class Block(nn.Module):
    scale: nn.Parameter

    def __init__(self, width: Size, bias: bool = False) -> None:
        super().__init__()
        self.scale = Parameter(gt.ones(width))
        self.table = nn.Parameter(gt.zeros(9, width), requires_grad=False)
        self.order = nn.Parameter(gt.arange(width), requires_grad=False)
        self.total = nn.Buffer(gt.zeros(width))
        self.register_buffer("mask", gt.ones(9, 9).tril(), persistent=False)
        self.register_buffer("cache", None)
        self.register_parameter("bias", nn.Parameter(gt.zeros(width)) if bias else None)
        self.register_module("head", nn.Linear(width, 2))

    def forward(self, x: Float[Tensor, "9 width"]) -> Float[Tensor, "9 2"]:
        x = self.mask @ (x * self.scale + self.table)
        if self.bias is not None:
            x = x + self.bias
        self.cache = x.detach()
        return self.head(x)


def count(parameters: Iterable[nn.Parameter]) -> int:
    return sum(p.numel() for p in parameters)


block = Block(4)
reveal_type(block(gt.zeros(9, 4)))  # is: float32[9, 2] with gradient
reveal_type(block.order)  # is: int64[4]
reveal_type(block.get_parameter("head.weight"))  # is: float32[2, 4] with gradient
reveal_type(block.get_buffer("mask"))  # is: float32[9, 9]
reveal_type(block._buffers["total"])  # is: float32[4]
reveal_type(block.double().total)  # is: float64[4]
block.scale * gt.zeros(4)  # tensor-dtype: mul: ...
block.float().mask @ gt.zeros(4, 4)  # tensor-shape: matmul: ...
block.maks  # static attr-defined: "Block" has no attribute "maks"...
assert count(block.parameters()) == 54
assert isinstance(block.table, nn.Parameter)
assert not isinstance(block.mask, nn.Parameter)
block.register_parameter("gain", gt.ones(4))  # tensor-argument: register_parameter: expected a parameter...
nn.Parameter(gt.arange(3))  # tensor-gradient: parameter: ...

block.set_submodule("head", nn.Linear(5, 2))
block.head(gt.zeros(9, 4))  # tensor-shape: linear: ...
block._modules["head"] = nn.Linear(4, 2)
reveal_type(block(gt.zeros(9, 4)))  # is: float32[9, 2] with gradient

net = nn.Sequential(OrderedDict(first=nn.Linear(3, 5), act=nn.ReLU()))
net.last = nn.Linear(5, 7)
reveal_type(net.first.weight)  # is: float32[5, 3] with gradient
reveal_type(net.get_submodule("last").bias)  # is: float32[7] with gradient
reveal_type(net(gt.zeros(2, 3)))  # is: float32[2, 7] with gradient
net.frist  # static attr-defined: "Sequential" has no attribute "frist"...

weights = nn.ParameterList([gt.zeros(3, 4), nn.Parameter(gt.zeros(4, 5))])
weights.append(gt.zeros(5))
reveal_type(weights[0] @ weights[1] @ weights[2])  # is: float32[3] with gradient
weights[1] @ weights[0]  # tensor-shape: matmul: ...
gains = nn.ParameterDict({"left": gt.ones(2)})
gains["right"] = gt.ones(3)
reveal_type(gains.double().right)  # is: float64[3] with gradient
