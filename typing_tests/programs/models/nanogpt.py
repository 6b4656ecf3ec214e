"""A decoder-only transformer with a plain dataclass for its sizes, and bare tensors."""

import math
from dataclasses import dataclass

import gradten as gt
from gradten import Tensor, nn


@dataclass
class Settings:
    context: int = 8
    vocab: int = 19
    depth: int = 2
    heads: int = 2
    width: int = 12
    dropout: float = 0.1
    bias: bool = True


class SelfAttention(nn.Module):
    def __init__(self, s: Settings, fused: bool) -> None:
        super().__init__()
        self.qkv = nn.Linear(s.width, 3 * s.width, bias=s.bias)
        self.proj = nn.Linear(s.width, s.width, bias=s.bias)
        self.drop = nn.Dropout(s.dropout)
        self.heads, self.width, self.fused = s.heads, s.width, fused
        if not fused:
            allowed = gt.tril(gt.ones(s.context, s.context))
            self.allowed = gt.buffer(allowed.view(1, 1, s.context, s.context))

    def forward(self, x: Tensor) -> Tensor:
        B, T, C = x.size()
        q, k, v = self.qkv(x).split(self.width, dim=2)
        q, k, v = (z.view(B, T, self.heads, C // self.heads).transpose(1, 2) for z in (q, k, v))
        if self.fused:
            p = self.drop.p if self.training else 0
            y = gt.scaled_dot_product_attention(q, k, v, dropout_p=p, is_causal=True)
        else:
            scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
            scores = scores.masked_fill(self.allowed[:, :, :T, :T] == 0, -math.inf)
            y = self.drop(gt.softmax(scores, dim=-1)) @ v
        return self.proj(y.transpose(1, 2).contiguous().view(B, T, C))


class Layer(nn.Module):
    def __init__(self, s: Settings, fused: bool) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(s.width, bias=s.bias)
        self.attention = SelfAttention(s, fused)
        self.norm2 = nn.LayerNorm(s.width, bias=s.bias)
        self.mlp = nn.Sequential(
            nn.Linear(s.width, 4 * s.width),
            nn.GELU(approximate="tanh"),
            nn.Linear(4 * s.width, s.width),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x))
        x = x + self.mlp(self.norm2(x))
        return x


class GPT(nn.Module):
    def __init__(self, s: Settings) -> None:
        super().__init__()
        self.s = s
        self.body = nn.ModuleDict(
            {
                "tokens": nn.Embedding(s.vocab, s.width),
                "places": nn.Embedding(s.context, s.width),
                "layers": nn.ModuleList([Layer(s, i % 2 == 0) for i in range(s.depth)]),
                "norm": nn.LayerNorm(s.width),
            }
        )
        self.head = nn.Linear(s.width, s.vocab, bias=False)
        self.body.tokens.weight = self.head.weight
        self.apply(self._initialise)
        for name, p in self.named_parameters():
            if name.endswith("proj.weight"):
                nn.init.normal_(p, std=0.02 / math.sqrt(2 * s.depth))

    def _initialise(self, module: nn.Module) -> None:
        if isinstance(module, (nn.Linear, nn.Embedding)):
            nn.init.normal_(module.weight, mean=0.0, std=0.02)
        if isinstance(module, nn.Linear) and module.bias is not None:
            nn.init.zeros_(module.bias)

    def forward(self, ids: Tensor, targets: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        b, t = ids.shape
        places = gt.arange(0, t, dtype=gt.int64, device=ids.device)
        x = self.body.tokens(ids) + self.body["places"](places)
        for layer in self.body.layers:
            x = layer(x)
        x = self.body.norm(x)
        if targets is not None:
            logits = self.head(x)
            flat = logits.view(-1, logits.size(-1))
            loss = gt.cross_entropy(flat, targets.view(-1), -1, ignore_index=-1)
        else:
            logits = self.head(x[:, [-1], :])
            loss = None
        return logits, loss

    @gt.no_grad()
    def generate(self, ids: Tensor, count: int, heat: float = 1.0, k: int | None = None) -> Tensor:
        for _ in range(count):
            window = ids if ids.size(1) <= self.s.context else ids[:, -self.s.context :]
            logits, _loss = self(window)
            logits = logits[:, -1, :] / heat
            if k is not None:
                best, _ = gt.topk(logits, min(k, logits.size(-1)), -1)
                logits = logits.masked_fill(logits < best[:, [-1]], -float("inf"))
            drawn = gt.multinomial(gt.softmax(logits, dim=-1), num_samples=1)
            ids = gt.cat((ids, drawn), dim=1)
        return ids


settings = Settings()
text = gt.randint(0, settings.vocab, (200,))
model = GPT(settings)
for _step in range(2):
    starts = gt.randint(0, len(text) - settings.context, (4,))
    x = gt.stack([text[i : i + settings.context] for i in starts])
    y = gt.stack([text[i + 1 : i + 1 + settings.context] for i in starts])
    logits, loss = model(x, y)
    assert loss is not None
    model.zero_grad()
    loss.backward()
    grads = [p.grad for p in model.parameters() if p.grad is not None]
    norm = gt.stack([g.square().sum() for g in grads]).sum().sqrt()
    scale = min(1.0, 1.0 / (norm.item() + 1e-6))
    for p in model.parameters():
        decay = 0.1 if p.dim() >= 2 else 0.0
        p.assign(p - 0.01 * (scale * p.grad + decay * p))
    report = f"loss {loss:.3f}, {sum(p.numel() for p in model.parameters())} parameters"

sample = model.eval().generate(gt.zeros((1, 1), dtype=gt.int64), 10, k=5)[0].tolist()
assert len(sample) == 11
