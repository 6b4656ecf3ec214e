"""Attention with bucketed relative positions, in einsum, with a word for every dim."""

import math
from dataclasses import dataclass

import gradten as gt
from gradten import Bool, Float, Int, Size, Tensor, nn


@dataclass(frozen=True)
class T5Config(gt.Config):
    vocab: Size
    d_model: Size
    d_kv: Size
    heads: Size
    buckets: Size = 8
    reach: int = 16

    @property
    def d_ff(self) -> int:
        return 2 * self.d_model


@gt.checked
def bucket(
    offset: Int[Tensor, "query key"], both_ways: bool, buckets: int, reach: int
) -> Int[Tensor, "query key"]:
    result = gt.zeros_like(offset)
    if both_ways:
        buckets //= 2
        result += (offset > 0).to(gt.int64) * buckets
        offset = gt.abs(offset)
    else:
        offset = -gt.min(offset, gt.zeros_like(offset))
    exact = buckets // 2
    scaled = gt.log(offset.float().clamp(min=1) / exact) / math.log(reach / exact)
    far = exact + (scaled * (buckets - exact)).long()
    far = gt.minimum(far, gt.full_like(far, buckets - 1))
    return result + gt.where(offset < exact, offset, far)


class RelativeBias(nn.Module):
    def __init__(self, config: T5Config, both_ways: bool) -> None:
        super().__init__()
        self.config, self.both_ways = config, both_ways
        self.table = nn.Embedding(config.buckets, config.heads)

    def forward(self, queries: Size, keys: Size) -> Float[Tensor, "1 heads queries keys"]:
        offset = gt.arange(keys)[None, :] - gt.arange(queries)[:, None]
        index = bucket(offset, self.both_ways, self.config.buckets, self.config.reach)
        return self.table(index).permute([2, 0, 1]).unsqueeze(0)


class Attention(nn.Module):
    def __init__(self, config: T5Config) -> None:
        super().__init__()
        shape = (config.d_model, config.heads, config.d_kv)
        self.q = gt.parameter(gt.randn(shape) * 0.1)
        self.k = gt.parameter(gt.randn(*shape) * 0.1)
        self.v = gt.parameter(nn.init.normal_(gt.zeros(shape), std=0.1))
        self.o = gt.parameter(gt.randn(config.heads, config.d_kv, config.d_model) * 0.1)

    def forward(
        self,
        x: Float[Tensor, "batch query d_model"],
        memory: Float[Tensor, "batch key d_model"],
        allowed: Bool[Tensor, "#batch #query key"],
        bias: Float[Tensor, "1 heads query key"] | None = None,
    ) -> Float[Tensor, "batch query d_model"]:
        q = gt.einsum("bqm,mhd->bhqd", x, self.q)
        k = gt.einsum("bkm,mhd->bhkd", memory, self.k)
        v = gt.einsum("batch key d_model, d_model heads d -> batch heads key d", memory, self.v)
        scores = gt.einsum("bhqd,bhkd->bhqk", q, k)
        if bias is not None:
            scores += bias
        weights = gt.where(allowed[:, None], scores, -1e9).softmax("key")
        return gt.einsum("bhqk,bhkd,hdm->bqm", weights, v, self.o)


def feed_forward(config: T5Config) -> nn.Module:
    return nn.Sequential(
        nn.RMSNorm(config.d_model),
        nn.Linear(config.d_model, 2 * config.d_ff, bias=False),
        nn.GLU(-1),
        nn.Linear(config.d_ff, config.d_model, bias=False),
    )


class T5(nn.Module):
    def __init__(self, config: T5Config) -> None:
        super().__init__()
        self.config = config
        self.shared = nn.Embedding(config.vocab, config.d_model)
        self.encoder_bias = RelativeBias(config, both_ways=True)
        self.decoder_bias = RelativeBias(config, both_ways=False)
        self.encoder = [(Attention(config), feed_forward(config)) for _ in range(2)]
        self.own = Attention(config)
        self.cross = Attention(config.replace(heads=1))
        self.norm = nn.RMSNorm(config.d_model)

    def encode(self, ids: Int[Tensor, "batch source"]) -> Float[Tensor, "batch source d_model"]:
        x = self.shared(ids)
        n = ids.size("source")
        bias = self.encoder_bias(n, n)
        for attend, feed in self.encoder:
            h = self.norm(x)
            x = x + attend(h, h, (ids != 0).unsqueeze(1), bias)
            x = x + feed(x)
        return x

    def forward(
        self, ids: Int[Tensor, "batch source"], labels: Int[Tensor, "batch target"]
    ) -> Float[Tensor, "batch target vocab=vocab"]:
        memory = self.encode(ids)
        shifted = gt.cat([labels.new_zeros(labels.shape[0], 1), labels[:, :-1]], dim=1)
        y = self.shared(shifted)
        n = y.shape[1]
        causal = gt.ones(n, n, dtype=gt.bool).tril()
        y = y + self.own(y, y, causal[None], self.decoder_bias(n, n))
        y = y + self.cross(self.norm(y), memory, (ids != 0)[:, None, :])
        return (y * self.config.d_model**-0.5) @ self.shared.weight.T


model = T5(T5Config(vocab=21, d_model=10, d_kv=4, heads=3))
source, target = gt.randint(0, 21, batch=2, source=9), gt.randint(1, 21, batch=2, target=5)
logits = model(source, target)
z_loss = 1e-4 * logits.logsumexp("vocab").square().mean()
(gt.cross_entropy(logits, target, "vocab") + z_loss).backward()
for p in model.parameters():
    assert p.grad is not None
    p.assign(p - 0.01 * p.grad / (p.grad.pow(2).mean().sqrt() + 1e-8))
