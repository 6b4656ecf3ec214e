"""Low-rank adapters: as a wrapper, as a subclass of a layer, and put in by surgery."""

import math

import gradten as gt
from gradten import Float, Size, Tensor, nn


class Adapter(nn.Module):
    def __init__(self, base: nn.Linear, rank: int = 2, alpha: float = 4.0) -> None:
        super().__init__()
        self.base = base.freeze()
        self.down = gt.parameter(gt.zeros(rank, base.in_features))
        self.up = gt.parameter(base.weight.new_zeros((base.out_features, rank)))
        nn.init.kaiming_uniform_(self.down, a=math.sqrt(5))
        self.scaling = alpha / rank

    def forward(self, x: Float[Tensor, "*batch d_in"]) -> Float[Tensor, "*batch d_out"]:
        return self.base(x) + (x @ self.down.T @ self.up.T) * self.scaling

    def merged(self) -> nn.Linear:
        out_features, in_features = self.base.weight.shape
        layer = nn.Linear(in_features, out_features, bias=self.base.bias is not None)
        layer.weight.assign(self.base.weight + self.scaling * self.up @ self.down)
        if self.base.bias is not None:
            layer.bias = self.base.bias
        return layer


class DoRALinear(nn.Linear):
    def __init__(self, d_in: Size, d_out: Size, rank: Size, dropout: float = 0.0) -> None:
        super().__init__(d_in, d_out)
        self.a = nn.Linear(d_in, rank, bias=False)
        self.b = nn.Linear(rank, d_out, bias=False)
        self.drop = nn.Dropout(dropout) if dropout > 0 else nn.Identity()
        self.magnitude = gt.parameter(self.weight.norm(p=2, dim=1, keepdim=True).detach())
        nn.init.zeros_(self.b.weight)

    def forward(self, x: Float[Tensor, "*batch d_in"]) -> Float[Tensor, "*batch d_out"]:
        direction = gt.normalize(self.weight + self.b.weight @ self.a.weight, dim=1)
        return gt.linear(self.drop(x), self.magnitude * direction, self.bias)


class Prompted(nn.Module):
    def __init__(self, width: Size, prompts: Size) -> None:
        super().__init__()
        self.prompt = gt.parameter(gt.randn(prompts, width))
        self.gains = [gt.parameter(gt.ones(width)) for _ in range(2)]
        self.q_proj = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 9), nn.ReLU(), DoRALinear(9, width, 2))

    def forward(self, x: Float[Tensor, "b t width"]) -> Float[Tensor, "b prompts+t width"]:
        x = gt.cat([self.prompt.unsqueeze(0).expand(x.size(0), -1, -1), x], 1)
        return self.mlp(self.q_proj(x) * self.gains[0]) * self.gains[1]


def inject(module: nn.Module, rank: int) -> None:
    for name, child in list(module.named_children()):
        if type(child) is nn.Linear:
            setattr(module, name, Adapter(child, rank))
        elif not isinstance(child, DoRALinear):
            inject(child, rank)


model = Prompted(6, prompts=2)
x, y = gt.randn(3, 4, 6), gt.randn(3, 4, 6)
before = model(x).detach()
inject(model, 2)
assert gt.allclose(model(x), before, atol=1e-6)
trainable = {n: p for n, p in model.named_parameters() if n.endswith(("up", "down", "prompt"))}
moments = {n: gt.zeros_like(p) for n, p in trainable.items()}
for step in range(1, 3):
    model.zero_grad()
    gt.smooth_l1_loss(model(x)[:, 2:], y).backward()
    with gt.no_grad():
        for n, p in trainable.items():
            moments[n] = gt.lerp(moments[n], p.grad, 0.1)
            p.assign(p - 0.1 * moments[n] / (1 - 0.9**step))
adapter = model.get_submodule("mlp.0")
assert isinstance(adapter, Adapter)
assert gt.allclose(adapter.merged()(x), adapter(x), atol=1e-5)
