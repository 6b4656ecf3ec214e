"""Contrastive losses over two views or two towers, with a queue of negatives."""

import math

from beartype import beartype
from jaxtyping import Float, Int, jaxtyped

import gradten as gt
from gradten import Size, Tensor, nn


@jaxtyped(typechecker=beartype)
def nt_xent(z1: Float[Tensor, "n d"], z2: Float[Tensor, "n d"], tau: float = 0.5) -> Float[Tensor, ""]:
    n = z1.shape[0]
    z = gt.cat([z1, z2])
    sim = gt.cosine_similarity(z.unsqueeze(1), z.unsqueeze(0), dim=2) / tau
    sim = sim.masked_fill(gt.eye(2 * n, dtype=gt.bool, device=z.device), -math.inf)
    positives = gt.cat([gt.diag(sim, n), gt.diag(sim, -n)])
    return (sim.logsumexp(1) - positives).mean()


@gt.checked
def supervised(features: Float[Tensor, "batch dim"], labels: Int[Tensor, "batch"]) -> Float[Tensor, ""]:
    others = 1 - gt.eye(len(labels))
    same = gt.eq(labels.view(-1, 1), labels.view(1, -1)).float() * others
    logits = features @ features.T / 0.1
    logits = logits - logits.max(dim=1, keepdim=True)[0].detach()
    logp = logits - gt.log((logits.exp() * others).sum(1, keepdim=True))
    return -((same * logp).sum(1) / same.sum(1).clamp(min=1)).mean()


@gt.checked
def barlow(a: Float[Tensor, "batch dim"], b: Float[Tensor, "batch dim"]) -> Float[Tensor, ""]:
    a, b = ((z - z.mean("batch")) / z.std("batch") for z in (a, b))
    c = a.T @ b / a.size("batch")
    n = c.size(0)
    off_diagonal = c.flatten()[:-1].view(n - 1, n + 1)[:, 1:]
    return (c.diagonal() - 1).pow(2).sum() + 5e-3 * off_diagonal.pow(2).sum()


class TwoTowers(nn.Module):
    def __init__(self, pixels: Size, words: Size, dim: Size, memory: Size) -> None:
        super().__init__()
        self.image, self.text = nn.Linear(pixels, dim), nn.Linear(words, dim)
        self.logit_scale = gt.parameter(gt.ones([]) * math.log(1 / 0.07))
        self.queue = gt.buffer(gt.normalize(gt.randn(dim, memory), dim=0))

    def forward(self, image: Float[Tensor, "batch pixels"], text: Float[Tensor, "batch words"]) -> Float[Tensor, ""]:
        q, k = self.image(image), self.text(text)
        q, k = q / q.norm(dim=1, keepdim=True), k / k.norm(p=2, dim=1, keepdim=True)
        logits = self.logit_scale.exp() * q @ k.t()
        labels = gt.arange(len(logits), device=logits.device)
        clip = (gt.cross_entropy(logits, labels, 1) + gt.cross_entropy(logits.T, labels, 1)) / 2

        positive = gt.einsum("nc,nc->n", [q, k]).unsqueeze(-1)
        negative = gt.einsum("nc,ck->nk", q, self.queue.clone().detach())
        moco = gt.cross_entropy(gt.cat([positive, negative], dim=1) / 0.2, gt.zeros(q.shape[0], dtype=gt.int64), 1)
        self.queue = gt.cat([self.queue[:, k.size(0) :], k.T.detach()], dim=1)
        return clip + moco


model = TwoTowers(pixels=12, words=7, dim=4, memory=10)
image, text = gt.randn(batch=6, pixel=12), gt.randn(batch=6, word=7)
views = [gt.normalize(model.image(image + 0.1 * gt.randn_like(image)), dim=-1) for _ in range(2)]
losses = {
    "towers": model(image, text),
    "views": nt_xent(views[0], views[1]),
    "labels": supervised(views[0], gt.arange(6) // 2),
    "barlow": barlow(views[0], views[1]),
}
total = sum(losses.values())
total.backward()
for p in model.parameters():
    p.assign(p - 0.01 * p.grad)
assert all(value.isfinite() for value in losses.values())
