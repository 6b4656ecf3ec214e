"""An encoder with padding masks, pooling and dataclass outputs, in jaxtyping's names."""

from dataclasses import dataclass
from typing import Literal

from jaxtyping import Bool, Float, Int

import gradten as gt
from gradten import Tensor, nn

PAD, MASK = 0, 1


@dataclass
class Encoded:
    states: Float[Tensor, "batch seq hidden"]
    pooled: Float[Tensor, "batch hidden"]
    attentions: tuple[Float[Tensor, "batch heads seq seq"], ...] = ()


class Embeddings(nn.Module):
    def __init__(self, vocab_size: int, hidden_size: int, max_positions: int = 16):
        super().__init__()
        self.words = nn.Embedding(vocab_size, hidden_size, padding_idx=PAD)
        self.positions = nn.Embedding(max_positions, hidden_size)
        self.segments = nn.Embedding(2, hidden_size)
        self.norm = nn.LayerNorm(hidden_size, eps=1e-12)
        self.position_ids = gt.buffer(gt.arange(max_positions).expand((1, -1)))

    def forward(
        self, ids: Int[Tensor, "batch seq"], segments: Int[Tensor, "batch seq"] | None = None
    ) -> Float[Tensor, "batch seq hidden"]:
        if segments is None:
            segments = gt.zeros_like(ids)
        x = self.words(ids) + self.segments(segments)
        x += self.positions(self.position_ids[:, : ids.size(1)])
        return self.norm(x)


class EncoderLayer(nn.Module):
    def __init__(self, hidden_size: int, num_heads: int):
        super().__init__()
        self.num_heads = num_heads
        self.head_size = int(hidden_size / num_heads)
        self.query, self.key, self.value = (nn.Linear(hidden_size, hidden_size) for _ in range(3))
        self.dense = nn.Linear(hidden_size, hidden_size)
        self.up = nn.Linear(hidden_size, 2 * hidden_size)
        self.down = nn.Linear(2 * hidden_size, hidden_size)
        self.norm1, self.norm2 = nn.LayerNorm(hidden_size), nn.LayerNorm(hidden_size)
        self.act = gt.gelu

    def split(self, x: Float[Tensor, "batch seq hidden"]) -> Float[Tensor, "batch heads seq d"]:
        shape = x.size()[:-1] + (self.num_heads, self.head_size)  # noqa: RUF005
        return x.view(shape).permute(0, 2, 1, 3)

    def forward(
        self, x: Float[Tensor, "batch seq hidden"], bias: Float[Tensor, "batch 1 1 seq"]
    ) -> tuple[Float[Tensor, "batch seq hidden"], Float[Tensor, "batch heads seq seq"]]:
        q, k, v = self.split(self.query(x)), self.split(self.key(x)), self.split(self.value(x))
        scores = gt.matmul(q, k.transpose(-1, -2)) / self.head_size**0.5
        probs = gt.softmax(scores + bias, dim=-1)
        context = gt.matmul(gt.dropout(probs, 0.1, self.training), v).permute(0, 2, 1, 3)
        context = context.reshape(*context.shape[:-2], -1)
        x = self.norm1(x + self.dense(context))
        return self.norm2(x + self.down(self.act(self.up(x)))), probs


def mean_pool(
    states: Float[Tensor, "batch seq hidden"], keep: Bool[Tensor, "batch seq"]
) -> Float[Tensor, "batch hidden"]:
    weights = keep.unsqueeze(-1).expand(states.size()).float()
    return gt.sum(states * weights, 1) / gt.clamp(weights.sum(1), min=1e-9)


class Bert(nn.Module):
    def __init__(self, vocab_size: int, hidden_size: int, pool: Literal["cls", "mean", "max"]):
        super().__init__()
        self.embeddings = Embeddings(vocab_size, hidden_size)
        self.layers = nn.ModuleList([EncoderLayer(hidden_size, 2) for _ in range(2)])
        self.pooler = nn.Linear(hidden_size, hidden_size)
        self.pool = pool

    def forward(self, ids: Int[Tensor, "batch seq"]) -> Encoded:
        keep = ids.ne(PAD)
        x = self.embeddings(ids)
        bias = (1.0 - keep[:, None, None, :].to(x.dtype)) * -1e9
        attentions: tuple[Tensor, ...] = ()
        for layer in self.layers:
            x, probs = layer(x, bias)
            attentions += (probs,)
        if self.pool == "cls":
            pooled = x[:, 0]
        elif self.pool == "mean":
            pooled = mean_pool(x, keep)
        else:
            pooled = x.masked_fill(~keep[..., None], -1e4).max(dim=1).values
        return Encoded(x, self.pooler(pooled).tanh(), attentions)


def corrupt(
    ids: Int[Tensor, "batch seq"], rate: float
) -> tuple[Int[Tensor, "batch seq"], Int[Tensor, "batch seq"]]:
    chosen = gt.bernoulli(gt.full(ids.shape, rate)).bool() & (ids != PAD)
    swapped = chosen & (gt.rand(ids.shape) < 0.1)
    inputs = gt.where(swapped, gt.randint(2, 30, ids.shape), ids.masked_fill(chosen, MASK))
    return inputs, gt.where(chosen, ids, -100)


gt.manual_seed(0)
sentences = [[5, 6, 7, 8, 9], [10, 11, 12], [13, 14, 15, 16]]
longest = max(map(len, sentences))
batch = gt.stack([gt.pad(gt.tensor(s), (0, longest - len(s)), value=PAD) for s in sentences])
classes = gt.tensor([0, 1, 1])
pools: list[Literal["cls", "mean", "max"]] = ["cls", "mean", "max"]
for pool in pools:
    bert, head = Bert(30, 8, pool), nn.Linear(8, 2)
    inputs, labels = corrupt(batch, 0.5)
    out = bert(inputs)
    scores = gt.linear(out.states, bert.embeddings.words.weight)
    picked = labels != -100
    loss = nn.CrossEntropyLoss(-1)(scores.view(-1, 30), labels.view(-1))
    loss = loss + gt.cross_entropy(head(out.pooled), classes, 1, label_smoothing=0.1)
    accuracy = (scores[picked].argmax(-1) == labels[picked]).float().mean().item()
    entropy = -(out.attentions[-1] * (out.attentions[-1] + 1e-9).log()).sum(-1).mean((0, 2))
    loss.backward()
    for p in [*bert.parameters(), *head.parameters()]:
        if p.grad is not None:
            p.assign(p - 0.05 * p.grad)
