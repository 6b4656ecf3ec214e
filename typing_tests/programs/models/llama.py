"""Rotary positions, grouped queries, a gated feed-forward layer and a list of key-value caches."""

from __future__ import annotations

from dataclasses import dataclass

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


@dataclass
class Args(gt.Config):
    vocab: Size = 23
    dim: Size = 16
    n_heads: Size = 4
    n_kv_heads: Size = 2
    head_dim: Size = 6
    hidden: Size = 20
    max_len: Size = 32
    n_layers: int = 2
    eps: float = 1e-5


class RMSNorm(nn.Module):
    def __init__(self, dim: Size, eps: float) -> None:
        super().__init__()
        self.eps = eps
        self.gain = gt.parameter(gt.ones(dim))

    def forward(self, x: Float[Tensor, "*batch dim"]) -> Float[Tensor, "*batch dim"]:
        h = x.float()
        h = h * gt.rsqrt(h.pow(2).mean(-1, keepdim=True) + self.eps)
        return h.type_as(x) * self.gain


def angles(length: Size, head_dim: Size, base: float = 1e4) -> Float[Tensor, "length head_dim"]:
    rates = 1.0 / (base ** (gt.arange(0, head_dim, 2).float() / head_dim))
    table = gt.outer(gt.arange(length).float(), rates)
    return gt.cat((table, table), dim=-1)


def rotate_half(x: Float[Tensor, "*batch d"]) -> Float[Tensor, "*batch d"]:
    first, second = x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]
    return gt.cat((-second, first), dim=-1)


def rotate(x: Float[Tensor, "b h t d"], theta: Float[Tensor, "t d"]) -> Float[Tensor, "b h t d"]:
    return x * theta.cos()[None, None] + rotate_half(x) * theta.sin()[None, None]


def repeat_kv(x: Float[Tensor, "b h t d"], times: Size) -> Float[Tensor, "b h*times t d"]:
    b, h, t, d = x.shape
    if times == 1:
        return x
    return x[:, :, None, :, :].expand(b, h, times, t, d).reshape(b, h * times, t, d)


class Attention(nn.Module):
    def __init__(self, args: Args) -> None:
        super().__init__()
        self.args = args
        self.groups = args.n_heads // args.n_kv_heads
        self.wq = nn.Linear(args.dim, args.n_heads * args.head_dim, bias=False)
        self.wk = nn.Linear(args.dim, args.n_kv_heads * args.head_dim, bias=False)
        self.wv = nn.Linear(args.dim, args.n_kv_heads * args.head_dim, bias=False)
        self.wo = nn.Linear(args.n_heads * args.head_dim, args.dim, bias=False)

    def forward(
        self,
        x: Float[Tensor, "batch seq dim"],
        theta: Float[Tensor, "seq head_dim"],
        cache: tuple[
            Float[Tensor, "batch n_kv_heads past head_dim"],
            Float[Tensor, "batch n_kv_heads past head_dim"],
        ]
        | None = None,
    ) -> tuple[
        Float[Tensor, "batch seq dim"],
        tuple[
            Float[Tensor, "batch n_kv_heads past+seq head_dim"],
            Float[Tensor, "batch n_kv_heads past+seq head_dim"],
        ],
    ]:
        batch, seq, _ = x.shape
        a = self.args
        q = self.wq(x).view(batch, seq, a.n_heads, a.head_dim).transpose(1, 2)
        k = self.wk(x).view(batch, seq, a.n_kv_heads, a.head_dim).transpose(1, 2)
        v = self.wv(x).view(batch, seq, -1, a.head_dim).transpose(1, 2)
        q, k = rotate(q, theta), rotate(k, theta)
        if cache is not None:
            k = gt.cat([cache[0], k], dim=2)
            v = gt.cat([cache[1], v], dim=2)
        keys, values = repeat_kv(k, self.groups), v.repeat_interleave(self.groups, dim=1)
        scores = gt.matmul(q, keys.transpose(2, 3)) * a.head_dim**-0.5
        total = k.shape[2]
        if seq > 1:
            mask = gt.full((seq, total), float("-inf"), device=x.device)
            scores = scores + gt.triu(mask, diagonal=total - seq + 1).type_as(scores)
        out = gt.softmax(scores.float(), dim=-1).type_as(q) @ values
        return self.wo(out.transpose(1, 2).reshape(batch, seq, -1)), (k, v)


class SwiGLU(nn.Module):
    def __init__(self, dim: Size, hidden: Size) -> None:
        super().__init__()
        self.gate = nn.Linear(dim, hidden, bias=False)
        self.up = nn.Linear(dim, hidden, bias=False)
        self.down = nn.Linear(hidden, dim, bias=False)

    def forward(self, x: Float[Tensor, "... dim"]) -> Float[Tensor, "... dim"]:
        return self.down(gt.silu(self.gate(x)) * self.up(x))


Cache = tuple[Tensor, Tensor]


class Block(nn.Module):
    def __init__(self, args: Args) -> None:
        super().__init__()
        self.attention = Attention(args)
        self.feed = SwiGLU(args.dim, args.hidden)
        self.norms = nn.ModuleList(RMSNorm(args.dim, args.eps) for _ in range(2))

    def forward(
        self,
        x: Float[Tensor, "batch seq dim"],
        theta: Float[Tensor, "seq head_dim"],
        cache: Cache | None,
    ) -> tuple[Float[Tensor, "batch seq dim"], Cache]:
        h, cache = self.attention(self.norms[0](x), theta, cache)
        x += h
        return x + self.feed(self.norms[1](x)), cache


class Llama(nn.Module):
    def __init__(self, args: Args) -> None:
        super().__init__()
        self.embed = nn.Embedding(args.vocab, args.dim)
        self.layers = nn.ModuleList()
        for _ in range(args.n_layers):
            self.layers.append(Block(args))
        self.norm = RMSNorm(args.dim, args.eps)
        self.output = nn.Linear(args.dim, args.vocab, bias=False)
        self.theta = gt.buffer(angles(args.max_len, args.head_dim))

    def forward(
        self, tokens: Int[Tensor, "batch seq"], caches: list[Cache] | None = None
    ) -> tuple[Float[Tensor, "batch seq vocab"], list[Cache]]:
        start = 0 if caches is None else caches[0][0].size(2)
        theta = self.theta[start : start + tokens.size(1)]
        h = self.embed(tokens)
        updated = []
        for i, layer in enumerate(self.layers):
            h, cache = layer(h, theta, caches[i] if caches else None)
            updated.append(cache)
        return self.output(self.norm(h)).float(), updated


def nucleus(probs: Float[Tensor, "batch vocab"], p: float) -> Int[Tensor, "batch 1"]:
    ordered, order = gt.sort(probs, dim=-1, descending=True)
    ordered = gt.where(gt.cumsum(ordered, dim=-1) - ordered > p, 0.0, ordered)
    ordered /= ordered.sum(dim=-1, keepdim=True)
    return gt.gather(order, -1, gt.multinomial(ordered, num_samples=1))


def main() -> None:
    model = Llama(Args())
    tokens = gt.randint(0, 23, batch=3, seq=7)
    logits, _ = model(tokens[:, :-1])
    gt.cross_entropy(logits, tokens[:, 1:], -1).backward()
    for p in model.parameters():
        p.assign(p - 0.1 * p.grad)

    with gt.no_grad():
        caches, new = None, tokens
        for _step in range(3):
            logits, caches = model(new, caches)
            new = nucleus(logits[:, -1].softmax(-1), 0.9)
            tokens = gt.cat([tokens, new], dim=1)
        assert gt.allclose(model(tokens[:, :-1])[0][:, -1], logits[:, -1], atol=1e-4)


main()
