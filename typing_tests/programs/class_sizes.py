"""`Size` and `Config`: variables of a class, through inheritance, nesting and defaults."""

from dataclasses import dataclass, field

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


class Attention(nn.Module):
    def __init__(self, width: Size, heads: Size = 4) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Float[Tensor, "batch seq width"]) -> Float[Tensor, "batch seq width"]:
        q, k, v = self.qkv(x).chunk(3, -1)
        q = gt.rearrange(q, "b t (h c) -> b h t c", h=self.heads).rename(seq="query")
        k = gt.rearrange(k, "b t (h c) -> b h t c", h=self.heads).rename(seq="key")
        v = gt.rearrange(v, "b t (h c) -> b h t c", h=self.heads).rename(seq="key")
        weights = gt.softmax(q @ k.mT * q.size(-1) ** -0.5, "key")
        reveal_type(weights)  # is: Float[batch, heads, query=seq, key=seq] with gradient
        return self.out(gt.rearrange(weights @ v, "b h t c -> b t (h c)"))


x = gt.randn(batch=2, time=3, feature=64)
reveal_type(Attention(64)(x))  # is: float32[batch=2, time=3, feature=64] with gradient
reveal_type(Attention(heads=2, width=64).qkv(x))  # is: float32[batch=2, time=3, 192] with gradient
reveal_type(Attention(64).out.weight)  # is: float32[64, 64] with gradient
Attention(32)(x)  # tensor-shape: Attention.forward: x does not fit: width is 32, got feature=64
Attention(64, 5)  # static tensor-shape: Attention: width=64 is not divisible by heads=5, ...
Attention(6)  # static tensor-shape: Attention: width=6 is not divisible by heads=4, ...


class Wide(Attention):
    def __init__(self, half: Size) -> None:
        super().__init__(2 * half, heads=2)
        self.down = nn.Linear(2 * half, half)

    def narrow(self, x: Float[Tensor, "b t width"]) -> Float[Tensor, "b t half"]:
        reveal_type(super().forward(x))  # is: Float[b, t, width=2*half]
        return self.down(self.out(x))


reveal_type(Wide(32).narrow(x))  # is: float32[batch=2, time=3, 32] with gradient
Wide(64)(x)  # tensor-shape: Attention.forward: x does not fit: width is 128, got feature=64


@dataclass
class Settings(gt.Config):
    vocab: Size
    width: Size = 16
    heads: Size = field(default=2)
    layers: int = 2

    @property
    def hidden(self) -> int:
        return 4 * self.width


class Block(nn.Module):
    def __init__(self, config: Settings) -> None:
        super().__init__()
        self.attention = Attention(config.width, config.heads)
        self.mlp = nn.Sequential(nn.Linear(config.width, config.hidden), nn.GELU(), nn.Linear(config.hidden, config.width))

    def forward(self, x: Float[Tensor, "b t width"]) -> Float[Tensor, "b t width"]:
        reveal_type(self.mlp[0](x))  # is: Float[b, t, 4*width] with gradient
        return self.mlp(x + self.attention(x))


class Model(nn.Module):
    def __init__(self, config: Settings) -> None:
        super().__init__()
        self.config = config
        self.embed = nn.Embedding(config.vocab, config.width)
        self.blocks = nn.ModuleList([Block(config) for _ in range(config.layers)])
        self.bias = gt.parameter(gt.zeros(config.vocab))

    def forward(self, tokens: Int[Tensor, "b t"]) -> Float[Tensor, "b t vocab"]:
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        reveal_type(gt.zeros(self.config.hidden))  # is: float32[4*width]
        return x @ self.embed.weight.mT + self.bias


settings = Settings(50)
tokens = gt.randint(0, 7, 2, 3)
reveal_type(Model(settings)(tokens))  # is: float32[2, 3, 50] with gradient
reveal_type(Model(settings.replace(vocab=7)).eval().bias)  # is: float32[7] with gradient
Model(Settings(50, heads=3))  # static tensor-shape: Model: width=16 is not divisible by heads=3, ...
Block(settings)(x)  # tensor-shape: Block.forward: x does not fit: width is 16, got feature=64


def unknown(model: Model, width: int) -> None:
    reveal_type(model(tokens))  # is: Float[2, 3, ?]
    reveal_type(nn.Linear(width, 4)(x))  # is: float32[batch=2, time=3, 4] with gradient


class Misspelt(nn.Module):
    def __init__(self, width: Size, heads: Size) -> None:
        self.layer = nn.Linear(width, width)

    def forward(self, x: Float[Tensor, "b head widht"]) -> Float[Tensor, "b head width"]:  # static tensor-shape: Misspelt.forward: 'widht' would be a new variable, ...
        return self.layer(x)


class Derived:
    """No module: an attribute annotated `Size` is a variable too."""

    def __init__(self, width: Size, text: str) -> None:
        self.vocab: Size = len(set(text))
        self.double: Size = 2 * width
        self.table = gt.zeros(self.vocab, self.double)

    def rows(self) -> Float[Tensor, "vocab double"]:
        return self.table

    def columns(self) -> Float[Tensor, "vocab double"]:
        return self.table.mT  # static tensor-shape: Derived.columns: result does not fit: expected vocab, got 2*width


reveal_type(Derived(4, "abc").rows())  # is: float32[3, 8]

# Layers
stack = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(64, 10))
stack(x)  # tensor-shape: linear: the features of input and weight differ: 128 and 64
nn.MultiheadAttention(64, 5)  # tensor-shape: nn.MultiheadAttention: embed_dim=64 is no multiple of num_heads=5
reveal_type(nn.Sequential(nn.Conv2d(3, 8, 3, stride=2), nn.MaxPool2d(2), nn.Flatten())(gt.zeros(1, 3, 32, 32)))  # is: float32[1, 392] with gradient
