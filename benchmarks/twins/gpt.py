"""The model of `examples/gpt.py` in PyTorch, with the same parameters under the same names."""

import torch
from torch import nn
from torch.nn import functional

import gradten as gt


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(attended.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, vocab: int, context: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.05 * torch.randn(vocab, width))
        self.positions = nn.Parameter(0.05 * torch.randn(context, width))
        self.blocks = nn.Sequential(*[Block(width, heads) for _ in range(layers)])
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = functional.embedding(ids, self.tokens) + self.positions[: ids.size(1)]
        return self.norm(self.blocks(x)) @ self.tokens.mT

    def loss(self, run: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(self(run[:, :-1]).flatten(0, 1), run[:, 1:].flatten())

    def take_weights(self, model: gt.nn.Module) -> None:
        state = model.state_dict()
        self.load_state_dict({key: torch.tensor(x.float().numpy()) for key, x in state.items()})
