"""Two towers with a symmetric contrastive loss, its sigmoid variant, and retrieval scores."""

import math

import numpy as np

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


class TextTower(nn.Module):
    def __init__(self, vocab: Size, context: Size, width: Size, joint: Size) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab, width)
        self.places = gt.parameter(gt.randn(context, width) * 0.01)
        self.attention = nn.MultiheadAttention(width, 2)
        self.norm = nn.LayerNorm(width)
        self.projection = gt.parameter(gt.randn(width, joint) * width**-0.5)
        self.causal = gt.buffer(gt.full((context, context), -math.inf).triu(1))

    @property
    def dtype(self) -> gt.DType:
        return self.projection.dtype

    def forward(self, text: Int[Tensor, "batch context"]) -> Float[Tensor, "batch joint"]:
        x = self.tokens(text).to(self.dtype) + self.places
        x = x.permute(1, 0, 2)
        x = x + self.attention(x, x, x, need_weights=False, attn_mask=self.causal)[0]
        x = self.norm(x.permute(1, 0, 2))
        return x[gt.arange(x.shape[0]), text.argmax(dim=-1)] @ self.projection


class CLIP(nn.Module):
    def __init__(self, features: Size, vocab: Size, context: Size, joint: Size) -> None:
        super().__init__()
        self.audio = nn.Sequential(nn.Linear(features, 12), nn.GELU(), nn.Linear(12, joint))
        self.text = TextTower(vocab, context, 8, joint)
        self.logit_scale = gt.parameter(gt.ones([]) * np.log(1 / 0.07))

    def forward(
        self, audio: Float[Tensor, "clips features"], text: Int[Tensor, "captions context"]
    ) -> Float[Tensor, "clips captions"]:
        a, t = self.audio(audio), self.text(text)
        a = a / a.norm(dim=1, keepdim=True)
        t = gt.normalize(t, p=2, dim=-1)
        return self.logit_scale.exp() * a @ t.t()


def contrastive(logits: Float[Tensor, "n n"]) -> Float[Tensor, ""]:
    labels = gt.arange(len(logits), device=logits.device)
    return (gt.cross_entropy(logits, labels, 1) + gt.cross_entropy(logits.T, labels, 1)) / 2


@gt.checked
def pairwise_sigmoid(logits: Float[Tensor, "n n"]) -> Float[Tensor, ""]:
    n = logits.size(0)
    signs = 2 * gt.eye(n) - gt.ones(n, n)
    return -gt.logsigmoid(signs * logits).sum() / n


@gt.checked
def two_views(
    a: Float[Tensor, "batch d"], b: Float[Tensor, "batch d"], heat: float = 0.5
) -> Float[Tensor, ""]:
    n = a.shape[0]
    z = gt.cat([a, b], 0)
    sim = gt.cosine_similarity(z.unsqueeze(1), z.unsqueeze(0), dim=2) / heat
    positives = gt.cat([sim.diag(n), sim.diag(-n)])
    others = sim[~gt.eye(2 * n, dtype=gt.bool)].view(2 * n, -1)
    return (others.logsumexp(1) - positives).mean()


def recall(logits: Float[Tensor, "n n"], ks: tuple[int, ...] = (1, 3)) -> dict[str, float]:
    ranks = (logits > logits.diagonal()[:, None]).sum(dim=1)
    scores = {f"R@{k}": (ranks < k).float().mean().item() for k in ks}
    return scores | {"mrr": (1 / (ranks + 1).float()).mean().item()}


model = CLIP(features=7, vocab=15, context=5, joint=4)
audio, text = gt.randn(batch=6, mel=7), gt.randint(0, 15, batch=6, seq=5)
for objective in (contrastive, pairwise_sigmoid):
    logits = model(audio, text)
    views = [model.audio(audio + 0.1 * gt.randn_like(audio)) for _ in range(2)]
    loss = objective(logits) + two_views(views[0], views[1])
    model.zero_grad()
    loss.backward()
    for p in model.parameters():
        p.assign(p - 0.01 * p.grad)
    model.logit_scale.assign(model.logit_scale.clamp(0, math.log(100)))
    metrics = recall(logits.detach())
